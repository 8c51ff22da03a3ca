"""Guesses a case on which a condition holds. Most rules are plain enough to need no solver.

A guess only just passes, and its rows lie at the ends of their window, so that it escapes rules
with higher thresholds or shorter windows. It may be wrong: the real evaluator checks each one.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from math import ceil
from typing import Any

from playbook_compiler.proofs.samples import samples
from playbook_compiler.proofs.tables import another
from playbook_compiler.proofs.world import USUAL_NOW, Witness, World
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.expressions.windows import split_window
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.values import NUMERIC

Row = dict[str, Any]
_JUST_NOW = USUAL_NOW - timedelta(seconds=1)  # a history ends before now
_USUAL: dict[str, Any] = {
    **dict.fromkeys(NUMERIC, 1),
    "string": "a",
    "boolean": True,
    "datetime": _JUST_NOW,
    "date": USUAL_NOW.date() - timedelta(days=1),
}


def guess(condition: Expr, world: World) -> Witness:
    """Give each column, input and aggregate that is tested a value that passes."""
    inputs, single = dict(world.usual_inputs), dict[str, Row]()
    rows: dict[str, list[Row]] = {}
    for test in _tests(condition):
        with suppress(OverflowError):  # a window that starts before the year 1 gets no guess
            subject, value = test.args[0], _passing(test, _limit(test, inputs, rows))
            if subject.op == "coalesce":
                subject = subject.args[0]
            if value is None:
                continue
            if subject.op == "column":
                single.setdefault(subject.value[0], {})[subject.value[1]] = value
            elif subject.op == "input" and subject.value in world.inputs:
                inputs[subject.value] = value
            elif subject.type in NUMERIC:
                _add_rows(subject, value, rows)
    for query, row in single.items():
        rows.setdefault(query, []).append(row)
    return Witness(inputs, rows)


def _tests(condition: Expr) -> Iterator[Expr]:
    """Yield tests that together would make a condition hold."""
    stack = [condition]
    while stack:
        node = stack.pop()
        if node.op in ("and", "test", "pick", "any", "all"):
            stack += node.args
        elif node.op == "or":
            stack.append(node.args[0])
        elif node.args and node.op != "not":
            yield node


def _limit(test: Expr, inputs: dict[str, Any], rows: dict[str, list[Row]]) -> Any:
    """Return what a test compares with. Aggregates there, as in `3 * avg(...)`, get rows first."""
    other = test.args[-1]
    if test.op not in ("gt", "ge", "lt", "le") or other.type not in NUMERIC or other.bare:
        return _constant(other)
    if other.op == "const":
        return other.value
    for node in walk(other):
        if node.type in NUMERIC:
            _add_rows(node, 1, rows)
    value = Interpreter(rows, inputs, USUAL_NOW).value(other, {})
    return None if value is None else ceil(value)


def _constant(node: Expr) -> Any:
    if node.op == "list":
        return min(node.value, default=None)
    return node.value if node.op == "const" else None


def _passing(test: Expr, limit: Any) -> Any:
    if test.op in ("is_true", "matches"):
        return test.op == "is_true" or next(iter(samples(test.value)), None)
    if limit is None or test.op not in ("gt", "lt"):
        return limit
    return limit + (1 if test.op == "gt" else -1) if test.args[-1].type in NUMERIC else None


def _add_rows(node: Expr, value: Any, rows: dict[str, list[Row]]) -> None:
    """If `node` is an aggregate or a peak, add rows on which it comes to about `value`."""
    if node.op == "peak":
        where, time, item, *keys = node.args[1].args
        made = _rows_giving(node.value, item, value, where)
        length = node.args[0].value
        for at, row in enumerate(made):
            _put(row, time, _JUST_NOW - length * at / max(len(made) - 1, 1))
            for key in keys:
                _put(row, key, _USUAL.get(key.type))
        rows.setdefault(node.args[1].value, []).extend(made)
    elif node.is_aggregate:
        window, where = split_window(node.args[1])
        made = _rows_giving(node.op, node.args[0], value, where)
        if window:
            for row in made:
                _put(row, window.time, USUAL_NOW - window.length)
        rows.setdefault(node.value, []).extend(made)


def _rows_giving(kind: str, item: Expr, value: Any, where: Expr) -> list[Row]:
    passing: Row = {}
    for test in _tests(where):
        _put(passing, test.args[0], _passing(test, _constant(test.args[-1])))
    if kind == "sum":  # two rows, so that a shorter peak has only half
        values = [ceil(value) // 2, ceil(value) - ceil(value) // 2]
    elif kind not in ("count", "count_distinct"):
        values = [ceil(value)]
    elif value > DEFAULT_MAX_ROWS:
        values = []
    else:
        usual = passing.get(item.value[1]) if item.op == "column" else None
        values = [_USUAL.get(item.type) if usual is None else usual] * ceil(value)
        if kind == "count_distinct" and item.type in _USUAL and item.type != "boolean":
            values = [another(each, at) for at, each in enumerate(values)]
    made = [dict(passing) for _ in values]
    for row, each in zip(made, values, strict=True):
        _put(row, item, each)
    return made


def _put(row: Row, node: Expr, value: Any) -> None:
    """Set a cell, if `node` is a column, or the midnight of one."""
    if node.op == "midnight" and isinstance(value, datetime):
        node, value = node.args[0], _first_day_from(value)
    if node.op == "column" and value is not None:
        row[node.value[1]] = value


def _first_day_from(moment: datetime) -> date:
    return (moment.astimezone(UTC) - timedelta.resolution).date() + timedelta(days=1)
