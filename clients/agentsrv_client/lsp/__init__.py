"""The language server: what an editor shows of procedures, synonyms and SortCL scripts."""
