"""What the test for the future finds."""

from typing import NamedTuple

INPUT = "input"  # in place of a query's id, for a leak in the cases themselves


class Leak(NamedTuple):
    """Something that a backtest's case sees, and that a live one could not have."""

    query: str
    column: str  # that shows it: one of the query's own, or of a table that it reads
    tainted: tuple[str, ...] | None  # the query's columns, or None if its very rows are in doubt
    message: str  # with the fix


class Findings(NamedTuple):
    """The warnings are doubts that the data cannot settle, and tests that could not be made."""

    leaks: list[Leak]
    warnings: list[str]


def unless_meant(column: str) -> str:
    """Return the end of a message, for the reader whose column is sound."""
    return f"If it is known in time, as an expiry is, add `-- known_ahead: {column}` to the query"
