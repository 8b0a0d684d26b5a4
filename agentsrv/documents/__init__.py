"""What procedures say about themselves, read without running them: diagrams, descriptions, who uses what."""
