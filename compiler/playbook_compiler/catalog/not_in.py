"""Finds `NOT IN (SELECT ...)` where one null in the subquery would make it match no row at all."""

from collections.abc import Iterator

from sqlglot import exp

from playbook_compiler.catalog.schema import Schema, tables_in

_REJECT_NULL = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Like, exp.ILike)
_KEEP_NULL = (exp.Lower, exp.Upper, exp.Trim, exp.Cast, exp.Paren, exp.Alias)
# Each is null if its first argument is, and perhaps otherwise too.
_PASS_NULL = (*_KEEP_NULL, exp.Length, exp.Abs, exp.Substring, exp.Left, exp.Right, exp.Nullif)
_TRUTH_TESTS = exp.EQ | exp.NEQ | exp.Is
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)


def nullable_exclusions(tree: exp.Expr, schema: Schema) -> Iterator[exp.Expr]:
    """Yield each selected value that a `NOT IN` or a `<> ALL` excludes, and that may be null."""
    for node in tree.find_all(exp.In, exp.All):
        if isinstance(node, exp.All):
            query = node.this if isinstance(node.parent, exp.NEQ) else None
        else:
            query = node.args.get("query") if _is_negated(node) else None
            if _is_negated(node):
                yield from (x for x in node.expressions if isinstance(_plain(x), exp.Null))
        if isinstance(query, exp.Query):
            for select in _branches(query):
                yield from (x for x in select.selects if _may_be_null(x, select, schema))


def _is_negated(node: exp.Expr) -> bool:
    is_negated = False
    while isinstance(parent := node.parent, exp.Not | exp.Paren | exp.Connector | _TRUTH_TESTS):
        if isinstance(parent, _TRUTH_TESTS):
            other = (parent.right if node is parent.left else parent.left).sql()
            if other not in ("TRUE", "FALSE", "1", "0"):
                break
            is_negated ^= (other in ("FALSE", "0")) != isinstance(parent, exp.NEQ)
            if isinstance(parent, exp.Is):  # which is never null itself
                break
        is_negated ^= isinstance(parent, exp.Not)
        node = parent
    return is_negated


def _branches(query: exp.Expr) -> list[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.Union):
        return _branches(query.left) + _branches(query.right)
    if isinstance(query, exp.SetOperation):  # its rows are among those of its first side
        return _branches(query.left)
    return [query] if isinstance(query, exp.Select) else []


def _may_be_null(value: exp.Expr, select: exp.Select, schema: Schema) -> bool:
    if any(_needs(test, _plain(value), select) for test in _conditions(select)):
        return False
    value = _plain(value)
    if isinstance(value, exp.Coalesce):
        return all(_may_be_null(each, select, schema) for each in [value.this, *value.expressions])
    if isinstance(value, exp.Column):
        return not _is_declared_not_null(value, select, schema)
    return not isinstance(value, exp.Literal | exp.Count | exp.Placeholder)


def _plain(value: exp.Expr) -> exp.Expr:
    """Look through what is null exactly when its argument is."""
    while isinstance(value, _KEEP_NULL) and not isinstance(value, exp.TryCast):
        value = value.this
    return value


def _is_same(one: exp.Expr, other: exp.Expr, select: exp.Select) -> bool:
    if isinstance(one, exp.Column) and isinstance(other, exp.Column):
        tables = {one.table.lower(), other.table.lower()}
        own = {"", *(source.alias_or_name.lower() for source in _sources(select))}
        # A bare name is of the subquery's own tables, and not of the query around it.
        is_one_table = len(tables) == 1 or ("" in tables and tables <= own)
        return one.name.lower() == other.name.lower() and is_one_table
    return one == other


def _sources(select: exp.Select) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *select.args.get("joins", ())]
    return [each.this for each in clauses if each]


def _conditions(select: exp.Select) -> list[exp.Expr]:
    """Return the tests that a row must pass to be selected."""
    clauses = [select.args.get("where"), select.args.get("having")]
    tests = [each.this for each in clauses if each]
    if not any(join.side for join in select.args.get("joins", ())):
        tests += [join.args["on"] for join in select.args.get("joins", ()) if join.args.get("on")]
    return tests


def _needs(test: exp.Expr, value: exp.Expr, select: exp.Select, outcome: bool = True) -> bool:
    """Say whether a test can have this outcome only where a value is not null."""
    test = test.unnest()
    if isinstance(test, exp.Not):
        return _needs(test.this, value, select, not outcome)
    if isinstance(test, exp.And | exp.Or):
        answers = (_needs(each, value, select, outcome) for each in test.flatten())
        return any(answers) if isinstance(test, exp.And) == outcome else all(answers)
    operands = []
    if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
        operands = [test.this] if outcome == bool(test.args.get("negate")) else []
    elif isinstance(test, _REJECT_NULL):
        # Against no rows, ALL is true and ANY is false even of a null.
        is_sure = not isinstance(test.expression, exp.All if outcome else exp.Any)
        operands = [test.this, test.expression] if is_sure else []
    elif isinstance(test, exp.In | exp.Between) and (outcome or not test.args.get("query")):
        operands = [test.this]
    while operands:
        if _is_same(operand := operands.pop(), value, select):
            return True
        if isinstance(operand, _PASS_NULL):
            operands.append(operand.this)
        elif isinstance(operand, _ARITHMETIC):
            operands += [operand.left, operand.right]
    return False


def _is_declared_not_null(column: exp.Column, select: exp.Select, schema: Schema) -> bool:
    joins = select.args.get("joins", ())
    if any(join.side for join in joins) or not select.args.get("from_"):
        return False  # an outer join makes nulls of its own
    found = []
    for source in _sources(select):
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
        if isinstance(node, exp.Query):
            for cte in node.ctes:
                if cte is inside:
                    break
                if cte.alias.lower() == source.name.lower() and not cte.alias_column_names:
                    query: exp.Query = cte.this
                    return query
        node = node.parent
    return None
