"""Finds playbooks on disk, and checks or loads them with the settings that apply."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from playbook_compiler import Diagnostic
from playbook_compiler.catalog.catalog import Catalog
from playbook_compiler.catalog.facts import facts_of
from playbook_compiler.checker.imports import parse_shared
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.pipeline import Analysis, Proofs, analyse
from playbook_compiler.project import PLAYBOOK_ENDINGS, Project, is_playbook
from playbook_compiler.source import Files
from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.project.settings import load_settings

_NOT_OURS = {"node_modules", "site-packages", "__pycache__"}
_MOST_WARNINGS = 20


def find_files(paths: Iterable[Path], endings: tuple[str, ...]) -> list[Path]:
    """Return the files named, and those with these endings in or below the folders named."""
    found: dict[str, Path] = {}
    for path in paths:
        if not os.path.exists(path):
            raise PlaybookError(f"{path}: no such file or folder")
        files = [] if path.is_dir() else [path]
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_OURS)
            wanted = [name for name in names if name.lower().endswith(endings) and name[0] != "."]
            files += [Path(parent, name) for name in sorted(wanted)]
        for file in files:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def find_playbooks(paths: Iterable[Path]) -> list[Path]:
    """Return the playbooks at these paths. Finding none is an error, lest CI pass on nothing."""
    paths = list(paths)
    if not (found := find_files(paths, PLAYBOOK_ENDINGS)):
        where = ", ".join(map(str, paths))
        raise PlaybookError(f"no playbooks in {where}; their names end in `.playbook.yaml`")
    return found


def analyse_playbook(
    path: Path, unsaved: Mapping[Path, str] | None = None, proofs: Proofs = "guarantees"
) -> Analysis:
    """Check a playbook with its settings."""
    settings = load_settings(path)
    analysis = analyse(path, unsaved=unsaved, dialect=settings.dialect, proofs=proofs)
    if analysis.scope and settings.sources:
        for query in analysis.scope.queries.values():
            header = query.entry.source if query.entry else None
            if header and header.text.lower() not in settings.sources:
                message = f"the settings have no source {shorten(header.text)}"
                known = settings.sources
                analysis.report.unknown(
                    "unknown-name", header, message, header.text, known, "sources"
                )
    return analysis


def importers_of(shared: Path, unsaved: Mapping[Path, str] | None = None) -> dict[Path, Analysis]:
    """Return each playbook of the project that imports a file, directly or not."""
    project, found = Project.around(shared), {}
    top = project.folders[-1]
    if project.settings is None and not os.path.exists(top / ".git"):
        # With no root, a project is a playbook's own folder, so look beside the file and above it.
        paths = [
            p for f in project.folders for p in sorted(f.glob("*.playbook.*")) if is_playbook(p)
        ]
    else:
        paths = find_files([top], PLAYBOOK_ENDINGS)
    for path in paths:
        source = Report().read(Files(unsaved), path)
        if source and "imports" in source.text:
            analysis = analyse(path, unsaved=unsaved, proofs="none")
            roots = analysis.scope.imported if analysis.scope else ()
            if os.path.realpath(shared) in [os.path.realpath(each.source.path) for each in roots]:
                found[path] = analysis
    return found


def files_named(analysis: Analysis) -> set[Path]:
    """Return the imports and list files that a playbook names, whether or not they can be used."""
    if analysis.document is None or analysis.scope is None:
        return set()
    named: list[tree.Node] = []
    for root in (analysis.document.root, *analysis.scope.imported):
        if isinstance(imports := root.child("imports"), tree.Sequence):
            named += imports.items
        if isinstance(lists := root.child("lists"), tree.Mapping):
            named += [lists.at(name) for name in lists.keys]
    resolve = analysis.project.resolve
    paths = [resolve(x.text, x.source.path) for x in named if isinstance(x, tree.Scalar)]
    return {Path(os.path.abspath(path)) for path in paths if path}


def files_named_in(folder: Path, unsaved: Mapping[Path, str]) -> set[Path]:
    """Return the same for all the playbooks in a folder."""
    paths = {*find_files([folder], PLAYBOOK_ENDINGS), *filter(is_playbook, unsaved)}
    return {x for path in paths for x in files_named(analyse(path, unsaved=unsaved, proofs="none"))}


def check_shared(path: Path, unsaved: Mapping[Path, str] | None = None) -> list[Diagnostic]:
    """Check the form and the syntax of a file that playbooks import."""
    parse_shared(path, Files(unsaved), report := Report())
    return report.sorted()


def check_queries(path: Path, unsaved: Mapping[Path, str] | None = None) -> list[Diagnostic]:
    """Check every query in the catalog that an SQL file belongs to, used or not."""
    home = next((p for p in path.parents if p.name == "catalog"), None)
    project = Project.around(path if home is None else home.parent / path.name)
    report = Report()
    catalog = Catalog(project, Files(unsaved), load_settings(path).dialect, report)
    for versions in catalog.entries.values():
        for entry in versions.values():
            if not entry.broken:
                catalog.check_lock(entry)
                if entry.members is None:
                    catalog.analyse(entry)
    return report.sorted()


def is_catalog_file(path: Path) -> bool:
    """Say whether a file holds catalog queries, going by its name and folder."""
    name = path.name.lower()
    in_catalog = "catalog" in Path(os.path.abspath(path)).parent.parts
    return name.endswith(".catalog.sql") or (name.endswith(".sql") and in_catalog)


def one_playbook(path: Path) -> Path:
    """Return a file as it is, or the only playbook in a folder."""
    found = find_playbooks([path]) if os.path.isdir(path) else [path]
    if len(found) > 1:
        raise PlaybookError(f"{path} holds {len(found)} playbooks; name one, like {found[0]}")
    return found[0]


def load_playbook(path: Path, warn: Callable[[str], None]) -> Bundle:
    """Open a bundle, or compile a source file. Raises CompileError or another PlaybookError."""
    path = one_playbook(path)
    if is_bundle(path):
        return Bundle.load(path).with_facts(facts_of)
    analysis = analyse_playbook(path)
    bundle = analysis.bundle()
    tell_warnings(analysis.diagnostics, warn)
    return bundle


def tell_warnings(diagnostics: Iterable[Diagnostic], warn: Callable[[str], None]) -> None:
    """Pass on the warnings of a playbook that compiled, a line each."""
    found = [each for each in diagnostics if each.severity == "warning"]
    for each in found[:_MOST_WARNINGS]:
        help = f"; {each.help}" if each.help else ""
        warn(f"{each.path}:{each.line}:{each.column}: {each.message}{help} [{each.code}]")
    if more := found[_MOST_WARNINGS:]:
        warn(f"there are {len(more):,} more; `playbookc check` shows them all")


def is_bundle(path: Path) -> bool:
    """Tell a bundle from a source file, by its name or else by how it starts."""
    try:
        with open(path, "rb") as file:
            start = file.read(100)
    except OSError as error:
        raise PlaybookError(f"{path}: {error.strerror}") from None
    named = path.name.lower().endswith("bundle.json")
    return named or bool(re.match(rb'\W*"(digest|expressions|format)"\s*:', start))
