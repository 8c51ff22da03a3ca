"""Adds rules to a playbook's text."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents import tree
from playbookc.project.document_edits import with_items

NewRule = dict[str, str]


def with_rules(root: tree.Node, rules: Sequence[NewRule]) -> str:
    """Return the text with these rules after the last, or raise PlaybookError."""
    return with_items(root, RULES, rules)


def unused_ids(stem: str, taken: Collection[str]) -> Iterator[str]:
    """Yield `stem_1`, `stem_2` and so on, but for those that are taken."""
    return (name for number in count(1) if (name := f"{stem}_{number}") not in taken)
