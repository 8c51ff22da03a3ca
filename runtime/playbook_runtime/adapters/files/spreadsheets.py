"""What spreadsheets and database exports do to a cell. The patterns suit Python and DuckDB."""

from playbook_runtime.adapters.files.options import type_setting
from playbook_runtime.files import StrPath

EXPORTED_NULL = r"\N"
PADDING = " \xa0"  # a cell that is pasted from a web page often has the second
MISSING = r"null|[<(\[]null[>)\]]|none|nil|na[nt]|n/?a|#n/a|<na>|\\n|-"
# A leading apostrophe, or a formula, keeps a spreadsheet from reading digits as a number.
GUARDED = '\'[+]?[0-9]+|="[+]?[0-9]+"'
GUARD_MARKS = "'=\""
# Unguarded, a number of 12 digits or more is saved like this, and the rest of its digits are lost.
SHORTENED = r"[1-9](\.[0-9]+)?(E\+(1[1-9]|[2-9][0-9])|e\+(1[5-9]|[2-9][0-9]))"
# One null in a column of ids makes a data frame write them all like `1042.0`.
MADE_FLOAT = r"-?[0-9]+\.0"
# A data frame's ids have no fraction, so beside `2.1`, a `2.0` is a version or a measurement.
FRACTION = r"-?[0-9]*\.[0-9]*[1-9][0-9]*([eE](-[0-9]+|[+]?0?[0-9]))?"


def why_shortened(path: StrPath, column: str) -> str:
    """End a sentence about a cell like `1.41421E+18`."""
    advice = type_setting(path, column, "float", "verbatim")
    return (
        "which may be an id that has lost its last digits; export the column as text, "
        f"or if it is a measurement or a word, {advice}"
    )


def why_made_float(path: StrPath, column: str) -> str:
    """End a sentence about a cell like `1042.0`, in a column that should hold text."""
    advice = type_setting(path, column, "integer", "verbatim")
    return f"which may be an id that was saved as a fraction; to drop the `.0` or keep it, {advice}"
