"""Counts that a query's LIMIT keeps from ever reaching the number they are compared with."""

from collections.abc import Iterable

from playbook_compiler.catalog.columns import row_limit
from playbook_compiler.checker.scope import QueryInfo, Scope, Site
from playbook_grammar import nodes
from playbook_runtime.errors import shorten

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def check_counts(found: Iterable[tuple[Site, nodes.Comparison]], scope: Scope) -> None:
    """Report each comparison whose answer is the same for every count up to the limit."""
    checked = {query.id: query.checked for query in scope.queries.values() if query.checked}
    limits = {name: row_limit(query.statement.tree) for name, query in checked.items()}
    if all(limit is None for limit in limits.values()):
        return
    for site, node in found:
        if node.op not in MIRRORED:
            continue
        for count, number, op in (
            (node.left, node.right, node.op),
            (node.right, node.left, MIRRORED[node.op]),
        ):
            _, number = scope.follow(site, number)
            if not isinstance(number, nodes.Literal) or not isinstance(number.value, int | float):
                continue
            query = counted_query(site, count, scope)
            if query is None or (limit := limits.get(query.id)) is None:
                continue
            if number.value > limit or (number.value == limit and op in (">", "<=")):
                scope.report.add(
                    "count-past-limit",
                    site.place(node.span),
                    f"{shorten(site.text(count))} cannot pass {limit}, the LIMIT of `{query.id}`",
                    "raise the LIMIT, or count in the SQL with `COUNT(*)`",
                )


def counted_query(site: Site, node: nodes.Node, scope: Scope) -> QueryInfo | None:
    """Return the query whose rows `node` counts, if it is a count."""
    site, node = scope.follow(site, node)
    if isinstance(node, nodes.Call) and node.function == "peak" and node.arguments:
        site, node = scope.follow(site, node.arguments[0])
    if not isinstance(node, nodes.Call) or node.function not in ("count", "count_distinct"):
        return None
    if len(node.arguments) != 1:
        return None
    _, value = scope.follow(site, nodes.split_filters(node.arguments[0])[0])
    if isinstance(value, nodes.Name):
        return scope.queries.get(value.name)
    owners = {each.owner for each in nodes.descendants(value) if isinstance(each, nodes.Field)}
    many = [q for q in scope.queries.values() if q.id in owners and not q.one_row]
    return many[0] if len(many) == 1 else None
