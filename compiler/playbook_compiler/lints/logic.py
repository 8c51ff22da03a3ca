"""Uses of `and` and `or` that follow everyday speech, where logic means something else."""

from itertools import combinations

from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_runtime.errors import shorten


def check_logic(site: Site, node: nodes.Logic, scope: Scope) -> None:
    """Report two tests of one value that decide the chain, and an `and` that reaches too little."""
    by_subject: dict[nodes.Node, list[nodes.Comparison]] = {}
    for test in node.operands:
        if isinstance(test, nodes.Comparison) and _constants(test):
            by_subject.setdefault(test.left, []).append(test)
    # A whole rule that never matches is the prover's to report.
    if node.op == "and" and node is site.tree:
        by_subject.clear()
    for tests in by_subject.values():
        for one, other in combinations(tests[:20], 2):
            if _always(one, other) if node.op == "or" else _never(one, other):
                always, meant = ("every", "and") if node.op == "or" else ("no", "or")
                both = f"{site.text(one)} {node.op} {site.text(other)}"
                message = f"{shorten(both, 100)} holds for {always} value"
                place = site.place((one.span.start, other.span.end))
                scope.report.add("misread-logic", place, message, f"did you mean `{meant}`?")
                return
    if node.op == "or" and len(node.operands) == 2:
        left, right = node.operands
        ends = _end(left, -1), _end(right, 0)
        is_mixed = isinstance(left, nodes.Logic) != isinstance(right, nodes.Logic)
        if is_mixed and _are_alternatives(*ends):
            start, end = ends[0].span.start, ends[1].span.end
            message = "`and` binds before `or`, so it applies to only one of these alternatives"
            help = "put brackets around the alternatives, or around the tests that `and` joins"
            fix = Fix(f"({site.place((start, end)).text})")
            scope.report.add("misread-logic", site.place((start, end)), message, help, fix)


def _end(node: nodes.Node, side: int) -> nodes.Node:
    return node.operands[side] if isinstance(node, nodes.Logic) else node


def _are_alternatives(one: nodes.Node, other: nodes.Node) -> bool:
    return (
        isinstance(one, nodes.Comparison)
        and isinstance(other, nodes.Comparison)
        and (one.left, one.op, one.negated) == (other.left, other.op, other.negated)
        and one.op in ("==", "contains", "starts_with", "ends_with", "matches")
    )


def _constants(test: nodes.Comparison) -> set[object]:
    items = test.right.items if isinstance(test.right, nodes.ListOf) else (test.right,)
    values = [item.value for item in items if isinstance(item, nodes.Literal)]
    return set(values) if len(values) == len(items) and None not in values else set()


def _exclude(one: nodes.Comparison, other: nodes.Comparison) -> bool:
    """Say whether no value passes both tests, leaving aside any `not` in them."""
    first, second = _constants(one), _constants(other)
    if {one.op, other.op} <= {"==", "!=", "in"}:
        return first.isdisjoint(second)
    if one.op == other.op and one.op in ("starts_with", "ends_with"):
        short, long = sorted((min(map(str, first)), min(map(str, second))), key=len)
        return not (long.startswith(short) if one.op == "starts_with" else long.endswith(short))
    return False


def _is_negative(test: nodes.Comparison) -> bool:
    return test.negated or test.op == "!="


def _bounds(*tests: nodes.Comparison) -> tuple[float, float] | None:
    """Return the lower and the upper bound, if the two tests are such a pair."""
    bounds = {test.op[0]: value for test in tests for value in _constants(test)}
    low, high = bounds.get(">"), bounds.get("<")
    return (low, high) if isinstance(low, int | float) and isinstance(high, int | float) else None


def _always(one: nodes.Comparison, other: nodes.Comparison) -> bool:
    if bounds := _bounds(one, other):
        return bounds[0] < bounds[1]
    return _is_negative(one) and _is_negative(other) and _exclude(one, other)


def _never(one: nodes.Comparison, other: nodes.Comparison) -> bool:
    if bounds := _bounds(one, other):
        return bounds[0] > bounds[1]
    return not (_is_negative(one) or _is_negative(other)) and _exclude(one, other)
