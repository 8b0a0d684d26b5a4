"""Finds and opens the source that a name stands for."""
