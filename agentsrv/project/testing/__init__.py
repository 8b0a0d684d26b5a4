"""What sets a test apart from a run: its copy of the project, the limit on its writes, and its stand-ins."""
