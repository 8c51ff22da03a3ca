"""Turns "this query has not run" into plain two-valued conditions, for the solver and for SQL."""

from collections.abc import Mapping

from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, join, negate
from playbook_runtime.plan import Plan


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
    if gates and node.op == "pick":  # which never stands under a `not`
        return Expr("pick", "boolean", (known(node.args[0], ran),), node.value)
    return join("and", [*gates, node if holds else negate(node)])
