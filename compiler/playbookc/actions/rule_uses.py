"""Finds the tests and guarantees that count on a rule."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.source import Files
from playbookc.author.testing.discovery import is_test_file, playbook_of, tests_of
from playbookc.project.rule_edits import position_of, rules_of, text_at

# The keys of a test's `expect` that name rules, and the status that each needs the rule to have.
_NEEDS = {
    "rule": "live",
    "assumed_rules": "live",
    "shadow_matches": "shadow",
    "undecided_shadow_rules": "shadow",
}


class NamingTest(NamedTuple):
    """A test that names a rule, and the status that it expects the rule to have."""

    name: str
    path: Path
    line: int
    status: str


def tests_naming(playbook: Path, unsaved: Mapping[Path, str], rule_id: str) -> list[NamingTest]:
    """Return the tests, saved or not, that expect something of a rule."""
    files, found = Files(unsaved), []
    for path in sorted({*tests_of(playbook), *filter(is_test_file, unsaved)}):
        source = Report().read(files, path)
        root = read_document(source, Report()) if source else None
        if root is None or playbook_of(path, root, files) != playbook:
            continue
        for test in _each(root.child("tests")):
            expect = test.child("expect")
            found += [
                NamingTest(text_at(test, "name"), path, named.place.line, status)
                for key, status in _NEEDS.items()
                for named in _each(expect and expect.child(key))
                if text_at(named) == rule_id
            ]
    return found


def guarantees_resting_on(root: tree.Node, rule_id: str) -> list[str]:
    """Return the guarantees that promise a rule's label. Only a proof can say if they need it."""
    label = text_at(rules_of(root)[position_of(root, rule_id)], "outcome")
    return [
        text_at(each, "guarantee_id")
        for each in _each(root.child("guarantees"))
        if label in map(text_at, _each(each.child("label")))
    ]


def _each(node: tree.Node | None) -> list[tree.Node]:
    if isinstance(node, tree.Sequence):
        return node.items
    return [node] if node else []
