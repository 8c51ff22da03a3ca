"""The plain interpreter: the definition of the language, and the oracle for the compiled path.

It alone knows about evidence that is unavailable.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from typing import Any

from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.tree import ACROSS, ENDS, Expr, is_at_least
from playbook_runtime.patterns import matcher
from playbook_runtime.values import Row


class Truth(Enum):
    """Three-valued logic, in which the unknown value remembers why it is unknown."""

    FALSE = "false"
    TRUE = "true"
    WAITING = "waiting"  # only for queries that were not called for
    UNDECIDED = "undecided"  # for a query that failed


# The row picked from each query; None if it has no rows. One-row queries need no entry.
Picked = Mapping[str, Row | None]

_ORDER = {
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


class Interpreter:
    """Evaluates expressions over one state of one case's evidence."""

    def __init__(
        self,
        rows: Mapping[str, Sequence[Row]],
        inputs: Mapping[str, Any],
        now: datetime,
        unavailable: Mapping[str, Truth] | None = None,
        variables: Mapping[str, float] | None = None,
    ) -> None:
        self.rows = rows
        self._inputs = inputs
        self.now = now
        self._unavailable = unavailable or {}
        self._variables = variables or {}
        self._over_rows: dict[Expr, Any] = {}
        self._before: dict[tuple[Expr, ...], dict[int, Row]] = {}  # by the time, and any filter

    def with_rows(self, rows: Mapping[str, Sequence[Row]], failed: Iterable[str]) -> "Interpreter":
        """Return an interpreter of this case in which some queries gave other rows, or failed."""
        unavailable = {**self._unavailable, **dict.fromkeys(failed, Truth.UNDECIDED)}
        kept = {q: found for q, found in {**self.rows, **rows}.items() if q not in unavailable}
        return Interpreter(kept, self._inputs, self.now, unavailable)

    def truth(self, node: Expr, picked: Picked | None = None) -> Truth:
        """Decide a condition."""
        picked = picked or {}
        blocked = self.blocked(node)
        if blocked is None:
            return Truth.TRUE if self.value(node, picked) else Truth.FALSE
        if node.op == "not":
            inner = self.truth(node.args[0], picked)
            return {Truth.TRUE: Truth.FALSE, Truth.FALSE: Truth.TRUE}.get(inner, inner)
        if node.op == "and" or node.op == "or":
            return combine(node.op, [self.truth(arg, picked) for arg in node.args])
        if is_at_least(node):
            least, *parts = node.args[0].args
            return count_truths(least.value, [self.truth(part) for part in parts])
        if node.op == "pick":
            choices = self.choices(node.value)
            return combine("or", [self.truth(node.args[0], {node.value: row}) for row in choices])
        return blocked

    def blocked(self, node: Expr) -> Truth | None:
        """Say why some query that `node` reads is unavailable, or None if none is."""
        if node.reads.isdisjoint(self._unavailable):
            return None
        causes = [self._unavailable[query] for query in node.reads if query in self._unavailable]
        if Truth.WAITING not in causes and not self._needs_failed(node):
            return None
        return combine("and", causes)

    def _needs_failed(self, node: Expr) -> bool:
        """A score does without a failed query if each signal is decided, as by an `or`."""
        if node.reads.isdisjoint(self._unavailable):
            return False
        if node.op == "score":
            return any(self.truth(each.args[0]) is Truth.UNDECIDED for each in signals_of(node))
        is_read = node.op == "column" or (node.is_over_rows and node.value in self._unavailable)
        return is_read or any(map(self._needs_failed, node.args))

    def choices(self, query: str) -> Sequence[Row | None]:
        """Return the rows that a `pick` may choose from."""
        return (query not in self._unavailable and self.rows.get(query)) or [None]

    def truths(self, conditions: Sequence[Expr]) -> list[bool]:
        """Say which of several conditions are known to hold."""
        return [self.truth(each) is Truth.TRUE for each in conditions]

    def total(self, score: Expr) -> Any:
        """Return a score, or None if it is undecided."""
        return None if self.blocked(score) else self.value(score, {})

    def passing(self, test: Expr, query: str) -> Iterable[int]:
        """Return the indexes of the rows of a query for which a test is known to hold."""
        rows = enumerate(self.rows.get(query, ()))
        return (at for at, row in rows if self.truth(test, {query: row}) is Truth.TRUE)

    def value(self, node: Expr, picked: Picked) -> Any:
        """Evaluate an expression whose queries are all available."""
        op = node.op
        if node.is_over_rows or op in ACROSS:
            if node not in self._over_rows:
                self._over_rows[node] = self._range(node)
            return self._over_rows[node]
        match op:
            case "const" | "list" | "table":
                return node.value
            case "column" if node.type != "any":
                return self.as_given(node, picked)
            case "column":
                from playbook_runtime.expressions.untyped import comparable

                return comparable(self.as_given(node, picked))
            case "previous":
                return self.value(node.args[0], {node.value: self.row_before(node, picked)})
            case "score" if not node.reads.isdisjoint(self._unavailable):
                held = [each for each in signals_of(node) if self.truth(each.args[0]) is Truth.TRUE]
                return function("sum")([each.args[1].value for each in held])
            case "input":
                return self._inputs.get(node.value)
            case "now":
                return self.now
            case "variable":
                return self._variables[node.value]
            case "test":
                for query in node.needs_row:
                    if self._row(query, picked) is None:
                        return False
                return self.value(node.args[0], picked)
            case "and":
                return all(self.value(arg, picked) for arg in node.args)
            case "or":
                return any(self.value(arg, picked) for arg in node.args)
        return self.apply(node, [self.value(arg, picked) for arg in node.args])

    def as_given(self, node: Expr, picked: Picked) -> Any:
        """As `value`, but an untyped column is its cell, and not the stand-in that tests use."""
        if node.op != "column":
            return self.value(node, picked)
        query, column = node.value
        row = self._row(query, picked)
        return None if row is None else row.get(column)

    def row_before(self, previous: Expr, picked: Picked) -> Row | None:
        """Return the row that a `previous` node reads. No object may be two of a query's rows."""
        from playbook_runtime.expressions.across import filter_of, rows_before

        query, key = previous.value, previous.args[1:]
        if key not in self._before:
            passes = self.value(filter_of(previous), {}) if len(key) > 1 else None
            self._before[key] = rows_before(self.rows.get(query, ()), key[0].value[1], passes)
        return self._before[key].get(id(self._row(query, picked)))

    def apply(self, node: Expr, args: list[Any]) -> Any:
        """Return the value of a node that needs no rows, given those of its arguments."""
        match node.op:
            case op if op in _ORDER:
                return None not in args and _ORDER[op](*args)
            case "not":
                return not args[0]
            case "if":
                return args[1] if args[0] else args[2]
            case "at_least":
                return sum(map(bool, args[1:])) >= args[0]
            case "is_null":
                return args[0] is None
            case "is_true":
                return bool(args[0])
            case "in":
                return args[0] in args[1]
            case "matches":
                return args[0] is not None and matcher(node.value)(args[0])
        return function(node.op)(*args)

    def _range(self, node: Expr) -> Any:
        if node.op in ACROSS:
            from playbook_runtime.expressions.across import evaluator

            return evaluator(node.op, node.value)(*[self.value(arg, {}) for arg in node.args])
        if node.op in ENDS:
            from playbook_runtime.expressions.across import end_value, events_of

            return end_value(node.op, self.value(events_of(node), {}))
        query = node.value
        if node.op == "pick":
            return any(self.value(node.args[0], {query: row}) for row in self.choices(query))
        rows = self.rows.get(query, ())
        if node.op == "events":
            kept = [{query: row} for row in rows if self.value(node.args[0], {query: row})]
            return [tuple([self.value(arg, picked) for arg in node.args[1:]]) for picked in kept]
        if node.is_aggregate:
            item, where, *constants = node.args
            kept = [{query: row} for row in rows if self.value(where, {query: row})]
            values = [self.value(item, picked) for picked in kept]
            total = set if node.op == "values" else function(node.op)
            return total([x for x in values if x is not None], *[each.value for each in constants])
        holds = [self.value(node.args[0], {query: row}) for row in rows]
        return {"any": any(holds), "all": bool(holds) and all(holds)}[node.op]

    def _row(self, query: str, picked: Picked) -> Row | None:
        return picked[query] if query in picked else self.choices(query)[0]


def combine(op: str, parts: Sequence[Truth]) -> Truth:
    """Apply `and` or `or`. Where the answer stays open, a failure outranks a wait."""
    decisive, neutral = (Truth.FALSE, Truth.TRUE) if op == "and" else (Truth.TRUE, Truth.FALSE)
    for truth in (decisive, Truth.UNDECIDED, Truth.WAITING):
        if truth in parts:
            return truth
    return neutral


def count_truths(least: int, parts: Sequence[Truth]) -> Truth:
    """Apply `at_least`, which is open only while the open parts could tip it."""
    if parts.count(Truth.TRUE) >= least:
        return Truth.TRUE
    if len(parts) - parts.count(Truth.FALSE) < least:
        return Truth.FALSE
    return Truth.UNDECIDED if Truth.UNDECIDED in parts else Truth.WAITING


def signals_of(node: Expr) -> list[Expr]:
    """Return the terms of a score, each of which is `if(signal, points, 0)`."""
    return [node] if node.op == "if" else [each for arg in node.args for each in signals_of(arg)]
