"""Finds a playbook's lists: where each is kept, what it holds, and what uses it."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.checker.definitions import names_in
from playbook_compiler.checker.imports import Reader
from playbook_compiler.checker.resolve import RULES
from playbook_compiler.checker.scope import Scope
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Diagnostic, Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.validation import Validated
from playbook_compiler.pipeline import Analysis
from playbook_compiler.playbook import Playbook
from playbook_compiler.project import Project
from playbook_compiler.source import Files
from playbookc.project.rule_edits import text_at

_USERS = {RULES[1]: "rule", "tags": "tag", "guarantees": "guarantee"}


class NamedList(NamedTuple):
    """`written` is the list itself or its file's name, in `root`. `path` holds its entries.

    There is no `path` if that file is outside the project.
    """

    name: str
    root: tree.Node
    written: tree.Node
    path: Path | None

    @property
    def has_own_file(self) -> bool:
        return isinstance(self.written, tree.Scalar)


class Use(NamedTuple):
    """A rule, a tag or a guarantee that reads a list, perhaps through definitions."""

    kind: str
    id: str


def lists_of(analysis: Analysis) -> dict[str, NamedList]:
    """Return a playbook's own lists and those that it imports, also if they have faults."""
    if analysis.document is None or analysis.scope is None:
        return {}
    roots = [*analysis.scope.imported, analysis.document.root]
    found = {each.name: each for each in reversed(list(_declared(analysis.project, roots)))}
    return dict(sorted(found.items()))  # of two with one name, the checker too takes the first


def entries_of(analysis: Analysis, named: NamedList) -> list[tree.Scalar]:
    """Return a list's entries. A file that the checker refuses has none."""
    defined = analysis.scope.definitions.get(named.name) if analysis.scope else None
    body = defined.body if defined and named.has_own_file else named.written
    items = body.items if isinstance(body, tree.Sequence) else []
    return [each for each in items if isinstance(each, tree.Scalar)]


def faults_of(analysis: Analysis, named: NamedList) -> list[Diagnostic]:
    """Return the checker's findings in a list and its entries."""
    key = named.root.key_place("lists" if named.has_own_file else "definitions", named.name)
    return [
        each
        for each in analysis.diagnostics
        if (named.has_own_file and each.place.source.path == named.path)
        or (each.place.source is key.source and key.start <= each.place.start <= named.written.end)
    ]


def uses_of(analysis: Analysis, name: str) -> list[Use]:
    """Return what reads a list, in the playbook's order."""
    if analysis.document is None or analysis.checked is None:
        return []
    names = _with_its_users(name, analysis.checked.scope, analysis.document.root)
    found = []
    for path, site in analysis.checked.sites.items():
        if not names.isdisjoint(names_in([site])):
            at = path[:3] if path[:2] == RULES else path[:2]
            kind = _USERS.get(str(at[-2])) if len(at) > 1 else None
            owner = text_at(analysis.document.root.at(*at), f"{kind}_id")
            found.append(Use(kind, owner) if kind else Use("setting", str(path[0])))
    return list(dict.fromkeys(found))


def faults_by_use(analysis: Analysis, faults: Iterable[Diagnostic]) -> dict[Use, list[Diagnostic]]:
    """Give each of these faults that is in a list or a definition to all that reads that."""
    if analysis.document is None or analysis.scope is None:
        return {}
    homes: dict[str, list[tuple[str, int, float]]] = {}  # by file: each name, and its extent
    for root in (*analysis.scope.imported, analysis.document.root):
        home = homes.setdefault(os.path.abspath(root.source.path), [])
        for part in ("lists", "definitions", "scores"):
            for name, node in _values(root.child(part)):
                home.append((name, root.key_place(part, name).start, node.end))
    for named in lists_of(analysis).values():
        if named.has_own_file and named.path:
            homes.setdefault(os.path.abspath(named.path), []).append((named.name, 0, math.inf))
    users = cache(partial(uses_of, analysis))
    found: dict[Use, list[Diagnostic]] = {}
    for fault in faults:
        home = homes.get(os.path.abspath(fault.path), [])
        names = [name for name, start, end in home if start <= fault.place.start < end]
        for use in {use for name in names for use in users(name)}:
            found.setdefault(use, []).append(fault)
    return found


def shared_with(
    named: NamedList, playbooks: Iterable[Path], unsaved: Mapping[Path, str]
) -> list[Path]:
    """Return those of these playbooks that have the very same list."""
    files, found = Files(unsaved), []
    for playbook in playbooks:
        report, project = Report(), Project.around(playbook)
        source = report.read(files, playbook)
        root = source and read_document(source, report)
        if isinstance(root, tree.Mapping):
            read = Reader(project, files, report).with_imports(Validated(Playbook, root, report))
            if _identity(named) in map(_identity, _declared(project, [x.root for x in read])):
                found.append(playbook)
    return found


def _with_its_users(name: str, scope: Scope, playbook: tree.Node) -> set[str]:
    """Return a name and all that are built on it, which the scope forgets if it has a fault."""
    owners: dict[tree.Node, str] = {}
    for root in (*scope.imported, playbook):
        owners |= {node: each for each, node in _values(root.child("definitions"))}
        for each, node in _values(root.child("scores")):
            signals = node.items if isinstance(node, tree.Sequence) else []
            owners |= {signal.at("when"): each for signal in signals}
    texts = [node for node in owners if isinstance(node, tree.Scalar)]
    sites = filter(None, (parse_site(node, Scope(Report())) for node in texts))
    reads = [(owners[site.scalar], names_in([site])) for site in sites]
    names = {name}
    while more := {each for each, read in reads if not names.isdisjoint(read)} - names:
        names |= more
    return names


def _identity(named: NamedList) -> tuple[str, str]:
    home = named.path or named.root.source.path
    return os.path.realpath(home), "" if named.has_own_file else named.name


def _declared(project: Project, roots: Iterable[tree.Node]) -> Iterator[NamedList]:
    for root in roots:
        for name, node in _values(root.child("lists")):
            if isinstance(node, tree.Scalar) and node.data():
                path = project.resolve(node.text, beside=root.source.path)
                yield NamedList(name, root, node, path and Path(os.path.normpath(path)))
        for name, node in _values(root.child("definitions")):
            if isinstance(node, tree.Sequence):
                yield NamedList(name, root, node, root.source.path)


def _values(node: tree.Node | None) -> Iterable[tuple[str, tree.Node]]:
    return node.values.items() if isinstance(node, tree.Mapping) else ()
