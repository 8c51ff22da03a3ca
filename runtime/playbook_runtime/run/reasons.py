"""The tree of reasons why a condition holds, or does not.

A result's explanation, a page's marks, a failed test's account and the misses by null are views
of this tree. A branch is worked out only when a view asks for it, so a run pays for what it shows.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.interpreter import Interpreter, Picked, Truth
from playbook_runtime.expressions.tree import (
    ACROSS,
    ENDS,
    QUANTIFIERS,
    STRUCTURE,
    Expr,
    is_at_least,
)
from playbook_runtime.expressions.windows import split_window

# These read the case themselves, as aggregates do, so a walk does not go into their arguments.
SOURCES = ACROSS | {"column", "input", "now", "previous", "score"}


class Reason:
    """One part of a condition, on the rows that were picked for it."""

    def __init__(self, case: Interpreter, node: Expr, picked: Picked, holds: bool = True) -> None:
        self.case, self.node, self.picked = case, node, picked
        self.holds = holds  # the truth that is to be accounted for

    def value(self) -> Any:
        """Evaluate it."""
        return self.case.value(self.node, self.picked)

    def is_known_as(self, holds: bool) -> bool:
        """Say whether it has this truth, whatever the missing evidence might hold."""
        return self.case.truth(self.node, self.picked) is (Truth.TRUE if holds else Truth.FALSE)

    def about(self, node: Expr) -> "Reason":
        """Return the reason for another node, on the same rows."""
        return Reason(self.case, node, self.picked)

    def parts(self) -> list["Reason"]:
        """Return a branch for each argument."""
        holds = not self.holds if self.node.op == "not" else self.holds
        return [Reason(self.case, arg, self.picked, holds) for arg in self.node.args]

    def grounds(self) -> list["Reason"]:
        """Return the parts that give it its truth."""
        if is_at_least(self.node):
            parts = [Reason(self.case, arg, {}, self.holds) for arg in self.node.args[0].args[1:]]
        elif self.node.op in ("and", "or"):
            parts = self.parts()
        else:
            return self.parts()
        return [part for part in parts if part.is_known_as(self.holds)]

    def on_row(self, index: int | None) -> "Reason":
        """Return a quantifier's test, or an aggregate's filter, on one row or on none."""
        node = self.node
        row = None if index is None else self.case.rows[node.value][index]
        return Reason(self.case, _test_of(node), {node.value: row}, self.holds)

    def on_every_row(self) -> Iterator["Reason"]:
        """Yield `on_row` for each row in order. A `pick` that has no rows is tried on none."""
        count = len(self.case.rows.get(self.node.value, ()))
        return map(self.on_row, [None] if self.node.op == "pick" and not count else range(count))

    def passing(self) -> Iterable[int]:
        """Return the indexes of the rows on which that test or filter holds."""
        return self.case.passing(_test_of(self.node), self.node.value)

    def rows_behind(self) -> Iterable[int]:
        """Return the rows that give a quantifier its truth, or an aggregate or `in` its value."""
        if self.node.op in QUANTIFIERS and not self.holds:
            return (at for at, each in enumerate(self.on_every_row()) if each.is_known_as(False))
        if self.node.op == "all" and (window := split_window(self.node.args[0])[0]):
            return self.case.passing(window.as_test(), self.node.value)
        if self.node.op in ENDS:
            from playbook_runtime.expressions.across import end_position, events_of

            at = end_position(self.node.op, self.case.value(events_of(self.node), {}))
            return () if at is None else [list(self.passing())[at]]
        if self.node.op not in ("min", "max", "in"):
            return self.passing()
        subject, among = self.parts() if self.node.op == "in" else (self, self)
        wanted = subject.value()
        return () if wanted is None else (at for at in among.passing() if among.item(at) == wanted)

    def item(self, index: int) -> Any:
        """Return what an aggregate takes from one row."""
        query = self.node.value
        return self.case.value(self.node.args[0], {query: self.case.rows[query][index]})


def _test_of(node: Expr) -> Expr:
    return node.args[1 if node.is_aggregate else 0]


def readings(node: Expr, stop: frozenset[str] = SOURCES) -> list[Expr]:
    """Return what a node reads from the case, and its calls whose values are not obvious.

    An `in` that looks through a query's rows is listed too, after what it looks for.
    """
    if node.op in stop or node.is_over_rows:
        return [node]
    found = [] if node.op in STRUCTURE or builtin(node.op).is_obvious else [node]
    for arg in node.args:
        if arg.op == "values":
            found.append(node)
        elif arg.op != "const":
            found += readings(arg, stop)
    return found
