"""Requests: syntax tree -> plan -> SQL, one pass to a module. `tables.run_table` shows their order."""
