"""The data language: request -> plan -> SQL, run on DuckDB."""
