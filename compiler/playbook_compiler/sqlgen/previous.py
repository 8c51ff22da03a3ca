"""Adds to a query's rows a column for each `previous` that reads them."""

from sqlglot import exp

from playbook_compiler.case_table import KEY, UNSURE
from playbook_compiler.sqlgen.builder import Builder, Tree
from playbook_compiler.sqlgen.expressions import INPUTS, ROW, Expressions, Group
from playbook_runtime.expressions.tree import Expr, walk


def with_previous(
    sql: Builder, expressions: Expressions, query: str, rows: exp.Select, before: list[Expr]
) -> exp.Select:
    """Return the rows with those columns."""
    leaves, own = expressions.leaves, [name for name in rows.named_selects if name != KEY]
    time = leaves[before[0].args[1]]
    has_time = f"CASE WHEN {time} IS NULL THEN 0 ELSE 1 END"
    in_order = f"PARTITION BY {KEY}, {has_time} ORDER BY {time}"

    def lag(column: str) -> str:
        return f"CASE WHEN {time} IS NOT NULL THEN LAG({column}) OVER ({in_order}) END"

    # Only a run can tell whether the order of rows with one time is known, and matters.
    unplaced = f"{time} IS NULL OR {lag(time)} = {time}"
    sources = {node: leaves[node.args[0]] for node in before}
    filtered = [node for node in before if len(node.args) > 2]
    if not all(_needs_only_its_row(node, expressions) for node in filtered):
        unplaced = f"{time} IS NULL OR {lag(time)} IS NOT NULL"
    elif filtered:
        rows = _with_latest(sql, expressions, query, rows, filtered, in_order)
        sources |= {node: f"{leaves[node]}_latest" for node in filtered}
    values = {name: name for name in own} | {leaves[x]: lag(name) for x, name in sources.items()}
    values[UNSURE] = f"CASE WHEN {unplaced} THEN 1 ELSE pb_timed.{UNSURE} END"
    named = [exp.alias_(sql(text), name, copy=False) for name, text in values.items()]
    return exp.select(KEY, *named, copy=False).from_(rows.subquery("pb_timed", copy=False))


def _needs_only_its_row(previous: Expr, expressions: Expressions) -> bool:
    """Say whether a `where` can be worked out before any pass over rows, as the inputs can."""
    inside = list(walk(previous.args[2]))
    if previous.value in expressions.common and any(x.op in ("input", "now") for x in inside):
        return False
    return previous.reads == {previous.value} and not any(x.is_over_rows for x in inside)


def _with_latest(
    sql: Builder,
    expressions: Expressions,
    query: str,
    rows: exp.Select,
    filtered: list[Expr],
    in_order: str,
) -> exp.Select:
    """Give each row the value in the latest row so far that passes, which may be itself.

    Each row that passes starts a stretch, and is the only one in it that keeps its value.
    """
    group, leaves = Group("", query), expressions.leaves
    passes, stretches, latest = {}, {}, {}
    for node in filtered:
        name, test = leaves[node], expressions.condition(node.args[2], group)
        passes[f"{name}_passes"] = sql("CASE WHEN _0 THEN 1 ELSE 0 END", test)
        so_far = f"SUM({name}_passes) OVER ({in_order} ROWS UNBOUNDED PRECEDING)"
        stretches[f"{name}_stretch"] = sql(so_far)
        kept = f"CASE WHEN {name}_passes = 1 THEN {leaves[node.args[0]]} END"
        latest[f"{name}_latest"] = sql(f"MAX({kept}) OVER (PARTITION BY {KEY}, {name}_stretch)")
    rows = _with_columns(rows, ROW, passes)
    if group.needs:
        rows.join(INPUTS, on=f"{INPUTS}.{KEY} = {ROW}.{KEY}", join_type="left", copy=False)
    return _with_columns(_with_columns(rows, "pb_passing", stretches), "pb_stretches", latest)


def _with_columns(rows: exp.Select, alias: str, more: dict[str, Tree]) -> exp.Select:
    columns = {name: exp.column(name, alias) for name in rows.named_selects} | more
    named = [exp.alias_(value, name, copy=False) for name, value in columns.items()]
    return exp.select(*named, copy=False).from_(rows.subquery(alias, copy=False), copy=False)
