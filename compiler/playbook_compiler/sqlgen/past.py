"""Totals over a history for every case, with no join of each case to each of its earlier rows.

    cases -> groups of those with the same keys -> each group's rows -> passes -> a row a case

The history's own SQL finds each group's rows, so keys compare just as they do in a run.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, cast

from sqlglot import exp

from playbook_compiler.case_table import KEY, NOW
from playbook_compiler.sqlgen import passes
from playbook_compiler.sqlgen.builder import Builder, Tree, sql_type, whole
from playbook_compiler.sqlgen.passes import COUNT, DISTINCT, MAX, MIN, SUM, Measure
from playbook_compiler.sqlgen.queries import CASE, Cases, Projection, for_all_cases, is_own_row
from playbook_runtime.expressions.tree import Expr, negate, walk
from playbook_runtime.expressions.windows import window_of
from playbook_runtime.plan import Query
from playbook_runtime.values import Type

_DAY = 86_400_000_000
_LONGEST = 2**61  # a window that can still be added to a time
_EVERYWHERE = {"count", "sum", "avg", "min", "max", "count_distinct", "any", "all", "pick"}
# A double of this size is exactly a whole number and so many parts in 2**62.
_USUAL = f"ABS(_0) BETWEEN 0.0009765625 AND {2**52}"
_OF_A_CASE = ("pb_group", "pb_at", "pb_own_id")
# When a case's own rows could have changed a total. For any other total, they are counted.
_MATTERS = {MIN: "_0_own = _0", MAX: "_0_own = _0", SUM: "_0_own IS NOT NULL"}
_PARTS, _COARSE_PARTS = 2**62, 2**10


class Reach(NamedTuple):
    """The rows that an aggregate reads. Just they pass the tests in `given`."""

    length: int
    given: frozenset[Expr] = frozenset()
    moment: Expr | None = None  # an aggregate of times: only the rows of that time are read


# How a measure is worked out: in a pass, by a join to the rare rows that have a value, for just
# the groups with many rows, or by a join to the rows whose time is this other measure.
Way = Literal["pass", "rare", "crowded"] | Measure


class _Part(NamedTuple):
    select: str
    has_every_case: bool = False


class Past:
    """One history. Each total that is asked for becomes a column of the table `name`.

    If it `is_short`, with few rows to a case, going through each case's rows beats a pass.
    """

    def __init__(
        self, sql: Builder, name: str, query: Query, kinds: Mapping[str, str], is_short: bool
    ) -> None:
        assert query.history is not None and sql.dialect.windows is not None
        self.name, self._sql, self._query, self._kinds = name, sql, query, kinds
        self._history, self._windows = query.history, sql.dialect.windows
        self._slices = is_short and self._windows.has_lists
        self._joins = self._slices and query.history.known_at is not None  # its rows are no slice
        self.whole = Reach(query.history.within_us)
        self._columns: dict[str, tuple[str, Tree]] = {}  # by their SQL
        self._measures: dict[tuple[str, str, int, Way], Measure] = {}
        self._doubles: set[str] = set()  # the measures that are read as doubles
        self._numbers = itertools.count()
        self._max_rows: int | None = None

    @staticmethod
    def suits(sql: Builder, query: Query, kinds: Mapping[str, str]) -> bool:
        """Say whether a query is a table's history, whose times the engine holds as times."""
        history, types = query.history, dict(query.columns)
        if not (sql.dialect.windows and history and query.origin == "database"):
            return False
        stored = {"date": ("date",), "datetime": ("date", "timestamp")}
        return history.within_us < _LONGEST and all(
            kinds.get(name.lower()) in stored.get(types[name], ())
            for name in (history.time, history.known_at)
            if name is not None
        )

    def reach_of(self, node: Expr) -> Reach | None:
        """Return the rows of an aggregate or a quantifier, or None if it needs the join."""
        slides = self._history.known_at is None and self._windows.slides == "anything"
        lacks = ("events",) if self._slices else ("values", "events")
        if not (node.op in _EVERYWHERE or (slides and node.op not in lacks)):
            return None
        test, rest = (node.args[1], [node.args[0]]) if node.is_aggregate else (node.args[0], [])
        if node.op == "all":  # which looks for a row that fails
            parts = [negate(x) for x in (test.args if test.op == "or" else (test,))]
        else:
            parts = list(test.args if test.op == "and" else (test,))
        length, given, moment = self.whole.length, set(), None
        for part in parts:
            if (window := window_of(part)) and self._is_time(window.time):
                length = min(length, whole(window.length))
                given.add(part)
            elif node.op in ("min", "max") and not moment and (moment := self._moment_in(part)):
                given.add(part)
            else:
                rest.append(part)
        if any(x.op in ("input", "now", "previous") or x.is_over_rows for x in walk(*rest)):
            return None
        is_alone = node.reads == {self._query.id}
        return Reach(length, frozenset(given), moment) if is_alone else None

    def _is_time(self, node: Expr) -> bool:
        column = node.args[0] if node.op == "midnight" else node
        return column.op == "column" and column.value == (self._query.id, self._history.time)

    def _moment_in(self, test: Expr) -> Expr | None:
        """Return the aggregate in `time == max(time ...)`, which is how `last` is written."""
        if test.op != "test" or test.args[0].op != "eq":
            return None
        time, moment = test.args[0].args
        if moment.op not in ("min", "max") or not all(map(self._is_time, (time, moment.args[0]))):
            return None
        reach = self.reach_of(moment)
        return moment if reach and not reach.moment else None

    def total(self, total: str, value: Tree, length: int, way: Way = "pass") -> Tree:
        """Return a total of one value of each row."""
        if total == COUNT and isinstance(value, exp.Literal):
            value = self._sql("1")
        column = self._column(value)
        new = Measure(f"pb_{len(self._measures)}_total", total, column, length)
        name = self._measures.setdefault((total, column, length, way), new).name
        found = exp.column(name, self.name)
        is_a_count = total in (COUNT, DISTINCT)
        return self._sql("CAST(COALESCE(_0, 0) AS BIGINT)", found) if is_a_count else found

    def moment(self, total: str, time: Tree, length: int) -> Measure:
        """Return the way to the rows of the earliest, or the latest, of some times."""
        self.total(total, time, length)
        return self._measures[total, self._column(time), length, "pass"]

    def _column(self, value: Tree) -> str:
        fresh = f"pb_{len(self._columns)}_term", value.copy()
        return self._columns.setdefault(value.sql(self._sql.dialect.name), fresh)[0]

    def sum(self, value: Tree, kind: Type, length: int, is_a_bound: bool = False) -> Tree:
        """Return a sum. Doubles are added as whole numbers, so a row that left leaves no trace.

        A bound is cheaper, is of values that are not negative, and may be up to twice too large.
        """
        sql = self._sql
        if sql_type(kind) != "DOUBLE":
            return self.total(SUM, value, length)

        def part(term: str, way: Way = "pass") -> Tree:
            usual = _USUAL if way == "pass" else f"_0 <> 0 AND NOT {_USUAL}"
            each = sql(f"CASE WHEN {usual} THEN {term} END", value.copy())
            total = self.total(SUM, each, length, way)
            self._doubles.add(total.name)
            return sql("COALESCE(_0, 0)", total)

        others = part("_0", "rare")
        if is_a_bound:
            coarse = part(f"CAST(CEIL(_0 * {_COARSE_PARTS}) AS BIGINT)")
            return sql(f"_0 / {_COARSE_PARTS} + _1", coarse, others)
        fractions = part(f"CAST((_0 - CAST(_0 AS BIGINT)) * {_PARTS} AS BIGINT)")
        return sql(f"_0 + _1 / {_PARTS} + _2", part("CAST(_0 AS BIGINT)"), fractions, others)

    def has_too_many(self, max_rows: int) -> Tree:
        """Say whether a case has more rows than this. Ask last, as a count may be there by then."""
        one, length = self._sql("1"), self.whole.length
        is_counted = (COUNT, self._column(one), length, "pass") in self._measures
        self._max_rows = max_rows
        count = self.total(COUNT, one, length, "pass" if is_counted else "crowded")
        return self._sql(f"_0 > {max_rows}", count)

    def tables(self, cases: Cases, project: Projection) -> list[tuple[str, exp.Query]]:
        """Return the named tables, of which the last is `name`."""
        sql, name, history = self._sql, self.name, self._history
        slots = [x for x in self._query.slots if x.source == "parameter"]
        keys = list(dict.fromkeys(cases.columns[x.name] for x in slots[: len(history.same)]))
        own_id = f"{CASE}.{cases.columns[slots[-1].name]}" if history.own_row else "0"
        source = cases.table().sql(sql.dialect.name)
        edges = [f"MIN({KEY}) AS {KEY}", f"MIN({NOW}) AS pb_first", f"MAX({NOW}) AS {NOW}"]
        groups = f"SELECT {', '.join(keys + edges)} FROM {source}"
        groups += f" GROUP BY {', '.join(keys)}" if keys else ""
        clock = sql(sql.dialect.microseconds, exp.column(NOW, CASE)).sql(sql.dialect.name)
        same = " AND ".join(f"{CASE}.{x} = pb_groups.{x}" for x in keys) or "TRUE"
        grouped = (
            f"SELECT {CASE}.{KEY}, pb_groups.{KEY} AS pb_group, {clock} AS pb_at, "
            f"{own_id} AS pb_own_id FROM {source} JOIN {name}_groups AS pb_groups ON {same}"
        )
        is_own = None
        if history.own_row:
            ids = exp.column("pb_id", "pb_row"), exp.column("pb_own_id", CASE)
            is_own = is_own_row(sql, self._query, *ids).sql(sql.dialect.name)
        rows = self._rows(Cases(f"{name}_groups", cases.columns, "pb_first"), project)
        texts = {f"{name}_groups": groups, f"{name}_cases": grouped} | self._totals(is_own)
        tables = [(table, cast(exp.Query, sql(text))) for table, text in texts.items()]
        return [*tables[:2], (f"{name}_rows", rows), *tables[2:]]

    def _delay(self, column: str) -> int:
        """Return how long after its time a row is in the past. A day is, once it is over."""
        return _DAY if self._kinds[column.lower()] == "date" else 1

    def _rows(self, groups: Cases, project: Projection) -> exp.Select:
        sql, history = self._sql, self._history

        def with_times(cell: Callable[[str], Tree]) -> dict[str, Tree]:
            values = project(cell) | {"pb_time": sql(sql.dialect.microseconds, cell(history.time))}
            if history.known_at:
                values["pb_known"] = sql(self._windows.ceiling, cell(history.known_at))
            return values | ({"pb_id": cell(history.own_row.column)} if history.own_row else {})

        start = f"pb_time + {self._delay(history.time)}"
        if history.known_at:
            wait = _DAY if self._delay(history.known_at) == _DAY else 0
            start = f"GREATEST({start}, pb_known + {wait})"
        kept = [f"{KEY} AS pb_group", "pb_time", f"{start} AS pb_from"]
        kept += ["pb_id"] if history.own_row else []
        terms = [exp.alias_(value, name) for name, value in self._columns.values()]
        rows = for_all_cases(sql, self._query, groups, with_times)
        if self._windows.repeats_columns:
            rows.offset(0, copy=False)
        return exp.select(*kept, *terms, copy=False).from_(rows.subquery("pb_row", copy=False))

    def _totals(self, is_own: str | None) -> dict[str, str]:
        """Return the tables that work out the measures. `is_own` tests for a case's own row."""
        name, cases, rows = self.name, f"{self.name}_cases", f"{self.name}_rows"
        ways = defaultdict[Way, list[Measure]](list)
        for (*_, way), measure in self._measures.items():
            ways[way].append(measure)
        values = {x.name: x.name for x in self._measures.values()}
        passed, rare, crowded = ways["pass"], ways["rare"], ways["crowded"]
        added = [x for x in passed if x.total in (COUNT, SUM) and not self._slices]
        parts, tables = self._passes(cases, rows, added), {}
        if crowded:  # which few groups are, so this pass is short
            many = f"SELECT pb_group FROM {rows} GROUP BY 1 HAVING COUNT(*) > {self._max_rows}"
            few = [f"{cases}_crowded", f"{rows}_crowded"]
            for table, source in zip(few, (cases, rows), strict=True):
                tables[table] = f"SELECT * FROM {source} WHERE pb_group IN ({many})"
            parts += [_Part(x.select) for x in self._passes(few[0], few[1], crowded)]
        if is_own and added + crowded:
            parts.append(_own_rows(cases, rows, added + crowded, is_own))
            for x in added + crowded:
                values[x.name] = f"{x.name} - COALESCE({x.name}_own, 0)"
        for_good = f"{name}_for_good"
        if others := [x for x in passed if x not in added]:
            tables[for_good] = self._for_good(others, is_own)
            parts.append(_Part(f"SELECT * FROM {for_good}", has_every_case=True))
        if rare:
            parts.append(_Part(passes.joined(cases, rows, rare, _is_other(is_own))))
        for way, measures in ways.items():
            if isinstance(way, Measure):
                test = f"pb_time = pb_case.{way.name} AND {_is_other(is_own)}"
                parts.append(_Part(passes.joined(for_good, rows, measures, test)))
        if parts[0].has_every_case:  # which saves a join
            cases = f"({parts.pop(0).select})"
        values |= {x: f"CAST({values[x]} AS DOUBLE PRECISION)" for x in self._doubles}
        return tables | {name: _beside(cases, parts, values)}

    def _for_good(self, measures: list[Measure], is_own: str | None) -> str:
        """Return a SELECT of each case, with totals from which no row can be taken off again.

        So where a case's own row could have changed one, that case is joined to its other rows.
        """
        cases, rows = f"{self.name}_cases", f"{self.name}_rows"
        values = {name: name for name in (*_OF_A_CASE, *(x.name for x in measures))}
        if self._joins:
            joined = passes.joined(cases, rows, measures, _is_other(is_own))
            return _beside(cases, [_Part(joined)], values)
        if self._slices and all(passes.of_a_list(x.total) for x in measures):
            delay = self._delay(self._history.time)
            parts = [_Part(passes.slices(cases, rows, measures, delay))]
        else:
            parts = self._passes(cases, rows, measures)
        if is_own is None:
            return _beside(cases, parts, values)
        matters = " OR ".join(
            _MATTERS.get(x.total, "_0_own > 0").replace("_0", x.name) for x in measures
        )
        parts.append(_own_rows(cases, rows, measures, is_own))
        with_own = _beside(cases, parts, values | {"pb_again": matters})
        again = [x._replace(name=f"{x.name}_again") for x in measures]
        table = f"{self.name}_with_own_{next(self._numbers)}"  # Spark has one WITH for them all
        chosen = f"(SELECT * FROM {table} WHERE pb_again)"
        parts = [_Part(passes.joined(chosen, rows, again, _is_other(is_own)))]
        for x in measures:
            values[x.name] = f"CASE WHEN pb_again THEN {x.name}_again ELSE {x.name} END"
        return f"WITH {table} AS ({with_own}) {_beside(table, parts, values)}"

    def _passes(self, cases: str, rows: str, measures: list[Measure]) -> list[_Part]:
        """Return the cheapest pass that the engine has for each measure."""
        windows, delay = self._windows, self._delay(self._history.time)
        slides = "nothing" if self._history.known_at else windows.slides
        added = [x for x in measures if x.total in (COUNT, SUM)]
        others = [x for x in measures if x not in added]
        parts = []
        if added and slides == "nothing":
            parts.append(passes.running_totals(cases, rows, added, windows.wide))
        elif added:
            in_order = passes.differences if windows.has_asof else passes.frames
            parts.append(in_order(cases, rows, added, delay))
        if others and slides == "anything":
            parts.append(passes.frames(cases, rows, others, delay))
            return [_Part(x, has_every_case=True) for x in parts]
        by_length = defaultdict[int, list[Measure]](list)
        for x in others:
            if x.total == DISTINCT:
                parts.append(passes.distinct_values(cases, rows, x))
            else:
                assert x.total in (MIN, MAX), "`reach_of` leaves any other to the join"
                by_length[x.length].append(x)
        extremes = [_Part(passes.extremes(cases, rows, each)) for each in by_length.values()]
        return [_Part(x, has_every_case=True) for x in parts] + extremes


def _own_rows(cases: str, rows: str, measures: list[Measure], is_own: str) -> _Part:
    """Return each total over just the case's own rows, or else their count."""
    own = [x._replace(name=f"{x.name}_own") for x in measures]
    own = [x if x.total in (SUM, MIN, MAX) else x._replace(total=COUNT) for x in own]
    return _Part(passes.joined(cases, rows, own, is_own))


def _is_other(is_own: str | None) -> str:
    return f"NOT COALESCE({is_own}, FALSE)" if is_own else "TRUE"


def _beside(cases: str, parts: list[_Part], values: dict[str, str]) -> str:
    """Return a SELECT of each case's key, and of these values from `cases` and the parts."""
    columns = ", ".join(f"{value} AS {name}" for name, value in values.items())
    joins = "".join(
        f" LEFT JOIN ({part.select}) AS pb_part_{at} ON pb_part_{at}.{KEY} = pb_all.{KEY}"
        for at, part in enumerate(parts)
    )
    return f"SELECT pb_all.{KEY}, {columns} FROM {cases} AS pb_all{joins}"
