"""What all database engines share: connections, sessions, transactions and tables."""
