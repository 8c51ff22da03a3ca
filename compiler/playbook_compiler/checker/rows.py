"""Row binding: makes "one row can be picked from each query" explicit, or refuses to guess.

With no `not` over them, tests on bare columns only help a condition. So a pick can move inside
`or`, and inside `and` past the parts that do not mention its query. Moving each pick as far in
as it goes leaves loops that never nest.
"""

from playbook_compiler.checker.context import Context, build, column_of
from playbook_compiler.checker.scope import ERROR, Scope
from playbook_grammar import nodes
from playbook_grammar.nodes import ungroup
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import MAX_NODES, TRUE, Expr, join

_MAX_SPLITS = 64


class _TooTangledError(Exception):
    pass


def bind_rows(context: Context, condition: Expr) -> Expr:
    """Return `condition` with a `pick` around the bare columns of each many-row query."""
    scope = context.scope
    if context.state.negations and not _negations_are_clear(context, condition):
        return ERROR
    try:
        bound = _Binder(scope).bind(condition)
        if bound.size > 2 * MAX_NODES:
            raise _TooTangledError
    except _TooTangledError:
        first, second, *_ = scope.many_rows(condition)
        message = f"this ties rows of `{first}` to rows of `{second}` in too many ways"
        help = "wrap each query's tests in `any(...)`, or split this into several rules"
        return context.error("ambiguous-row", context.site.tree, message, help)
    return bound


def check_conjunction(context: Context, node: nodes.Logic, parts: list[Expr]) -> bool:
    """Report `x in q.column and <test on q>`, which reads as if both spoke of one row of q."""
    scope = context.scope
    if not context.state.has_memberships:
        return True
    tested: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        for query in scope.many_rows(part):
            tested.setdefault(query, []).append(index)
    for index, part in enumerate(parts):
        for values in _memberships(part):
            other = next((each for each in tested.get(values.value, ()) if each != index), None)
            if other is not None:
                column, test = (
                    column_of(values, values.value),
                    context.site.text(node.operands[other]),
                )
                help = (
                    f"for the same row, write {shorten(f'in ({column} where {test})', 120)}; "
                    f"for any row, write {shorten(f'any({test})', 120)}"
                )
                message = f"it is unclear whether {shorten(test)} is about the row that `in` finds"
                context.error("ambiguous-row", node.operands[index], message, help)
                return False
    return True


def _memberships(node: Expr) -> list[Expr]:
    if node.op == "values":
        return [node] if node.args[1] == TRUE else []
    if node.is_over_rows or not node.reads:
        return []
    return [found for arg in node.args for found in _memberships(arg)]


def _negations_are_clear(context: Context, node: Expr) -> bool:
    scope, negations = context.scope, context.state.negations
    if node.is_over_rows or node.op == "previous" or not (many := scope.many_rows(node)):
        return True
    if id(node) not in negations:
        return all([_negations_are_clear(context, a) for a in node.args])  # noqa: C419  (report all)
    _, site, typed = negations[id(node)]
    assert isinstance(typed, nodes.Not)
    test = site.text(ungroup(typed.operand))
    inner = test if isinstance(typed.operand, nodes.Field | nodes.Name) else f"({test})"
    scope.report.add(
        "ambiguous-row",
        site.place(typed.span),
        f"`{many[0]}` has many rows, so this `not` could mean no row, or just some row",
        f"for no row, write {shorten(f'none({test})', 120)}; "
        f"for some row, write {shorten(f'any(not {inner})', 120)}",
    )
    return False


class _Binder:
    def __init__(self, scope: Scope) -> None:
        self._many = scope.many_rows
        self._splits = 0

    def bind(self, node: Expr) -> Expr:
        many = self._many(node)
        if not many:
            return node
        if node.op == "or":
            # The alternatives about one query alone share a pass over its rows.
            groups: dict[object, list[Expr]] = {}
            for arg in node.args:
                groups.setdefault(arg.bare if self._is_local(arg) else arg, []).append(arg)
        elif node.op == "and":
            groups = self._connected(node.args)
        else:
            groups = {}
        if len(groups) > 1:
            return join(node.op, [self.bind(join(node.op, group)) for group in groups.values()])
        if len(many) == 1:
            return build("pick", node, value=many[0])
        return self._split(node)

    def _is_local(self, node: Expr) -> bool:
        return len(self._many(node)) == 1 and (
            node.op != "and" or all(self._many(arg) for arg in node.args)
        )

    def _connected(self, parts: tuple[Expr, ...]) -> dict[object, list[Expr]]:
        """Group the parts of an `and` so that no two groups mention the same many-row query."""
        linked: dict[str, frozenset[str]] = {}
        for part in parts:
            together = frozenset().union(*[linked.get(q, {q}) for q in self._many(part)])
            linked.update(dict.fromkeys(together, together))
        groups: dict[object, list[Expr]] = {}
        for part in parts:
            many = self._many(part)
            groups.setdefault(linked[many[0]] if many else part, []).append(part)
        return groups

    def _split(self, node: Expr) -> Expr:
        """Where an `or` spans queries, turn `a and (b or c)` into `a and b or a and c`."""
        self._splits += 1
        if self._splits > _MAX_SPLITS:
            raise _TooTangledError
        spanning = next(arg for arg in node.args if len(self._many(arg)) > 1)
        rest = [arg for arg in node.args if arg is not spanning]
        options: dict[object, list[Expr]] = {}
        for option in spanning.args:
            many = self._many(option)
            options.setdefault(option if len(many) > 1 else tuple(many), []).append(option)
        return join(
            "or", [self.bind(join("and", [*rest, join("or", o)])) for o in options.values()]
        )
