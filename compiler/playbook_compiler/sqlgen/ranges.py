"""Finds how large each value may be for SQL's arithmetic to equal the language's.

The language's integers grow without limit, and its overflow saturates. SQL's do neither. So each
column and input that arithmetic touches gets a safe range, and a case outside it is unsure.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from playbook_compiler.operands import operands
from playbook_compiler.sqlgen.builder import Inexpressible, whole
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.tree import STRUCTURE, Expr, walk
from playbook_runtime.values import NUMERIC, ORDERED

EXACT = 2**53  # up to here, a double holds every integer
SMALLEST = 1e-30
MIDDLE_TIME = whole(datetime(2030, 1, 1, tzinfo=UTC))
TIME_SPAN = whole(timedelta(days=36_500))

_ARITHMETIC = {"add", "sub", "mul", "div", "neg", "abs", "sum", "avg"}
SMALL = 2**31  # what a count stays below, and what the arguments of other computed numbers should
_LEAVES = {"column", "input", "now"}


@dataclass
class Limits:
    """What the leaves of a playbook's conditions must keep to."""

    largest: dict[Expr, int] = field(default_factory=dict)  # for times, any entry means TIME_SPAN


class _Size(NamedTuple):
    least: float  # that is not zero
    most: float
    whole: float  # the largest that it can be as an integer, or 0 if it is always a float


def find_limits(conditions: Iterable[Expr], max_rows: int) -> Limits:
    """Return the limits, or raise Inexpressible if there are none that would do."""
    limits = Limits()
    for node in walk(*conditions):
        types = {arg.type for arg in node.args}
        if node.op in _ARITHMETIC or (node.op, node.value) == ("peak", "sum"):
            if node.type == "duration" and (node.op == "div" or types & {"float", "number"}):
                raise _refusal(node, "rounds a duration")
            _constrain(node, limits, max_rows)
        elif is_computed(node):
            for arg in operands(node):
                if arg.type in NUMERIC:
                    _constrain(arg, limits, max_rows, 1e140)  # so that a square cannot overflow
        elif "integer" in types and types & {"float", "number"}:
            for arg in node.args:
                if arg.type == "integer":
                    _constrain(arg, limits, max_rows)
    return limits


def is_computed(node: Expr) -> bool:
    """Say whether `node` is a number or a time of which no more is known than its record says."""
    is_other = node.op not in STRUCTURE and node.op not in _ARITHMETIC
    return is_other and node.type in ORDERED and builtin(node.op).gives == "computed"


def _refusal(node: Expr, why: str) -> Inexpressible:
    return Inexpressible(f"{shorten(describe(node))} {why}, which SQL would not do as a run does")


def _sources(node: Expr) -> Iterator[Expr]:
    if not node.args:
        yield node
    for arg in _terms(node):
        yield from _sources(arg)


def _terms(node: Expr) -> tuple[Expr, ...]:
    return () if is_computed(node) else operands(node)


def _constrain(node: Expr, limits: Limits, max_rows: int, most: float = 1e290) -> None:
    for bits in range(53, 7, -3):
        sizes = [_size(each, 2**bits, max_rows) for each in (node, *_terms(node))]
        # A time may stray further than a number: it is never made a double.
        room = [5 * EXACT if each.type == "datetime" else EXACT for each in (node, *_terms(node))]
        if all(
            s.least > 1e-290 and s.most < most and s.whole <= r
            for s, r in zip(sizes, room, strict=True)
        ):
            for leaf in _sources(node):
                if leaf.op in _LEAVES:
                    limits.largest[leaf] = min(2**bits, limits.largest.get(leaf, EXACT))
            return
    raise _refusal(node, "may overflow")


def _size(node: Expr, largest: int, max_rows: int) -> _Size:
    if node.op in ("const", "list"):
        values = [v for v in (node.value if node.op == "list" else [node.value]) if v is not None]
        offset = MIDDLE_TIME if node.type == "datetime" else 0
        sizes = [abs(v if node.type in NUMERIC else whole(v) - offset) for v in values]
        least, most = min(filter(None, sizes), default=1), max(sizes, default=0)
        return _Size(least, most, 0 if node.type == "float" else max(most, 1))
    if node.op in _LEAVES:
        most = largest if node.type in NUMERIC else TIME_SPAN
        least = 1 if node.type == "integer" else SMALLEST
        return _Size(least, most, 0 if node.type == "float" else most)
    if is_computed(node):  # its record promises this much
        least = 1 if node.type == "integer" else 1e-60
        return _Size(least, 2**40, 0 if node.type == "float" else 2**40)
    if not (parts := [_size(each, largest, max_rows) for each in operands(node)]):
        most = max_rows if node.is_aggregate else SMALL
        return _Size(1, most, most)
    a, b, both_whole = parts[0], parts[-1], node.type != "float" and all(p.whole for p in parts)
    finest = 1 if node.type == "integer" else min(a.least, b.least) / EXACT
    match node.op:
        case "add" | "sub":
            return _Size(finest, a.most + b.most, (a.whole + b.whole) * both_whole)
        case "mul":
            return _Size(
                a.least * b.least,
                min(a.most * b.most, 1e300),
                min(a.whole * b.whole, 1e300) * both_whole,
            )
        case "div":
            return _Size(a.least / max(b.most, 1), min(a.most / max(b.least, 1e-300), 1e300), 0)
        case "sum" | "peak":
            return _Size(finest, a.most * max_rows, a.whole * max_rows)
        case "avg":  # its total must be exact too
            exact = a.whole * max_rows <= EXACT
            return _Size(min(finest, 1) / max_rows, a.most if exact else 1e300, 0)
    # Only an `if`, a `previous`, or a built-in that gives one of its arguments, is left.
    return _Size(
        min(p.least for p in parts), max(p.most for p in parts), max(p.whole for p in parts)
    )
