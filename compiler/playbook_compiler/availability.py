"""Turns "this query has not run" into plain two-valued conditions, for the solver and for SQL."""

from collections.abc import Callable, Mapping

from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, is_at_least, join, negate
from playbook_runtime.plan import Plan

_Change = Callable[[Expr, Mapping[str, Expr]], Expr]


def conditions_to_run(plan: Plan) -> dict[str, Expr]:
    """Return the condition under which each query runs with no model, if none fails."""
    ran = {query.id: TRUE if query.baseline else FALSE for query in plan.queries}
    trigger = known(plan.policy.dive_if or TRUE, ran)
    for dive in plan.deep_dives:
        going = join("and", [trigger, join("or", [known(each, ran) for each in dive.entries])])
        for query in dive.queries:
            exits = join("or", [known(each, ran) for each in dive.exits])
            going = join("and", [going, join("or", [ran[query], negate(exits)])])
            ran[query] = join("or", [ran[query], going])
    return ran


def known(node: Expr, ran: Mapping[str, Expr], holds: bool = True) -> Expr:
    """Return "`node` is known to hold", or known not to, over what the queries *would* return."""
    if node.op == "not":
        return known(node.args[0], ran, not holds)
    gates = [ran[query] for query in sorted(node.reads) if ran[query] is not TRUE]
    if gates and node.op in ("and", "or"):
        parts = [known(arg, ran, holds) for arg in node.args]
        return join("and" if (node.op == "and") == holds else "or", parts)
    if gates and (node.op == "pick" or is_at_least(node)):
        return _with_parts(node, ran, known) if holds else negate(_possible(node, ran))
    return join("and", [*gates, node if holds else negate(node)])


def _possible(node: Expr, ran: Mapping[str, Expr]) -> Expr:
    """Return "`node` is not known to fail", with no `not` over a picked row."""
    if node.op in ("and", "or"):
        return join(node.op, [_possible(arg, ran) for arg in node.args])
    if node.op == "pick" or is_at_least(node):
        return _with_parts(node, ran, _possible)
    if node.op == "not":
        return negate(known(node.args[0], ran))
    return join("or", [negate(join("and", [ran[query] for query in sorted(node.reads)])), node])


def _with_parts(node: Expr, ran: Mapping[str, Expr], change: _Change) -> Expr:
    """Change the condition of a `pick`, or each of an `at_least`."""
    if node.op == "pick":
        return Expr("pick", "boolean", (change(node.args[0], ran),), node.value)
    least, *parts = node.args[0].args
    counted = Expr("at_least", "boolean", (least, *[change(part, ran) for part in parts]))
    return Expr("test", "boolean", (counted,))
