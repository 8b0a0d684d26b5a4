"""The language: text in, syntax trees out. Nothing here runs a procedure."""
