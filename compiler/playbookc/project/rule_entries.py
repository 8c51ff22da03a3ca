"""A playbook's rules and tags as they are written, which can be read even if it has errors."""

from typing import NamedTuple

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Node, Sequence
from playbook_compiler.documents.validation import KeyPath
from playbookc.project.rule_edits import text_at


class Kind(NamedTuple):
    """Where rules or tags are, and what their keys are called."""

    noun: str
    steps: KeyPath
    id_key: str
    condition_key: str


RULE = Kind("rule", RULES, "rule_id", "condition")
TAG = Kind("tag", ("tags",), "tag_id", "when")


class Entry(NamedTuple):
    """One rule or tag. `position` counts from 0, among those of its kind."""

    kind: Kind
    position: int
    node: Node

    @property
    def id(self) -> str:
        return self.text(self.kind.id_key)

    @property
    def steps(self) -> KeyPath:
        return (*self.kind.steps, self.position)

    def text(self, key: str) -> str:
        """Return what a key holds, or nothing if that is not a text."""
        return text_at(self.node, key)


def entries_of(root: Node, kind: Kind) -> list[Entry]:
    """Return the rules or the tags, in order."""
    found = root.at(*kind.steps[:-1]).child(kind.steps[-1])
    items = found.items if isinstance(found, Sequence) else []
    return [Entry(kind, position, node) for position, node in enumerate(items)]
