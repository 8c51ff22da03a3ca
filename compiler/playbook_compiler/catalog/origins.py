"""Traces a query's column back to the columns of tables whose values it may carry.

sqlglot's own lineage needs a schema, which a project need not have. Where a name could come from
several tables, this gives them all.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

WHOLE_ROW = "*"  # in place of a column's name, as for `to_json(logins)`
_TELLS_WITHOUT_GIVING = (exp.Count, exp.CountIf, exp.Length, exp.Predicate, exp.Where)
_HOLDS_A_TEST = (exp.Where, exp.Having, exp.Join, exp.Connector, exp.Not)
_ONLY_CHOOSES_ROWS = ("partition_by", "order")
_MADE_COLUMNS = (WHOLE_ROW, "key", "value", "col")  # of `json_each`, `flatten` and `explode`

_Step = tuple[exp.Expr, str | None]  # a column of a table or of a query; with None, a value


class Origin(NamedTuple):
    """A column of a table, in small letters. With a `key`, only that part of its JSON."""

    table: str
    column: str
    key: str | None = None

    def overlaps(self, other: "Origin") -> bool:
        """Say whether the two may hold the same value."""
        if self.table != other.table:
            return False
        if self.column != other.column:
            return WHOLE_ROW in (self.column, other.column)
        return self.key == other.key or None in (self.key, other.key)


def origins_of(tree: exp.Query, name: str) -> set[Origin]:
    """Return where the query's column of this name comes from."""
    return _trace(tree, [(tree, name.lower())])


def compared_together(tree: exp.Query) -> Iterator[set[Origin]]:
    """Yield, for each test in a query, where the values on all its sides come from."""
    for node in tree.find_all(exp.Predicate, exp.Func):
        is_a_test = isinstance(node, exp.Predicate) or isinstance(node.parent, _HOLDS_A_TEST)
        if is_a_test and not isinstance(node, exp.Connector | exp.SubqueryPredicate):
            sides = [
                x.this if isinstance(x, exp.Any | exp.All) else x for x in node.iter_expressions()
            ]
            yield _trace(tree, [(side, None) for side in sides])


def _trace(tree: exp.Query, starts: list[_Step]) -> set[Origin]:
    named = {cte.alias.lower(): cte for cte in tree.find_all(exp.CTE)}
    found, seen = set[Origin](), set[tuple[int, str | None, str | None]]()
    steps: list[tuple[exp.Expr, str | None, str | None]] = [(*start, None) for start in starts]
    while steps:
        node, column, key = steps.pop()
        if (id(node), column, key) in seen:
            continue
        seen.add((id(node), column, key))
        if column is None:
            steps += [(*step, _json_key(node)) for step in _behind_value(node)]
            # ClickHouse's `WITH lower(email) AS who` names a value.
            if isinstance(node, exp.Column) and (cte := named.get(node.name.lower())):
                steps += [(cte.this, None, None)] if cte.args.get("scalar") else []
        elif isinstance(node, exp.Table) and node.name:
            cte = None if node.db else named.get(node.name.lower())
            if cte is not None:
                steps.append((cte, column, None))
            if cte is None or node.find_ancestor(exp.CTE) is cte:  # it may take its table's name
                found.add(Origin(node.name.lower(), column, key))
        else:
            steps += [(*step, None) for step in _behind_column(node, column)]
    return found


def _json_key(node: exp.Expr) -> str | None:
    """Return the first key of the path, if this is the column in `column ->> 'key'`."""
    parent = node.parent
    if isinstance(node, exp.Column) and isinstance(parent, exp.JSONExtract | exp.JSONExtractScalar):
        match parent.expression.expressions:
            case [exp.JSONPathRoot(), exp.JSONPathKey(this=str(key)), *_]:
                return key.lower()
    return None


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
                renamed = item.find_all(exp.Alias)  # as in `* REPLACE (email AS contact)`
                yield from ((each, None) for each in renamed if each.alias.lower() == name)
            elif name in (item.alias_or_name.lower(), WHOLE_ROW):
                yield item, None
    elif isinstance(node, exp.SetOperation):
        yield node.left, name
        yield from _by_position(node.right, [x.alias_or_name for x in node.selects], name)
    elif isinstance(node, exp.CTE | exp.Subquery | exp.Lateral):
        yield from _by_position(node.this, node.alias_column_names, name)
    elif name in (*_MADE_COLUMNS, node.alias.lower(), *map(str.lower, node.alias_column_names)):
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
        sources = list(_sources(select))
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


def _sources(node: exp.Expr) -> Iterator[exp.Expr]:
    for clause in filter(None, [node.args.get("from_"), *(node.args.get("joins") or ())]):
        source = clause.this
        while isinstance(source, exp.Subquery) and not source.alias:  # as in `FROM (a JOIN b)`
            source = source.this
        yield source
        if not isinstance(source, exp.Select):
            yield from _sources(source)
    yield from node.args.get("laterals") or ()
