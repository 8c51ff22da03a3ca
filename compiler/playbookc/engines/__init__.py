"""What the tools ask of a database beyond a run: backtests, batches, and its tables and types."""
