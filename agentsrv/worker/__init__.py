"""The process that hosts one agent at a time."""
