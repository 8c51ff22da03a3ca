"""Finds `NOT IN (SELECT ...)` where one null in the subquery would make it match no row at all."""

from collections.abc import Iterator

from sqlglot import exp

from playbook_compiler.catalog.schema import Schema, tables_in

_REJECT_NULL = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Like, exp.ILike)
_KEEP_NULL = (exp.Lower, exp.Upper, exp.Trim, exp.Cast, exp.Paren, exp.Alias)


def nullable_exclusions(tree: exp.Expr, schema: Schema) -> Iterator[exp.Expr]:
    """Yield each selected value that a `NOT IN` or a `<> ALL` excludes, and that may be null."""
    for node in tree.find_all(exp.In, exp.All):
        if isinstance(node, exp.All):
            query = node.this if isinstance(node.parent, exp.NEQ) else None
        else:
            query = node.args.get("query") if _is_negated(node) else None
        if isinstance(query, exp.Query):
            for select in _branches(query):
                yield from (x for x in select.selects if _may_be_null(x, select, schema))


def _is_negated(node: exp.Expr) -> bool:
    is_negated, parent = False, node.parent
    while isinstance(parent, exp.Not | exp.Paren | exp.Connector):
        is_negated ^= isinstance(parent, exp.Not)
        parent = parent.parent
    return is_negated


def _branches(query: exp.Expr) -> list[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.Union):
        return _branches(query.left) + _branches(query.right)
    if isinstance(query, exp.SetOperation):  # its rows are among those of its first side
        return _branches(query.left)
    return [query] if isinstance(query, exp.Select) else []


def _may_be_null(value: exp.Expr, select: exp.Select, schema: Schema) -> bool:
    if any(_is_same(_plain(value), _plain(tested)) for tested in _not_null_by_where(select)):
        return False
    value = _plain(value)
    if isinstance(value, exp.Coalesce):
        return all(_may_be_null(each, select, schema) for each in [value.this, *value.expressions])
    if isinstance(value, exp.Column):
        return not _is_declared_not_null(value, select, schema)
    return not isinstance(value, exp.Literal | exp.Count)


def _plain(value: exp.Expr) -> exp.Expr:
    """Look through what is null exactly when its argument is."""
    while isinstance(value, _KEEP_NULL) and not isinstance(value, exp.TryCast):
        value = value.this
    return value


def _is_same(one: exp.Expr, other: exp.Expr) -> bool:
    if isinstance(one, exp.Column) and isinstance(other, exp.Column):
        tables = {one.table.lower(), other.table.lower()} - {""}
        return one.name.lower() == other.name.lower() and len(tables) < 2
    return one == other


def _not_null_by_where(select: exp.Select) -> Iterator[exp.Expr]:
    """Yield the values that a row must have to be selected."""
    clauses = [select.args.get("where"), select.args.get("having")]
    tests = [each.this for each in clauses if each]
    if not any(join.side for join in select.args.get("joins", ())):
        tests += [join.args["on"] for join in select.args.get("joins", ()) if join.args.get("on")]
    while tests:
        test = tests.pop().unnest()
        is_negated = isinstance(test, exp.Not)
        inner = test.this.unnest() if is_negated else test
        if isinstance(test, exp.And):
            tests += [test.left, test.right]
        elif isinstance(inner, exp.Is) and isinstance(inner.expression, exp.Null):
            if is_negated != bool(inner.args.get("negate")):
                yield inner.this
        elif isinstance(inner, _REJECT_NULL):
            yield from (inner.this, inner.expression)
        elif isinstance(test, exp.In | exp.Between):
            yield test.this


def _is_declared_not_null(column: exp.Column, select: exp.Select, schema: Schema) -> bool:
    joins = select.args.get("joins", ())
    if any(join.side for join in joins) or not select.args.get("from_"):
        return False  # an outer join makes nulls of its own
    sources = [select.args["from_"].this, *(join.this for join in joins)]
    found = []
    for source in sources:
        if column.table and column.table.lower() != source.alias_or_name.lower():
            continue
        if inner := _query_behind(source):
            found += [
                not _may_be_null(value, branch, schema)
                for branch in _branches(inner)
                for value, name in zip(branch.selects, inner.named_selects, strict=False)
                if name.lower() == column.name.lower()
            ]
            continue
        for _, name in tables_in(source):
            declared = [table.columns.get(column.name.lower()) for table in schema.find(name)]
            found += [each.not_null for each in declared if each]
    return bool(found) and all(found)


def _query_behind(source: exp.Expr) -> exp.Query | None:
    """Return the query of a subquery in FROM, or of a name that an earlier WITH gave."""
    if isinstance(source, exp.Subquery):
        return source
    node: exp.Expr | None = source
    inside = None
    while node is not None and isinstance(source, exp.Table) and not source.db:
        inside = node if isinstance(node, exp.CTE) else inside
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            if cte is inside:
                break
            if cte.alias.lower() == source.name.lower() and not cte.alias_column_names:
                query: exp.Query = cte.this
                return query
        node = node.parent
    return None
