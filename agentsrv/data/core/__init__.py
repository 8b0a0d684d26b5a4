"""What all of the data layer stands on: types, SQL trees, the DuckDB session and the workspace."""
