"""The state of checking one expression, and the type rules that all its parts share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from playbook_compiler.checker.scope import ERROR, Items, Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_grammar import nodes
from playbook_grammar.nodes import Node
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.folded import with_texts_as_folded
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import (
    CONDITIONS,
    NULL,
    Expr,
    negate,
    walk,
)
from playbook_runtime.values import ITEM_TYPES, NUMERIC, TYPE_WORDS, common_type, convert

_CONDITIONS = CONDITIONS - {"pick"} | {"const"}
_ZERO = Expr("const", "integer", value=0)


@dataclass
class State:
    """What the type checker has found so far in one playbook."""

    definitions: dict[str, Expr | Items] = field(default_factory=dict)
    # Where each `not` over bare columns was typed. Whether it is ambiguous depends on its use.
    negations: dict[int, tuple[Expr, Site, Node]] = field(default_factory=dict)
    # Most playbooks have neither of these, and so need no search for them.
    has_memberships: bool = False
    has_variables: bool = False


class Context:
    """Each method that finds a fault reports it and returns ERROR."""

    def __init__(
        self,
        scope: Scope,
        state: State,
        site: Site,
        check: Callable[["Context", Node], Expr | Items],
    ):
        self.scope = scope
        self.state = state
        self.site = site
        self._check = check

    def anything(self, node: Node) -> Expr | Items:
        """Check a node that may also be a list, or a query's column of values."""
        return self._check(self, node)

    def value(self, node: Node) -> Expr:
        """Check a node that must be one value."""
        checked = self._check(self, node)
        if isinstance(checked, Items) and checked.form == "table":
            help = f"read it like `lookup({self.site.text(node)}, key, default)`"
            return self.error("type-mismatch", node, f"{self.quoted(node)} is a table", help)
        if isinstance(checked, Items) or checked.op == "values":
            message = f"{self.quoted(node)} is a list, where one value is needed"
            help = "write `value in [...]`; a function such as `has_word` takes its list last"
            if isinstance(nodes.ungroup(node), nodes.Where):
                help = "`where` follows an aggregate's first value, as in `sum(x where test)`"
            elif isinstance(nodes.ungroup(node), nodes.Within):
                help = (
                    "`within` goes inside an aggregate or a quantifier, as in `any(test within 1h)`"
                )
            return self.error("type-mismatch", node, message, help)
        return checked

    def condition(self, node: Node, chain: nodes.Logic | None = None) -> Expr:
        """Check a node that must be true or false. `chain` is the `and` or `or` that it is in."""
        checked = self.as_boolean(self.value(node))
        if checked is ERROR or (checked.type == "boolean" and checked.op in _CONDITIONS):
            return checked
        if checked.type != "boolean":
            example = {"string": "== 'text'", "datetime": "> now - 24h", "duration": "< 24h"}
            text = f"{self.site.text(node)} {example.get(checked.type, '> 0')}"
            message = f"{self.quoted(node)} is {TYPE_WORDS[checked.type]}, not a test"
            help = f"compare it, like {shorten(text)}"
            if checked.op == "const":
                help = self._for_lone_value(node, chain)
            return self.error("type-mismatch", node, message, help)
        return self.test(node, build("is_true", checked))

    def _for_lone_value(self, node: Node, chain: nodes.Logic | None) -> str:
        """Say how to give the test before it one more value, as `x contains 'a' or 'b'` tries."""
        value = self.site.text(node)[:40]
        before = [x for x in chain.operands if x.span.end <= node.span.start] if chain else []
        test = next((x for x in reversed(before) if not isinstance(x, nodes.Literal)), None)
        match test:
            case nodes.Comparison("contains" | "starts_with" | "ends_with" | "matches" as op):
                subject = self.site.text(test.left)[:40]
                words = f"{subject} not {op}" if test.negated else f"{subject} {op}"
                alone, listed, is_negated = (
                    f"{words} {value}",
                    f"{words} [..., {value}]",
                    test.negated,
                )
            case nodes.Call("has_word" | "has_lookalike" as function, (text, _)):
                words, is_negated = f"{function}({self.site.text(text)[:40]}", False
                alone, listed = f"{words}, {value})", f"{words}, [..., {value}])"
            case nodes.Comparison("!=") | nodes.Comparison("in", negated=True):
                return f"to rule out several values, write `column not in [..., {value}]`"
            case _:
                return f"to allow several values, write `column in [..., {value}]`"
        if is_negated:
            return f"to rule out several values, write `{listed}`"
        if chain and chain.op == "and":
            return f"to require both, write `and {alone}`"
        return f"to allow several values, write `{listed}`"

    def test(self, node: Node, predicate: Expr) -> Expr:
        """Make a test of a predicate, which may speak of one row of one many-row query."""
        if len(predicate.bare) > 1 and len(many := self.scope.many_rows(predicate)) > 1:
            first, second = (column_of(predicate, query) for query in many[:2])
            is_text = any(
                each.op == "column" and each.value[0] == many[1] and each.type == "string"
                for each in walk(predicate)
            )
            way = f"reduce one side to a single value, like `max({second})`"
            if is_text:
                way = "test each side in an `any(...)` of its own"
            help = f"{way}, or look for a shared value with `{first} in {second}`"
            if any(each.type == "datetime" for each in walk(predicate)):
                help = (
                    "for one event after another, write it like "
                    f"`sequence({many[0]} then {many[1]} within 1h)`; or {help}"
                )
            message = f"this does not say which rows of `{many[0]}` and `{many[1]}` to compare"
            return self.error("ambiguous-row", node, message, help)
        return Expr("test", "boolean", (predicate,))

    def as_boolean(self, value: Expr) -> Expr:
        """Read an inferred integer column, which other rules use as a number, as a boolean."""
        if value.op == "column" and value.type in NUMERIC:
            query, name = value.value
            if self.scope.queries[query].columns[name.lower()].may_be_boolean:
                missing = Expr("test", "boolean", (build("is_null", value),))
                nonzero = Expr("test", "boolean", (negate(build("eq", value, _ZERO)),))
                return build("if", missing, NULL, nonzero)
        return value

    def as_time(self, node: Node, value: Expr) -> Expr:
        """Read a text literal as the time that it spells."""
        if value.op != "const" or value.type != "string":
            return value
        try:
            return Expr("const", "datetime", value=convert(value.value, "datetime"))
        except ValueError:
            help = "write a date like `'2026-01-31'`, or a time like `'2026-01-31T09:30:00Z'`"
            return self.error("type-mismatch", node, f"{shorten(value.value)} is not a date", help)

    def alike(
        self, whole: Node, parts: Sequence[Node], values: Sequence[Expr]
    ) -> list[Expr] | None:
        """Bring values to one type, or report why they do not mix."""
        types = {value.type for value in values}
        if len(types) > 1 and "datetime" in types:
            values = [self.as_time(part, value) for part, value in zip(parts, values, strict=True)]
        elif len(types) > 1 and "boolean" in types:
            values = [self.as_boolean(value) for value in values]
        if failed(*values) or not all(map(self.is_single, parts, values)):
            return None
        typed = [(p, v) for p, v in zip(parts, values, strict=True) if v.type != "null"]
        for part, value in typed[1:]:
            if common_type((typed[0][1].type, value.type)) is None:
                self.mismatch(whole, typed[0], (part, value))
                return None
        return list(values)

    def is_single(self, node: Node, value: Expr) -> bool:
        """Report a list column that stands where only one value can."""
        if value.type in ITEM_TYPES:
            help = f"look for an item with `{self.site.text(node)} contains ...`, or use `length`"
            self.error("type-mismatch", node, f"{self.quoted(node)} is a list", help)
        return value.type not in ITEM_TYPES

    def mismatch(self, whole: Node, left: tuple[Node, Expr], right: tuple[Node, Expr]) -> Expr:
        """Report two values that do not mix."""
        said = [f"{self.quoted(node)} is {TYPE_WORDS[value.type]}" for node, value in (left, right)]
        message = f"{said[0]}, but {said[1]}"
        for (node, value), (_, other) in ((right, left), (left, right)):
            if value.op == "const" and (fixed := _respelt(self.site.text(node), value, other)):
                fix = Fix(self.site.scalar.escape(fixed))
                return self.error("type-mismatch", node, message, f"write {shorten(fixed)}", fix)
        help = self.typing_help(left[1], right[1]) or "use values of one kind, such as two numbers"
        return self.error("type-mismatch", whole, message, help)

    def typing_help(self, *values: Expr) -> str | None:
        """Say how to declare a column's type, if one of these has none or only a guessed one."""
        for node in walk(*values):
            if node.op == "column":
                query, name = node.value
                column = self.scope.queries[query].columns[name.lower()]
                if column.type == "any" or column.typed_by_use:
                    why = (
                        "has no declared type"
                        if column.type == "any"
                        else "takes its type from its first use"
                    )
                    header = f"`-- columns: {name} integer`"
                    return f"`{query}.{name}` {why}; declare it above the SQL, like {header}"
        if any(value.type == "datetime" for value in values):
            return (
                "a time is like `now - 24h` or `'2026-01-31'`; durations need a unit: s, m, h or d"
            )
        return None

    def list_help(self, node: Node, value: Expr) -> str | None:
        """Say how to test the items of a list, if that is what an event gives here."""
        if value.op != "input" or not value.type.endswith("[]"):
            return None
        return (
            f"`{self.site.text(node)} contains ...` finds a whole item; for other tests, declare "
            "a list of objects with `fields`, and use `any(...)`"
        )

    def error(
        self, code: str, node: Node, message: str, help: str | None = None, fix: Fix | None = None
    ) -> Expr:
        """Report a fault at a node."""
        self.scope.report.add(code, self.site.place(node.span), message, help, fix)
        return ERROR

    def quoted(self, node: Node) -> str:
        """Return a node's text, for a message."""
        return shorten(self.site.text(node))


def build(op: str, *args: Expr, value: Any = None) -> Expr:
    """Build a node whose arguments are known to fit."""
    kind = result_type(op, [arg.type for arg in args])
    assert kind is not None, (op, args)
    return with_texts_as_folded(Expr(op, kind, args, value))


def failed(*values: object) -> bool:
    """Say whether any of these has had a fault reported."""
    return any(value is ERROR for value in values)


def column_of(node: Expr, query: str) -> str:
    """Return some `query.column` that `node` mentions, for an example."""
    names = (each.value[1] for each in walk(node) if each.op == "column" and each.value[0] == query)
    return f"{query}.{next(names, 'column')}"


def _respelt(text: str, literal: Expr, other: Expr) -> str | None:
    """Return the literal as the other side's type, if it is only written the wrong way."""
    if other.type == "string" and literal.type in NUMERIC and text[:1] in "-.0123456789":
        return f"'{text}'"
    try:
        if other.type == "boolean":
            return "true" if convert(literal.value, "boolean") else "false"
        if other.type in NUMERIC and literal.type == "string":
            number = convert(literal.value, "number")
            return None if number is None else str(number)
    except ValueError:
        pass
    return None
