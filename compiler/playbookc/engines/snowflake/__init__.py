"""Snowflake, as the tools use it."""
