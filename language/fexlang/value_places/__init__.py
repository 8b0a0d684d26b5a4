"""Refuses unquoted outside text that is not a literal, wherever a command expects a value."""
