"""Sources: what a request reads."""
