"""Compiles FOCUS's expressions and functions to SQL."""
