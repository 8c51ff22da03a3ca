"""Keeps a spreadsheet from running a cell that we write. The patterns suit DuckDB too."""

import re

# A spreadsheet runs a cell that starts like this, unless it is a negative number.
FORMULA = r"^([\t\r\n]|[\s\pZ]*[=+\-@＝＋－＠])"
NEGATIVE = r"-\d+(\.\d+)?(e[+-]?\d+)?"


def guarded_cell(text: str) -> str:
    """Return text with an apostrophe before it, if a spreadsheet would otherwise run it."""
    is_formula = re.match(FORMULA.replace(r"\pZ", ""), text)  # Python's `\s` has those already
    return f"'{text}" if is_formula and not re.fullmatch(NEGATIVE, text) else text
