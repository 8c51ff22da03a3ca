"""SQL for the value of a cell that is in its usual form, just as the reader of cases would give it.

The SQL gives null for anything else, and `staging` hands that row to the reader itself.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from playbook_runtime.adapters.files.options import type_of
from playbook_runtime.adapters.files.spreadsheets import SHORTENED
from playbook_runtime.numbers import SAFE_INTEGER
from playbook_runtime.plan import InputField
from playbook_runtime.sql.lexing import quote_text
from playbook_runtime.values import Type
from playbookc.measure.backtest.given import GivenCases
from playbookc.measure.backtest.scratch import Scratch

SQL_TYPES: dict[Type, str] = {
    "string": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}
LABEL = InputField("expected_label", "string", "expected_label", required=False)
_DAY = r"[1-8]\d{3}-\d\d-\d\d"
_HOUR = r"(?:[01]\d|2[0-3])"
_TIME = rf"{_DAY}(?:[T ]{_HOUR}:[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
_INTEGER = "0|-?[1-9][0-9]{0,17}"
# Until 2096, a float holds every microsecond.
_SECONDS = "(?:[1-9][0-9]{8}|[1-3][0-9]{9})"
_WHOLE_TYPES = (
    *("TINYINT", "SMALLINT", "INTEGER", "BIGINT"),
    *("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"),
)
_TIME_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE")
# What a column of each type may supply by way of its text.
_THROUGH_TEXT: dict[str, tuple[Type, ...]] = {
    "VARCHAR": tuple(SQL_TYPES),
    "BOOLEAN": ("boolean",),
    "DOUBLE": ("float",),
    "DECIMAL": ("float", "integer"),
    "UUID": ("string",),
    **dict.fromkeys(_TIME_TYPES, ("date", "datetime")),
    **dict.fromkeys(_WHOLE_TYPES, ("string", "integer", "float", "boolean")),
}
# The items of a list that JSON writes in one way only.
_ITEMS: dict[Type, str] = {"string[]": r'"[ !#-+\--\[\]-~]*"', "integer[]": _INTEGER}
_LONGEST_LIST = 20_000  # characters, which cannot hold more items than an input may have


class Found(NamedTuple):
    """SQL for an input of a row of the given cases."""

    value: str  # null unless it is there in its usual form
    is_absent: str  # so that the default applies; never null
    is_doubtful: str = "false"  # only the reader can judge it, even if it has a value


class Usual:
    """Finds inputs in the table of given cases."""

    def __init__(self, scratch: Scratch, given: GivenCases) -> None:
        self._scratch, self._given = scratch, given

    def in_column(self, at: int, field: InputField, may_be_counted: bool) -> Found:
        """Find an input in the column of its name. A time that `may_be_counted` is a number too."""
        given, cell, kind = self._given, self._given.cells[at], self._given.types[at]
        declared = type_of(given.names[at], given.spellings.options.types)
        has_comma = given.spellings.options.decimal_mark == ","
        field = field._replace(epoch=field.epoch and declared is None and not has_comma)
        doubts = []
        value, is_absent = self._value(cell, kind, field), f"{cell} IS NULL"
        if given.has_exact:
            value, is_absent, _ = _by_row(Found(value, is_absent), self._in_json(at, (), field))
        if field.type == "datetime" and may_be_counted and declared in (None, "epoch"):
            value = self._counted(cell, kind, field) or value
        if field.type == "float" and kind == "VARCHAR":
            doubts.append(f"({given.may_be_thousands(cell)} AND {given.is_text(at)})")
        if declared == "trimmed":
            doubts.append(f"coalesce({cell}::VARCHAR <> trim({cell}::VARCHAR), false)")
        return Found(value, is_absent, " OR ".join(doubts) or "false")

    def at_path(self, path: Sequence[str], field: InputField) -> Found:
        """Find an input at a path whose first step is a column."""
        at, steps = self._given.names.index(path[0]), path[1:]
        cell, kind = self._given.cells[at], self._given.types[at]
        unusual = Found(nothing(field), f"{cell} IS NULL")
        if any(re.fullmatch("0[0-9]+|[0-9]{10,}|[-*]|", step) for step in steps):
            return Found(nothing(field), "false")  # SQL would read such a step in another way
        plain = unusual if steps else Found(self._value(cell, kind, field), unusual.is_absent)
        if self._given.has_exact:
            return _by_row(plain, self._in_json(at, steps, field))
        shape = self._scratch.connection.sql(f"SELECT {cell} FROM {self._given.table}").types[0]
        for step in steps:
            if shape.id == "struct":
                members = dict(shape.children)
                if step not in members:
                    return Found(nothing(field), "true")
                cell, member = f"{cell}[{quote_text(step)}]", members[step]
            elif shape.id == "list" and re.fullmatch("[0-9]+", step):
                cell, member = f"{cell}[{int(step) + 1}]", shape.children[0][1]
            else:
                return Found(nothing(field), f"{cell} IS NULL")
            assert not isinstance(member, int | list)
            shape = member
        return Found(self._value(cell, str(shape), field), f"{cell} IS NULL")

    def _in_json(self, at: int, steps: Sequence[str], field: InputField) -> Found:
        """Find an input in `exact`."""

        def pointer(depth: int) -> str:
            escaped = (step.replace("~", "~0").replace("/", "~1") for step in steps[:depth])
            return quote_text("/".join(["", str(at), *escaped]))

        def kind_at(depth: int) -> str:
            return f"coalesce(json_type(exact, {pointer(depth)}), 'NULL')"

        absent = [f"{kind_at(len(steps))} = 'NULL'"]
        for depth, step in enumerate(steps):
            holders = "'NULL', 'OBJECT'" + (", 'ARRAY'" if re.fullmatch("[0-9]+", step) else "")
            absent.append(f"{kind_at(depth)} IN ({holders})")
        text = f"json_extract_string(exact, {pointer(len(steps))})"
        kinds = ["VARCHAR", "BIGINT", "UBIGINT"]
        if field.type.endswith("[]"):
            kinds, value = ["ARRAY"], _list(text, field)
        else:
            value = self._value(text, "VARCHAR", field)
            if field.type == "float" or field.epoch:
                kinds.append("DOUBLE")
            if field.type == "boolean" or field == LABEL:
                kinds.append("BOOLEAN")
        fits = f"{kind_at(len(steps))} IN ({', '.join(map(quote_text, kinds))})"
        return Found(f"CASE WHEN {fits} THEN {value} END", f"({' AND '.join(absent)})")

    def _value(self, cell: str, kind: str, field: InputField) -> str:
        """Return SQL for the value of a cell of the SQL type `kind`."""
        text, wanted = f"CAST({cell} AS VARCHAR)", field.type
        kind = "DECIMAL" if re.fullmatch(r"DECIMAL\([0-9, ]+\)", kind) else kind
        if field == LABEL and kind == "BOOLEAN":
            return text
        if field == LABEL and kind == "VARCHAR":  # it is trimmed, so there must be nothing to trim
            is_word = f"regexp_full_match({cell}, '[!-*,-~]+') AND NOT ends_with({cell}, '.0')"
            return f"CASE WHEN {is_word} THEN {cell} END"
        if wanted.endswith("[]"):
            is_plain = kind in [f"{item}[]" for item in ("VARCHAR", *_WHOLE_TYPES)]
            return _list(f"to_json({cell})::VARCHAR", field) if is_plain else nothing(field)
        value = _as_typed(cell, kind, wanted)
        if value is None and wanted in _THROUGH_TEXT.get(kind, ()):
            value = _converted(text, wanted)
        if field.epoch and kind in ("VARCHAR", "DOUBLE", "DECIMAL", *_WHOLE_TYPES):
            value = f"coalesce({_from_seconds(text)}, {value or 'NULL'})"
        if value is None or field.pattern is None:
            return value or nothing(field)
        # A pattern is tried on the value's plain spelling, which a cell of these types has.
        if wanted not in ("string", "integer") or not self._knows(field.pattern):
            return nothing(field)
        return f"CASE WHEN regexp_full_match({text}, {quote_text(field.pattern)}) THEN {value} END"

    def _counted(self, cell: str, kind: str, field: InputField) -> str | None:
        """Return SQL for a column's times if all count seconds since 1970, or all milliseconds."""
        if field.pattern is not None or kind not in ("VARCHAR", *_WHOLE_TYPES):
            return None
        filled = f"FROM {self._given.table} WHERE {cell} IS NOT NULL"
        for digits, microseconds in ((9, 10**6), (12, 10**3)):
            fits = f"regexp_full_match({cell}::VARCHAR, '1[0-9]{{{digits}}}')"
            if not self._scratch.run(f"SELECT 1 {filled} AND NOT {fits} LIMIT 1"):
                return f"make_timestamp(TRY_CAST({cell} AS BIGINT) * {microseconds})"
        return None

    def _knows(self, pattern: str) -> bool:
        # Both sides use RE2, but DuckDB's may be older.
        try:
            self._scratch.run(f"SELECT regexp_full_match('', {quote_text(pattern)})")
        except duckdb.Error:
            return False
        return True


def staged_type(field: InputField) -> str:
    """Return the SQL type of an input. A list is JSON text."""
    return "VARCHAR" if field.type.endswith("[]") else SQL_TYPES[field.type]


def nothing(field: InputField) -> str:
    """Return SQL for an input's null."""
    return f"NULL::{staged_type(field)}"


def _by_row(plain: Found, exact: Found) -> Found:
    pairs = zip(plain[:2], exact[:2], strict=True)
    either = "CASE WHEN exact IS NULL THEN {} WHEN json_valid(exact) THEN {} END".format
    value, is_absent = (either(*pair) for pair in pairs)
    return Found(value, f"coalesce({is_absent}, false)")


def _list(json: str, field: InputField) -> str:
    """Return SQL for a list as `json.dumps` writes it, given its JSON with no spaces."""
    if (item := _ITEMS.get(field.type)) is None or field.pattern is not None:
        return nothing(field)
    pattern = quote_text(rf"\[(?:(?:{item})(?:,(?:{item}))*)?\]")
    is_plain = f"length({json}) <= {_LONGEST_LIST} AND regexp_full_match({json}, {pattern})"
    return f"CASE WHEN {is_plain} THEN replace({json}, ',', ', ') END"


def _from_seconds(text: str) -> str:
    whole, part = (f"split_part({text}, '.', {at})" for at in (1, 2))
    time = f"make_timestamp(TRY_CAST({whole} || rpad({part}, 6, '0') AS BIGINT))"
    return rf"CASE WHEN regexp_full_match({text}, '{_SECONDS}(?:\.[0-9]{{1,6}})?') THEN {time} END"


def _as_typed(cell: str, kind: str, wanted: Type) -> str | None:
    """Return SQL for a cell that needs no parsing, or None if it must go by way of its text."""
    if kind in _WHOLE_TYPES and wanted == "string":
        return f"{cell}::VARCHAR"
    if kind in _WHOLE_TYPES and wanted == "integer":
        return f"nullif(TRY_CAST({cell} AS BIGINT), {-(2**63)})"
    if kind in ("DOUBLE", *_WHOLE_TYPES) and wanted == "float":  # adding zero turns -0 into 0
        return f"CASE WHEN abs({cell}::DOUBLE) < {SAFE_INTEGER}::DOUBLE THEN {cell} + 0::DOUBLE END"
    if kind == "BOOLEAN" and wanted == "boolean":
        return cell
    if kind in _TIME_TYPES and wanted == "datetime":
        if kind == "TIMESTAMP_NS":
            return f"CASE WHEN epoch_ns({cell}) % 1000 = 0 THEN {cell}::TIMESTAMP END"
        time = f"make_timestamp(epoch_us({cell}))"
        return f"CASE WHEN {cell} BETWEEN '1000-01-01' AND '8999-12-31' THEN {time} END"
    return None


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
            branches = when(_INTEGER, cast)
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
