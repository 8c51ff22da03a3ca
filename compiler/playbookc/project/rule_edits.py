"""Changes a rule that is found by its id, in a playbook that need not compile."""

from contextlib import suppress
from typing import Any

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents import tree
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.project.document_edits import Steps, with_item_moved, with_value, without


def rules_of(root: tree.Node) -> list[tree.Node]:
    """Return a playbook's rules as they are written."""
    logic = root.child(RULES[0])
    rules = logic and logic.child(RULES[1])
    return rules.items if isinstance(rules, tree.Sequence) else []


def text_at(node: tree.Node | None, *path: str) -> str:
    """Return the text at a path, or nothing if there is none."""
    for step in path:
        node = node and node.child(step)
    return node.text if isinstance(node, tree.Scalar) and node.data() is not None else ""


def position_of(root: tree.Node, rule_id: str) -> int:
    """Return a rule's index, or raise PlaybookError unless just one rule has this id."""
    found = [n for n, rule in enumerate(rules_of(root)) if text_at(rule, "rule_id") == rule_id]
    if not found:
        raise PlaybookError(f"there is no longer a rule {shorten(rule_id)}")
    if len(found) > 1:
        raise PlaybookError(f"several rules are called {shorten(rule_id)}; rename one of them")
    return found[0]


def with_setting(
    root: tree.Node, rule_id: str, key: tuple[str, ...], value: Any, default: Any = None
) -> str:
    """Set one of a rule's keys. Its default is left out, unless a comment or `<<` needs the key."""
    path: Steps = [*RULES, position_of(root, rule_id), *key]
    if value == default:
        with suppress(PlaybookError):
            text, old = without(root, path), root.at(*path).place.text
            lost = root.source.text.count("#") - text.count("#")
            if lost <= old.count("#"):
                return text
    return with_value(root, path, value)


def with_rule_moved(root: tree.Node, rule_id: str, step: int) -> str:
    """Move a rule so many places later, or as far as it can go."""
    old = position_of(root, rule_id)
    return with_item_moved(root, RULES, old, max(0, min(old + step, len(rules_of(root)) - 1)))


def without_rule(root: tree.Node, rule_id: str) -> str:
    """Remove a rule."""
    return without(root, [*RULES, position_of(root, rule_id)])
