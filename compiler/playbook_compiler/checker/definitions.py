"""Parses definitions, orders them, and bounds how far they expand."""

import re
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from playbook_compiler import shared
from playbook_compiler.checker.imports import Reader
from playbook_compiler.checker.lists import read_list, read_table
from playbook_compiler.checker.scope import Definition, Items, Scope, Signal, Signals, Site
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Mapping, Node, Sequence
from playbook_compiler.documents.validation import Validated
from playbook_compiler.playbook import Playbook
from playbook_compiler.shared import Shared
from playbook_compiler.source import Place, Source
from playbook_grammar import nodes
from playbook_grammar.parser import MAX_NESTING
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import FORMULA_VARIABLES, MAX_NODES

KEYWORDS = frozenset(
    {"and", "or", "not", "in", "is", "where", "contains", "starts_with", "ends_with", "matches"}
)
SECTIONS = {"lists": "list", "tables": "table", "definitions": "definition", "scores": "score"}
_RESERVED = KEYWORDS | {"true", "false", "null", "now", "input", *FORMULA_VARIABLES}


def name_problem(name: str) -> str | None:
    """Say why a definition cannot have this name."""
    if name.lower() in _RESERVED:
        return "the language uses that word; choose another"
    if not re.fullmatch(r"[^\W\d]\w*", name):
        return "use letters, digits and `_`, starting with a letter"
    return None


def declare_definitions(document: Validated[Playbook], reader: Reader, scope: Scope) -> Scope:
    """Return `scope` with its own and its imported names, each after those that it uses."""
    documents = reader.with_imports(document)
    found: dict[str, Definition] = {}
    knows_all = reader.is_complete
    for each, (key, noun) in product(documents, SECTIONS.items()):
        block = each.root.child(key)
        knows_all &= each.is_sound(key)
        if not isinstance(block, Mapping):
            continue
        for name, typed in block.keys.items():
            if _can_declare(name, noun, typed.place, found, scope):
                is_sound = each.is_sound(key, name)
                body = _body(each, key, name, reader, scope) if is_sound else (None, None)
                found[name] = Definition(typed.place, *body)
            else:
                knows_all = False
    found = _without_unusable(found, document.root.source, scope)
    return replace(
        scope,
        definitions=_ordered(found, scope.report),
        knows_all_definitions=knows_all,
        sites=tuple(site for each in found.values() for site in each.sites),
        imported=tuple(each.root for each in documents[:-1]),
    )


def _can_declare(
    name: str, noun: str, place: Place, found: dict[str, Definition], scope: Scope
) -> bool:
    if help := name_problem(name):
        scope.report.add("invalid-value", place, f"{shorten(name)} cannot name a {noun}", help)
    elif name in scope.queries:
        message = f"`{name}` is already the id of a query"
        scope.report.add("duplicate-id", place, message, f"give the {noun} another name")
    elif name in found:
        other = found[name].place
        message = f"`{name}` is already defined, on line {other.line} of {other.source.path.name}"
        scope.report.add("duplicate-id", place, message, "rename or remove one")
    else:
        return True
    return False


def _body(
    document: Validated[Shared], key: str, name: str, reader: Reader, scope: Scope
) -> tuple[Site | Sequence | Mapping | Signals | None, Items | None]:
    node = document.root.at(key, name)
    if key == "lists":
        lines = reader.lines(node)
        return lines, Items("string", frozenset(lines.data()), form="lines") if lines else None
    if isinstance(node, Mapping):
        return node, read_table(node, document.root.key_place(key, name), scope.report)
    if key == "scores":
        return _signals(node, document.value.scores[name], scope), None
    if isinstance(node, Sequence):
        return node, read_list(node, scope.report)
    return parse_site(node, scope), None


def _signals(node: Node, signals: list[shared.Signal], scope: Scope) -> Signals | None:
    parsed: dict[str, Signal | None] = {}
    for index, each in enumerate(signals):
        if each.signal_id in parsed:
            place = node.at(index, "signal_id").place
            message = f"the `signal_id` {shorten(each.signal_id)} is used twice"
            scope.report.add("duplicate-id", place, message, "rename or remove one")
        site = parse_site(node.at(index, "when"), scope)
        points = int(each.points) if each.points.is_integer() else each.points
        parsed[each.signal_id] = Signal(each.signal_id, site, points) if site else None
    whole = tuple(filter(None, parsed.values()))
    return Signals(whole) if len(whole) == len(signals) else None


def _without_unusable(
    found: dict[str, Definition], playbook: Source, scope: Scope
) -> dict[str, Definition]:
    """Leave out what was imported but is never used, if it needs a query or input that we lack."""
    if all(each.place.source is playbook for each in found.values()):
        return found
    # Any word of the playbook counts as a use, since its conditions are not parsed yet.
    wanted = [name for name in set(re.findall(r"\w+", playbook.text)) if name in found]
    used = set(wanted)
    while wanted:
        more = {name for name in names_in(found[wanted.pop()].sites) if name in found} - used
        used |= more
        wanted += more
    kept = dict(found)
    while lacking := [n for n, each in kept.items() if n not in used and _lacks(each, kept, scope)]:
        for name in lacking:
            del kept[name]
    return kept


def _lacks(definition: Definition, defined: dict[str, Definition], scope: Scope) -> bool:
    for node in (each for site in definition.sites for each in nodes.descendants(site.tree)):
        if isinstance(node, nodes.Field):
            if (
                node.name not in scope.inputs
                if node.owner == "input"
                else node.owner not in scope.queries
            ):
                return True
        elif isinstance(node, nodes.Name):
            known = node.name in defined or node.name in scope.queries
            if not known and node.name.lower() not in _RESERVED:
                return True
    return False


def _ordered(found: dict[str, Definition], report: Report) -> dict[str, Definition]:
    """Sort definitions by use, and take the body from any that is in a cycle or too large."""
    uses = {
        name: [used for used in names_in(each.sites) if used in found]
        for name, each in found.items()
    }
    order, in_cycles = _in_order(uses, found, report)
    ordered: dict[str, Definition] = {}
    depth: dict[str, int] = {}
    for name in order:
        body, size = found[name].body, 1
        depth[name] = 1 + max([depth[used] for used in uses[name]], default=0)
        if name in in_cycles or any(ordered[used].body is None for used in uses[name]):
            body = None
        if body is not None and found[name].sites:
            own = sum(1 for site in found[name].sites for _ in nodes.descendants(site.tree))
            size = own + sum(ordered[used].size for used in uses[name])
        if body and (size > MAX_NODES or depth[name] > MAX_NESTING):
            limit = "1,000,000 parts" if size > MAX_NODES else "100 levels"
            message = f"written out, `{name}` passes the limit of {limit}"
            report.add(
                "limit-exceeded", found[name].place, message, "build it from fewer definitions"
            )
            body, size = None, 1
        ordered[name] = found[name]._replace(body=body, size=size)
    return ordered


def within_expansion_limit(scope: Scope, sites: Iterable[Site]) -> bool:
    """Report a playbook whose rules, all together, use too much of its definitions."""
    total = 0
    if not scope.definitions:
        return True
    for site in sites:
        for node in nodes.descendants(site.tree):
            if isinstance(node, nodes.Name) and node.name in scope.definitions:
                definition = scope.definitions[node.name]
                total += definition.size if definition.body else 0
                if total > MAX_NODES:
                    message = "by here, definitions expand past the limit of 1,000,000 parts"
                    scope.report.add(
                        "limit-exceeded",
                        site.place(node.span),
                        message,
                        "use large definitions less often",
                    )
                    return False
    return True


def names_in(sites: Iterable[Site]) -> list[str]:
    """Return each lone word of some expressions, as often as it occurs."""
    inside = (node for site in sites for node in nodes.descendants(site.tree))
    return [node.name for node in inside if isinstance(node, nodes.Name)]


def _in_order(
    uses: dict[str, list[str]], found: dict[str, Definition], report: Report
) -> tuple[list[str], set[str]]:
    """Return an order, and the names in cycles, whose `uses` are emptied."""
    in_cycles: set[str] = set()
    while True:
        try:
            return list(TopologicalSorter(uses).static_order()), in_cycles
        except CycleError as error:
            cycle = error.args[1][::-1]
            route = " → ".join(f"`{name}`" for name in cycle[:12])
            message = f"`{cycle[0]}` is defined in terms of itself: {route}"
            help = "rewrite one of these so that it does not lead back"
            report.add("definition-cycle", found[cycle[0]].place, message, help)
            in_cycles.update(cycle)
            uses.update({name: [] for name in cycle})
