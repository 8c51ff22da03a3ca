"""Checks tests: comparisons, text tests, null tests and `in`."""

import re
import string

from playbook_compiler.checker.arguments import alternatives, typed_items
from playbook_compiler.checker.context import Context, build, failed
from playbook_compiler.checker.declarations import pattern_help
from playbook_compiler.checker.definitions import KEYWORDS
from playbook_compiler.checker.names import is_bare_word, is_known, unknown_name
from playbook_compiler.checker.reach import check_plain_test
from playbook_compiler.checker.scope import ERROR, Items
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_runtime.errors import closest, shorten
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.folded import with_texts_as_folded
from playbook_runtime.expressions.tree import (
    NULL,
    STRUCTURE,
    TRUE,
    Expr,
    join,
    negate,
)
from playbook_runtime.patterns import plain_matcher
from playbook_runtime.values import ITEM_TYPES, ORDERED, TYPE_WORDS, common_type

_ORDERINGS: dict[str, str] = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_TEXT_TESTS = ("contains", "starts_with", "ends_with", "matches")

_PROSE = {"bio", "body", "comment", "content", "description", "message", "subject", "text", "title"}


def check_comparison(context: Context, node: nodes.Comparison) -> Expr:
    """Return a `test` node."""
    left = context.value(node.left)
    if node.op == "in":
        predicate = _membership(context, node, left)
    elif node.op in _TEXT_TESTS:
        predicate = _text_test(context, node, left, context.anything(node.right))
    else:
        if isinstance(node.right, nodes.Name) and is_bare_word(node, context.scope):
            right = _bare_word(context, left, node.right)
        else:
            right = context.value(node.right)
        if failed(left, right):
            return ERROR
        if node.op in ("==", "!=", "is"):
            predicate = _equality(context, node, left, right)
        else:
            predicate = _ordering(context, node, left, right)
            if predicate is not ERROR:
                check_plain_test(context, node, predicate)
    if predicate is ERROR:
        return ERROR
    if not node.negated and node.op != "!=":
        return context.test(node, predicate)
    # Null differs from everything, but the first row does not differ from a row before it.
    guards = [] if node.op == "is" else _has_row_before(predicate)
    return context.test(node, join("and", [*guards, negate(predicate)]))


def _has_row_before(node: Expr) -> list[Expr]:
    """Return a test that there is a row before, for each `previous` that has no fall-back."""
    if node.op == "previous":
        _, time, *filters = node.args
        return [negate(build("is_null", build("previous", time, time, *filters, value=node.value)))]
    takes_null = node.op not in STRUCTURE and builtin(node.op).nulls == "is passed in"
    if takes_null or node.is_over_rows or node.op in ("test", "is_null"):
        return []
    return [guard for arg in node.args if arg.bare for guard in _has_row_before(arg)]


def _bare_word(context: Context, column: Expr, node: nodes.Name) -> Expr:
    """Read the word in `query.column == WORD` as text, as Coop does, unless it may be a slip."""
    scope, word = context.scope, node.name
    if column is ERROR:
        return ERROR
    if column.type != "string":
        if not is_known(scope, word):
            unknown_name(scope, context.site, node)
        return context.value(node)
    if word in KEYWORDS or closest(word, [*scope.definitions, *scope.inputs], 0.75):
        unknown_name(scope, context.site, node)
        return ERROR
    others = {"none": "null", "nil": "null", "empty": "null"}
    for query in reversed([*scope.queries.values()]):
        others |= {name: f"{query.id}.{each.name}" for name, each in query.columns.items()}
    help, other = f"write `'{word[:40]}'`", others.get(word.lower())
    fix = Fix(context.site.scalar.escape(f"'{word}'"), safe=other is None)
    message = f"{shorten(word)} has no quotes, and is read as text"
    context.error(
        "bare-word",
        node,
        message,
        f"did you mean `{other}`? If not, {help}" if other else help,
        fix,
    )
    return Expr("const", "string", value=word)


def _equality(context: Context, node: nodes.Comparison, left: Expr, right: Expr) -> Expr:
    if left.type == right.type != "null" and left.type not in ITEM_TYPES:
        return with_texts_as_folded(Expr("eq", "boolean", (left, right)))
    if NULL in (left, right):
        return build("is_null", right if left == NULL else left)
    sides = context.alike(node, (node.left, node.right), (left, right))
    return ERROR if sides is None else build("eq", *sides)


def _ordering(context: Context, node: nodes.Comparison, left: Expr, right: Expr) -> Expr:
    if left.type == right.type and left.type in ORDERED:
        return Expr(_ORDERINGS[node.op], "boolean", (left, right))
    if NULL in (left, right):
        message = f"`{node.op}` is never true beside `null`"
        return context.error("type-mismatch", node, message, "use `is null` or `is not null`")
    sides = context.alike(node, (node.left, node.right), (left, right))
    if sides is None:
        return ERROR
    if sides[0].type not in ORDERED:
        like_a_date = right.op == "const" and re.match(r"\d+[-/.]\d+[-/.]\d", str(right.value))
        if like_a_date and context.as_time(node.right, right) is ERROR:
            return ERROR
        message = (
            f"`{node.op}` compares numbers and times, "
            f"but {context.quoted(node.left)} is {TYPE_WORDS[sides[0].type]}"
        )
        help = context.typing_help(left, right) or "use `==`, `!=` or `in`"
        return context.error("type-mismatch", node, message, help)
    return build(_ORDERINGS[node.op], *sides)


def _text_test(context: Context, node: nodes.Comparison, left: Expr, right: Expr | Items) -> Expr:
    if failed(left, right):
        return ERROR
    if node.op == "contains" and left.type in ITEM_TYPES:
        return _has_item(context, left, node.right, right)
    if not isinstance(right, Items):
        right = context.value(node.right) if right.op == "values" else right
        return ERROR if right is ERROR else _one_text_test(context, node, left, right)
    if left.type != "string":
        return _one_text_test(context, node, left, left)  # which reports it
    record = builtin(f"any_{node.op}")
    constants, *others = alternatives(context, node.right, right, record.signature.parameters[1])
    if constants is ERROR:
        return ERROR
    tests = [_one_text_test(context, node, left, each) for each in others]
    return ERROR if failed(*tests) else join("or", [build(record.op, left, constants), *tests])


def _has_item(context: Context, column: Expr, node: nodes.Node, wanted: Expr | Items) -> Expr:
    parameter = builtin("has_item").signature.parameters[1]
    items = alternatives(context, node, wanted, parameter, ITEM_TYPES[column.type])
    return ERROR if failed(*items) else join("or", [build("has_item", column, x) for x in items])


def _one_text_test(context: Context, node: nodes.Comparison, left: Expr, right: Expr) -> Expr:
    for side, value in ((node.left, left), (node.right, right)):
        if value.type != "string":
            said = f"{context.quoted(side)} is {TYPE_WORDS[value.type]}"
            message = f"`{node.op}` works on text, but {said}"
            help = context.typing_help(value) or context.list_help(side, value)
            help = help or "put text in quotes; compare others with `==`"
            return context.error("type-mismatch", side, message, help)
    if node.op != "matches":
        return build(node.op, left, right)
    if right.op != "const":
        message = "a pattern must be text in quotes, so that it can be checked before any run"
        return context.error(
            "invalid-regex", node.right, message, "to find a value, use `contains`"
        )
    try:
        plain_matcher(right.value)
    except ValueError as error:
        message = f"this pattern is not valid: {error}"
        return context.error("invalid-regex", node.right, message, pattern_help(error))
    return build("matches", left, value=right.value)


def check_list(context: Context, node: nodes.ListOf) -> Items | Expr:
    """Sort a list's items into constants, which are looked up at once, and others."""
    values = context.alike(node, node.items, [context.value(item) for item in node.items])
    if values is None:
        return ERROR
    constants = [value for value in values if value.op == "const" and value != NULL]
    others = tuple(value for value in values if value.op != "const" or value == NULL)
    kind = common_type(value.type for value in constants)
    assert kind is not None
    return Items(kind, frozenset(value.value for value in constants), others)


def _membership(context: Context, node: nodes.Comparison, left: Expr) -> Expr:
    right = context.anything(node.right)
    if failed(left, right):
        return ERROR
    if isinstance(right, Items):
        return _in_list(context, node, left, right)
    if right.type in ITEM_TYPES and right.op != "values":
        return _has_item(context, right, node.left, left)
    column = right.args[0] if right.op == "midnight" else right
    if column.op == "column" and column.type == "string":
        if not context.scope.many_rows(column):
            return _inside_text(context, node, "is one text, and `in` does not look inside it")
        if left.op == "const" and _is_part_of_a_text(str(left.value), column.value[1]):
            return _inside_text(context, node, "has texts, and `in` does not look inside them")
    if column.op == "column":
        right = build("values", right, TRUE, value=column.value[0])
        context.state.has_memberships = True
    if right.op != "values":
        help = "a list goes in `[ ]`; for one value use `==`, and to look inside text, `contains`"
        message = (
            f"`in` needs a list or a query's column, but {context.quoted(node.right)} is one value"
        )
        return context.error("type-mismatch", node.right, message, help)
    sides = context.alike(node, (node.left, node.right), (left, right))
    return ERROR if sides is None else build("in", *sides)


def _is_part_of_a_text(constant: str, column: str) -> bool:
    """Say whether a constant is unlikely to be a whole cell, as `@` is, or any word of a `body`."""
    is_fragment = constant != constant.strip("@.:/ ") or constant in tuple(string.punctuation)
    return is_fragment or column.lower().rpartition("_")[2] in _PROSE


def _inside_text(context: Context, node: nodes.Comparison, problem: str) -> Expr:
    """`in` compares whole values, though Python's looks inside a text."""
    part, text = context.site.text(node.left), context.site.text(node.right)
    meant = f"{text} {'not contains' if node.negated else 'contains'} {part}"
    message = f"{shorten(text)} {problem}"
    whole = "`!=`" if node.negated else "`==`"
    help = f"write {shorten(meant, 120)}; to compare the whole text, use {whole}"
    return context.error(
        "type-mismatch", node, message, help, Fix(context.site.scalar.escape(meant))
    )


def _in_list(context: Context, node: nodes.Comparison, left: Expr, items: Items) -> Expr:
    if (typed := typed_items(context, node.right, items, left.type)) is None:
        return ERROR
    kind, constants = typed.type, typed.constants
    if not context.is_single(node.left, left):
        return ERROR
    left = context.as_boolean(left) if kind == "boolean" else left
    if common_type((left.type, kind)) is None:
        message = (
            f"{context.quoted(node.left)} is {TYPE_WORDS[left.type]}, "
            f"but each item of {context.quoted(node.right)} is {TYPE_WORDS[kind]}"
        )
        help = context.typing_help(left) or "text goes in quotes, and numbers do not"
        return context.error("type-mismatch", node, message, help)
    tests = [_equality(context, node, left, item) for item in items.others]
    if constants or not tests:
        tests.insert(0, build("in", left, Expr("list", kind, value=constants)))
    return ERROR if failed(*tests) else join("or", tests)
