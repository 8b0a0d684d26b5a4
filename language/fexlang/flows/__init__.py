"""PROCESS FLOW blocks."""
