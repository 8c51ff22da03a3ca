"""Rewrites a catalog query, which answers one case, to answer all cases at once.

A single SELECT is joined to the cases, which every engine runs well. Any other query is run for
each case by the engine: with LATERAL, or on SQLite as a scalar subquery. ClickHouse has neither.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from sqlglot import exp
from sqlglot.errors import SqlglotError

from playbook_compiler.case_table import KEY, NOW, UNSURE, input_columns
from playbook_compiler.catalog.transpile import parse_with_marks, slots_in, with_marks
from playbook_compiler.sqlgen.builder import Builder, Inexpressible, Tree
from playbook_compiler.sqlgen.joining import NotJoinable, is_one_total, obstacle
from playbook_runtime.plan import Plan, Query, Slot
from playbook_runtime.sql.histories import ALWAYS_QUOTED, ROWS, TODAY, exact_test

CASE = "pb_case"
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
}  # fmt: skip
_KEEP_ONE_ROW = (exp.AggFunc, exp.Case, exp.Cast, exp.Coalesce, exp.If, exp.Nullif, exp.Round)

# Given a way to read each column of the query's rows, the named values to keep of each.
Projection = Callable[[Callable[[str], Tree]], dict[str, Tree]]


class Cases(NamedTuple):
    """The table of cases, and its column for each SQL parameter.

    With `first_clock`, each stands for a group of cases, whose clocks run from that column to
    `pb_now`. A history then gives it every row that any of them could see.
    """

    name: str
    columns: Mapping[str, str]
    first_clock: str | None = None

    @classmethod
    def of(cls, plan: Plan, name: str) -> "Cases":
        return cls(name, {field.parameter: column for column, field in input_columns(plan).items()})

    def table(self) -> Tree:
        return exp.alias_(exp.to_table(self.name), CASE, table=True)


def for_all_cases(sql: Builder, query: Query, cases: Cases, project: Projection) -> exp.Select:
    """Return a SELECT of `pb_key` and the projection, with each row that each case would get."""
    if query.origin != "database":
        raise Inexpressible(f"`{query.id}` has no SQL")
    engine, quirks = sql.dialect.name, sql.dialect.quirks
    only_joins = sql.dialect.for_each_case == "by runs"
    try:
        own = query.statement._replace(dialect=engine)
        tree = quirks.read(with_marks(own)) if quirks else parse_with_marks(own)[0]
    except SqlglotError:
        refusal = NotJoinable if only_joins else Inexpressible
        raise refusal(f"`{query.id}` cannot be read as {engine} SQL") from None
    assert isinstance(tree, exp.Query)
    for node in tree.walk():
        node.comments = None
    if query.history:
        _prepare_history(sql, tree, query, cases)
    if (what := obstacle(tree, quirks)) and only_joins:
        raise NotJoinable(f"`{query.id}` {what}, so {engine} cannot join it to the cases")
    for column, index in list(slots_in(tree)):
        slot = query.slots[index]
        value = _parameter(sql, slot, cases)
        if quirks and slot.type == "integer" and isinstance(column.parent, exp.EQ):
            value = sql(quirks.join_key, value)
        column.replace(exp.Paren(this=value))
    names = {item.output_name.lower(): _name_of(item) for item in tree.selects if item.output_name}

    def cell(name: str, table: str = "pb_row") -> Tree:
        usual = exp.to_identifier(name if quirks else name.lower())
        return exp.column(names.get(name.lower()) or usual, table)

    if isinstance(tree, exp.Select) and not what:
        if quirks:
            names |= _name_qualified(tree)
        if is_one_total(tree):
            return _totals(sql, tree, cases, project, cell)
        values = project(cell)
        if quirks and tree.args.get("limit"):
            values[UNSURE] = sql("CASE WHEN pb_row.pb_tied THEN 1 ELSE _0 END", values[UNSURE])
        rows = _joined(sql, tree, cases)
        kept = exp.select(exp.column(KEY, "pb_row"), *_named(values), copy=False)
        return kept.from_(rows.subquery("pb_row", copy=False), copy=False)
    if sql.dialect.for_each_case == "packed as JSON":
        return _packed(sql, tree, cases, project(cell))
    if sql.dialect.for_each_case == "lateral, without WITH":
        _inline_named_tables(tree, query)
    lateral = exp.Lateral(
        this=exp.Subquery(this=tree), alias=exp.TableAlias(this=exp.to_identifier("pb_row"))
    )
    kept = exp.select(exp.column(KEY, CASE), *_named(project(cell)), copy=False)
    return kept.from_(cases.table()).join(exp.Join(this=lateral, kind="CROSS"), copy=False)


def evidence_sql(plan: Plan, query: Query, dialect: str, cases: str) -> str:
    """Return a SELECT of `pb_key` and a query's columns. `cases` is as for `backtest_sql`."""

    def project(cell: Callable[[str], Tree]) -> dict[str, Tree]:
        return {f"pb_cell_{at}": cell(column.name) for at, column in enumerate(query.columns)}

    select = for_all_cases(Builder(dialect), query, Cases.of(plan, cases), project)
    return select.sql(dialect, copy=False)


def is_own_row(sql: Builder, query: Query, cell: Tree, given: Tree) -> Tree:
    """Say whether a row's id is a case's, by the test with which a history leaves that row out."""
    tree = parse_with_marks(query.statement._replace(dialect=sql.dialect.name))[0]
    mark, index = max(slots_in(tree), key=lambda found: found[1])
    test = mark.find_ancestor(exp.NEQ)
    assert test is not None
    mark.replace(given)  # an engine may have put a cast around it
    return sql(exact_test("=", query.slots[index], sql.dialect.name), cell, test.right)


def is_a_total(query: Query) -> bool:
    """Say whether a query sums up its rows, and so has a row even if it finds none."""
    try:
        tree = parse_with_marks(query.statement)[0] if query.origin == "database" else None
    except SqlglotError:
        return False
    return isinstance(tree, exp.Select) and is_one_total(tree)


def has_one_row(sql: Builder, query: Query) -> bool:
    """Say whether `for_all_cases` is sure to give each case just one row, whatever the data."""
    if query.origin != "database" or query.history or sql.dialect.quirks:
        return False
    try:
        tree = parse_with_marks(query.statement._replace(dialect=sql.dialect.name))[0]
    except SqlglotError:
        return False
    if not isinstance(tree, exp.Select) or obstacle(tree, None) or not is_one_total(tree):
        return False
    # Another function around a total, such as `unnest`, may make several rows of it, or none.
    calls = (x for item in tree.selects for x in item.find_all(exp.Func))
    return all(isinstance(x, _KEEP_ONE_ROW) or x.find_ancestor(exp.AggFunc) for x in calls)


def _parameter(sql: Builder, slot: Slot, cases: Cases) -> Tree:
    clock = cases.first_clock if slot.back_us and cases.first_clock else NOW
    name = cases.columns[slot.name] if slot.source == "parameter" else clock
    value: Tree = exp.column(name, CASE)
    if slot.back_us:
        value = sql(sql.dialect.earlier, value, sql.literal(slot.back_us))
    forms = {"today": sql.dialect.day_of, "time": sql.dialect.clock_of}
    return sql(forms.get(slot.source, sql.dialect.parameter), value)


def _prepare_history(sql: Builder, tree: exp.Query, query: Query, cases: Cases) -> None:
    """Make a history's tests exact, and name its columns so that it can be joined to the cases."""
    engine, approved = sql.dialect.name, tree.args["from_"].this.this
    for mark, index in list(slots_in(tree)):
        test = mark.find_ancestor(*_OPERATORS)
        assert isinstance(test, exp.Binary)
        if cases.first_clock and isinstance(test, exp.NEQ):  # each case has its own id
            cast(Tree, test.parent).replace(exp.true())
            continue
        exact = exact_test(_OPERATORS[type(test)], query.slots[index], engine)
        test.replace(sql(exact, test.left, test.right, _parameter(sql, TODAY, cases)))
    written = {item.output_name.lower(): _name_of(item) for item in approved.selects}
    names = [written.get(x.name.lower()) or exp.to_identifier(x.name) for x in query.columns]
    tree.set("expressions", [exp.column(name, ROWS) for name in names])
    tree.set("order", None)
    for column in tree.find_all(exp.Column):
        if engine in ALWAYS_QUOTED and column.table == ROWS:
            column.this.set("quoted", True)


def _name_of(item: Tree) -> exp.Identifier | None:
    name = item.args.get("alias") or item.this
    return name if isinstance(name, exp.Identifier) else None


def _named(values: dict[str, Tree]) -> list[Tree]:
    return [exp.alias_(value, name, copy=False) for name, value in values.items()]


def _name_qualified(tree: exp.Select) -> dict[str, exp.Identifier]:
    """Give each `t.x` a new name, since one more table may change the name that it has."""
    names = {}
    for position, item in enumerate(list(tree.selects)):
        if isinstance(item, exp.Star):
            item.set("except_", [exp.column(KEY)])  # which is added by name
        elif isinstance(item, exp.Column) and item.table and not item.is_star:
            name = names[item.name.lower()] = exp.to_identifier(f"pb_column_{position}")
            item.replace(exp.alias_(item.copy(), name))
    return names


def _add_cases(sql: Builder, tree: exp.Select, cases: Cases) -> None:
    """Put the cases before any join that may read them."""
    tables = [cases.table(), tree.args["from_"].this]
    if sql.dialect.quirks and isinstance(tables[1], exp.Subquery) and not tables[1].alias:
        tables[1] = exp.alias_(tables[1], "pb_from", table=True, copy=False)  # a join needs one
    # Such an engine holds a join's second table in memory, and the cases are the smaller.
    first, second = reversed(tables) if sql.dialect.quirks else tables
    tree.set("joins", [exp.Join(this=second, kind="CROSS"), *(tree.args.get("joins") or ())])
    tree.set("from_", exp.From(this=first))


def _with_cases(sql: Builder, tree: exp.Select, cases: Cases, grouped: bool) -> None:
    """Put the cases among the tables, and the key last among the columns."""
    _add_cases(sql, tree, cases)
    tree.select(exp.alias_(exp.column(KEY, CASE), KEY), copy=False)
    if grouped:
        tree.group_by(exp.column(KEY, CASE), copy=False)


def _joined(sql: Builder, tree: exp.Select, cases: Cases) -> exp.Select:
    order, limit = tree.args.get("order"), tree.args.get("limit")
    tree.set("order", None)
    tree.set("limit", None)
    outputs = list(tree.selects)
    terms = order.expressions if order and limit else []
    for position, term in enumerate(terms):
        key = term.this
        if key.is_int:
            key = outputs[int(key.name) - 1]
            if sql.dialect.quirks and key.alias:  # in a copy of `-n AS n`, `n` would mean `-n`
                key = exp.column(key.args["alias"].copy())
        elif isinstance(key, exp.Column) and not key.table and not sql.dialect.quirks:
            key = next(
                (each for each in outputs if each.output_name.lower() == key.name.lower()), key
            )
        tree.select(exp.alias_(key.unalias().copy(), f"pb_order_{position}"), copy=False)
        term.set("this", exp.column(f"pb_order_{position}"))
    _with_cases(sql, tree, cases, grouped=bool(tree.args.get("group")))
    if limit is None:
        return tree
    ordering = exp.Order(expressions=terms or [exp.Ordered(this=exp.column(KEY))])
    rank = exp.Window(this=exp.RowNumber(), partition_by=[exp.column(KEY)], order=ordering)
    added: dict[str, Tree] = {"pb_rank": rank}
    if sql.dialect.quirks:
        # Each use of these rows could break a tie in another way. So all tied rows are kept, and
        # a case whose limit falls among them is left to a run.
        so_far = rank.copy()
        so_far.set("this", exp.Count(this=exp.Star()))
        rank.set("this", exp.Rank())
        added["pb_tied"] = sql("_0 > _1", so_far, limit.expression.copy())
    ranked = exp.select("*", *_named(added)).from_(tree.subquery("pb_all", copy=False), copy=False)
    within = sql("pb_rank <= _0", limit.expression)
    return (
        exp.select("*")
        .from_(ranked.subquery("pb_ranked", copy=False), copy=False)
        .where(within, copy=False)
    )


def _totals(
    sql: Builder, tree: exp.Select, cases: Cases, project: Projection, cell: Callable[..., Tree]
) -> exp.Select:
    """With no GROUP BY, a case that has no events still gets a row: the totals of nothing."""
    tree.set("order", None)
    tree.set("limit", None)
    nothing = tree.copy()
    nothing.set("where", exp.Where(this=exp.false()))
    _with_cases(sql, tree, cases, grouped=True)
    found = KEY
    if sql.dialect.quirks:
        _add_cases(sql, nothing, cases)  # its totals and joins may name them
        found = "pb_found"
        tree.select(exp.alias_(sql.nullable(exp.column(KEY, CASE)), found), copy=False)
    else:
        for join in nothing.args.get("joins") or ():
            if join.args.get("on"):
                join.set("on", exp.false())
    either = f"CASE WHEN pb_row.{found} IS NULL THEN _0 ELSE _1 END"
    values = project(lambda name: sql(either, cell(name, "pb_none"), cell(name)))
    # DuckDB skips any other total that nothing reads, but works out these, at twice the cost.
    read = {x.name.lower() for part in (tree, *values.values()) for x in part.find_all(exp.Column)}
    for item in list(tree.selects):
        is_distinct = isinstance(item.this, exp.Count) and isinstance(item.this.this, exp.Distinct)
        if is_distinct and item.alias and item.alias.lower() not in read:
            item.pop()
    return (
        exp.select(*_named({KEY: exp.column(KEY, CASE), **values}), copy=False)
        .from_(cases.table(), copy=False)
        .join(
            tree.subquery("pb_row", copy=False),
            on=f"pb_row.{KEY} = {CASE}.{KEY}",
            join_type="left",
            copy=False,
        )
        .join(nothing.subquery("pb_none", copy=False), join_type="cross", copy=False)
    )


def _inline_named_tables(tree: exp.Query, query: Query) -> None:
    """Spark's SQL wants WITH at the top of a statement, where it could not see the case."""
    for clause in reversed(list(tree.find_all(exp.With))):
        if clause.args.get("recursive"):
            raise Inexpressible(
                f"`{query.id}` is recursive, which this engine cannot do for each case"
            )
        owner = clause.parent
        while owner is not None and clause.expressions:
            named = clause.expressions[0].pop()
            for table in list(owner.find_all(exp.Table)):
                if table.name.lower() == named.alias.lower() and not table.db:
                    alias = exp.TableAlias(this=exp.to_identifier(table.alias_or_name))
                    alias.set("columns", named.args["alias"].copy().columns)
                    table.replace(exp.Subquery(this=named.this.copy(), alias=alias))
        clause.pop()


def _packed(sql: Builder, tree: exp.Query, cases: Cases, values: dict[str, Tree]) -> exp.Select:
    """SQLite has no LATERAL, so a scalar subquery packs each case's rows as JSON."""
    # Its JSON keeps 15 digits of a float, so those travel as text in an array.
    pack = "CASE TYPEOF(_0) WHEN 'real' THEN JSON_ARRAY(QUOTE(_0)) ELSE _0 END"
    unpack = (
        "CASE JSON_TYPE(pb_item.value, _0) WHEN 'array' "
        "THEN CAST(JSON_EXTRACT(pb_item.value, _0 || '[0]') AS REAL) "
        "ELSE JSON_EXTRACT(pb_item.value, _0) END"
    )
    row = exp.Anonymous(
        this="JSON_ARRAY", expressions=[sql(pack, each) for each in values.values()]
    )
    rows = exp.select(exp.Anonymous(this="JSON_GROUP_ARRAY", expressions=[row]), copy=False)
    rows = rows.from_(
        exp.Subquery(this=tree, alias=exp.TableAlias(this=exp.to_identifier("pb_row"))), copy=False
    )
    items = exp.Table(this=exp.Anonymous(this="JSON_EACH", expressions=[exp.Subquery(this=rows)]))
    read = {name: sql(unpack, sql.literal(f"$[{at}]")) for at, name in enumerate(values)}
    kept = exp.select(exp.column(KEY, CASE), *_named(read), copy=False).from_(cases.table())
    return kept.join(items.as_("pb_item"), join_type="cross", copy=False)
