"""The durable record of runs, logs and named agents."""
