"""Choosing a type for a column of text in DuckDB, from all its values and without guessing."""

from typing import TYPE_CHECKING, Literal

from playbook_runtime.errors import shorten
from playbook_runtime.stores.lexing import quote_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# What a file says of a column's values: CSV says nothing, and JSON may quote them or not.
Written = Literal["unknown", "strings", "numbers"]

_WHOLE = r"-?(0|[1-9]\d*)"
_DAY = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?"
_CLOCK = r"[t ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_LOCAL_DAY = (
    r"\d\d?[/.-] ?\d\d?[/.-] ?(19|20)\d\d|\d\d?/\d\d?/\d\d|[0-3]\d(\.[0-3]\d\.|-[0-3]\d-)\d\d"
    rf"|([a-z]+,? )?(\d\d?\.?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d\d(\d\d)?"
)
_GROUPED = r"\d{1,3}([,'’\x{a0}\x{202f}]\d{3})+(\.\d+)?|\d{1,3}([. \x{a0}\x{202f}]\d{3})+,\d+"
_AMOUNT = r"\d[\d.,]*"
_MISSING = r"null|none|nan|n/?a|#n/a|\\n|-"
# Tried in order, against the trimmed value in any letter case.
_SHAPES = {
    "integer": r"0|-?[1-9]\d{0,14}",
    "naive": _DAY + _CLOCK,
    "zoned": _DAY + _CLOCK + _ZONE,
    "float": rf"({_WHOLE}|-?)\.\d+(e[+-]?\d\d?\d?)?|{_WHOLE}e-\d\d?|-?inf(inity)?",
    "date": _DAY,
    "boolean": "true|false",
    "empty": "",
    "long": r"-?[1-9]\d{15,17}",
    "exponent": rf"{_WHOLE}e\+?\d\d?\d?",
    "missing": _MISSING,
    "error": r"#(div/0!|value!|ref!|num!|name\?|###+)",
    "local_date": rf"({_LOCAL_DAY})(,?[ t]\d\d?[:.]\d\d.*)?|{_DAY}{_CLOCK}(,\d+.*| ?[a-z]{{2,4}})",
    "local_number": (
        rf"[-−]?(\d+,\d+|{_GROUPED}|[$€£¥] ?-?{_AMOUNT}|{_AMOUNT}[ \x{{a0}}]?[$€£¥%])|−{_AMOUNT}"
        rf"|\({_AMOUNT}\)|{_AMOUNT}-|-?[０-９][０-９．]*"
    ),
}
_NUMBERS = {"integer", "long", "float", "exponent"}
_TIMES = {"date", "naive", "zoned"}
_SAMPLE = 1000


def typed(
    connection: "DuckDBPyConnection", table: str, cell: str, name: str, written: Written
) -> str:
    """Return SQL that converts the text expression `cell` of `table` to the type it holds.

    ValueError says that the column holds dates or numbers that cannot be read for certain.
    """
    value = f"trim({cell})"
    # One value of plain text settles it, and most text columns show one early.
    examples = _shapes(connection, f"(FROM {table} LIMIT {_SAMPLE})", value, list(_SHAPES))
    if "text" in examples:
        return cell
    likely_first = sorted(_SHAPES, key=lambda shape: shape not in examples)
    examples = _shapes(connection, table, value, likely_first)
    shapes = examples.keys() - {"empty", "missing"}
    if not shapes:
        return cell if "missing" in examples else _nothing(name)
    if "error" in shapes and shapes <= _NUMBERS | _TIMES | {"error"}:
        raise ValueError(
            f"column {shorten(name)} has the spreadsheet error {shorten(examples['error'])}"
        )
    if "local_date" in shapes and shapes <= _TIMES | {"local_date"}:
        raise ValueError(
            f"column {shorten(name)} has dates in a local form, such as "
            f"{shorten(examples['local_date'])}; write them like 2026-01-31 or 2026-01-31T09:30:00Z"
        )
    if "local_number" in shapes and shapes <= _NUMBERS | {"local_number"}:
        raise ValueError(
            f"column {shorten(name)} has numbers in a local form, such as "
            f"{shorten(examples['local_number'])}; write them like 1234.5"
        )
    if examples.keys() & {"empty", "missing"}:
        value = f"CASE WHEN NOT {_matches(value, _MISSING + '|')} THEN {value} END"
    if shapes <= _TIMES:
        return _time(connection, table, value, name, shapes)
    if written == "strings":
        return cell
    if shapes == {"boolean"}:
        return f"CAST({value} AS BOOLEAN)"
    if shapes <= {"integer", "long"}:
        return f"CAST({value} AS BIGINT)"
    # Alone, 1e5 may be a hash. Beside a fraction, a long id would lose digits.
    if shapes <= _NUMBERS and (
        written == "numbers" or ("float" in shapes and "long" not in shapes)
    ):
        return f"CAST({value} AS DOUBLE)"
    return cell


def _matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {quote_text(pattern)}, 'i')"


def _shapes(
    connection: "DuckDBPyConnection", table: str, value: str, order: list[str]
) -> dict[str, str]:
    cases = " ".join(f"WHEN {_matches('v', _SHAPES[shape])} THEN '{shape}'" for shape in order)
    return dict(
        connection.execute(
            f"SELECT CASE {cases} ELSE 'text' END AS shape, min(v) "
            f"FROM (SELECT {value} AS v FROM {table}) WHERE v IS NOT NULL GROUP BY shape"
        ).fetchall()
    )


def _nothing(name: str) -> str:
    # An untyped null compares with anything, but date arithmetic needs to know its type.
    last_word = name.lower().rpartition("_")[2]
    return "NULL::TIMESTAMP" if last_word in ("at", "ts", "timestamp", "date") else "NULL"


def _time(
    connection: "DuckDBPyConnection", table: str, value: str, name: str, shapes: set[str]
) -> str:
    result = f"TRY_CAST(upper({value}) AS {'DATE' if shapes == {'date'} else 'TIMESTAMP'})"
    if "zoned" in shapes:
        tidy = f"replace(replace(upper({value}), 'UTC', 'Z'), 'GMT', 'Z')"
        tidy = f"replace(replace(replace({tidy}, ' Z', 'Z'), ' +', '+'), ' -', '-')"
        zoned = f"make_timestamp(epoch_us(TRY_CAST({tidy} AS TIMESTAMPTZ)))"
        if shapes != {"zoned"}:
            zoned = f"CASE WHEN {_matches(value, _SHAPES['zoned'])} THEN {zoned} ELSE {result} END"
        result = zoned
    wrong = connection.execute(
        f"SELECT {value} FROM {table} WHERE ({value}) IS NOT NULL AND ({result}) IS NULL LIMIT 1"
    ).fetchall()
    if wrong:
        raise ValueError(
            f"column {shorten(name)} has {shorten(wrong[0][0])}, which is no real date"
        )
    return result
