"""The numbers in a rule that can be moved, and the rule as they move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.expressions import TypeChecker
from playbook_compiler.checker.scope import ERROR, Scope, Signals, Site
from playbook_compiler.checker.sites import parse_cached
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.source import Place
from playbook_grammar import nodes
from playbook_runtime.expressions.tree import Expr
from playbookc.measure.learning.rounding import Number, spelt
from playbookc.project.editing import Edit, apply_edits
from playbookc.reports.rule_search import OWN, MovedNumber

Setting = tuple[Number, ...]  # a value for each number

_ORDERINGS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Movable:
    """A literal of an expression, or with no `node`, the points of a signal.

    A threshold has the value that it is compared with, and says if it is `>` or `<=` that value.
    """

    where: str
    place: Place
    value: Number
    site: Site
    node: nodes.Node | None = None
    compared: tuple[Site, nodes.Node, bool] | None = None

    @property
    def test(self) -> str:
        """The smallest comparison that it is a part of, or else its whole expression."""
        text = self.site.scalar.text
        for node in reversed(list(nodes.descendants(self.site.tree))):
            if isinstance(node, nodes.Comparison) and self.node:
                start, end = node.span
                if start <= self.node.span.start < end:
                    return " ".join(text[start:end].split())
        return " ".join(text.split())


class Numbers:
    """Those of one rule, and of the definitions and scores that nothing else uses."""

    def __init__(self, checked: Checked, root: tree.Node, site: Site) -> None:
        self._scope, self._site, self._root = checked.scope, site, root
        self.warnings: list[str] = []
        self._used = _names_used(self._scope, [site])
        inner = {id(x) for each in self._scope.definitions.values() for x in each.sites}
        outer = [x for x in self._scope.sites if x is not site and id(x) not in inner]
        self._shared = _names_used(self._scope, outer)
        self.each = list({x.place.start: x for x in self._in(site, site.tree, OWN)}.values())
        self.start: Setting = tuple(each.value for each in self.each)
        self.warnings = list(dict.fromkeys(self.warnings))

    def condition(self, setting: Setting) -> Expr:
        """Compile the rule with these numbers. ERROR means that they are not allowed."""
        scope, site = self._with(setting)
        condition = TypeChecker(scope).condition(site)
        return ERROR if scope.report.has_errors else condition  # such as a window too wide

    def compared(self, movable: Movable) -> Expr:
        """Return what a threshold is compared with, as the rule stands."""
        assert movable.compared is not None
        site, node, _ = movable.compared
        return TypeChecker(self._with(self.start)[0]).value(Site(site.scalar, node))

    def edits(self, setting: Setting) -> list[Edit]:
        """Return the changes to the playbook's text."""
        return [Edit(x.place.start, x.place.end, spelt(new)) for x, new in self._moved(setting)]

    def changes(self, setting: Setting) -> list[MovedNumber]:
        """Return those changes for a report."""
        return [
            MovedNumber(where=x.where, test=x.test, old=x.place.text, new=spelt(n))
            for x, n in self._moved(setting)
        ]

    def text(self, setting: Setting) -> str:
        """Return the rule's own condition."""
        own = [(x.node, new) for x, new in self._moved(setting) if x.site is self._site]
        edits = [Edit(*node.span, spelt(new)) for node, new in own if node]
        return apply_edits(self._site.scalar.text, edits).strip()

    def _moved(self, setting: Setting) -> list[tuple[Movable, Number]]:
        return [(x, new) for x, new in zip(self.each, setting, strict=True) if new != x.value]

    def _with(self, setting: Setting) -> tuple[Scope, Site]:
        moved = self._moved(setting)

        def changed(site: Site) -> Site:
            new = {x.node.span: value for x, value in moved if x.site is site and x.node}
            return Site(site.scalar, _replaced(site.tree, new)) if new else site

        points: dict[Site, Any] = {x.site: value for x, value in moved if x.node is None}
        definitions = {}
        for name, each in self._scope.definitions.items():
            if isinstance(body := each.body, Signals):
                body = Signals(
                    tuple(
                        x._replace(site=changed(x.site), points=points.get(x.site, x.points))
                        for x in body.each
                    )
                )
            if name in self._used:
                definitions[name] = each._replace(
                    body=changed(body) if isinstance(body, Site) else body
                )
        return replace(self._scope, definitions=definitions, report=Report()), changed(self._site)

    def _in(
        self,
        site: Site,
        node: nodes.Node,
        where: str,
        is_amount: bool = False,
        compared: tuple[Site, nodes.Node, bool] | None = None,
    ) -> Iterator[Movable]:
        """Yield what can move. A plain number must be an amount, and not a code or an option."""
        if (value := _number(node)) is not None:
            if is_amount or isinstance(value, timedelta):
                yield Movable(where, site.place(node.span), value, site, node, compared)
        elif isinstance(node, nodes.Comparison) and node.op in _ORDERINGS:
            keeps_low = node.op in (">", "<=")
            yield from self._in(site, node.left, where, True, (site, node.right, not keeps_low))
            yield from self._in(site, node.right, where, True, (site, node.left, keeps_low))
        elif isinstance(node, nodes.Name) and node.name in self._used:
            yield from self._in_definition(node.name, is_amount, compared)
        elif isinstance(node, nodes.Group):
            yield from self._in(site, node.inner, where, is_amount, compared)
        elif isinstance(node, nodes.Call) and node.function == "if":
            for position, child in enumerate(node.arguments):
                is_points = is_amount and position > 0 and _number(child) != 0
                yield from self._in(site, child, where, is_points)
        else:
            for child in nodes.children(node):
                yield from self._in(
                    site, child, where, is_amount and isinstance(node, nodes.Arithmetic)
                )

    def _in_definition(
        self, name: str, is_amount: bool, compared: tuple[Site, nodes.Node, bool] | None
    ) -> Iterator[Movable]:
        definition, found = self._scope.definitions[name], list[Movable]()
        if isinstance(body := definition.body, Site):
            found += self._in(body, body.tree, name, is_amount, compared)
        for position, signal in enumerate(body.each if isinstance(body, Signals) else ()):
            where = f"{name}, {signal.id}"
            place = self._root.at("scores", name, position, "points").place
            found.append(Movable(f"the points of {where}", place, signal.points, signal.site))
            found += self._in(signal.site, signal.site.tree, where)
        if found and definition.place.source is not self._root.source:
            self.warnings.append(f"the numbers of `{name}` stay as they are, since it is imported")
        elif found and name in self._shared:
            self.warnings.append(
                f"the numbers of `{name}` stay as they are, since it has other uses"
            )
        else:
            yield from found


def _names_used(scope: Scope, sites: Sequence[Site]) -> set[str]:
    found, waiting = set[str](), list(sites)
    while waiting:
        for node in nodes.descendants(waiting.pop().tree):
            if isinstance(node, nodes.Name) and node.name in scope.definitions.keys() - found:
                found.add(node.name)
                waiting += scope.definitions[node.name].sites
    return found


def _number(node: nodes.Node) -> Number | None:
    if isinstance(node, nodes.Minus):
        value = _number(node.operand)
        return None if value is None else -value
    if isinstance(node, nodes.Literal) and not isinstance(node.value, str | bool):
        return node.value
    return None


def _replaced(node: Any, new: dict[nodes.Span, Number]) -> Any:
    if isinstance(node, tuple):
        return tuple([_replaced(each, new) for each in node])
    if not isinstance(node, nodes.Node):
        return node
    if node.span in new and _number(node) is not None:
        return replace(parse_cached(spelt(new[node.span])), span=node.span)
    if not any(node.span.start <= span.start < node.span.end for span in new):
        return node
    inner = {each.name: getattr(node, each.name) for each in fields(node) if each.compare}
    return replace(node, **{name: _replaced(value, new) for name, value in inner.items()})
