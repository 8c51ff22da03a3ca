"""Checks calls: plain functions, and the quantifiers and aggregates that range over rows."""

from collections.abc import Sequence
from itertools import product

from playbook_compiler.checker.arguments import alternatives, check_lookup, is_sound_constant
from playbook_compiler.checker.context import Context, build, column_of, failed
from playbook_compiler.checker.functions import FUNCTIONS, accepts, overload_for, overloads
from playbook_compiler.checker.names import query_named
from playbook_compiler.checker.rows import bind_rows
from playbook_compiler.checker.scope import ERROR
from playbook_compiler.checker.times import check_window, time_of
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_grammar.nodes import Node, split_filters, ungroup
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.builtins.record import TIME, Builtin
from playbook_runtime.expressions.tree import ENDS, TRUE, Expr, join, negate
from playbook_runtime.values import TYPE_WORDS

_COUNTS = {1: "one", 2: "two", 3: "three", 4: "four"}


def check_call(context: Context, node: nodes.Call) -> Expr:
    """Return the node for a call."""
    function, arguments = node.function, node.arguments
    if function not in FUNCTIONS:
        for argument in arguments:  # they may have faults of their own
            if any(isinstance(each, nodes.Field) for each in nodes.descendants(argument)):
                value, condition, _ = split_filters(argument)
                context.anything(condition or value)
        return ERROR
    record = overload_for(function, len(arguments))
    if record is not None and record.is_aggregate:
        return check_aggregate(context, node, record.op, ungroup(arguments[0]), arguments[1:])
    if function in ENDS and len(arguments) == 1:
        return check_aggregate(context, node, function, ungroup(arguments[0]))
    usage = f"write it like `{FUNCTIONS[function][-1][0]}`"
    least = most = {"if": 3, "at_least": 2}.get(function, 1)
    repeats = function == "at_least"
    for each in overloads(function):
        most, repeats = len(each.signature.parameters), each.signature.repeats
        least = sum(parameter.default is None for parameter in each.signature.parameters)
    if not accepts(function, len(arguments)):
        wanted = f"{_COUNTS.get(least, least)}{' or more' if repeats else ''}"
        wanted += f" or {_COUNTS.get(most, most)}" if most > least else ""
        wanted += " value" if wanted == "one" else " values"
        message = f"`{function}` takes {wanted}, but is given {len(arguments)}"
        return context.error("type-mismatch", node, message, usage)
    is_quantifier = function in ("any", "all", "none")
    if not is_quantifier and any(isinstance(each, nodes.Within) for each in arguments):
        help = "it goes inside an aggregate or a quantifier, like `count(logins within 1h)`"
        return context.error("syntax", node, f"`within` cannot go inside this `{function}`", help)
    # In brackets, a `where` is a list of values, which has a message of its own.
    filtered = arguments if is_quantifier else [x for x in arguments if x is ungroup(x)]
    if any(split_filters(each)[1] is not None for each in filtered):
        help = "join the tests with `and`" if is_quantifier else usage
        return context.error("syntax", node, f"`where` cannot go inside this `{function}`", help)
    if function == "lookup":
        return check_lookup(context, node)
    if function == "at_least":
        return _at_least(context, node)
    if record is not None:
        return _builtin(context, node, record)
    return _quantifier(context, node) if is_quantifier else _choice(context, node)


def _builtin(context: Context, node: nodes.Call, record: Builtin) -> Expr:
    parts = node.arguments
    parameters = record.signature.parameters_for(len(parts)) or ()
    # A test against a list holds if it does for the constants, or for any other item.
    choices = [
        alternatives(context, part, context.anything(part), parameter)
        if parameter.takes_list
        else [context.value(part)]
        for part, parameter in zip(parts, parameters, strict=True)
    ]
    if parameters[-1].avoids_list and not failed(*choices[-1]):
        lists = choices[-1] = [x for x in choices[-1] if x.op != "list" or x.value] or choices[-1]
        if len(lists) > 1 or context.scope.many_rows(lists[0]):
            message = f"`{node.function}` needs all its entries at once, but these come one by one"
            help = "give a list of constants, or a single value such as `account.site`"
            return context.error("type-mismatch", parts[-1], message, help)
    calls = [_one_call(context, node, record, list(values)) for values in product(*choices)]
    if failed(*calls):
        return ERROR
    return context.test(node, join("or", calls)) if record.is_test else calls[0]


def _one_call(context: Context, node: nodes.Call, record: Builtin, values: list[Expr]) -> Expr:
    parts, types = node.arguments, [each.type for each in values]
    fitting = (each for each in overloads(node.function) if each.signature.result_of(types))
    record = next((each for each in fitting if not each.is_aggregate), record)
    parameters = record.signature.parameters_for(len(parts)) or ()
    shared = [at for at, parameter in enumerate(parameters) if parameter.alike]
    alike = context.alike(node, [parts[at] for at in shared], [values[at] for at in shared])
    if alike is None:
        return ERROR
    for at, value in zip(shared, alike, strict=True):
        values[at] = value
    for at, parameter in enumerate(parameters):
        values[at] = context.as_time(parts[at], values[at]) if parameter is TIME else values[at]
    if failed(*values):
        return ERROR
    if record.signature.result_of([each.type for each in values]) is None:
        misfits = (
            at for at, p in enumerate(parameters) if p.types and values[at].type not in p.types
        )
        at = next(misfits, 0)
        return _wrong_type(context, node.function, parameters[at].words, parts[at], values[at])
    checked = zip(parts, values, parameters, strict=True)
    if not all(p.takes_list or is_sound_constant(context, n, v, p) for n, v, p in checked):
        return ERROR
    defaults = [parameter.default for parameter in record.signature.parameters[len(parts) :]]
    filled = [Expr("const", "string" if type(x) is str else "integer", value=x) for x in defaults]
    return build(record.op, *values, *filled)


def _choice(context: Context, node: nodes.Call) -> Expr:
    test, parts = context.condition(node.arguments[0]), node.arguments[1:]
    values = context.alike(node, parts, [context.value(part) for part in parts])
    return ERROR if values is None or failed(test) else build("if", test, *values)


def _at_least(context: Context, node: nodes.Call) -> Expr:
    number, *parts = node.arguments
    least, conditions = context.value(number), [context.condition(part) for part in parts]
    conditions = [each if each is ERROR else bind_rows(context, each) for each in conditions]
    if failed(least, *conditions):
        return ERROR
    if (least.op, least.type) != ("const", "integer"):
        message = f"{context.quoted(number)} should be a fixed whole number"
        return context.error(
            "type-mismatch", number, message, "write it like `at_least(2, a, b, c)`"
        )
    if not 1 <= least.value <= len(parts):
        message = f"with {least.value}, this {'always' if least.value < 1 else 'never'} holds"
        help = f"write a number from 1 to {len(parts)}, which is how many conditions follow"
        return context.error("invalid-value", number, message, help)
    return context.test(node, build("at_least", least, *conditions))


def _quantifier(context: Context, node: nodes.Call) -> Expr:
    argument, _, duration = split_filters(node.arguments[0])
    if query := query_named(context.scope, context.site, argument):
        rows = context.site.text(node.arguments[0])
        test = f"count({rows}) {'== 0' if node.function == 'none' else '> 0'}"
        message = f"`{node.function}` needs a test, but `{query}` is a query"
        return context.error(
            "type-mismatch", argument, message, f"for any rows at all, write `{test}`"
        )
    body = context.condition(argument)
    query = None if body is ERROR else range_of(context, node, [body])
    if query is None or (window := check_window(context, node, duration, query)) is ERROR:
        return ERROR
    if duration is None:
        found = build("all" if node.function == "all" else "any", body, value=query)
    elif node.function == "all":
        each = build("all", join("or", [body, negate(window)]), value=query)
        found = build("and", build("any", window, value=query), each)
    else:
        found = build("any", join("and", [body, window]), value=query)
    return negate(found) if node.function == "none" else found


def check_aggregate(
    context: Context, node: Node, op: str, argument: Node, more: Sequence[Node] = ()
) -> Expr:
    """Check an aggregate of `value where condition within duration`, with `more` arguments."""
    subject, condition, duration = split_filters(argument)
    where = TRUE if condition is None else context.condition(condition)

    def over(query: str, item: Expr, *rest: Expr) -> Expr:
        if (window := check_window(context, node, duration, query)) is ERROR:
            return ERROR
        kept = where if duration is None else join("and", [where, window])
        return build(op, item, kept, *rest, value=query)

    if op == "count" and (query := query_named(context.scope, context.site, subject)):
        if where is ERROR or context.scope.queries[query].broken:
            return ERROR
        ranged = range_of(context, node, [where], query)
        return ERROR if ranged is None else over(ranged, TRUE)
    item = context.value(subject)
    query = None if failed(item, where) else range_of(context, node, [item, where])
    if query is None:
        return ERROR
    if op in ("count", "sum") and item.type == "boolean":
        text = context.site.text(subject)
        within = f" within {context.site.text(duration)}" if duration else ""
        counted = f"count({query} where {text}{within})"
        message = f"`{op}` of {shorten(text)} would not tell true from false"
        if context.scope.queries[query].one_row:
            help = (
                f"`{query}` has one row, so use the test alone; to find a text twice, "
                "repeat it in a pattern, like `matches '(?s)@.*@'`"
            )
            return context.error("type-mismatch", node, message, help)
        fix = Fix(context.site.scalar.escape(counted)) if where == TRUE else None
        return context.error("type-mismatch", node, message, f"write {shorten(counted, 120)}", fix)
    if op != "count" and not context.is_single(subject, item):
        return ERROR
    if op in ENDS:
        time = time_of(context, node, query)
        return ERROR if time is ERROR else over(query, item, time)
    constants = [context.value(each) for each in more]
    if failed(*constants):
        return ERROR
    parameters = builtin(op).signature.parameters if op != "values" else ()
    for part, value, parameter in zip(
        [subject, *more], [item, *constants], parameters, strict=False
    ):
        if parameter.types is not None and value.type not in parameter.types:
            return _wrong_type(context, builtin(op).name or op, parameter.words, part, value)
        if part is not subject and not is_sound_constant(context, part, value, parameter):
            return ERROR
    return over(query, item, *constants)


def range_of(context: Context, node: Node, parts: list[Expr], named: str = "") -> str | None:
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
    help = "use another column, or convert this one in the SQL"
    queries = context.scope.queries
    if all(queries[name].origin != "catalog" for name in value.reads):
        help = "use another value, or give the input another `field_type`"
    help = context.typing_help(value) or context.list_help(node, value) or help
    return context.error("type-mismatch", node, message, help)
