"""SortCL scripts, which are translated into a procedure and its synonyms."""
