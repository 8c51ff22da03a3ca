"""Decides which files to check, and checks one."""

import re
from collections.abc import Mapping
from pathlib import Path

from playbook_compiler.diagnostics import Diagnostic, Report
from playbook_compiler.project import PLAYBOOK_ENDINGS, Project, is_playbook, is_shared
from playbook_compiler.source import Files, Place, Source
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.editor import Editor
from playbookc.author.testing.discovery import is_test_file, playbook_of
from playbookc.author.testing.loading import check_test_file
from playbookc.project.workspace import (
    check_queries,
    check_shared,
    find_files,
    importers_of,
    is_catalog_file,
)

# Not parsed, so that a file does not stop being ours while its YAML is broken.
_NAMES_A_PLAYBOOK = re.compile(r"""(?m)^["']?playbook["']?[ \t]*:.*\.playbook\.""")


def is_ours(path: Path, unsaved: Mapping[Path, str] | None = None) -> bool:
    """Say whether a file is a playbook, or holds its tests, queries or shared names."""
    if not is_test_file(path):
        return is_playbook(path) or is_catalog_file(path) or is_shared(path)
    files = Files(unsaved)
    if files.exists(playbook_of(path, None, files)):
        return True
    source = Report().read(files, path)
    return bool(source and _NAMES_A_PLAYBOOK.search(source.text))


def subjects(editor: Editor) -> list[Path]:
    """Return the open files that are ours, then the playbooks that read an open one."""
    opened = [path for path in editor.buffers if is_ours(path, editor.unsaved)]
    readers = [reader for path in opened if is_catalog_file(path) for reader in _readers(path)]
    readers += [
        each for path in opened if is_shared(path) for each in importers_of(path, editor.unsaved)
    ]
    return list(dict.fromkeys(opened + readers))


def check(editor: Editor, path: Path) -> list[Diagnostic]:
    """Return what checking a file finds, in it and in the files that it reads."""
    try:
        if is_playbook(path):
            return editor.analysis(path).diagnostics
        if is_shared(path):
            return check_shared(path, editor.unsaved)
        if is_test_file(path):
            return [d for d in check_test_file(path, editor.unsaved) if d.path == str(path)]
        return check_queries(path, editor.unsaved)
    except PlaybookError as error:
        return _bad_settings(editor, path, str(error))


def _readers(queries: Path) -> list[Path]:
    catalog = next((folder for folder in queries.parents if folder.name == "catalog"), None)
    if queries.name.lower().endswith(".catalog.sql"):
        stem = Project.around(queries).stem
        own = (queries.with_name(stem + ending) for ending in PLAYBOOK_ENDINGS)
        if found := [path for path in own if path.is_file()]:
            return found
    if catalog is None or not catalog.is_dir():
        return []
    playbooks = find_files([catalog.parent], PLAYBOOK_ENDINGS)
    return [path for path in playbooks if Project.around(path).nearest("catalog") == catalog]


def _bad_settings(editor: Editor, path: Path, problem: str) -> list[Diagnostic]:
    """Report a fault in the settings there, and in the file that it leaves unchecked."""
    report, settings = Report(), Project.around(path).settings
    if settings and problem.startswith(f"{settings}: "):
        problem = problem.removeprefix(f"{settings}: ")
        if source := report.read(Files(), settings):
            report.add("invalid-value", _line(source, _line_named(source, problem)), problem)
        problem = f"{settings.name}: {problem}"
    if path in editor.buffers:
        place = _line(editor.source(path), 1)
        report.add("invalid-value", place, problem, "this file is not checked until that is mended")
    return report.sorted()


def _line_named(source: Source, problem: str) -> int:
    if number := re.search(r"at line (\d+)", problem):
        return int(number[1])
    name = re.search(r"`(\w+)`", problem)
    typed = re.search(rf"(?m)^[ \t\[]*{name[1]}\b", source.text) if name else None
    return source.position(typed.start())[0] if typed else 1


def _line(source: Source, number: int) -> Place:
    return Place(source, source.offset(number, 1), source.offset(number, len(source.text) + 1))
