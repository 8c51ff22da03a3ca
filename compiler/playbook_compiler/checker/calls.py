"""Checks calls: plain functions, and the quantifiers and aggregates that range over rows."""

from playbook_compiler.checker.context import Context, build, column_of, failed
from playbook_compiler.checker.names import unknown_query
from playbook_compiler.checker.scope import ERROR
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_grammar.nodes import Node, ungroup
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import TRUE, Expr, Op, negate
from playbook_runtime.values import TYPE_WORDS

# How each function is written, and what it gives. The editor shows these too.
FUNCTIONS = {
    "any": ("any(condition)", "Whether some row meets the condition."),
    "all": ("all(condition)", "Whether there are rows, and each meets the condition."),
    "none": ("none(condition)", "Whether no row meets the condition."),
    "count": (
        "count(query where condition)",
        "The number of rows, or of values that are not null.",
    ),
    "count_distinct": ("count_distinct(value where condition)", "The number of different values."),
    "sum": ("sum(value where condition)", "The total; 0 over no rows."),
    "avg": ("avg(value where condition)", "The mean; null over no rows."),
    "min": ("min(value where condition)", "The least over rows, or of two or more values."),
    "max": ("max(value where condition)", "The greatest over rows, or of two or more values."),
    "lower": ("lower(text)", "The text in small letters."),
    "length": ("length(text)", "The number of characters."),
    "abs": ("abs(number)", "The number without its sign."),
    "coalesce": ("coalesce(value, fallback)", "The first value that is not null."),
    "clamp": ("clamp(value, low, high)", "The value, kept between two bounds."),
    "if": ("if(condition, then, otherwise)", "One of two values."),
}
_OTHER_NAMES = {
    "len": "length", "size": "length", "average": "avg", "mean": "avg", "total": "sum",
    "ifnull": "coalesce", "nvl": "coalesce", "least": "min", "greatest": "max", "iff": "if",
    "exists": "any", "some": "any", "every": "all", "distinct": "count_distinct",
}  # fmt: skip
_AGGREGATES: dict[str, Op] = {
    "count": "count", "count_distinct": "count_distinct", "sum": "sum", "avg": "avg",
    "min": "min", "max": "max",
}  # fmt: skip
# The operation, its number of arguments (None for two or more) and what it works on.
_PLAIN: dict[str, tuple[Op, int | None, str]] = {
    "lower": ("lower", 1, "text"),
    "length": ("length", 1, "text"),
    "abs": ("abs", 1, "numbers"),
    "min": ("least", None, "numbers and times"),
    "max": ("greatest", None, "numbers and times"),
    "clamp": ("clamp", 3, "numbers and times"),
    "coalesce": ("coalesce", None, "values"),
    "if": ("if", 3, "values"),
}


def check_call(context: Context, node: nodes.Call) -> Expr:
    """Return the node for a call."""
    function, arguments = node.function, node.arguments
    if function not in FUNCTIONS:
        return _unknown_function(context, node)
    if len(arguments) == 1 and function in _AGGREGATES:
        return check_aggregate(context, node, _AGGREGATES[function], ungroup(arguments[0]))
    usage = f"write it like `{FUNCTIONS[function][0]}`"
    arity = _PLAIN[function][1] if function in _PLAIN else 1
    if len(arguments) != (arity or max(2, len(arguments))):
        wanted = {1: "one value", 3: "three values", None: "two or more values"}[arity]
        message = f"`{function}` takes {wanted}, but is given {len(arguments)}"
        return context.error("type-mismatch", node, message, usage)
    if any(isinstance(argument, nodes.Where) for argument in arguments):
        help = "join the tests with `and`" if function not in _PLAIN else usage
        return context.error("syntax", node, f"`where` cannot go inside this `{function}`", help)
    return _plain(context, node) if function in _PLAIN else _quantifier(context, node)


def _unknown_function(context: Context, node: nodes.Call) -> Expr:
    function, place = node.function, context.site.place(node.name_span)
    message, report = f"there is no function {shorten(function)}", context.scope.report
    if function == "now":
        return context.error("unknown-function", node, message, "write `now`", Fix("now", True))
    if function in ("contains", "starts_with", "ends_with", "matches"):
        help = f"it goes between two values, like `text {function} 'x'`"
        report.add("unknown-function", place, message, help)
    elif function in ("median", "stddev", "percentile", "round"):
        report.add("unknown-function", place, message, "work it out in the query's SQL instead")
    elif meant := _OTHER_NAMES.get(function):
        report.add("unknown-function", place, message, f"did you mean `{meant}`?", Fix(meant))
    else:
        report.unknown("unknown-function", place, message, function, FUNCTIONS, "functions")
    for argument in node.arguments:
        if any(isinstance(each, nodes.Field) for each in nodes.descendants(argument)):
            context.anything(argument.condition if isinstance(argument, nodes.Where) else argument)
    return ERROR


def _plain(context: Context, node: nodes.Call) -> Expr:
    op, _, works_on = _PLAIN[node.function]
    tests = [context.condition(node.arguments[0])] if op == "if" else []
    parts = node.arguments[len(tests) :]
    values = context.alike(node, parts, [context.value(part) for part in parts])
    if values is None or failed(*tests):
        return ERROR
    if result_type(op, [each.type for each in tests + values]) is None:
        return _wrong_type(context, node.function, works_on, parts[0], values[0])
    return build(op, *tests, *values)


def _quantifier(context: Context, node: nodes.Call) -> Expr:
    [argument] = node.arguments
    if query := _query_named(context, argument):
        test = f"count({query}) {'== 0' if node.function == 'none' else '> 0'}"
        message = f"`{node.function}` needs a test, but `{query}` is a query"
        return context.error(
            "type-mismatch", argument, message, f"for any rows at all, write `{test}`"
        )
    body = context.condition(argument)
    query = None if body is ERROR else _range_of(context, node, [body])
    if query is None:
        return ERROR
    found = build("all" if node.function == "all" else "any", body, value=query)
    return negate(found) if node.function == "none" else found


def check_aggregate(context: Context, node: Node, op: Op, argument: Node) -> Expr:
    """Check `value` or `value where condition` as the argument of an aggregate."""
    subject, where = argument, TRUE
    if isinstance(argument, nodes.Where):
        subject, where = argument.value, context.condition(argument.condition)
    if op == "count" and (query := _query_named(context, subject)):
        if where is ERROR or context.scope.queries[query].broken:
            return ERROR
        ranged = _range_of(context, node, [where], query)
        return ERROR if ranged is None else build(op, TRUE, where, value=ranged)
    if op == "count" and isinstance(subject, nodes.Name) and _could_be_query(context, subject.name):
        unknown_query(context.scope, subject.name, context.site.place(subject.span))
        return ERROR
    item = context.value(subject)
    query = None if failed(item, where) else _range_of(context, node, [item, where])
    if query is None:
        return ERROR
    if op in ("count", "sum") and item.type == "boolean":
        text = context.site.text(subject)
        counted = f"count({query} where {text})"
        message = f"`{op}` of {shorten(text)} would not tell true from false"
        fix = Fix(context.site.scalar.escape(counted)) if where == TRUE else None
        return context.error("type-mismatch", node, message, f"write {shorten(counted, 120)}", fix)
    if result_type(op, [item.type, "boolean"]) is None:
        works_on = "numbers" if op in ("sum", "avg") else "numbers and times"
        return _wrong_type(context, op, works_on, subject, item)
    return build(op, item, where, value=query)


def _query_named(context: Context, node: Node) -> str | None:
    # By its text, because an id such as `7d` or `null` parses as a literal.
    text = context.site.text(node) if isinstance(node, nodes.Name | nodes.Literal) else ""
    return text if text in context.scope.queries else None


def _could_be_query(context: Context, name: str) -> bool:
    queries = context.scope.queries.values()
    is_column = any(name.lower() in query.columns for query in queries)
    return name in context.scope.unlisted or not (is_column or name in context.scope.definitions)


def _range_of(context: Context, node: Node, parts: list[Expr], named: str = "") -> str | None:
    """Return the one query that a quantifier or aggregate ranges over."""
    many = sorted({query for part in parts for query in context.scope.many_rows(part)})
    if named:
        candidates = [named, *(query for query in many if query != named)]
    else:
        candidates = many or sorted({query for part in parts for query in part.bare})
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        message = f"{context.quoted(node)} has no column of its own, so it has no rows to go over"
        context.error("type-mismatch", node, message, "use a column in it, like `logins.failed`")
        return None
    first, second = candidates[:2]
    theirs = column_of(next(part for part in parts if second in part.bare), second)
    help = (
        f"keep to one query: give `{second}` its own `any(...)`, "
        f"or look for a shared value with `{first}.column in {theirs}`"
    )
    message = f"this could go over the rows of `{first}` or those of `{second}`"
    context.error("ambiguous-row", node, message, help)
    return None


def _wrong_type(context: Context, function: str, works_on: str, node: Node, value: Expr) -> Expr:
    said = f"{context.quoted(node)} is {TYPE_WORDS[value.type]}"
    message = f"`{function}` works on {works_on}, but {said}"
    help = context.typing_help(value) or "use another column, or convert this one in the SQL"
    return context.error("type-mismatch", node, message, help)
