"""Reads and writes rows wherever they are: in a file of some format at some location, or in a database."""
