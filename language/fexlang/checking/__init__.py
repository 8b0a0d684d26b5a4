"""Finds what is wrong with procedures and synonyms, without running anything."""
