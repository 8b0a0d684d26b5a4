"""Finds the literals and variables of procedures that flow into a password."""
