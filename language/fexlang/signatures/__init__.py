"""The names, parameters and results of the built-in functions."""
