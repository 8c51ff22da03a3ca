"""DuckDB, as the tools use it."""
