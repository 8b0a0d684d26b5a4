"""The basics of the data layer: types, SQL trees, the DuckDB session and the workspace."""
