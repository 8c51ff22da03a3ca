"""Adds tests to a file's text, and takes them out."""

import os
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from playbook_compiler.documents.tree import Node, Scalar, Sequence
from playbook_compiler.project import Project
from playbook_compiler.source import Source
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.testing.discovery import tests_of
from playbookc.author.testing.suite import items
from playbookc.author.testing.witnesses import as_yaml
from playbookc.project.document_edits import root_of, with_item, without

NO_TESTS = "tests:\n"


def file_for_tests(playbook: Path, unsaved: Mapping[Path, str] | None = None) -> Path:
    """Return the file that a playbook's new tests go in, which may not exist yet."""
    usual = playbook.with_name(f"{Project.around(playbook).stem}.tests.yaml")
    if existing := tests_of(playbook, unsaved):
        return usual if usual in existing else existing[0]
    if os.path.exists(usual):
        raise PlaybookError(f"{usual} tests another playbook, so there is nowhere to add tests")
    return usual


def names_in(root: Node) -> list[str | None]:
    """Return the name of each test of a file."""
    names = (test.child("name") for test in items(root.child("tests")))
    return [name.text if isinstance(name, Scalar) else None for name in names]


def with_tests(path: Path, text: str, tests: Iterable[str]) -> str:
    """Return a file's text with these items after the last of its `tests`, indented alike."""
    source = Source(path, text)
    listed = root_of(path, text).child("tests")
    end, indent = len(text), 2
    if isinstance(listed, Sequence):
        if listed.place.text.startswith("["):
            raise PlaybookError(f"{path}: tests can only be added to a list written with `- `")
        last_line = source.position(listed.start + len(listed.place.text.rstrip()))[0]
        end, indent = source.offset(last_line, len(text) + 1), source.position(listed.start)[1] - 1
    added = "".join(f"\n{textwrap.indent(test, ' ' * indent)}" for test in tests)
    added = "\n" + added.rstrip("\n") if isinstance(listed, Sequence) else added[1:]
    return text[:end] + added.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[end:]


def with_new_test(path: Path, text: str | None, test: dict[str, Any]) -> str:
    """Add one test, whose name must be new. With no `text`, begin the file."""
    root = root_of(path, text := text or NO_TESTS)
    if test["name"] in names_in(root):
        raise PlaybookError(f"there is already a test called {shorten(test['name'])}")
    listed = root.child("tests")
    if text == NO_TESTS or (isinstance(listed, Sequence) and listed.place.text.startswith("-")):
        return with_tests(path, text, [as_yaml(test)])  # which gives each row one line
    return with_item(root, ("tests",), test)


def without_test(path: Path, text: str, name: str) -> str | None:
    """Return a file's text without a test, or None if that is its only one."""
    names = names_in(root := root_of(path, text))
    if name not in names:
        raise PlaybookError(f"there is no longer a test called {shorten(name)}")
    return without(root, ("tests", names.index(name))) if len(names) > 1 else None
