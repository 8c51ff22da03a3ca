"""The catalog: pre-approved SQL queries, their headers, parameters, columns and lock file."""
