"""Traces a query's column back to the columns of tables whose values it may carry.

sqlglot's own lineage needs a schema, which a project need not have. Where a name could come from
several tables, this gives them all.
"""

from collections.abc import Iterator

from sqlglot import exp

WHOLE_ROW = "*"  # in place of a column's name, as for `to_json(logins)`
_TELLS_WITHOUT_GIVING = (exp.Count, exp.CountIf, exp.Length, exp.Predicate)
_ONLY_CHOOSES_ROWS = ("partition_by", "order")

Origin = tuple[str, str]  # a table and its column, in small letters
_Step = tuple[exp.Expr, str | None]  # a column of a table or of a query; with None, a value


def origins_of(tree: exp.Query, name: str) -> set[Origin]:
    """Return where the query's column of this name comes from."""
    named = {cte.alias.lower(): cte for cte in tree.find_all(exp.CTE)}
    found, seen = set[Origin](), set[tuple[int, str | None]]()
    steps: list[_Step] = [(tree, name.lower())]
    while steps:
        node, column = steps.pop()
        if (id(node), column) in seen:
            continue
        seen.add((id(node), column))
        if column is None:
            steps += _behind_value(node)
        elif isinstance(node, exp.Table) and node.name:
            cte = None if node.db else named.get(node.name.lower())
            if cte is not None:
                steps.append((cte, column))
            if cte is None or node.find_ancestor(exp.CTE) is cte:  # it may take its table's name
                found.add((node.name.lower(), column))
        else:
            steps += _behind_column(node, column)
    return found


def _behind_value(node: exp.Expr) -> Iterator[_Step]:
    if isinstance(node, exp.Column):
        yield from _in_sources(node, node.table.lower(), node.name.lower())
    elif isinstance(node, exp.Star):
        yield from _in_sources(node, "", WHOLE_ROW)
    elif isinstance(node, exp.Query):
        yield node, WHOLE_ROW
    elif not isinstance(node, _TELLS_WITHOUT_GIVING):
        for part in node.iter_expressions():
            if part.arg_key not in _ONLY_CHOOSES_ROWS:
                yield part, None


def _behind_column(node: exp.Expr, name: str) -> Iterator[_Step]:
    if isinstance(node, exp.Select):
        for item in node.selects:
            if item.is_star:
                yield from _in_sources(item, item.text("table").lower(), name)
            elif name in (item.alias_or_name.lower(), WHOLE_ROW):
                yield item, None
    elif isinstance(node, exp.SetOperation):
        yield node.left, name
        yield from _by_position(node.right, [x.alias_or_name for x in node.selects], name)
    elif isinstance(node, exp.CTE | exp.Subquery | exp.Lateral):
        yield from _by_position(node.this, node.alias_column_names, name)
    elif name in (WHOLE_ROW, node.alias.lower(), "value", *map(str.lower, node.alias_column_names)):
        yield node, None  # rows that a function makes of its arguments, such as `unnest`


def _by_position(query: exp.Expr, names: list[str], name: str) -> Iterator[_Step]:
    """Yield the column of a query whose columns get these names, in order, if there are any."""
    names = [each.lower() for each in names]
    if name not in names:
        yield query, name
    elif isinstance(query, exp.Query) and not query.is_star:
        for item in query.selects[names.index(name) :][:1]:
            yield (query, item.alias_or_name.lower()) if item.alias_or_name else (item, None)
    elif isinstance(query, exp.Query):
        yield query, name
    else:
        yield query, None


def _in_sources(node: exp.Expr, qualifier: str, name: str) -> Iterator[_Step]:
    """Yield a column of each source that a name in this place could mean."""
    select, nearest = node.parent_select, None
    while select is not None:
        clauses = [select.args.get("from_"), *select.args.get("joins", ())]
        sources = [each.this for each in clauses if each] + select.args.get("laterals", [])
        nearest = nearest or sources
        for source in sources:
            if source.alias_or_name.lower() == (qualifier or name):
                yield source, name if qualifier else WHOLE_ROW
                if qualifier:
                    return
        if not qualifier and select is node.parent_select:  # an alias of the same select list
            yield from ((item, None) for item in select.selects if item.alias.lower() == name)
        select = select.parent_select
    # A qualifier that is no source is a column, and the name is a field of it.
    yield from ((source, qualifier or name) for source in nearest or ())
