"""SQL that converts a cell exactly as a run does, if it is in its usual form, and else gives null.

A cell in any other form is converted, or refused, by the runtime's own code.
"""

import duckdb

from playbook_runtime.adapters.files.spreadsheets import SHORTENED
from playbook_runtime.adapters.sql.lexing import quote_text
from playbook_runtime.values import Type
from playbookc.measure.backtest.scratch import Scratch

SQL_TYPES: dict[Type, str] = {
    "string": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}
WHOLE_NUMBER = "0|-?[1-9][0-9]{0,17}"
_DAY = r"[1-8]\d{3}-\d\d-\d\d"
_HOUR = r"(?:[01]\d|2[0-3])"
_TIME = rf"{_DAY}(?:[T ]{_HOUR}:[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
# What a column of each type may supply by way of its text.
_THROUGH_TEXT: dict[str, tuple[Type, ...]] = {
    "VARCHAR": tuple(SQL_TYPES),
    "BOOLEAN": ("boolean",),
    "DOUBLE": ("float",),
    "UUID": ("string",),
    **dict.fromkeys(
        ("DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"), ("date", "datetime")
    ),
    **dict.fromkeys(
        ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UINTEGER", "UBIGINT"),
        ("string", "integer", "float", "boolean"),
    ),
}


def usual_value(scratch: Scratch, cell: str, given: str, wanted: Type, pattern: str | None) -> str:
    """Return SQL for the value of the column `cell`, whose SQL type is `given`."""
    text = f"CAST({cell} AS VARCHAR)"
    nothing = f"NULL::{SQL_TYPES[wanted]}"
    if wanted not in _THROUGH_TEXT.get(given, ()):
        return nothing
    value = _converted(text, wanted)
    if pattern is None:
        return value
    if wanted not in ("string", "integer") or not _knows(scratch, pattern):
        return nothing
    return f"CASE WHEN regexp_full_match({text}, {quote_text(pattern)}) THEN {value} END"


def _converted(text: str, wanted: Type) -> str:
    def when(pattern: str, value: str) -> str:
        return f"WHEN regexp_full_match({text}, '{pattern}') THEN {value}"

    cast = f"TRY_CAST({text} AS {SQL_TYPES[wanted]})"
    match wanted:
        case "string":
            visible = rf"regexp_matches({text}, '[!-~\pL\pN]')"
            intact = f"NOT (contains({text}, '+') AND regexp_matches({text}, '{SHORTENED}'))"
            intact += f" AND NOT ends_with({text}, '.0')"
            branches = f"WHEN {visible} AND NOT contains({text}, chr(0)) AND {intact} THEN {text}"
        case "integer":
            branches = when(WHOLE_NUMBER, cast)
        case "float":  # a double keeps 15 digits, and adding zero turns -0 into 0
            short = f"CASE WHEN length({text}) <= 15 THEN {cast} + 0::DOUBLE END"
            branches = when(r"-?\d+(\.\d+)?", short)
        case "boolean":
            branches = when("true|True|TRUE|t|1|false|False|FALSE|f|0", cast)
        case "date":
            branches = when(_DAY, cast)
        case _:
            clock = f"TRY_CAST(regexp_extract({text}, '^{_TIME})?') AS TIMESTAMP)"
            hours, minutes = f"{text}[-6:-4]", f"{text}[-6] || {text}[-2:]"
            offset = f"to_minutes(60 * TRY_CAST({hours} AS INT) + TRY_CAST({minutes} AS INT))"
            in_utc = when(rf"{_TIME}(?:Z|\+00(?::00)?)?)?", cast)
            zoned = when(rf"{_TIME}[+-]{_HOUR}:[0-5]\d)", f"{clock} - {offset}")
            branches = f"{in_utc} {zoned}"
    return f"CASE {branches} END"


def _knows(scratch: Scratch, pattern: str) -> bool:
    # Both sides use RE2, but DuckDB's may be older.
    try:
        scratch.run(f"SELECT regexp_full_match('', {quote_text(pattern)})")
    except duckdb.Error:
        return False
    return True
