"""A batch procedure server of persistent agents."""
