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
    while time.op in _ONE_OF_ITS_TIMES:
        time = time.args[0]
    if time.op != "column":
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
    """Check an ordering that comes to a time against `now - D`, however it is arranged."""
    if test.args[0].type not in ("datetime", "duration"):
        return
    terms = _terms(test.args[0], True) + _terms(test.args[1], False)
    clocks = [each for each in terms if each.node.op == "now"]
    times = [each for each in terms if each.node.type == "datetime" and each.node.op != "now"]
    if len(clocks) != 1 or len(times) != 1 or clocks[0].is_added == times[0].is_added:
        return
    length = timedelta(0)
    for is_added, part in (each for each in terms if each.node.type != "datetime"):
        if (value := _fixed(part)) is None:
            return
        length = function("add" if is_added == times[0].is_added else "sub")(length, value)
    check_reach(context, node, times[0].node, length)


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
