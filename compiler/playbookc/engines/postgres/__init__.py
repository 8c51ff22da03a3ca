"""PostgreSQL, as the tools use it."""
