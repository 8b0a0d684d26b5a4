"""The SQL command: statements for a database, and SQL over synonyms."""
