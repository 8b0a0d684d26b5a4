"""Requests: syntax tree -> plan -> SQL, one pass to a module. `commands.table_request` shows their order."""
