"""Worker processes, slots, locks, cancelling and recovery."""
