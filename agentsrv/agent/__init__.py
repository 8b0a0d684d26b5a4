"""One agent: its state, the interpreter, and a module for each family of commands."""
