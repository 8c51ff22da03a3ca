"""Values that read a history, for many cases, with no need to hold each case's rows.

The engine works them out in a statement. Any case that it cannot vouch for is run instead.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import chain
from math import isclose
from typing import Any

from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan
from playbook_runtime.values import NUMERIC
from playbookc.measure.backtest.columns import values_for_cases
from playbookc.measure.learning.evidence import CaseWithEvidence, Source

TYPES = ("boolean", "string", "duration", *NUMERIC)  # of the values that can be asked for
_FEW_ROWS = 500  # to a case
_IN_A_STATEMENT = 60  # values; the engine's memory grows with them
_DIFFERS = (
    "one statement for all cases disagreed with a run, so each case was run, which is slower; "
    "has the data changed meanwhile?"
)
_DIGITS = 12  # of a fraction, so that 0.1 + 0.2 is 0.3, and no threshold falls between the two
_ROUNDED = ("sum", "avg", "median", "percentile", "add", "sub", "mul", "div")


class Totals:
    """`examples` are a few cases that were run. They check each statement."""

    def __init__(
        self, source: Source, examples: Sequence[CaseWithEvidence], warnings: list[str]
    ) -> None:
        self._source, self._examples = source, examples
        self._scratch = source.cases.scratch
        source.engine.leave_room()
        [(span,)] = self._scratch.run(
            f"SELECT epoch_us(max(pb_now)) - epoch_us(min(pb_now)) {source.cases.valid}"
        )
        # A case meets its key's rows of the whole period, and not only those of its own window.
        self._short = {
            x.id
            for x in source.cases.plan.queries
            if x.history
            and sum(len(case.rows.get(x.id, ())) for case in examples)
            * (1 + span / x.history.within_us)
            <= _FEW_ROWS * len(examples)
        }
        self._warnings = warnings

    def columns(self, nodes: Sequence[Expr], keys: str) -> Iterator[list[Any]]:
        """Yield each node's values, in the order of the keys that a query selects."""
        if not nodes:
            return
        plan, scratch = _typed_for(self._source.cases.plan, nodes), self._scratch
        together = defaultdict[frozenset[str], list[Expr]](list)
        for node in dict.fromkeys(nodes):
            together[node.reads].append(node)
        tables, places = [], dict[Expr, tuple[str, int]]()
        for each in together.values():
            for start in range(0, len(each), _IN_A_STATEMENT):
                some = each[start : start + _IN_A_STATEMENT]
                tables.append(self.table(plan, some, keys))
                places |= {node: (tables[-1], at) for at, node in enumerate(some)}
        order = [key for (key,) in scratch.run(f"{keys} ORDER BY 1")]
        positions = {key: position for position, key in enumerate(order)}
        rest = " UNION ".join(f"({keys} EXCEPT SELECT pb_key FROM {x})" for x in tables)
        evaluate = evaluator(nodes)
        runs = self._source.run(plan, rest, "Fetching histories", nodes)
        ran = [(positions[case.key], evaluate(case)) for case in runs]
        for table in tables:
            scratch.run(
                f"CREATE OR REPLACE TABLE {table} AS "
                f"FROM ({keys}) LEFT JOIN {table} USING (pb_key) ORDER BY pb_key"
            )
        for index, node in enumerate(nodes):
            table, at = places[node]
            values = list(
                chain.from_iterable(scratch.run(f"SELECT {_decoded(node, at)} FROM {table}"))
            )
            is_rounded = _is_rounded(node)
            for position, row in ran:
                value = row[index]
                # As the statement's are, or a threshold could fall between two spellings of 1/3.
                is_fraction = is_rounded and isinstance(value, float)
                values[position] = float(f"{value:.{_DIGITS}g}") if is_fraction else value
            yield values
        for table in tables:
            scratch.run(f"DROP TABLE {table}")

    def table(self, plan: Plan, nodes: Sequence[Expr], keys: str) -> str:
        """Return a table as `values_for_cases` does. The cases that it lacks must be run."""
        source, scratch = self._source, self._scratch
        # Only a run knows whether a deep dive took place.
        if not plan.deep_dives and any(query.history for query in plan.queries):
            cases = copy(source.cases)
            cases.plan, cases.table = plan, scratch.name("cases")
            chosen = f"FROM {source.cases.table} WHERE pb_key IN ({keys})"
            scratch.run(f"CREATE TABLE {cases.table} AS {chosen}")
            source.progress("Working out histories", 0, None)
            try:
                table = values_for_cases(source.engine, cases, nodes, source.max_rows, self._short)
            except PlaybookError:
                pass  # there is no statement, or one bad row failed it, and runs will say whose
            else:
                if self._agrees(table, nodes):
                    return table
            finally:
                scratch.run(f"DROP TABLE {cases.table}")
        nothing = "".join(f", NULL AS pb_value_{at}" for at in range(len(nodes)))
        table = scratch.name("values")
        scratch.run(f"CREATE TABLE {table} AS SELECT 0::BIGINT AS pb_key{nothing} LIMIT 0")
        return table

    def _agrees(self, table: str, nodes: Sequence[Expr]) -> bool:
        examples, evaluate = {case.key: case for case in self._examples}, evaluator(nodes)
        columns = ", ".join(_decoded(node, at) for at, node in enumerate(nodes))
        select = f"SELECT pb_key, {columns} FROM {table} WHERE pb_key IN (SELECT unnest(?))"
        for key, *values in self._scratch.run(select, list(examples)):
            if not all(map(_is_same, values, evaluate(examples[key]))):
                if _DIFFERS not in self._warnings:
                    self._warnings.append(_DIFFERS)
                return False
        return True


def evaluator(nodes: Sequence[Expr]) -> Callable[[CaseWithEvidence], Sequence[Any]]:
    """Return a function that gives these values in a case. Failed evidence gives false or null."""
    evaluate = compile_values(nodes)
    read = frozenset().union(*[node.reads for node in nodes])

    def values(case: CaseWithEvidence) -> Sequence[Any]:
        if read.isdisjoint(case.unavailable):
            return tuple(evaluate(case.rows, case.inputs, case.now))
        interpreter = case.interpreter()

        def value(node: Expr) -> Any:
            if node.type == "boolean":
                return interpreter.truth(node) is Truth.TRUE
            return interpreter.value(node, {}) if node.reads.isdisjoint(case.unavailable) else None

        return list(map(value, nodes))

    return values


def _typed_for(plan: Plan, nodes: Sequence[Expr]) -> Plan:
    """Return the plan with the types that these nodes give to its columns."""
    types = {node.value: node.type for node in walk(*nodes) if node.op == "column"}
    queries = (
        q._replace(
            columns=tuple(x._replace(type=types.get((q.id, x.name), x.type)) for x in q.columns)
        )
        for q in plan.queries
    )
    return plan._replace(queries=tuple(queries))


def _decoded(node: Expr, at: int) -> str:
    """Return SQL that gives a statement's column the value that it has in a run."""
    value = f"pb_value_{at}"
    if node.type == "boolean":
        return f"{value} = 1"
    if node.type == "duration":
        return f"to_microseconds({value})"
    if _is_rounded(node):
        digits = f"{_DIGITS - 1} - floor(log10(abs({value})))::INTEGER"
        return f"CASE WHEN {value} <> 0 THEN round({value}, {digits}) ELSE {value} END"
    return value


def _is_rounded(node: Expr) -> bool:
    return node.type in ("float", "number") and any(x.op in _ROUNDED for x in walk(node))


def _is_same(stated: object, ran: object) -> bool:
    if isinstance(stated, float) and isinstance(ran, int | float):
        return isclose(stated, ran, rel_tol=1e-9, abs_tol=1e-9)
    return stated == ran
