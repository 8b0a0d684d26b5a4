"""Uses a database through its engine: connections, sessions, transactions, and tables as sources."""
