"""The agent's side of a process flow: its values, actions, rows and results."""
