"""SQL as text, and the rows that come back, with no database."""
