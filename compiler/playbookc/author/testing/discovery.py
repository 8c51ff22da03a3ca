"""Pairs tests files with their playbooks."""

import os
from collections.abc import Mapping
from pathlib import Path

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Node, Scalar
from playbook_compiler.project import PLAYBOOK_ENDINGS, Project
from playbook_compiler.source import Files
from playbookc.project.workspace import find_files

TESTS_ENDINGS = (".tests.yaml", ".tests.yml", ".test.yaml", ".test.yml")


def is_test_file(path: Path) -> bool:
    """Say whether a file's name marks it as tests."""
    return path.name.lower().endswith(TESTS_ENDINGS)


def playbook_of(path: Path, root: Node | None, files: Files) -> Path:
    """Return the playbook that a tests file is for, whether or not it exists."""
    named = root and root.child("playbook")
    if isinstance(named, Scalar) and named.data():
        return Path(os.path.normpath(path.parent / named.text))
    beside = [path.with_name(Project.around(path).stem + ending) for ending in PLAYBOOK_ENDINGS]
    return next(filter(files.exists, beside), beside[0])


def tests_of(playbook: Path, unsaved: Mapping[Path, str] | None = None) -> list[Path]:
    """Return the tests files in a playbook's project that are for it, saved or not."""
    top = (Project.around(playbook).settings or playbook).parent
    files, report, found = Files(unsaved), Report(), []
    never_saved = [path for path in unsaved or () if is_test_file(path) and not path.exists()]
    for path in find_files([top], TESTS_ENDINGS) + never_saved:
        source = report.read(files, path)
        root = None if source is None else read_document(source, report)
        if os.path.realpath(playbook_of(path, root, files)) == os.path.realpath(playbook):
            found.append(path)
    return found
