"""The stacked commands, a module for each family."""
