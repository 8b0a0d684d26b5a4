"""Changing a table or a file. Every command is lowered to a `Plan`, which DuckDB decides and a `Target` applies."""
