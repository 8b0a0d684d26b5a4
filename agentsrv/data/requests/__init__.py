"""Requests: syntax tree -> plan -> SQL, one pass to a module. `commands.requests.table` shows their order."""
