"""A Python step's child run: it calls a function in place of a procedure, in a worker that one top run has alone."""
