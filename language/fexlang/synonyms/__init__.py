"""Master and Access Files."""
