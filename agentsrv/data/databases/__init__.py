"""Relational databases: connections, transactions, tables and SQL."""
