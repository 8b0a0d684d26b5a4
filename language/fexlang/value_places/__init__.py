"""Holds unquoted outside text to a literal wherever a command expects a value."""
