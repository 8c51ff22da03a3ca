"""Completion in a tests file, whose names are those of its playbook."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lsprotocol.types import CompletionItemKind as Icon

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Node
from playbook_compiler.documents.validation import KeyPath, fields_of, section_at
from playbook_compiler.pipeline import analyse
from playbook_compiler.source import Files
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.cursor import Cursor
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.lenses import text_at
from playbookc.author.lsp.mending import mended_root
from playbookc.author.lsp.offers import (
    Offer,
    offer_choices,
    offer_keys,
    offer_labels,
    offer_members,
    offer_symbol,
)
from playbookc.author.lsp.symbols import Index, Symbol
from playbookc.author.testing.discovery import playbook_of
from playbookc.author.testing.layout import Tables
from playbookc.author.testing.model import Expect, TestFile
from playbookc.author.testing.suite import entries, items
from playbookc.project.schema_types import read_schema
from playbookc.project.settings import load_settings

_SHORTHAND = [
    Offer("ago", Icon.Property, "How long before the case it was, like `2d`."),
    Offer("times", Icon.Property, "How many such rows there are."),
]
_REPLY = [
    Offer("verdict", Icon.Property, "The label that the model gives."),
    Offer("rationale", Icon.Property, "Its reason."),
    Offer("request_evidence", Icon.Property, "The queries that it asks for."),
]


def offers_in_tests(editor: Editor, path: Path, cursor: Cursor) -> tuple[list[Offer], bool]:
    """Return what may stand at the cursor, and whether those are keys."""
    names = _Names(editor, path)
    # After a dash, the text alone cannot tell a key from an item of a list.
    if cursor.may_be_key and (keys := list(names.keys(cursor))):
        return keys, True
    is_item = cursor.path[-1:] == (0,)
    return list(names.values(cursor.path)) if is_item or not cursor.may_be_key else [], False


class _Names:
    def __init__(self, editor: Editor, path: Path) -> None:
        self._files = Files(editor.unsaved)
        self._root = mended_root(editor.source(path))
        self._playbook = playbook = playbook_of(path, self._root, self._files)
        self._index = Index(
            editor.names(playbook)
            if playbook in editor.buffers
            else analyse(playbook, unsaved=editor.unsaved, proofs="none")
        )

    def keys(self, cursor: Cursor) -> Iterable[Offer]:
        index, queries = self._index, self._index.scope.queries
        match _in_a_test(cursor.path):
            case ("input",):
                inputs = (Symbol("input", name) for name in index.scope.inputs)
                return (offer_symbol(index, each, Icon.Field) for each in inputs)
            case ("input" | "evidence", str(name), 0):
                return self._columns(name)
            case ("evidence",):
                return self._queries()
            case ("decisions", 0):
                stored = (name for name, query in queries.items() if query.origin == "decisions")
                return self._columns(next(stored, ""))
            case ("tables",):
                tables = self._tables()
                return _plain(tables.names if tables else (), Icon.Module)
            case ("tables", str(name), 0):
                tables = self._tables()
                columns = tables.layout.get(name.lower(), {}) if tables else {}
                # With no schema.sql, any key is a column, even the one that is half typed.
                return _plain((x for x in columns if x != cursor.typed.lower()), Icon.Field)
            case ("evidence" | "tables", _) | ("decisions",):
                return [Offer("error", Icon.Property, "Why it fails, in place of rows.")]
            case ("replies", 0):
                return _REPLY
            case ("expect", "scores"):
                return _plain(self._scores(), Icon.Variable)
        return offer_keys(TestFile, cursor.path)

    def values(self, path: KeyPath) -> Iterable[Offer]:
        root = self._index.root
        rules = [x for x in items(root and root.at(*RULES)) if text_at(x, "status") != "off"]
        live = _ids([x for x in rules if text_at(x, "status") != "shadow"], "rule_id")
        tags = _ids(items(root and root.child("tags")), "tag_id")
        match _in_a_test(path):
            case ("expect", "label") | ("replies", 0, "verdict"):
                return offer_labels(self._index)
            case ("decisions", 0, "label" | "outcome"):
                return offer_labels(self._index)
            case ("expect", "rule"):
                return [*live, Offer("none", Icon.Keyword, "No rule may match.")]
            case ("decisions", 0, "rule"):
                return live
            case ("decisions", 0, "route"):
                return offer_choices(fields_of(Expect)["route"].annotation)
            case ("expect", "shadow_matches", 0):
                return _ids(filter(_is_ever_a_shadow, rules), "rule_id")
            case ("expect", "tags", 0) | ("decisions", 0, "tags", 0):
                return tags
            case ("expect", "assumed_rules", 0):
                return live + tags
            case ("expect", "scores", str(name), "signals", 0):
                return _ids(items(self._scores().get(name)), "signal_id")
            case ("replies", 0, "request_evidence", 0):
                return self._queries()
        *owner, key = (path[:-1] if path[-1:] == (0,) else path) or ("",)
        field = fields_of(section_at(TestFile, tuple(owner))).get(str(key))
        return offer_choices(field.annotation) if field else ()

    def _queries(self) -> Iterator[Offer]:
        for query in self._index.scope.queries.values():
            if query.origin != "event":  # whose rows are an input
                yield offer_symbol(self._index, self._index.rows_called(query.id), Icon.Module)

    def _columns(self, name: str) -> Iterator[Offer]:
        if query := self._index.scope.queries.get(name):
            yield from offer_members(self._index, name)
            if query.is_history:
                yield from (each for each in _SHORTHAND if each.label not in query.columns)

    def _scores(self) -> dict[str, Node]:
        roots = filter(None, [self._index.root, *self._index.scope.imported])
        return {key.text: x for root in roots for key, x in entries(root.child("scores"))}

    def _tables(self) -> Tables | None:
        analysis = self._index.analysis
        if analysis.checked is None or analysis.report.has_errors:
            return None
        try:
            dialect = load_settings(self._playbook).dialect
            schema = read_schema(analysis.project, self._files, dialect)
        except PlaybookError:  # which a diagnostic reports
            return None
        tests = items(self._root and self._root.child("tests"))
        given = [tables for test in tests if (tables := test.child("tables"))]
        return Tables(analysis.checked.plan, schema, given, Report())


def _in_a_test(path: KeyPath) -> KeyPath:
    """Return a path from its test. The file's own `input` is like a test's."""
    if path[:2] == ("tests", 0):
        return path[2:]
    return path if path[:1] == ("input",) else ()


def _is_ever_a_shadow(rule: Node) -> bool:
    is_limited = rule.child("expires") or rule.child("rollout")
    return bool(is_limited) or text_at(rule, "status") == "shadow"


def _ids(nodes: Iterable[Node], key: str) -> list[Offer]:
    named = ((text_at(node, key), text_at(node, "description")) for node in nodes)
    return [Offer(name, Icon.Reference, about) for name, about in named if name]


def _plain(names: Iterable[str], icon: Icon) -> Iterator[Offer]:
    return (Offer(name, icon) for name in names)
