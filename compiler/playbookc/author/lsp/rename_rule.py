"""Renames a rule or a tag, in its playbook and in the tests that name it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from playbook_compiler.documents.tree import Node, Scalar
from playbook_compiler.documents.validation import KeyPath
from playbook_compiler.pipeline import Analysis
from playbook_compiler.source import Files, UnreadableError
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.lsp.symbols import Index, Symbol, walk
from playbookc.author.testing.discovery import is_test_file, playbook_of, tests_of
from playbookc.project.document_edits import root_of, with_value
from playbookc.project.rule_entries import RULE, TAG, Entry, Kind, entries_of


def check_new_id(root: Node, name: str) -> None:
    """Raise PlaybookError unless a rule or a tag can be given this name."""
    if not name or name != name.strip() or not name.isprintable():
        raise PlaybookError("give it a name of one line, with no space at either end")
    for kind in (RULE, TAG):
        if any(each.id == name for each in entries_of(root, kind)):
            raise PlaybookError(f"there is already a {kind.noun} called {shorten(name)}")


def renamed(
    analysis: Analysis, unsaved: Mapping[Path, str], kind: Kind, old: str, new: str
) -> dict[Path, str]:
    """Return the new text of each file, or raise PlaybookError sooner than change a decision."""
    root = analysis.document.root if analysis.document else None
    entry = next((x for x in entries_of(root, kind) if x.id == old), None) if root else None
    if root is None or entry is None:
        raise PlaybookError(f"there is no {kind.noun} {shorten(old)} any more")
    if new == old:
        return {}
    check_new_id(root, new)
    if reason := _why_it_must_stay(Index(analysis), entry):
        raise PlaybookError(f"{shorten(old)} cannot be renamed: {reason}")
    texts = {root.source.path: with_value(root, (*entry.steps, kind.id_key), new)}
    for tests in _tests(analysis.project.playbook, unsaved):
        path = tests.source.path
        for steps, node in walk(tests):
            if isinstance(node, Scalar) and node.text == old and _names_one(steps, kind):
                so_far = root_of(path, texts[path]) if path in texts else tests
                texts[path] = with_value(so_far, steps, new)
    return texts


def _why_it_must_stay(index: Index, entry: Entry) -> str | None:
    rollout = entry.node.child("rollout")
    percent = rollout.child("percent") if rollout else None
    if isinstance(percent, Scalar) and percent.text not in ("0", "100"):
        return "its name chooses who is in its roll-out, so others would get it; end that first"
    for query in index.scope.queries.values():
        column = Symbol("column", "rule" if entry.kind is RULE else "tags", query.id)
        is_named = any(index.of(Symbol("string", f"{x}{entry.id}{x}")) for x in "'\"")
        is_listed = any(
            each.items and entry.id in each.items.constants
            for each in index.scope.definitions.values()
        )
        if query.origin == "decisions" and index.of(column) and (is_named or is_listed):
            return "a condition looks for it in past decisions, which keep the name that it has now"
    return None


def _tests(playbook: Path, unsaved: Mapping[Path, str]) -> Iterator[Node]:
    files = Files(unsaved)
    saved = tests_of(playbook)
    for path in dict.fromkeys([*saved, *filter(is_test_file, unsaved)]):
        try:
            root = root_of(path, files.read(path).text)
        except UnreadableError as error:
            raise PlaybookError(f"{path.name}: {error}") from None
        if playbook_of(path, root, files).resolve() == playbook.resolve():
            yield root


def _names_one(steps: KeyPath, kind: Kind) -> bool:
    match steps[2:] if steps[:1] == ("tests",) else steps:
        case (
            ("expect", "rule")
            | ("expect", "shadow_matches" | "undecided_shadow_rules", _)
            | ("decisions", _, "rule")
        ):
            return kind is RULE
        case ("expect", "tags", _) | ("decisions", _, "tags", _):
            return kind is TAG
        case ("expect", "assumed_rules", _):
            return True
    return False
