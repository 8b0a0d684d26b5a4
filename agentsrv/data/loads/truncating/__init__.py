"""What makes a TRUNCATE over a synonym commit together with the load that follows it."""
