"""Dialogue Manager: each statement is compiled to a closure when it is first reached."""
