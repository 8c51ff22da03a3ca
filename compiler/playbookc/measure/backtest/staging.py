"""Gives every case the defaults, types and validation that a run would.

SQL converts a cell that is in its usual form. Any other row goes to the reader that a run uses.
"""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import duckdb

from playbook_compiler.case_table import KEY, NOW, input_columns
from playbook_runtime.adapters.files.options import type_of
from playbook_runtime.adapters.files.spreadsheets import SHORTENED
from playbook_runtime.errors import InputError
from playbook_runtime.numbers import has_more_digits
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.inputs import validate_input, validate_inputs
from playbook_runtime.sql.lexing import quote_text
from playbook_runtime.values import Type, to_exact_json
from playbookc.inputs.cases import CaseReader, CaseRow
from playbookc.measure.backtest.decisions import Decisions
from playbookc.measure.backtest.given import GivenCases
from playbookc.measure.backtest.scratch import Scratch

_Part = tuple[str, str, Type, InputField | None]  # column, name in the file, type, declaration
_SQL_TYPES: dict[Type, str] = {
    "string": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}
_DAY = r"[1-8]\d{3}-\d\d-\d\d"
_HOUR = r"(?:[01]\d|2[0-3])"
_TIME = rf"{_DAY}(?:[T ]{_HOUR}:[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
# What a column of each type may supply by way of its text.
_THROUGH_TEXT: dict[str, tuple[Type, ...]] = {
    "VARCHAR": tuple(_SQL_TYPES),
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


class BacktestCase(NamedTuple):
    """A case as `run` reads it. One that cannot be read has a `problem`."""

    key: int  # its position from 0, by which every table in the scratch knows it
    inputs: Mapping[str, Any]  # as they were given, with no defaults
    own_clock: datetime | None
    now: datetime  # its own clock, or else the backtest's
    expected_label: str | None
    problem: str | None


class Cases:
    """One playbook's view of the given cases.

    `table` has the columns of `case_table`, and also `expected`, the `problem` of a refused case,
    and `alone` for a case that SQL cannot take. A list is there as JSON text.
    """

    def __init__(
        self,
        scratch: Scratch,
        given_cases: GivenCases,
        plan: Plan,
        now: datetime,
        clock: str | None = None,
    ) -> None:
        self.scratch = scratch
        self.given_cases = given_cases
        self.plan = plan
        self.now = now
        self.table = scratch.name("cases")
        self._reader = CaseReader(
            given_cases.header, plan.inputs, given_cases.spellings, plan.reads_events(), clock
        )
        self.has_clock = self._reader.has_clock
        self.targets, self.ignored = self._reader.targets, self._reader.ignored
        self.warnings = list(self._reader.warnings())
        self.supplied = {*self.targets.values(), *self._reader.nested}  # by a column or a path
        self.decisions = Decisions(plan)  # which `percase.run_in_turn` fills
        self._parts: list[_Part] = [
            (NOW, self._reader.clock_name, "datetime", self._reader.clock),
            ("expected", "expected_label", "string", None),
            *((column, x.name, _staged_type(x), x) for column, x in input_columns(plan).items()),
        ]
        self._stage()

    def read(self, keys: str) -> Iterator[BacktestCase]:
        """Yield the cases whose keys a query selects, in order."""
        table = self.given_cases.table
        return self._read(f"SELECT rowid, * FROM {table} WHERE rowid IN ({keys}) ORDER BY rowid")

    def read_by_clock(self) -> Iterator[BacktestCase]:
        """Yield every valid case, the earliest first. Those of one time keep their order."""
        return self._read(
            f"SELECT pb_key, given.* FROM {self.given_cases.table} AS given "
            f"JOIN ({self.valid}) ON pb_key = given.rowid ORDER BY pb_now, pb_key"
        )

    def _read(self, select: str) -> Iterator[BacktestCase]:
        for key, problem, exact, *cells in self.scratch.stream(select):
            if problem:
                row = CaseRow(key, problem=problem)
            else:
                row = self._reader.case(key, json.loads(exact) if exact else cells)
            now = row.now or self.now
            yield BacktestCase(key, row.inputs, row.now, now, row.expected_label, row.problem)

    @property
    def valid(self) -> str:
        """The `FROM` clause of the cases that are not refused."""
        return f"FROM {self.table} WHERE problem IS NULL"

    @property
    def for_sql(self) -> str:
        """The `FROM` clause of the cases that the statement decides."""
        return f"{self.valid} AND NOT alone"

    def count_without_clock(self) -> int:
        """Count the valid cases that took `now` for their clock."""
        select = f"SELECT count(*) {self.valid} AND pb_now = ?"
        return int(self.scratch.run(select, self.now.replace(tzinfo=None))[0][0])

    def columns(self) -> dict[str, str]:
        """Return the DuckDB type of each column that the statement reads."""
        types = {KEY: "BIGINT", NOW: "TIMESTAMP"}
        for name, field in input_columns(self.plan).items():
            types[name] = _SQL_TYPES[_staged_type(field)]
            if field.type == "integer":
                wide = f"{self.for_sql} AND {name} NOT BETWEEN -2147483647 AND 2147483647 LIMIT 1"
                types[name] = "BIGINT" if self.scratch.run(wide) else "INTEGER"
        return types

    def save(self, ending: str) -> str:
        """Write the cases that the statement decides to a file, and return its path."""
        columns = (f"CAST({name} AS {kind}) AS {name}" for name, kind in self.columns().items())
        options = "HEADER" if ending == ".csv" else "FORMAT parquet"
        select = f"SELECT {', '.join(columns)} {self.for_sql}"
        return self.scratch.export(select, self.scratch.file(ending), options)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield those cases, with dates and times as text."""
        forms = {
            "TIMESTAMP": "replace(strftime({}, '%Y-%m-%d %H:%M:%S.%f'), '.000000', '')",
            "DATE": "{}::VARCHAR",
        }
        values = (forms.get(kind, "{}").format(name) for name, kind in self.columns().items())
        return self.scratch.stream(f"SELECT {', '.join(values)} {self.for_sql}")

    def set_aside(self, parameter: str, safe: str) -> None:
        """Leave to a run each case whose text for a parameter does not fit a pattern."""
        column = next(c for c, x in input_columns(self.plan).items() if x.parameter == parameter)
        unsafe = f"NOT regexp_full_match({column}, ?)"
        self.scratch.run(f"UPDATE {self.table} SET alone = true WHERE {unsafe}", safe)

    def _stage(self) -> None:
        values, unusual = [], ["problem IS NOT NULL", "exact IS NOT NULL"]
        defaults: list[Any] = []
        for column, name, kind, field in self._parts:
            found = [i for i, n in enumerate(self.given_cases.names) if self.targets.get(n) == name]
            cell, value = "NULL", f"NULL::{_SQL_TYPES[kind]}"
            if len(found) > 1 or name in self._reader.nested:
                unusual.append("true")
            elif found:
                cell, given = self.given_cases.cells[found[0]], self.given_cases.types[found[0]]
                # A label is trimmed, so only one with nothing to trim is usual.
                pattern = field.pattern if field else "[!-~]+" if kind == "string" else None
                value = _usual_value(self.scratch, cell, given, kind, pattern)
                if kind == "float" and given == "VARCHAR":
                    unusual.append(self.given_cases.may_be_thousands(cell))
                declared = self.given_cases.spellings.options.types
                own_type = type_of(self.given_cases.names[found[0]], declared)
                if field and field.type.endswith("[]"):
                    value = "NULL::VARCHAR"
                elif field and field.epoch and pattern is None and own_type is None:
                    value = f"coalesce({value}, {_from_seconds(cell, given)})"
                if own_type == "trimmed":
                    unusual.append(f"coalesce({cell}::VARCHAR <> trim({cell}::VARCHAR), false)")
            values.append(f"{value} AS {column}")
            unusual.append(f"({column} IS NULL AND {cell} IS NOT NULL)")
            default = self.now if column == NOW else None
            try:
                default = validate_input(field, None) if field else default
            except InputError:
                unusual.append(f"{column} IS NULL")
            if not _fits_sql(default):
                unusual.append(f"{column} IS NULL")
            defaults.append(_as_text(default))
        run, rough = self.scratch.run, self.scratch.name("rough")
        names = [column for column, *_ in self._parts]
        run(
            f"CREATE TABLE {rough} AS SELECT pb_key, {', '.join(names)}, "
            f"{' OR '.join(unusual)} AS unusual "
            f"FROM (SELECT rowid AS pb_key, *, {', '.join(values)} FROM {self.given_cases.table})"
        )
        types = {column: _SQL_TYPES[kind] for column, _, kind, _ in self._parts}
        converted = self.scratch.source(
            {KEY: "BIGINT", "problem": "VARCHAR", "alone": "BOOLEAN", **types},
            map(self._convert, self.read(f"SELECT pb_key FROM {rough} WHERE unusual")),
        )
        filled = (f"coalesce({c}, CAST(? AS {kind})) AS {c}" for c, kind in types.items())
        run(
            f"CREATE TABLE {self.table} AS SELECT pb_key, problem, alone, {', '.join(filled)} "
            f"FROM (SELECT pb_key, NULL::VARCHAR AS problem, false AS alone, {', '.join(names)} "
            f"FROM {rough} WHERE NOT unusual UNION ALL FROM {converted})",
            *defaults,
        )
        run(f"DROP TABLE {rough}")

    def _convert(self, case: BacktestCase) -> list[Any]:
        problem = case.problem
        if problem is None:
            try:
                inputs = validate_inputs(self.plan.inputs, case.inputs).values()
            except InputError as error:
                problem = str(error)
            else:
                # Empty text, which only an event can give, is staged as null: that is, the default.
                pairs = zip(self.plan.inputs, inputs, strict=True)
                alone = any(not _fits_sql(x) or x == "" != field.default for field, x in pairs)
                clock, values = _as_text(case.own_clock), map(_as_text, inputs)
                return [case.key, None, alone, clock, case.expected_label, *values]
        return [case.key, problem, False, *[None] * len(self._parts)]


def _staged_type(field: InputField) -> Type:
    return "string" if field.type.endswith("[]") else field.type


def _from_seconds(cell: str, given: str) -> str:
    """Return SQL for the time of an epoch's usual count of seconds, or null if it is unusual."""
    if "integer" not in _THROUGH_TEXT.get(given, ()):
        return "NULL"
    time = f"make_timestamp(TRY_CAST({cell} AS BIGINT) * 1000000)"
    return f"CASE WHEN regexp_full_match({cell}::VARCHAR, '[1-9][0-9]{{8,9}}') THEN {time} END"


def _fits_sql(value: object) -> bool:
    if isinstance(value, str):
        return "\0" not in value
    if isinstance(value, float):
        return not has_more_digits(value)
    return not isinstance(value, int) or value.bit_length() < 64


def _as_text(value: object) -> str | None:
    if value is None or not _fits_sql(value):
        return None
    if isinstance(value, tuple):
        return json.dumps(to_exact_json(value))
    return str(value.replace(tzinfo=None) if isinstance(value, datetime) else value)


def _usual_value(scratch: Scratch, cell: str, given: str, wanted: Type, pattern: str | None) -> str:
    """Return SQL for the value of the column `cell`, of SQL type `given`, or null if unusual."""
    text = f"CAST({cell} AS VARCHAR)"
    nothing = f"NULL::{_SQL_TYPES[wanted]}"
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

    cast = f"TRY_CAST({text} AS {_SQL_TYPES[wanted]})"
    match wanted:
        case "string":
            visible = rf"regexp_matches({text}, '[!-~\pL\pN]')"
            intact = f"NOT (contains({text}, '+') AND regexp_matches({text}, '{SHORTENED}'))"
            intact += f" AND NOT ends_with({text}, '.0')"
            branches = f"WHEN {visible} AND NOT contains({text}, chr(0)) AND {intact} THEN {text}"
        case "integer":
            branches = when("0|-?[1-9][0-9]{0,17}", cast)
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
