"""What the interpreter makes of a condition when queries may fail, as two-valued conditions."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from playbook_runtime.expressions.interpreter import signals_of
from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, is_at_least, join, negate


class Status(NamedTuple):
    """When a query has failed or was given up on, and when nothing has called for it."""

    lost: Expr
    waits: Expr


class Truths(NamedTuple):
    """When a condition has each truth. With none of them, it waits."""

    true: Expr
    false: Expr
    undecided: Expr


def both(*parts: Expr) -> Expr:
    """Join conditions with `and`."""
    return join("and", parts)


def either(*parts: Expr) -> Expr:
    """Join conditions with `or`."""
    return join("or", parts)


def combined(op: str, parts: Iterable[Truths]) -> Truths:
    """Apply `and` or `or`, as the interpreter's `combine` does."""
    parts = list(parts)
    true = join(op, [each.true for each in parts])
    false = join("or" if op == "and" else "and", [each.false for each in parts])
    is_open = negate(false if op == "and" else true)
    return Truths(true, false, both(is_open, either(*[each.undecided for each in parts])))


class Judge:
    """Mirrors `Interpreter.truth`, over what each query *would* return."""

    def __init__(self, statuses: dict[str, Status]) -> None:
        self._statuses = statuses
        self.truths = cache(self._truths)
        self._needs_lost = cache(self._find_need)

    def _truths(self, node: Expr) -> Truths:
        lost = either(*[self._statuses[query].lost for query in sorted(node.reads)])
        waits = either(*[self._statuses[query].waits for query in sorted(node.reads)])
        if lost == waits == FALSE:
            return Truths(node, negate(node), FALSE)
        if node.op == "not":
            inner = self.truths(node.args[0])
            return Truths(inner.false, inner.true, inner.undecided)
        if node.op in ("and", "or"):
            return combined(node.op, [self.truths(arg) for arg in node.args])
        if is_at_least(node):
            least, *given = node.args[0].args
            parts = [self.truths(each) for each in given]
            true = _at_least(least, [each.true for each in parts])
            may_hold = _at_least(least, [negate(each.false) for each in parts])
            has_failed = either(*[each.undecided for each in parts])
            return Truths(true, negate(may_hold), both(negate(true), may_hold, has_failed))
        if node.op == "pick":
            body, query = self.truths(node.args[0]), node.value
            true = _on_some_row(query, body.true)
            false = negate(_on_some_row(query, negate(body.false)))
            return Truths(true, false, both(negate(true), _on_some_row(query, body.undecided)))
        blocked = either(waits, self._needs_lost(node))
        decided = negate(blocked)
        return Truths(both(decided, node), both(decided, negate(node)), both(blocked, lost))

    def _find_need(self, node: Expr) -> Expr:
        if not node.reads:
            return FALSE
        if node.op == "score":  # which does without a query if each signal is decided
            return either(*[self.truths(each.args[0]).undecided for each in signals_of(node)])
        needs = [self._needs_lost(arg) for arg in node.args]
        if node.op == "column" or node.is_over_rows:
            query = node.value[0] if node.op == "column" else node.value
            needs.append(self._statuses[query].lost)
        return either(*needs)


def _at_least(least: Expr, parts: list[Expr]) -> Expr:
    return Expr("test", "boolean", (Expr("at_least", "boolean", (least, *parts)),))


def _on_some_row(query: str, condition: Expr) -> Expr:
    """Like `pick`, which cannot have a `not` around the tests of its row."""
    if query not in condition.bare:
        return condition

    @cache
    def with_no_row(node: Expr) -> Expr:
        if query not in node.bare:
            return node
        if node.op == "not":
            return negate(with_no_row(node.args[0]))
        return join(node.op, map(with_no_row, node.args)) if node.op in ("and", "or") else FALSE

    is_empty = negate(Expr("any", "boolean", (TRUE,), query))
    return either(
        Expr("any", "boolean", (condition,), query), both(is_empty, with_no_row(condition))
    )
