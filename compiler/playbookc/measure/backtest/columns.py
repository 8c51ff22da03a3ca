"""Finds the column that `--weight` or `--entity` names, among the cases or in their evidence."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from playbook_compiler.case_table import input_columns
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.numbers import spelling
from playbook_runtime.plan import Query
from playbook_runtime.values import to_json
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.percase import run_each
from playbookc.measure.backtest.staging import Cases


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
        cases.plan = plan._replace(queries=queries, rules=(), shadow_rules=(), deep_dives=())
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
