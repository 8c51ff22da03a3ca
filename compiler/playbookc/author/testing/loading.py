"""Reads and checks a tests file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.diagnostics import Diagnostic, Report, in_order
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.validation import Validated
from playbook_compiler.pipeline import analyse
from playbook_compiler.project import is_playbook
from playbook_compiler.source import Files, Place
from playbook_runtime.errors import closest, shorten
from playbook_runtime.files import StrPath
from playbookc.author.testing.discovery import playbook_of
from playbookc.author.testing.layout import Tables
from playbookc.author.testing.model import TestFile
from playbookc.author.testing.scenarios import ScenarioReader
from playbookc.author.testing.suite import Suite, items
from playbookc.project.schema_types import read_schema
from playbookc.project.settings import load_settings


class Loaded(NamedTuple):
    """A tests file's diagnostics, and its suite unless one of them is an error."""

    diagnostics: list[Diagnostic]
    suite: Suite | None = None
    playbook_warnings: Sequence[Diagnostic] = ()


def check_test_file(path: StrPath, unsaved: Mapping[Path, str] | None = None) -> list[Diagnostic]:
    """Return the faults of a tests file, and any errors of its playbook. Nothing is run."""
    return load_test_file(Path(path), unsaved).diagnostics


def load_test_file(path: Path, unsaved: Mapping[Path, str] | None = None) -> Loaded:
    """Check a tests file against its playbook. Text in `unsaved` stands in for those files."""
    files, report = Files(unsaved), Report()
    root = _read_root(path, files, report)
    if root is None:
        return Loaded(report.sorted())
    document = Validated(TestFile, root, report)
    playbook = playbook_of(path, root, files)
    if not files.exists(playbook):
        if document.is_sound("playbook"):
            _report_no_playbook(playbook, root, report)
        return Loaded(report.sorted())
    dialect = load_settings(playbook).dialect
    analysis = analyse(playbook, unsaved=unsaved, dialect=dialect)
    if analysis.checked is None or analysis.report.has_errors:
        errors = [each for each in analysis.diagnostics if each.severity == "error"]
        return Loaded(in_order([*report.sorted(), *errors]))

    plan, nodes = analysis.checked.plan, items(root.child("tests"))
    given = [found for node in nodes if (found := node.child("tables"))]
    tables = Tables(plan, read_schema(analysis.project, files, dialect), given, report)
    reader, file = ScenarioReader(plan, tables, root, report), document.value
    scenarios = []
    for index, (example, node) in enumerate(zip(file.tests, nodes, strict=True)):
        sound = document.is_sound("input") and document.is_sound("tests", index)
        if scenario := reader.read(file, example, node, sound):
            scenarios.append(scenario)
    if report.has_errors:
        return Loaded(report.sorted())
    suite = Suite(path, playbook, analysis.bundle(), tables.layout, scenarios)
    return Loaded([], suite, analysis.diagnostics)


def _read_root(path: Path, files: Files, report: Report) -> tree.Mapping | None:
    source = report.read(files, path)
    root = None if source is None else read_document(source, report)
    if root is None or isinstance(root, tree.Mapping):
        return root
    empty = root.start == root.end
    report.add(
        "missing-field" if empty else "invalid-value",
        Place(root.source, root.start, root.start + (not empty)),
        "this file has no tests" if empty else "this file does not hold keys and values",
        "start it with `tests:`, and list each test below that with a `name` and an `expect`",
    )
    return None


def _report_no_playbook(playbook: Path, root: tree.Mapping, report: Report) -> None:
    named = root.child("playbook")
    beside = os.listdir(playbook.parent) if os.path.isdir(playbook.parent) else []
    near = closest(playbook.name, [name for name in beside if is_playbook(Path(name))], 0.8)
    help = "name this file after its playbook, or give the playbook's path in `playbook:`"
    report.add(
        "unreadable-file",
        named.place if named else root.key_place(),
        f"there is no playbook {shorten(playbook, 200)} for these tests",
        f"did you mean {shorten(near)}? If so, {help}" if near else help,
    )
