"""File formats. Each module reads, writes and describes one."""
