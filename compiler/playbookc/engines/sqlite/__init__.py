"""SQLite, as the tools use it."""
