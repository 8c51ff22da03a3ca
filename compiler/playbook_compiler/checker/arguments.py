"""Checks the arguments of a built-in that must be constants, or may be lists or tables."""

from typing import Any

from playbook_compiler.checker.context import Context, build, failed
from playbook_compiler.checker.lists import as_type, converted, report_entries
from playbook_compiler.checker.scope import ERROR, Items
from playbook_grammar import nodes
from playbook_grammar.nodes import Node
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.builtins.record import Parameter
from playbook_runtime.expressions.tree import NULL, Expr
from playbook_runtime.numbers import as_whole
from playbook_runtime.values import NUMERIC, TYPE_WORDS, Type, common_type


def typed_items(context: Context, node: Node, items: Items, wanted: Type) -> Items | None:
    """Give a list's texts the type of what they meet, where they can have it."""
    if items.form == "table":
        context.value(node)  # which reports it
        return None
    as_numbers = wanted in NUMERIC and items.form == "lines"
    if items.type == "string" and (as_numbers or wanted == "datetime"):
        kind: Type = "number" if as_numbers else "datetime"
        try:
            items = items._replace(type=kind, constants=converted(items.constants, kind))
        except ValueError:
            _report_texts(context, node, kind)
            return None
    if items.type == "number":
        # 1 and 1.0 are one member, and the bundle must not depend on which came first.
        items = items._replace(constants=frozenset(map(_whole_if_possible, items.constants)))
    return items


def alternatives(
    context: Context, node: Node, given: Expr | Items, parameter: Parameter, wanted: Type = "string"
) -> list[Expr]:
    """Return a list's constants as one node, and then each other item. A fault gives `[ERROR]`."""
    if not isinstance(given, Items):
        found = [given if given.op != "values" else context.value(node)]
    elif items := typed_items(context, node, given, wanted):
        constants = Expr("list", items.type if items.constants else wanted, value=items.constants)
        found = [constants, *(each for each in items.others if each != NULL)]
    else:
        return [ERROR]
    if failed(*found):
        return found
    for each in found:
        if common_type((each.type, wanted)) is None or each.type == "null":
            one = "each item of " if isinstance(given, Items) else ""
            message = f"{one}{context.quoted(node)} is {TYPE_WORDS[each.type]}"
            help = context.typing_help(each) or "text goes in quotes, and numbers do not"
            message += f", where {TYPE_WORDS[wanted]} is needed"
            return [context.error("type-mismatch", node, message, help)]
        if not is_sound_constant(context, node, each, parameter):
            return [ERROR]
    return found


def is_sound_constant(context: Context, node: Node, value: Expr, parameter: Parameter) -> bool:
    """Report a constant that a parameter refuses, or anything else where it needs a constant."""
    if value.op not in ("const", "list"):
        if parameter.is_pattern:
            message = "a pattern must be text in quotes, so that it can be checked before any run"
            context.error("invalid-regex", node, message, "to find a value, use `contains`")
            return False
        if parameter.is_constant and not parameter.takes_list:
            message = f"{context.quoted(node)} should be a constant, like `95`"
            context.error(
                "type-mismatch", node, message, "write the number, or define a name for it"
            )
            return False
        return True
    problem = parameter.problem
    if problem and any(map(problem, value.value if value.op == "list" else [value.value])):
        is_pattern = parameter.is_pattern or (parameter.is_constant and parameter.takes_list)
        code = "invalid-regex" if is_pattern else "invalid-value"
        report_entries(context.scope, context.site, node, code, problem)
        return False
    return True


def check_lookup(context: Context, node: nodes.Call) -> Expr:
    """Check `lookup(table, key, default)`. The table's keys take the type of `key`."""
    named, key_node, default_node = node.arguments
    table, key, default = context.anything(named), *map(context.value, (key_node, default_node))
    if failed(table, key, default):
        return ERROR
    if not (isinstance(table, Items) and table.form == "table"):
        message, help = f"{context.quoted(named)} is not a table", "name one that is under `tables`"
        return context.error("type-mismatch", named, message, help)
    if key.type not in ("string", "boolean", *NUMERIC):
        message = (
            f"a key is text or a number, but {context.quoted(key_node)} is {TYPE_WORDS[key.type]}"
        )
        return context.error("type-mismatch", key_node, message, context.typing_help(key))
    kind: Type = "integer" if key.type in NUMERIC else key.type
    pairs: frozenset[Any] = table.constants
    try:
        if kind != "string":
            pairs = frozenset((as_type(typed, kind), value) for typed, value in pairs)
    except ValueError:
        _report_texts(context, named, kind)
        return ERROR
    if len(dict(pairs)) < len(pairs):
        message = f"two keys of {context.quoted(named)} are the same as {TYPE_WORDS[kind]}"
        return context.error("duplicate-key", named, message, "keep one of the two")
    sides = (Expr("table", table.type, value=pairs), default)
    alike = context.alike(node, (named, default_node), sides)
    return ERROR if alike is None else build("lookup", alike[0], key, alike[1])


def _report_texts(context: Context, node: Node, kind: Type) -> None:
    def problem(text: Any) -> str | None:
        try:
            as_type(text, kind)
        except ValueError:
            used = f"{shorten(context.site.scalar.text, 80)} needs that"
            return f"is not {TYPE_WORDS[kind]}; {used}, so mend it or remove it"
        return None

    report_entries(context.scope, context.site, node, "type-mismatch", problem)


def _whole_if_possible(number: object) -> object:
    whole = as_whole(number)
    return number if whole is None else whole
