"""Listeners: synonyms whose rows are those of the files that arrive in a folder."""
