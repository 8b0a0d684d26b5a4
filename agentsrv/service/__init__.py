"""What a client can ask for, answered in this process."""
