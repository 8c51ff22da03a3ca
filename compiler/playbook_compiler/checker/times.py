"""Finds the column that orders a query's rows, and checks a `within`."""

from datetime import timedelta

from playbook_compiler.checker.context import Context, build, failed
from playbook_compiler.checker.reach import check_reach
from playbook_compiler.checker.scope import ERROR
from playbook_grammar.nodes import Node
from playbook_runtime.expressions.tree import TRUE, Expr
from playbook_runtime.expressions.windows import Window
from playbook_runtime.values import TYPE_WORDS

LONGEST_WINDOW = timedelta(days=36_500)


def check_window(context: Context, node: Node, duration: Node | None, query: str) -> Expr:
    """Return the test that a row of `query` is within a duration of the clock, if one is given."""
    if duration is None:
        return TRUE
    length, time = check_duration(context, duration), time_of(context, node, query)
    if failed(length, time):
        return ERROR
    check_reach(context, duration, time, length.value)
    return Window(time, length.value).as_test()


def check_duration(context: Context, node: Node) -> Expr:
    """Check what follows `within`."""
    if (value := context.value(node)) is ERROR:
        return ERROR
    if (value.op, value.type) != ("const", "duration"):
        help = "write it like `within 10m`, and put the comparison after the closing bracket"
        return context.error("type-mismatch", node, "`within` takes a fixed duration", help)
    if value.value > LONGEST_WINDOW:
        message = "this is past the limit of 36,500 days"
        return context.error("limit-exceeded", node, message, "shorten it")
    return value


def time_of(context: Context, node: Node, query: str) -> Expr:
    """Return the time of a query's row. A date is its midnight."""
    column = time_column(context, node, query)
    return build("midnight", column) if column.type == "date" else column


def time_column(context: Context, node: Node, query_id: str) -> Expr:
    """Return the column that orders a query's rows."""
    query = context.scope.queries[query_id]
    header = query.time_header
    times = [each for each in query.columns.values() if each.type == "datetime"]
    column = query.columns.get(header.lower())
    if column is None and len(times) == 1 and not header.isidentifier():
        [column] = times
        if query.entry and query.entry.time:
            message = f"this names no column, so the rows are ordered by `{column.name}`"
            help = "write only the column's name, or reword this line if it is a note"
            context.scope.report.add("ignored-header", query.entry.time, message, help)
    if column is not None and column.type in ("date", "datetime"):
        return Expr("column", column.type, value=(query_id, column.name))
    if column is not None:
        message = f"`{query_id}` is ordered by `{column.name}`, which is {TYPE_WORDS[column.type]}"
        help = f"declare it as `{column.name} datetime` in the `-- columns:` header"
    else:
        several = f"has several times: `{'`, `'.join(each.name for each in times)}`"
        why = several if len(times) > 1 else "has no column that is known to be its time"
        message = f"this needs the rows of `{query_id}` in order, but it {why}"
        help = f"name the column above its SQL, like `-- time: {times[0].name if times else 'at'}`"
    return context.error("missing-time", node, message, help)
