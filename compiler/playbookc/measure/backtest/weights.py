"""`--weight` and `--entity`: the columns that they name, and what those come to."""

import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from decimal import Decimal
from typing import Any, NamedTuple

from playbook_compiler.case_table import input_columns
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.numbers import spelling
from playbook_runtime.plan import Query
from playbook_runtime.sql.lexing import quote_text
from playbook_runtime.values import to_json
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.percase import run_each
from playbookc.measure.backtest.staging import Cases
from playbookc.reports.backtest import AtStake, Stake
from playbookc.reports.figures import counted

_PLAIN = r"-?[0-9]+(\.[0-9]+)?"
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_DIGITS = 38  # of the widest DECIMAL
_NAMED = 3


class Cells(NamedTuple):
    """`table` has `pb_key` and the text `cell` of each valid case."""

    table: str
    place: int | None  # among the columns of the given cases


class Columns:
    """The columns of the cases, their inputs, and the columns of one-row queries, in that order."""

    def __init__(self, engine: Engine, cases: Cases, max_rows: int, progress: Progress) -> None:
        self.cases = cases
        self.queries_read: dict[str, Query] = {}  # by option
        self._engine, self._max_rows, self._progress = engine, max_rows, progress

    def cells(self, option: str, name: str) -> Cells:
        """Return the column that an option names, or raise PlaybookError."""
        cases, given = self.cases, self.cases.given_cases
        inputs = {field.name: column for column, field in input_columns(cases.plan).items()}
        places = {cases.targets[x]: at for at, x in enumerate(given.names) if x in cases.targets}
        places |= {column.strip(): at for at, column in enumerate(given.names)}
        place = places.get(name)
        texts = [] if place is None else [f"nullif(trim({given.cells[place]}::VARCHAR), '')"]
        texts += [f"{inputs[name]}::VARCHAR"] if name in inputs else []  # for its default
        if texts:
            select = (
                f"SELECT pb_key, coalesce({', '.join(texts)}) AS cell FROM {cases.table} AS c "
                f"JOIN {given.table} AS g ON g.rowid = pb_key WHERE c.problem IS NULL"
            )
            cases.ignored = [each for each in cases.ignored if each != name]
        else:
            rows = self._fetched(option, *self._in_evidence(option, name, [*places, *inputs]))
            select = f"FROM {cases.scratch.source({'pb_key': 'BIGINT', 'cell': 'VARCHAR'}, rows)}"
        cases.scratch.run(f"CREATE TABLE {(table := cases.scratch.name('cells'))} AS {select}")
        return Cells(table, place)

    def _in_evidence(self, option: str, name: str, others: list[str]) -> tuple[Query, str]:
        known = {
            f"{q.id}.{c.name}": (q, c.name) for q in self.cases.plan.queries for c in q.columns
        }
        named = [full for full, (_, column) in known.items() if name in (full, column)]
        usable = [
            full
            for full, (query, _) in known.items()
            if query.one_row and query.origin == "database"
        ]
        found = [full for full in named if full in usable]
        if len(found) == 1:
            return known[found[0]]
        if found:
            problem = f"may be {' or '.join(found)}; say which"
        elif named:
            problem = f"is in `{known[named[0]][0].id}`, which is not a one-row query with SQL"
        else:
            choices = list(dict.fromkeys(others + usable))
            near = closest(name, choices)
            advice = f"did you mean `{near}`?" if near else f"there are {', '.join(choices[:20])}"
            problem = f"is not a column of the cases or of a one-row query; {advice}"
        raise PlaybookError(f"{option} {shorten(name)} {problem}")

    def _fetched(self, option: str, query: Query, column: str) -> Iterator[tuple[int, str | None]]:
        cases, plan = copy(self.cases), self.cases.plan
        self.queries_read[option] = query
        # A run fetches the baseline, so in this plan that is the one query.
        queries = tuple(q._replace(baseline=q is query, required=False) for q in plan.queries)
        cases.plan = plan._replace(
            queries=queries, rules=(), shadow_rules=(), tags=(), deep_dives=()
        )
        [(total,)] = cases.scratch.run(f"SELECT count(*) {cases.valid}")
        baseline = [each for each in queries if each.baseline]
        runs = run_each(
            self._engine, cases, baseline, f"SELECT pb_key {cases.valid}", self._max_rows
        )
        for done, (key, result, _) in enumerate(runs, 1):
            self._progress(f"Reading `{query.id}.{column}`", done, total)
            if not isinstance(rows := result.evidence[query.id], list):
                failure = f"`{query.id}` failed for case {key + 1}: {rows['error']}"
                raise PlaybookError(f"{option}: {failure}")
            value = rows[0].get(column) if rows else None
            text = spelling(value) if isinstance(value, float) else str(to_json(value))
            yield key, None if value is None else text


class CaseWeights:
    """Each case's weight and entity. A bad column or cell raises PlaybookError."""

    def __init__(self, columns: Columns, weight: str | None, entity: str | None) -> None:
        self._columns, cases = columns, columns.cases
        self._cases, self._weight, self._entity = cases, weight, entity
        self._run, self._table = cases.scratch.run, cases.scratch.name("stakes")
        self.warnings: list[str] = []
        nothing = f"(SELECT pb_key, NULL::INTEGER AS cell FROM {cases.table})"
        weights = nothing if weight is None else self._amounts(weight)
        entities = nothing if entity is None else self._cells("--entity", entity).table
        self._run(
            f"CREATE TABLE {self._table} AS SELECT pb_key, w.cell AS weight, e.cell AS entity "
            f"FROM {cases.table} LEFT JOIN {weights} AS w USING (pb_key) "
            f"LEFT JOIN {entities} AS e USING (pb_key)"
        )

    def by(self, select: str) -> dict[tuple[Any, ...], Stake]:
        """Sum up the cases of a query, which gives `pb_key` and then the columns to group by."""
        found: dict[tuple[Any, ...], Stake] = defaultdict(lambda: self._stake(0, None, 0))
        for *heading, cases, weight, entities in self._run(
            "SELECT chosen.* EXCLUDE (pb_key), count(*), sum(weight), count(DISTINCT entity) "
            f"FROM ({select}) AS chosen JOIN {self._table} USING (pb_key) GROUP BY ALL"
        ):
            found[tuple(heading)] = self._stake(cases, weight, entities)
        return found

    def report(self, outcomes: str) -> AtStake:
        """Return what is at stake for each rule and label, given the table of outcomes."""
        plan = self._cases.plan
        tried = plan.rules + plan.shadow_rules
        positions = "list_transform(string_split(rtrim(hits, ','), ','), lambda x: x::INTEGER)"
        # A live rule answers for the cases that it decided, and a shadow rule for all its hits.
        own = (
            f"FROM (SELECT *, unnest({positions}) AS place FROM {outcomes} WHERE hits <> '') "
            f"WHERE (place >= {len(plan.rules)} OR status = 'rule' AND place = {positions}[1])"
        )
        labels = ", ".join(quote_text(rule.label) for rule in tried)
        given = self.by(f"SELECT pb_key, place {own}")
        wrong = self.by(
            f"SELECT pb_key, place {own} AND expected <> ([{labels}]::VARCHAR[])[place + 1]"
        )
        graded = f"FROM {outcomes} WHERE expected IS NOT NULL"
        wanted = self.by(f"SELECT pb_key, expected, label = expected {graded}")
        mistaken = self.by(f"SELECT pb_key, label {graded} AND label <> expected")
        return {
            "weight": self._weight,
            "entity": self._entity,
            "rules": [
                {
                    "id": rule.id,
                    "shadow": place >= len(plan.rules),
                    "given": given[place,],
                    "wrong": wrong[place,],
                }
                for place, rule in enumerate(tried)
            ],
            "labels": [
                {
                    "id": label.id,
                    "right": wanted[label.id, True],
                    "wrong": mistaken[label.id,],
                    "missed": wanted[label.id, False],
                }
                for label in plan.labels
            ],
        }

    def _stake(self, cases: int, weight: Decimal | None, entities: int) -> Stake:
        total = weight or Decimal(0)
        amount = int(total) if total == int(total) else float(total)
        return {
            "cases": cases,
            "weight": None if self._weight is None else amount,
            "entities": None if self._entity is None else entities,
        }

    def _cells(self, option: str, name: str) -> Cells:
        table, _ = cells = self._columns.cells(option, name)
        [(empty, first)] = self._run(
            f"SELECT count(*), min(pb_key) FROM {table} WHERE cell IS NULL"
        )
        if empty:
            self.warnings.append(
                f"{option} leaves out {counted(empty, 'case')} with no `{name}`, such as case "
                f"{first + 1}"
            )
        return cells

    def _amounts(self, name: str) -> str:
        """Return the weights as decimals that are wide enough for every digit."""
        table, place = self._cells("--weight", name)
        given, scratch = self._cases.given_cases, self._cases.scratch
        odd = f"NOT regexp_full_match(cell, '{_PLAIN}')"
        is_text = place is not None and given.types[place] == "VARCHAR"
        if place is not None and is_text:
            doubtful = given.may_be_thousands(given.cells[place])
            # A number in JSON has one meaning, however the text of other cells is written.
            doubtful += f" AND {given.is_text(place)}"
            odd += f" OR pb_key IN (SELECT rowid FROM {given.table} WHERE {doubtful})"
        faults: list[str] = []

        def respelled() -> Iterator[tuple[str, str]]:
            select = f"SELECT cell, min(pb_key) FROM {table} WHERE {odd} GROUP BY cell ORDER BY 2"
            for cell, key in scratch.stream(select):
                try:
                    column = given.names[place] if place is not None and is_text else None
                    yield cell, _plain(given.spellings.number(column, cell) if column else cell)
                except ValueError as why:
                    faults.append(f"case {key + 1} has {shorten(cell)}, {why}")

        plain = scratch.source({"odd": "VARCHAR", "plain": "VARCHAR"}, respelled())
        if faults:
            if len(faults) > _NAMED:
                faults[_NAMED:] = [f"and {counted(len(faults) - _NAMED, 'more value')}"]
            raise PlaybookError(f"--weight {name}: {'; '.join(faults)}")
        self._run(f"UPDATE {table} SET cell = plain FROM {plain} WHERE cell = odd")
        [(whole, places, count, longest)] = self._run(
            "SELECT max(length(split_part(cell, '.', 1))), max(length(split_part(cell, '.', 2))), "
            f"count(cell), arg_max(pb_key, length(cell)) FROM {table}"
        )
        if count and whole + places + len(str(count)) > _DIGITS:
            raise PlaybookError(
                f"--weight {name}: case {longest + 1} has too many digits to add up exactly"
            )
        return f"(SELECT pb_key, cell::DECIMAL({_DIGITS}, {places or 0}) AS cell FROM {table})"


def _plain(text: str) -> str:
    if not _NUMBER.fullmatch(text):
        raise ValueError("which is not a number")
    return f"{Decimal(text):f}"
