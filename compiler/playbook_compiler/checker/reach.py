"""Reports a condition that looks further back than its query's rows go."""

from datetime import timedelta
from typing import NamedTuple

from playbook_compiler.checker.context import Context
from playbook_compiler.checker.scope import QueryInfo
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_grammar.nodes import Node
from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.describe import literal
from playbook_runtime.expressions.tree import Expr

_ONE_OF_ITS_TIMES = ("midnight", "min", "max", "first", "last", "previous")


class _Term(NamedTuple):
    is_added: bool
    node: Expr


def check_reach(context: Context, node: Node, time: Expr, length: timedelta) -> None:
    """Report `node` if no row's `time` can be as much as `length` before the clock."""
    if (time := _source(time)).op != "column":
        return
    query = context.scope.queries[time.value[0]]
    if (window := _window(query, time.value[1].lower())) is None or length <= window:
        return
    wanted, kept = literal(length), literal(window)
    if query.history:
        message = f"this looks back {wanted}, but the history `{query.id}` has `within: {kept}`"
        help = f"give the history `within: {wanted}`, or look back {kept} at most"
    else:
        message = f"this looks back {wanted}, but the SQL of `{query.id}` fetches at most {kept}"
        help = f"widen the window in its SQL to {wanted}, or look back {kept} at most"
    typed = [x for x in nodes.descendants(node) if getattr(x, "value", None) == length]
    fix = Fix(kept) if typed and window > timedelta(0) else None
    context.error("window-too-wide", typed[0] if typed else node, message, help, fix)


def check_plain_test(context: Context, node: Node, test: Expr) -> None:
    """Check an ordering that comes to a gap between two times against a fixed length."""
    left, right = _as_durations(*test.args)
    if left.type not in ("datetime", "duration"):
        return
    terms = _terms(left, True) + _terms(right, False)
    times = [each for each in terms if each.node.type == "datetime"]
    if len(times) != 2 or times[0].is_added == times[1].is_added:
        return
    time, other = times[::-1] if times[0].node.op == "now" else times
    length = timedelta(0)
    for is_added, part in (each for each in terms if each.node.type != "datetime"):
        value = _fixed(part)
        length = function("add" if is_added == time.is_added else "sub")(length, value)
        if length is None:
            return
    column = _source(time.node)
    is_between_rows = column.op == "column" and column == _source(other.node)
    if other.node.op == "now":
        check_reach(context, node, column, length)
    elif is_between_rows and context.scope.queries[column.value[0]].history:
        # No row of a history is after the clock, so no two are further apart than its window.
        check_reach(context, node, column, abs(length))


def _source(time: Expr) -> Expr:
    while time.op in _ONE_OF_ITS_TIMES:
        time = time.args[0]
    return time


def _as_durations(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Turn a count of days, as in `gap / 1d > 30`, into `gap > 1d * 30`. The order may change."""
    for count, limit in ((left, right), (right, left)):
        if count.op == "div" and count.args[1].type == "duration":
            return count.args[0], Expr("mul", "duration", (count.args[1], limit))
    return left, right


def _terms(node: Expr, is_added: bool) -> list[_Term]:
    if node.op not in ("add", "sub"):
        return [_Term(is_added, node)]
    left, right = node.args
    return _terms(left, is_added) + _terms(right, is_added == (node.op == "add"))


def _fixed(node: Expr) -> object:
    """Return the value of arithmetic on constants, such as `7 * 1d`, or else None."""
    if node.op in ("add", "sub", "mul", "div", "neg"):
        return function(node.op)(*map(_fixed, node.args))
    return node.value if node.op == "const" else None


def _window(query: QueryInfo, column: str) -> timedelta | None:
    if history := query.history:
        is_its_time = column == history.time.lower()
        return timedelta(microseconds=history.within_us) if is_its_time else None
    if query.is_history or query.entry is None or query.checked is None:
        return None
    statement = query.checked.statement
    if all(slot.source == "parameter" for slot in statement.slots):
        return None
    from playbook_compiler.checker.sql_windows import fetched_window

    return fetched_window(query.entry.sql.text, statement, column)
