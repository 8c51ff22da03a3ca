"""Finds each literal that a value is tested against, wherever it was typed."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sqlglot import exp

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.names import is_bare_word
from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_compiler.documents import tree
from playbook_compiler.source import Place
from playbook_grammar import nodes
from playbook_grammar.printer import quote
from playbook_runtime.expressions.builtins.text import lower
from playbook_runtime.patterns import plain_matcher
from playbook_runtime.text.folding import fold
from playbook_runtime.text.hosts import standard_host

Recase = Callable[[str], str]
_TESTS = {"==", "!=", "in", "contains", "starts_with", "ends_with", "matches"}


class Finding(NamedTuple):
    """A warning about a literal. It is shown at the literal, unless it has its own `place`."""

    code: str
    message: str
    help: str
    fix: Fix | None = None
    place: Place | None = None


class Literal(NamedTuple):
    """Text or a whole number. `span` is its range in a condition, or None in a YAML list."""

    text: str
    scalar: tree.Scalar
    span: nodes.Span | None = None
    is_number: bool = False

    @property
    def place(self) -> Place:
        return self.scalar.place_of(*self.span) if self.span else self.scalar.place

    @property
    def typed(self) -> str:
        """What YAML gave, before the language took off quotes and halved backslashes."""
        return self.scalar.text[self.span.start + 1 : self.span.end - 1] if self.span else self.text

    def becomes(self, text: str) -> Fix:
        """Return the fix that gives this literal another value."""
        if self.is_number or isinstance(self.scalar, tree.Line):
            return Fix(text)
        if self.span:
            return Fix(self.scalar.escape(quote(text)))
        is_word = text.isalpha() and text.lower() not in ("true", "false", "null")
        return Fix(text if is_word else json.dumps(text, ensure_ascii=False))


class Use(NamedTuple):
    """A test of a subject against one literal, or against each of a list."""

    scope: Scope
    site: Site
    node: nodes.Comparison
    subject: str  # as typed
    literals: tuple[Literal, ...]
    column: ColumnInfo | None  # if the subject is just a column, perhaps in `lower`
    recase: Recase | None  # what has put the subject all in small letters, or all in capitals

    @property
    def is_pattern(self) -> bool:
        return self.node.op == "matches"

    def as_pattern(self, code: str, message: str, literal: Literal, pattern: str) -> Finding:
        """Return a finding whose fix is to use `matches`. `pattern` stands for the literal."""
        op, right = self.node.op, self.node.right
        is_open = pattern.startswith(("^", ".*")), pattern.endswith(("$", ".*"))
        start = "" if op in ("contains", "ends_with") or is_open[0] else "^"
        end = "" if op in ("contains", "starts_with") or is_open[1] else "$"
        whole = start + (f"({pattern})" if "|" in pattern and start + end else pattern) + end
        verb = "not matches" if self.node.negated or op == "!=" else "matches"
        test = f"{verb} {quote(whole)}"
        help = f"write `{self.subject} {test}`" if len(test) < 80 else "use `matches`"
        if literal.scalar is not self.site.scalar or literal.span != right.span:
            return Finding(code, message, help)
        before = self.site.scalar.text[self.node.left.span.end : right.span.start]
        if not before[:1].isspace():
            test = " " + test
        place = self.site.place((right.span.start - len(before.lstrip()), right.span.end))
        return Finding(code, message, help, Fix(self.site.scalar.escape(test)), place)


def find_uses(found: Iterable[tuple[Site, nodes.Comparison]], scope: Scope) -> Iterator[Use]:
    """Yield the tests against literals. A named list comes once for each way it is used."""
    seen = set()
    for site, node in found:
        if node.op not in _TESTS:
            continue
        subject, other = node.left, node.right
        if node.op in ("==", "!=") and isinstance(scope.follow(site, subject)[1], nodes.Literal):
            subject, other = other, subject
        column, recase = describe_subject(site, subject, scope)
        if isinstance(other, nodes.Name) and is_bare_word(node, scope):
            literals: tuple[Literal, ...] = (Literal(other.name, site.scalar, other.span),)
        else:
            if isinstance(other, nodes.Name):
                key = other.name, node.op, recase, column and column.values
                if key in seen:
                    continue
                seen.add(key)
            literals = tuple(literals_in(site, other, scope))
        if node.op == "matches":
            literals = tuple(each for each in literals if is_valid_pattern(each.text))
        if literals:
            yield Use(scope, site, node, site.text(subject), literals, column, recase)


def folded(part: str) -> str:
    """Return what part of a text is after `fold`. Inside a text, a space is not trimmed."""
    return fold(f"-{part}-")[1:-1]


def as_host(part: str) -> str:
    """Return how `domain` spells part of a host."""
    return part.lower() if part.isascii() else standard_host(part) or part


def is_valid_pattern(text: str) -> bool:
    """Say whether `matches` would accept this text."""
    try:
        plain_matcher(text)
    except ValueError:
        return False
    return True


def literals_in(site: Site, node: nodes.Node, scope: Scope) -> Iterator[Literal]:
    """Yield the texts and whole numbers of a literal or a list."""
    site, node = scope.follow(site, node)
    if isinstance(node, nodes.ListOf):
        items = [scope.follow(site, item) for item in node.items]
    else:
        items = [(site, node)]
    for at, item in items:
        if isinstance(item, nodes.Literal) and type(item.value) in (str, int):
            yield Literal(str(item.value), at.scalar, item.span, type(item.value) is int)
    named = scope.definitions.get(node.name) if isinstance(node, nodes.Name) else None
    if named and isinstance(named.body, tree.Sequence):
        for scalar in named.body.items:
            kind = type(tree.resolve(scalar.data()))
            if isinstance(scalar, tree.Scalar) and kind in (str, int):
                yield Literal(scalar.text, scalar, None, kind is int)


def describe_subject(
    site: Site, node: nodes.Node, scope: Scope
) -> tuple[ColumnInfo | None, Recase | None]:
    """Return the column that a node passes on, and what has changed its letter case."""
    site, node = scope.follow(site, node)
    if isinstance(node, nodes.Call) and node.arguments:
        column, recase = describe_subject(site, node.arguments[0], scope)
        if node.function in ("first", "last", "previous"):
            return describe_subject(site, nodes.split_filters(node.arguments[0])[0], scope)
        if node.function == "lower":
            return column, lower
        if node.function in ("fold", "domain"):
            return None, folded if node.function == "fold" else as_host
        if node.function == "coalesce" and node.arguments[1:] == (nodes.Literal(""),):
            return None, recase
    if isinstance(node, nodes.Field) and (query := scope.queries.get(node.owner)):
        select = query.checked and query.checked.statement.tree
        name, recase = node.name.lower(), None
        if isinstance(select, exp.Select):
            for item in select.selects:
                if isinstance(item.this, exp.Lower | exp.Upper) and item.alias.lower() == name:
                    recase = lower if isinstance(item.this, exp.Lower) else str.upper
        return query.columns.get(name), recase
    return None, None
