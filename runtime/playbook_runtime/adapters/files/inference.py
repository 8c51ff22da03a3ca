"""Choosing a type for a column of text in DuckDB, from its own cells and without guessing."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from playbook_runtime.adapters.files import spreadsheets
from playbook_runtime.adapters.files.options import Declared, setting, type_setting
from playbook_runtime.adapters.files.spellings import MAY_BE_LIST, TWO_WAYS, Spellings
from playbook_runtime.adapters.files.spreadsheets import MISSING, PADDING
from playbook_runtime.errors import shorten
from playbook_runtime.sql.lexing import quote_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# What a file says of a column's values: CSV says nothing, and JSON may quote them or not.
Written = Literal["unknown", "strings", "numbers"]

_WHOLE = r"-?(0|[1-9]\d*)"
_DAY = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?"
_CLOCK = r"[t ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NTH = r"\d\d?(st|nd|rd|th)?"
_LOCAL_DAY = (
    r"\d\d?[/.-] ?\d\d?[/.-] ?(19|20)\d\d|\d\d?/\d\d?/\d\d|[0-3]\d(\.[0-3]\d\.|-[0-3]\d-)\d\d"
    rf"|([a-z]+,? )?({_NTH}\.?[ /-]{_MONTH},?[ /-]|{_MONTH}[ -]{_NTH},?[ -])\d\d(\d\d)?"
    rf"|\d{{4}}[ -]{_MONTH}[ -]\d\d?"
)
_GROUPED = (
    r"\d{1,3}(([,'’\x{a0}\x{202f}]\d{3})+(\.\d+)?|([. \x{a0}\x{202f}]\d{3})+,\d+|( \d{3})+\.\d+)"
)
_AMOUNT = r"\d([\d.,'’]|[ \x{a0}\x{202f}]\d{3})*"
_SIGN = r"[A-Z]{0,2}\p{Sc}"
_SPACE = r"[ \x{a0}\x{202f}]?"
# Tried in order, against the trimmed value in any letter case.
_SHAPES = {
    "integer": r"0|-?[1-9]\d{0,14}",
    "naive": _DAY + _CLOCK,
    "zoned": _DAY + _CLOCK + _ZONE,
    "float": rf"({_WHOLE}|-?)\.\d+(e[+-]?\d\d?\d?)?|{_WHOLE}e(-\d\d?|\+0\d)|-?inf(inity)?",
    "date": _DAY,
    "boolean": "true|false",
    "empty": "",
    "long": r"-?[1-9]\d{15,17}",
    "exponent": rf"{_WHOLE}e\+?\d\d?\d?",
    "missing": MISSING,
    "guarded": spreadsheets.GUARDED,
    "digits": r"\+?\d+",
    "error": r"#(div/0!|value!|ref!|num!|name\?|###+)",
    "local_date": rf"({_LOCAL_DAY})(,?( at |[ t])\d\d?[:.]\d\d.*)?"
    rf"|{_DAY}{_CLOCK}(,\d+.*| ?[a-z]{{2,4}})",
    "local_number": (
        rf"[-−+]?(\d+,\d+|{_GROUPED}|\d\d?(,\d\d)+,\d{{3}}\.\d+)|−{_AMOUNT}|{_AMOUNT}-"
        rf"|[-−+]?({_SIGN}{_SPACE}[-−]?({_AMOUNT}|\.\d+)-?|{_AMOUNT}{_SPACE}(\p{{Sc}}|%))"
        rf"|\(({_SIGN})? ?{_AMOUNT}{_SPACE}\p{{Sc}}?\)|{_SIGN} *\({_AMOUNT}\)|-?[０-９][０-９．]*"
    ),
    # These may be addresses or phone numbers.
    "grouped": r"-?[1-9]\d?\d?(( \d{3})+|(\.\d{3}){2,})",
}
_NUMBERS = {"integer", "long", "float", "exponent"}
_TIMES = {"date", "naive", "zoned"}
_SAMPLE = 1000
_NUMERAL = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
# For each declared type: what it is called, and the pattern of a value.
# No whole number is taken with three decimals, as `3.000` may be three thousand.
_DECLARED: dict[Declared, tuple[str, str]] = {
    "boolean": ("true or false", "true|false|t|f|yes|no|y|n|0|1"),
    "integer": ("whole numbers", r"[+-]?\d{1,38}(\.0{0,2}|\.0{4,})?|true|false"),
    "float": ("numbers", _NUMERAL + "|-?inf(inity)?"),
    "decimal": ("numbers", _NUMERAL),
    "date": ("dates like 2026-01-31", f"{_DAY}({_CLOCK}({_ZONE})?)?"),
    "datetime": ("times like 2026-01-31T09:30:00Z", f"{_DAY}({_CLOCK}({_ZONE})?)?"),
}
_COUNTED = {"epoch": "times since 1970", "excel_date": "a spreadsheet's dates"}
_DECIMAL_DIGITS = 38
_MOST_KEYWORDS = 50


class CellError(ValueError):
    """One cell does not fit its column. `row` counts from 0."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class Cells(NamedTuple):
    """A column of a table, as the SQL expression `text`."""

    connection: "DuckDBPyConnection"
    table: str
    text: str
    name: str

    def refuse(self, condition: str, why: str) -> None:
        """Raise CellError for the first cell that meets a condition, if any does."""
        first = f"SELECT rowid, {self.text} FROM {self.table} WHERE {condition} ORDER BY 1 LIMIT 1"
        for row, cell in self.connection.execute(first).fetchall():
            raise CellError(row, f"column {shorten(self.name)} has {shorten(cell)}, {why}")

    def any(self, condition: str) -> bool:
        """Say whether some cell meets a condition."""
        first = f"SELECT 1 FROM {self.table} WHERE {condition} LIMIT 1"
        return bool(self.connection.execute(first).fetchall())

    def ask(self, aggregates: str, condition: str = "true") -> tuple[Any, ...]:
        """Return some aggregates of the cells that meet a condition."""
        select = f"SELECT {aggregates} FROM {self.table} WHERE {condition}"
        return self.connection.execute(select).fetchall()[0]


def typed(cells: Cells, written: Written, declared: Declared | None, spellings: Spellings) -> str:
    """Return SQL that converts a column of text to the type that is declared, or that it holds.

    ValueError says that the column holds dates or numbers that cannot be read for certain.
    """
    if declared == "verbatim":
        return cells.text
    if declared == "trimmed":
        cells, declared = cells._replace(text=f"trim({cells.text})"), "string"
    if written == "unknown":
        cells = cells._replace(text=f"nullif({cells.text}, '{spreadsheets.EXPORTED_NULL}')")
    examples = _examples(cells)
    if "text" in examples and declared in (None, "string") and not cells.any(_is_odd(cells.text)):
        return cells.text
    if respell := _respelling(
        cells, examples.keys() - {"empty", "missing"}, written, declared, spellings
    ):
        cells, written = _respelt(cells, respell), "unknown"
        examples = _examples(cells)
    shapes = examples.keys() - {"empty", "missing"}
    if declared not in ("float", "decimal"):
        _refuse_shortened(cells, shapes, declared, spellings)
    is_number = written == "numbers" or (
        written == "unknown" and shapes <= {"integer", "float", "exponent", "error", "local_number"}
    )
    if shapes & {"text", "float"} and (declared == "string" or not (declared or is_number)):
        _refuse_made_floats(cells, spellings)
    is_text = "text" in examples or "grouped" in examples
    if written == "unknown" and shapes & {"text", "guarded"}:
        is_guarded = _matches(cells.text, spreadsheets.GUARDED)
        bare = f"trim({cells.text}, {quote_text(spreadsheets.GUARD_MARKS)})"
        if cells.any(is_guarded):
            cells = cells._replace(text=f"CASE WHEN {is_guarded} THEN {bare} ELSE {cells.text} END")
    if declared is not None and declared != "string":
        return _as_declared(cells, declared, examples.keys() & _TIMES)
    if written == "unknown" and not declared and (is_text or "digits" in shapes):
        _refuse_padded_twins(cells, spellings)
    if is_text:
        return cells.text
    if "missing" in examples and shapes and written == "unknown":
        # Among ids, `NULL` is no more a value than it is among numbers.
        present = f"CASE WHEN NOT {_matches(f'trim({cells.text})', MISSING)} THEN {cells.text} END"
        cells = cells._replace(text=present)
    return cells.text if declared else _inferred(cells, written, examples, spellings)


def _is_odd(text: str) -> str:
    """Return SQL for text that may be padded, guarded or damaged. One pass rules all out."""
    guarded = " OR ".join(f"starts_with({text}, {quote_text(first)})" for first in "'=")
    return f"{_is_padded(text)} OR {guarded} OR ends_with({text}, '.0') OR contains({text}, '+')"


def _is_padded(text: str) -> str:
    return " OR ".join(f"starts_with({text}, '{x}') OR ends_with({text}, '{x}')" for x in PADDING)


def _examples(cells: Cells) -> dict[str, str]:
    # One value of plain text settles it, and most text columns show one early.
    sample = f"(FROM {cells.table} LIMIT {_SAMPLE})"
    examples = _shapes(cells.connection, sample, f"trim({cells.text})", list(_SHAPES))
    if "text" in examples:
        return examples
    likely_first = sorted(_SHAPES, key=lambda shape: shape not in examples)
    return _shapes(cells.connection, cells.table, f"trim({cells.text})", likely_first)


def _respelling(
    cells: Cells,
    shapes: set[str],
    written: Written,
    declared: Declared | None,
    spellings: Spellings,
) -> Callable[[str], str] | None:
    """Return what turns the column's cells into plain ones, if they are written in a local way."""
    name = cells.name
    if declared in ("date", "datetime", *_COUNTED) or (
        declared is None and shapes <= _TIMES | {"local_date"}
    ):
        return (lambda cell: spellings.time(name, cell, declared)) if shapes - _TIMES else None
    if declared in ("string", "boolean") or written == "numbers":
        return None
    odd, mark = shapes - _NUMBERS, spellings.options.decimal_mark
    if declared:
        is_local = bool(odd)
    elif odd - {"local_number", "grouped"}:
        return None
    else:
        is_local = "local_number" in odd or bool(odd and shapes & _NUMBERS)
        if odd == {"local_number"} and not mark:
            _refuse_lists(cells, spellings)
        elif odd == {"grouped"} and is_local and "float" not in shapes:
            _refuse_phone_numbers(cells, spellings)
    if not odd and "float" in shapes and mark != "." and (declared or mark or written == "unknown"):
        value = f"trim({cells.text})"
        is_fraction = f"contains({value}, '.') AND NOT {_matches(value, TWO_WAYS)}"
        is_local = mark == "," or not cells.any(is_fraction)
    return (lambda cell: spellings.number(name, cell, declared == "integer")) if is_local else None


def _respelt(cells: Cells, respell: Callable[[str], str]) -> Cells:
    """Return a new column of the same table, with each cell respelt."""
    from playbook_runtime.adapters.files.tidy_csv import scratch_file, tidy_copy

    value, run = f"trim({cells.text})", cells.connection.execute
    distinct = f"SELECT {value}, min(rowid) FROM {cells.table} WHERE {value} <> '' GROUP BY 1"

    def pairs() -> Iterator[tuple[str, str]]:
        for cell, row in run(f"{distinct} ORDER BY 2").fetchall():
            try:
                yield cell, respell(cell)
            except ValueError as why:
                message = f"column {shorten(cells.name)} has {shorten(cell)}, {why}"
                raise CellError(row, message) from None

    column = f"playbook_{len(run(f'DESCRIBE {cells.table}').fetchall())}"
    with scratch_file() as path:
        source = tidy_copy(path, {"playbook_old": "VARCHAR", "playbook_new": "VARCHAR"}, pairs())
        run(f"ALTER TABLE {cells.table} ADD COLUMN {column} VARCHAR")
        run(
            f"UPDATE {cells.table} SET {column} = playbook_new "
            f"FROM {source} WHERE {value} = playbook_old"
        )
    return cells._replace(text=column)


def _refuse_lists(cells: Cells, spellings: Spellings) -> None:
    """`3,7` may be a list of two, unless its column has a cell like `3,05` or `€3,7`."""
    value = _present(f"trim({cells.text})")
    if not cells.any(f"NOT {_matches(value, MAY_BE_LIST)}"):
        number = setting(spellings.path, 'decimal_mark = ","')
        text = type_setting(spellings.path, cells.name, "string")
        why = f"which may be a number or a list; for a number, {number}, or for a list, {text}"
        cells.refuse(_matches(value, r"\d+,\d"), why)


def _refuse_phone_numbers(cells: Cells, spellings: Spellings) -> None:
    """`555 123 456` beside `0` may be a phone number, unless a cell like `1 200` shows amounts."""
    value = f"trim({cells.text})"
    if not cells.any(_matches(value, r"-?\d{1,3} \d{3}")):
        advice = type_setting(spellings.path, cells.name, "integer", "string")
        why = f"which may be an amount, or a phone number or an address; {advice}"
        cells.refuse(_matches(value, _SHAPES["grouped"]), why)


def _refuse_padded_twins(cells: Cells, spellings: Spellings) -> None:
    """` ann` may be the `ann` of other rows, or another account. Free text is left as typed."""
    cell, value = cells.text, f"trim({cells.text})"
    if not cells.any(_is_padded(cell)):
        return
    count, has_phrases = cells.ask(f"count(DISTINCT {cell}), bool_or(contains({value}, ' '))")
    if count <= _MOST_KEYWORDS or not has_phrases:
        advice = type_setting(spellings.path, cells.name, "trimmed", "string")
        why = f"which only spaces tell from another row's; to drop them or keep them, {advice}"
        cells.refuse(f"{cell} <> {value} AND {value} IN (SELECT {cell} FROM {cells.table})", why)


def _refuse_shortened(
    cells: Cells, shapes: set[str], declared: Declared | None, spellings: Spellings
) -> None:
    value, why = f"trim({cells.text})", spreadsheets.why_shortened(spellings.path, cells.name)
    shortened = (
        f"(contains({cells.text}, '+') "
        f"AND regexp_full_match({value}, {quote_text(spreadsheets.SHORTENED)}))"
    )
    if shapes & {"text", "float", "exponent"} and cells.any(shortened):
        # Numbers with a fraction among them are measurements, and not ids.
        is_numbers = not declared and shapes <= _NUMBERS
        if not (is_numbers and cells.any(_matches(value, spreadsheets.FRACTION))):
            cells.refuse(shortened, why)
    if shapes & {"long", "digits"}:
        long = _matches(value, r"[1-9]\d{15,}")
        # A spreadsheet keeps 15 digits, or 6 once it has saved the number as `1.41421E+18`.
        if any(_are_cut(cells, long, kept) for kept in (15, 6)):
            cells.refuse(long, why)


def _are_cut(cells: Cells, long: str, kept: int) -> bool:
    """Say whether long numbers have only zeros after `kept` digits, too often for it to be chance.

    Only those count that use their last two kept digits, as round amounts and times do not.
    """
    value = f"trim({cells.text})"
    digits = f"length(rtrim({value}, '0'))"
    if cells.any(f"{long} AND {digits} > {kept}"):
        return False
    zeros = f"count(DISTINCT {value}) * (min(length({value})) - 15)"
    return (cells.ask(zeros, f"{long} AND {digits} >= {kept - 1}")[0] or 0) >= 6


def _refuse_made_floats(cells: Cells, spellings: Spellings) -> None:
    value = f"trim({cells.text})"
    made = f"contains({cells.text}, '.0') AND {_matches(value, spreadsheets.MADE_FLOAT)}"
    if cells.any(made) and not cells.any(_matches(value, spreadsheets.FRACTION)):
        cells.refuse(made, spreadsheets.why_made_float(spellings.path, cells.name))


def _as_declared(cells: Cells, declared: Declared, times: set[str]) -> str:
    words, pattern = _DECLARED["datetime" if declared in _COUNTED else declared]
    value, words = _present(f"trim({cells.text})"), _COUNTED.get(declared, words)
    cells.refuse(f"NOT {_matches(value, pattern)}", f"but is declared to hold {words}")
    match declared:
        case "date" | "datetime" | "epoch" | "excel_date":
            return _time(cells, value, times | {"date" if declared == "date" else "naive"})
        case "boolean":
            return f"CAST({value} AS BOOLEAN)"
        case "integer":
            value = f"replace(replace(lower({value}), 'true', '1'), 'false', '0')"
            [is_wide] = cells.ask(f"count({value}) > count(TRY_CAST({value} AS BIGINT))")
            return f"CAST({value} AS {'HUGEINT' if is_wide else 'BIGINT'})"
        case "decimal":
            before, after = (f"max(length(split_part({value}, '.', {n})))" for n in (1, 2))
            whole, scale, exponent = cells.ask(f"{before}, {after}, bool_or({value} ILIKE '%e%')")
            # A product has the decimals of both its factors, and must still fit.
            if whole and not exponent and whole + scale <= _DECIMAL_DIGITS and scale <= 18:
                return f"CAST({value} AS DECIMAL({_DECIMAL_DIGITS}, {scale}))"
    return f"CAST({value} AS DOUBLE)"


def _inferred(
    cells: Cells, written: Written, examples: dict[str, str], spellings: Spellings
) -> str:
    cell, name = cells.text, cells.name
    value = f"trim({cell})"
    shapes = examples.keys() - {"empty", "missing"}
    if not shapes:
        # `NA` or `None` in every row may be a value, but `NULL` is not.
        return cell if cells.any(f"NOT {_matches(value, '.?null.?|')}") else "NULL"
    if "error" in shapes and shapes <= _NUMBERS | _TIMES | {"error", "local_number", "local_date"}:
        cells.refuse(_matches(value, _SHAPES["error"]), "which is a spreadsheet error; mend it")
    for shape, plain, wanted in (
        ("local_date", _TIMES, "date like 2026-01-31 or 2026-01-31T09:30:00Z"),
        ("local_number", _NUMBERS, "number like 1234.5"),
    ):
        if shape in shapes and shapes <= plain | {shape}:
            advice = type_setting(spellings.path, name, "string")
            why = f"which has no certain meaning; write a real {wanted}, or {advice}"
            cells.refuse(f"{value} = {quote_text(examples[shape])}", why)
    if examples.keys() & {"empty", "missing"}:
        value = _present(value)
    if shapes <= _TIMES:
        return _time(cells, value, shapes)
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


def _present(value: str) -> str:
    return f"CASE WHEN NOT {_matches(value, MISSING + '|')} THEN {value} END"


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


def _time(cells: Cells, value: str, shapes: set[str]) -> str:
    result = f"TRY_CAST(upper({value}) AS {'DATE' if shapes == {'date'} else 'TIMESTAMP'})"
    if "zoned" in shapes:
        tidy = f"replace(replace(upper({value}), 'UTC', 'Z'), 'GMT', 'Z')"
        tidy = f"replace(replace(replace({tidy}, ' Z', 'Z'), ' +', '+'), ' -', '-')"
        moment = f"TRY_CAST({tidy} AS TIMESTAMPTZ)"
        # A table's times are in the connection's zone. For UTC there is a much quicker way.
        [(zone,)] = cells.connection.execute("SELECT current_setting('TimeZone')").fetchall()
        zoned = f"make_timestamp(epoch_us({moment}))" if zone == "UTC" else f"{moment}::TIMESTAMP"
        if shapes != {"zoned"}:
            zoned = f"CASE WHEN {_matches(value, _SHAPES['zoned'])} THEN {zoned} ELSE {result} END"
        result = zoned
    cells.refuse(f"({value}) IS NOT NULL AND ({result}) IS NULL", "which is no real date")
    return result
