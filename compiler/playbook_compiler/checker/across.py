"""Checks `peak`, `sequence` and `previous`, which take a query's rows in order of time."""

from datetime import UTC, datetime, timedelta

from playbook_compiler.checker.calls import range_of
from playbook_compiler.checker.context import Context, build, failed
from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.checker.names import query_named
from playbook_compiler.checker.reach import check_reach
from playbook_compiler.checker.scope import ERROR
from playbook_compiler.checker.times import check_duration, time_column, time_of
from playbook_grammar import nodes
from playbook_grammar.nodes import Clause, Node, ungroup
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import FOREVER, TRUE, Expr
from playbook_runtime.values import common_type

MAX_STEPS = 16
# A peak with no `within` takes each key's rows as if they all came at one moment.
_ONE_MOMENT = Expr("const", "datetime", value=datetime(2030, 1, 1, tzinfo=UTC))


def check_across(context: Context, node: nodes.Call) -> Expr:
    """Check a call of `peak` or `sequence`, or any other call that has clauses."""
    if node.function not in ("peak", "sequence"):
        clause = next(each for each in node.arguments if isinstance(each, Clause))
        call = f"{node.function}({context.site.text(node.arguments[0])})"
        clauses = [context.site.text(each) for each in node.arguments if isinstance(each, Clause)]
        meant = f"peak({call} {' '.join(clauses)})"
        if clause.word.startswith("then"):
            meant = FUNCTIONS["sequence"][0][0]
        message = f"`{clause.word}` cannot go inside `{node.function}`"
        return context.error("syntax", clause, message, f"write it like {shorten(meant, 120)}")
    usage = f"write it like `{FUNCTIONS[node.function][0][0]}`"
    steps: list[Node] = list(node.arguments[:1])
    words: list[str] = []
    options: dict[str, Node] = {}
    for each in node.arguments[1:]:
        if not isinstance(each, Clause):
            return context.error("syntax", each, f"`{node.function}` takes no commas", usage)
        is_step = each.word.startswith("then")
        if each.word in options or (is_step and (options or node.function == "peak")):
            return context.error("syntax", each, f"`{each.word}` cannot go here", usage)
        if is_step:
            steps.append(each.value)
            words.append(each.word)
        else:
            options[each.word] = each.value
    if node.function == "peak" and options:
        return _peak(context, node, options)
    if node.function == "sequence" and words:
        return _sequence(context, node, steps, "then no" in words, options)
    needs = "`per`, `within` or both" if node.function == "peak" else "two steps or more"
    return context.error("syntax", node, f"`{node.function}` needs {needs}", usage)


def check_previous(context: Context, node: nodes.Call) -> Expr:
    """Check `previous(query.column where condition)`."""
    usage = "write it like `previous(logins.country)`, and put any function around that"
    if any(isinstance(ungroup(each), nodes.Within) for each in node.arguments):
        help = "compare the two times, like `logins.seen - previous(logins.seen) < 1h`"
        return context.error("syntax", node, "`within` cannot go inside `previous`", help)
    if len(node.arguments) != 1:
        return context.error("type-mismatch", node, "`previous` takes one column", usage)
    subject, condition, _ = nodes.split_filters(node.arguments[0])
    value = context.value(subject)
    where = TRUE if condition is None else context.condition(condition)
    if failed(value, where):
        return ERROR
    column = value.args[0] if value.op == "midnight" else value
    if column.op != "column":
        return context.error("type-mismatch", node.arguments[0], "`previous` takes a column", usage)
    if not context.scope.many_rows(column):
        message = f"`{column.value[0]}` has one row, so there is none before it"
        return context.error("type-mismatch", node, message, "use a query that has many rows")
    if (time := time_column(context, node, column.value[0])) is ERROR:
        return ERROR
    if range_of(context, node, [where], column.value[0]) is None:
        return ERROR
    if _looks_back(where):
        message = "the `where` of a `previous` cannot hold another `previous`"
        return context.error("type-mismatch", node, message, "work that test out in the SQL")
    filters = [] if where == TRUE else [where]
    before = build("previous", column, time, *filters, value=column.value[0])
    return before if column is value else build("midnight", before)


def _looks_back(node: Expr) -> bool:
    return node.op == "previous" or any(_looks_back(arg) for arg in node.args if arg.bare)


def _peak(context: Context, node: nodes.Call, options: dict[str, Node]) -> Expr:
    total, within = context.value(node.arguments[0]), _within(context, options, timedelta(0))
    if failed(total, within):
        return ERROR
    if total.op not in ("count", "count_distinct", "sum"):
        message = "`peak` takes a `count`, a `count_distinct` or a `sum`"
        help = "for the largest single value, use `max`"
        return context.error("type-mismatch", node.arguments[0], message, help)
    time = time_of(context, node, total.value) if "within" in options else _ONE_MOMENT
    keys = _keys(context, options.get("per"), [total.value])
    if time is ERROR or keys is None:
        return ERROR
    if "within" in options:
        check_reach(context, options["within"], time, within.value)
    item, where = total.args
    events = build("events", where, time, item, *keys[total.value], value=total.value)
    return Expr("peak", total.type, (within, events), total.op)


def _sequence(
    context: Context, node: nodes.Call, steps: list[Node], absent: bool, options: dict[str, Node]
) -> Expr:
    if absent and (len(steps) != 2 or "within" not in options):
        message = "a sequence with `then no` has two steps, and needs `within`"
        help = "write it like `sequence(payouts then no changes within 24h)`"
        return context.error("syntax", node, message, help)
    if len(steps) > MAX_STEPS:
        message = f"this sequence has {len(steps)} steps, past the limit of {MAX_STEPS}"
        help = "for the same thing many times, use `peak(count(...) within ...)`"
        return context.error("limit-exceeded", node, message, help)
    found, within = [_step(context, step) for step in steps], _within(context, options, FOREVER)
    checked = [step for step in found if step is not None]
    if len(checked) < len(found) or within is ERROR:
        return ERROR
    times = {query: time_of(context, node, query) for query in dict(checked)}
    keys = _keys(context, options.get("per"), list(times))
    if failed(*times.values()) or keys is None:
        return ERROR
    events = [build("events", where, times[q], TRUE, *keys[q], value=q) for q, where in checked]
    if "within" in options:
        # A later step may rightly have only its latest rows, unless it is to be missing.
        for query in dict(checked if absent else checked[:1]):
            check_reach(context, options["within"], times[query], within.value)
    if absent:
        return context.test(node, build("absence", within, Expr("now", "datetime"), *events))
    return context.test(node, build("sequence", within, *events))


def _step(context: Context, node: Node) -> tuple[str, Expr] | None:
    """Return a step's query, and its condition."""
    if query := query_named(context.scope, context.site, ungroup(node)):
        return None if context.scope.queries[query].broken else (query, TRUE)
    if (condition := context.condition(node)) is ERROR:
        return None
    query = range_of(context, node, [condition])
    return None if query is None else (query, condition)


def _within(context: Context, options: dict[str, Node], otherwise: timedelta) -> Expr:
    if (node := options.get("within")) is None:
        return Expr("const", "duration", value=otherwise)
    return check_duration(context, node)


def _keys(context: Context, per: Node | None, queries: list[str]) -> dict[str, list[Expr]] | None:
    """Return the keys of each query. They pair off in the order in which they were typed."""
    typed: dict[str, list[tuple[Node, Expr]]] = {query: [] for query in queries}
    if per is None:
        return {query: [] for query in queries}
    listed = ungroup(per)
    for node in listed.items if isinstance(listed, nodes.ListOf) else [per]:
        if (key := context.value(node)) is ERROR or not context.is_single(node, key):
            return None
        owners = context.scope.many_rows(key) or sorted(key.bare)
        if len(owners) != 1 or owners[0] not in typed:
            message = f"{context.quoted(node)} is not a key of `{'` or `'.join(queries)}`"
            context.error("type-mismatch", node, message, f"name a column, like `{queries[0]}.id`")
            return None
        typed[owners[0]].append((node, key))
    if {len(keys) for keys in typed.values()} != {len(typed[queries[0]]) or -1}:
        help = f"write it like `per [{', '.join(f'{query}.id' for query in queries)}]`"
        context.error("type-mismatch", per, "`per` needs as many keys for each query", help)
        return None
    for pair in zip(*typed.values(), strict=True):
        for other in pair[1:]:
            if common_type((pair[0][1].type, other[1].type)) is None:
                context.mismatch(per, pair[0], other)
                return None
    return {query: [key for _, key in keys] for query, keys in typed.items()}
