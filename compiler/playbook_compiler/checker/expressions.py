"""Turns a syntax tree into a typed expression."""

from datetime import timedelta

from playbook_compiler.checker.across import check_across, check_previous
from playbook_compiler.checker.calls import check_aggregate, check_call
from playbook_compiler.checker.comparisons import check_comparison, check_list
from playbook_compiler.checker.context import Context, State, build, failed
from playbook_compiler.checker.functions import ACROSS_ROWS, FUNCTIONS
from playbook_compiler.checker.rows import bind_rows, check_conjunction
from playbook_compiler.checker.scope import ERROR, Definition, Items, Scope, Signals, Site
from playbook_grammar import nodes
from playbook_grammar.nodes import Node
from playbook_runtime import plan
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import (
    CONDITIONS,
    FORMULA_VARIABLES,
    MAX_HEIGHT,
    NULL,
    Expr,
    join,
    walk,
)
from playbook_runtime.numbers import from_spelling
from playbook_runtime.values import NUMERIC, TYPE_WORDS, Type

_LITERALS: dict[type, Type] = {
    bool: "boolean", int: "integer", float: "float", str: "string", timedelta: "duration"
}  # fmt: skip
_ARITHMETIC: dict[str, str] = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_ZERO = Expr("const", "integer", value=0)
_MAX_HEIGHT = MAX_HEIGHT - 200  # binding rows adds levels


class TypeChecker:
    """Types the expressions of one playbook, whose names have been resolved."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._state = State()
        # Each definition is checked once. Its rows are bound wherever it is used.
        self.definitions = self._state.definitions
        self.scores: list[plan.Score] = []
        for name, definition in scope.definitions.items():
            self.definitions[name] = self._definition(name, definition)

    def condition(self, site: Site) -> Expr:
        """Return a condition with its rows bound, or ERROR."""
        context = self._context(site)
        condition = _without_variables(context, _bounded(context, context.condition(site.tree)))
        return ERROR if condition is ERROR else bind_rows(context, condition)

    def value(self, site: Site) -> Expr:
        """Return any value, with its rows not yet bound, or ERROR."""
        context = self._context(site)
        return _without_variables(context, _bounded(context, context.value(site.tree)))

    def shown(self, site: Site) -> Expr:
        """Return a value for a notice, or ERROR."""
        context = self._context(site)
        if (value := self.value(site)) is ERROR:
            return ERROR
        if value.op in CONDITIONS:
            return bind_rows(context, value)
        if many := self._scope.many_rows(value):
            message = f"`{many[0]}` has many rows, and this does not say which to show"
            help = "use `last(...)`, `max(...)` or `count(...)` around its columns"
            return context.error("ambiguous-row", site.tree, message, help)
        return value

    def number(self, site: Site, is_factor: bool) -> Expr:
        """Return a confidence formula or factor, or ERROR."""
        return _number(self._context(site), is_factor)

    def _score(self, name: str, body: Signals) -> Expr:
        signals = [
            plan.Signal(id, self.condition(site), Expr("const", _LITERALS[type(n)], value=n))
            for id, site, n in body.each
        ]
        if failed(*(signal.condition for signal in signals)):
            return ERROR
        terms = [build("if", signal.condition, signal.points, _ZERO) for signal in signals]
        while len(terms) > 1:  # in pairs, which keeps the tree low
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [*(build("add", *pair) for pair in pairs), *terms[len(terms) // 2 * 2 :]]
        total = _bounded(self._context(body.each[0].site), build("score", terms[0], value=name))
        self.scores.append(plan.Score(name, tuple(signals), total))
        return total

    def _definition(self, name: str, definition: Definition) -> Expr | Items:
        if isinstance(definition.body, Signals):
            return self._score(name, definition.body)
        if not isinstance(site := definition.body, Site):
            return definition.items or ERROR
        context = self._context(site)
        value = context.anything(site.tree)
        return value if isinstance(value, Items) else _bounded(context, value)

    def _context(self, site: Site) -> Context:
        return Context(self._scope, self._state, site, _check)


def _number(context: Context, is_factor: bool) -> Expr:
    scope, site = context.scope, context.site
    value = _bounded(context, context.value(site.tree))
    if is_factor:
        value = _without_variables(context, value)
    if value is ERROR:
        return ERROR
    if value.type not in NUMERIC:
        message = f"this should give a number from 0 to 1, but is {TYPE_WORDS[value.type]}"
        help = "to score a test, write `if(test, 1, 0)`"
        return context.error("type-mismatch", site.tree, message, help)
    if many := scope.many_rows(value):
        message = f"`{many[0]}` has many rows, and this does not say which to use"
        help = "use `max(...)`, `avg(...)`, `count(...)` or `any(...)` around its columns"
        return context.error("ambiguous-row", site.tree, message, help)
    return value


def _bounded(context: Context, value: Expr) -> Expr:
    if value.height <= _MAX_HEIGHT:
        return value
    message = "with its definitions written out, this is nested past the limit"
    return context.error(
        "limit-exceeded", context.site.tree, message, "work out part of it in the SQL"
    )


def _without_variables(context: Context, value: Expr) -> Expr:
    if not context.state.has_variables:
        return value
    for node in walk(value):
        if node.op == "variable":
            tree = context.site.tree
            typed = next((n for n in nodes.descendants(tree) if n == nodes.Name(node.value)), tree)
            message = f"`{node.value}` can only be used in `confidence_computation.formula`"
            return context.error(
                "unknown-name", typed, message, "here, use a query's columns or an input"
            )
    return value


def _check(context: Context, node: Node) -> Expr | Items:
    match node:
        case nodes.Field():
            return _field(context, node)
        case nodes.Literal(float()):
            # From its spelling, which may have more digits than a float.
            return Expr("const", "float", value=from_spelling(node.spelling))
        case nodes.Literal(value):
            return NULL if value is None else Expr("const", _LITERALS[type(value)], value=value)
        case nodes.Comparison():
            return check_comparison(context, node)
        case nodes.Logic():
            return _logic(context, node)
        case nodes.Group(inner):
            return _check(context, inner)
        case nodes.ListOf():
            return check_list(context, node)
        case nodes.Name():
            return _name(context, node)
        case nodes.Call("previous"):
            return check_previous(context, node)
        case nodes.Call(function, arguments) if function in ACROSS_ROWS or (
            function in FUNCTIONS and any(type(each) is nodes.Clause for each in arguments)
        ):
            return check_across(context, node)
        case nodes.Clause(_, value):  # of an unknown function
            return _check(context, value)
        case nodes.Call():
            return check_call(context, node)
        case nodes.Arithmetic():
            return _arithmetic(context, node)
        case nodes.Not():
            return _not(context, node)
        case nodes.Minus(operand):
            return _minus(context, operand)
    assert isinstance(node, nodes.Where | nodes.Within)
    return check_aggregate(context, node, "values", node)


def _field(context: Context, node: nodes.Field) -> Expr:
    scope = context.scope
    if node.owner == "input" and (field := scope.inputs.get(node.name)) and not field.fields:
        leaf = Expr("input", field.type, value=field.name)
    elif column := scope.column(node.owner, node.name):
        leaf = Expr("column", column.type, value=(node.owner, column.name))
    else:
        return ERROR  # reported when names were resolved
    # A date becomes its midnight, so that times are all alike.
    return build("midnight", leaf) if leaf.type == "date" else leaf


def _name(context: Context, node: nodes.Name) -> Expr | Items:
    if node.name in context.state.definitions:
        return context.state.definitions[node.name]
    if node.name.lower() == "now":
        return Expr("now", "datetime")
    if node.name in FORMULA_VARIABLES:
        context.state.has_variables = True
        return Expr("variable", "float", value=node.name)
    return ERROR  # reported when names were resolved


def _logic(context: Context, node: nodes.Logic) -> Expr:
    parts = [context.condition(operand, node) for operand in node.operands]
    if failed(*parts) or (node.op == "and" and not check_conjunction(context, node, parts)):
        return ERROR
    joined = join(node.op, parts)
    if joined.op == "const" and any(part.bare for part in parts):
        # `any(false and logins.vpn)` must still say whose rows it goes over.
        return build(node.op, *parts)
    return joined


def _not(context: Context, node: nodes.Not) -> Expr:
    operand = context.condition(node.operand)
    if operand is ERROR:
        return ERROR
    negation = build("not", operand)
    if negation.bare:
        context.state.negations[id(negation)] = negation, context.site, node
    return negation


def _minus(context: Context, operand: Node) -> Expr:
    value = context.value(operand)
    if value is ERROR:
        return ERROR
    if result_type("neg", [value.type]) is None:
        message = f"`-` needs a number, but {context.quoted(operand)} is {TYPE_WORDS[value.type]}"
        help = context.typing_help(value) or "remove the `-`; for the opposite of a test, use `not`"
        return context.error("type-mismatch", operand, message, help)
    if value.op == "const" and value.type in NUMERIC:
        return Expr("const", value.type, value=-value.value)
    return build("neg", value)


def _arithmetic(context: Context, node: nodes.Arithmetic) -> Expr:
    left, right = context.value(node.left), context.value(node.right)
    if {left.type, right.type} & {"datetime", "duration"}:
        left, right = context.as_time(node.left, left), context.as_time(node.right, right)
    if failed(left, right):
        return ERROR
    if result_type(_ARITHMETIC[node.op], [left.type, right.type]) is None:
        said = [
            f"{context.quoted(side)} is {TYPE_WORDS[value.type]}"
            for side, value in ((node.left, left), (node.right, right))
        ]
        message = f"`{node.op}` does not work here: {said[0]} and {said[1]}"
        help = context.typing_help(left, right) or "arithmetic is for numbers, times and durations"
        if node.op == "+" and left.type == right.type == "string":
            help = "to put texts together, write `concat(a, b)`"
        return context.error("type-mismatch", node, message, help)
    return build(_ARITHMETIC[node.op], left, right)
