"""TABLE, MATCH FILE, DEFINE and JOIN: text in, syntax trees out."""
