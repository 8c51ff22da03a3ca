"""Gives every case the defaults, types and validation that a run would.

SQL converts a cell that is in its usual form. Any other row goes to the reader that a run uses.
"""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from playbook_compiler.case_table import KEY, NOW, input_columns
from playbook_runtime.audit.masking import NOT_STORED
from playbook_runtime.errors import InputError
from playbook_runtime.numbers import has_more_digits
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.inputs import validate_input, validate_inputs
from playbook_runtime.values import to_exact_json
from playbookc.engines.engine import QUICK_PARQUET
from playbookc.inputs.cases import CaseReader, CaseRow
from playbookc.measure.backtest.decisions import Decisions
from playbookc.measure.backtest.given import GivenCases, exact_cells
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.usual import LABEL, Found, Usual, nothing, staged_type

_NOW = InputField("now", "datetime", "now", required=False)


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
        self._fields = {  # by column
            NOW: self._reader.clock or _NOW,
            "expected": LABEL,
            **input_columns(plan),
        }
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
                row = self._reader.case(key, exact_cells(exact) if exact else cells)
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

    def shown_clock(self, case: BacktestCase) -> str | None:
        """Return a case's own clock for a report."""
        is_hidden = any(
            x.never_store and x.name == self._reader.clock_name for x in self.plan.inputs
        )
        if case.own_clock is None:
            return None
        return NOT_STORED if is_hidden else case.own_clock.isoformat()

    def check_zone(self, zone: str) -> None:
        """Add a warning if the clocks have no zone. A sample of the rows tells."""
        rows = f"FROM {self.given_cases.table} WHERE problem IS NULL ORDER BY hash(rowid) LIMIT 200"
        for _, exact, *cells in self.scratch.run(rows):
            if said := self._reader.zone_warning(exact_cells(exact) if exact else cells, zone):
                self.warnings.append(said)
                return

    def count_without_clock(self) -> int:
        """Count the valid cases that took `now` for their clock."""
        select = f"SELECT count(*) {self.valid} AND pb_now = ?"
        return int(self.scratch.run(select, self.now.replace(tzinfo=None))[0][0])

    def columns(self) -> dict[str, str]:
        """Return the DuckDB type of each column that the statement reads."""
        types = {KEY: "BIGINT", NOW: "TIMESTAMP"}
        for name, field in input_columns(self.plan).items():
            types[name] = staged_type(field)
            if field.type == "integer":
                wide = f"{self.for_sql} AND {name} NOT BETWEEN -2147483647 AND 2147483647 LIMIT 1"
                types[name] = "BIGINT" if self.scratch.run(wide) else "INTEGER"
        return types

    def save(self, ending: str) -> str:
        """Write the cases that the statement decides to a file, and return its path."""
        columns = (f"CAST({name} AS {kind}) AS {name}" for name, kind in self.columns().items())
        options = "HEADER" if ending == ".csv" else QUICK_PARQUET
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
        given, run = self.given_cases, self.scratch.run
        values, unusual, defaults = [], ["problem IS NOT NULL"], {}
        for column, field in self._fields.items():
            value, is_absent, is_doubtful = self._find(field)
            try:
                default = self.now if field is _NOW else validate_input(field, None)
            except InputError:
                default, is_absent = None, "false"
            if not _fits_sql(default):
                is_absent = "false"
            defaults[column] = _as_text(default)
            values.append(f"{value} AS {column}")
            unusual += [f"CASE WHEN {column} IS NULL THEN NOT ({is_absent}) END", is_doubtful]
        types = {column: staged_type(field) for column, field in self._fields.items()}
        filled = {c: f"coalesce(given.{c}, CAST(? AS {kind}))" for c, kind in types.items()}
        # Until the reader has seen them, the unusual rows are the ones that are `alone`.
        run(
            f"CREATE TABLE {self.table} AS SELECT pb_key, NULL::VARCHAR AS problem, "
            f"coalesce({' OR '.join(unusual)}, false) AS alone, "
            f"{', '.join(f'{value} AS {column}' for column, value in filled.items())} "
            f"FROM (SELECT rowid AS pb_key, *, {', '.join(values)} FROM {given.table}) AS given",
            *defaults.values(),
        )
        if not run(f"SELECT 1 FROM {self.table} WHERE alone LIMIT 1"):
            return
        converted = self.scratch.source(
            {KEY: "BIGINT", "problem": "VARCHAR", "alone": "BOOLEAN", **types},
            map(self._convert, self.read(f"SELECT pb_key FROM {self.table} WHERE alone")),
        )
        run(f"DELETE FROM {self.table} WHERE alone")
        run(
            f"INSERT INTO {self.table} SELECT pb_key, problem, alone, {', '.join(filled.values())} "
            f"FROM {converted} AS given",
            *defaults.values(),
        )

    def _find(self, field: InputField) -> Found:
        """Return SQL for an input, the clock or the label, wherever the reader would find it."""
        given, usual = self.given_cases, Usual(self.scratch, self.given_cases)
        named = [at for at, x in enumerate(given.names) if self.targets.get(x) == field.name]
        nested = self._reader.nested.get(field.name)
        if len(named) > 1:
            return Found(nothing(field), "false")
        if nested and not named:
            return usual.at_path(nested.path, field)
        if not named:
            return Found(nothing(field), "true")
        if nested and nested.path[0] == field.name == given.names[named[0]] and nested.path[1:]:
            return usual.at_path(nested.path, field)  # as `shop.id` leads through `shop`
        # A column is read as the input of its name, even where it is the clock too.
        own = next((x for x in self.plan.inputs if x.name == field.name), field)
        found = usual.in_column(named[0], field, own.type == "datetime" and not own.epoch)
        return found._replace(is_absent="false") if nested else found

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
        return [case.key, problem, False, *[None] * len(self._fields)]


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
