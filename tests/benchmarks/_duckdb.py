"""DuckDB as a peer, and as the maker of large files."""

import duckdb


def connect():
    """Its progress bar would cost it time, and stand between the figures."""
    return duckdb.connect().execute("SET enable_progress_bar = false")
