"""ClickHouse, as the tools use it."""
