"""The project folder: its configuration, and finding procedures and synonyms in it."""
