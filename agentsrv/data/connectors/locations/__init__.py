"""Where a file is. Each module is one kind of place."""
