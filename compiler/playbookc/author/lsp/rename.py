"""Renames something that a playbook declares, or refuses with the reason."""

import json
import re
from collections import Counter
from pathlib import Path

from lsprotocol import types

from playbook_compiler.checker.definitions import name_problem
from playbook_compiler.checker.scope import Signals
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Mapping, Scalar
from playbook_compiler.documents.validation import KeyPath
from playbook_compiler.project import is_playbook, is_shared
from playbook_compiler.source import Files
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.renamed_inputs import Change, keeping_its_meaning, why_it_must_stay
from playbookc.author.lsp.symbols import Index, Mention, Symbol, walk, whole
from playbookc.author.testing.discovery import tests_of
from playbookc.project.editing import Edit, apply_edits
from playbookc.project.workspace import analyse_playbook, importers_of


def prepare_rename(editor: Editor, path: Path, params: types.PrepareRenameParams) -> types.Range:
    """Return the range of the name that would be renamed."""
    return editor.range(_target(editor, path, params.position).place)


def rename(editor: Editor, path: Path, params: types.RenameParams) -> types.WorkspaceEdit:
    """Return the edits for every use. Raises PlaybookError sooner than do half the job."""
    symbol, name = _target(editor, path, params.position).symbol, params.new_name
    declared = editor.index(path).declaration(symbol)
    assert declared is not None
    if name == (declared.text if symbol.kind == "column" else symbol.name):
        return types.WorkspaceEdit(changes={})
    # A name from an imported file is renamed in every playbook that imports that file.
    home = declared.source.path
    if is_playbook(home):
        if not is_playbook(path):
            raise PlaybookError(f"rename it in {home.name}, which declares it")
        indexes = [editor.index(path)]
    else:
        indexes = [Index(each) for each in importers_of(home, editor.unsaved).values()]
    changes: list[Change] = []
    for index in indexes:
        if problem := _problem(index, symbol, name):
            raise PlaybookError(f"{shorten(name)} cannot be the new name: {problem}")
        if problem := why_it_must_stay(index, symbol):
            raise PlaybookError(f"{shorten(symbol.name)} cannot be renamed: {problem}")
        changes += [(each.place, _spelt(name, each)) for each in index.of(symbol)]
        if symbol.kind in ("input", "column"):
            changes = keeping_its_meaning(index, symbol, name, changes)
    _refuse_new_errors(editor, indexes, _by_file(changes))
    for index in indexes:
        named = index.scope.definitions.get(symbol.name)
        if symbol.kind != "definition" or isinstance(named and named.body, Signals):
            for tests in tests_of(index.analysis.project.playbook, editor.unsaved):
                found = _in_tests(Files(editor.unsaved), tests, symbol)
                changes += [(each.place, _spelt(name, each)) for each in found]
    return types.WorkspaceEdit(
        changes={
            editor.uri(file): [types.TextEdit(editor.range(place), text) for place, text in found]
            for file, found in _by_file(changes).items()
        }
    )


def _by_file(changes: list[Change]) -> dict[Path, list[Change]]:
    """Put changes in order. An alias, or a file that several import, gives one more than once."""
    found: dict[Path, dict[int, Change]] = {}
    for place, text in changes:
        found.setdefault(place.source.path, {})[place.start] = place, text
    return {file: [at[start] for start in sorted(at)] for file, at in found.items()}


def _target(editor: Editor, path: Path, position: types.Position) -> Mention:
    if is_shared(path) and not importers_of(path, editor.unsaved):
        raise PlaybookError("mend this file's syntax, and import it in some playbook, first")
    if is_playbook(path) and editor.analysis(path).scope is None:
        raise PlaybookError("mend this file's syntax first, so that no use of the name is missed")
    index = editor.index(path)
    mention = index.at(editor.offset(path, position))
    if mention is None or not _is_the_playbooks_own(index, mention.symbol):
        raise PlaybookError("only labels, definitions, histories and inputs can be renamed")
    if index.declaration(mention.symbol) is None:
        raise PlaybookError(f"there is no {mention.symbol.kind} {shorten(mention.symbol.name)}")
    return mention


def _is_the_playbooks_own(index: Index, symbol: Symbol) -> bool:
    if symbol.kind == "column":
        return index.rows_called(symbol.within).kind == "input"
    return symbol.kind in ("label", "definition", "history", "input")


def _problem(index: Index, symbol: Symbol, name: str) -> str | None:
    if index.declaration(symbol._replace(name=name)):
        return (
            f"there is already {'an' if symbol.kind == 'input' else 'a'} {symbol.kind} of that name"
        )
    if symbol.kind == "label":
        is_id = name and name == name.strip() and name.isprintable()
        return None if is_id else "write one line, with no space at either end"
    if symbol.kind != "definition" and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        return "write letters, digits and `_`, with no digit first"
    if symbol.kind == "column" or (
        symbol.kind == "input" and symbol.name not in index.scope.queries
    ):
        return None  # it only ever follows a dot
    if name in index.scope.queries:
        return "it is the id of a query"
    if index.of(Symbol("unknown", name)):
        return "a condition already uses that word, and would change its meaning"
    return name_problem(name)


def _refuse_new_errors(
    editor: Editor, indexes: list[Index], changes: dict[Path, list[Change]]
) -> None:
    texts = editor.unsaved
    for file, found in changes.items():
        edits = [Edit(place.start, place.end, text) for place, text in found]
        texts[file] = apply_edits(found[0][0].source.text, edits)
    for path in (index.analysis.project.playbook for index in indexes):
        known = Counter(d.code for d in analyse_playbook(path, editor.unsaved, "none").diagnostics)
        for new in analyse_playbook(path, texts, "none").diagnostics:
            known[new.code] -= 1
            if new.severity == "error" and known[new.code] < 0:
                where = f"line {new.line} of {Path(new.path).name}"
                raise PlaybookError(f"that name would break {where}: {new.message}")


def _in_tests(files: Files, path: Path, symbol: Symbol) -> list[Mention]:
    report = Report()
    source = report.read(files, path)
    root = read_document(source, report) if source else None
    if root is None:
        raise PlaybookError(f"mend {path.name} first: {report.sorted()[-1].message}")
    found = []
    for at, node in walk(root):
        in_a_test = at[2:] if at[:1] == ("tests",) else at
        if isinstance(node, Mapping) and _has_it_as_a_key(in_a_test, symbol):
            spell = str.lower if symbol.kind == "column" else str
            found += [key for key in node.keys.values() if spell(key.text) == symbol.name]
        elif symbol.kind == "label" and isinstance(node, Scalar) and _holds_a_label(in_a_test):
            found += [node] if node.text.strip() == symbol.name else []
    return [whole(symbol, each) for each in found]


def _has_it_as_a_key(at: KeyPath, symbol: Symbol) -> bool:
    if symbol.kind == "column":
        return len(at) == 3 and at[:2] == ("input", symbol.within)
    places = {"definition": ("expect", "scores"), "input": ("input",), "history": ("evidence",)}
    return at == places.get(symbol.kind)


def _holds_a_label(at: KeyPath) -> bool:
    match at:
        case ("expect", "label") | ("replies", *_, "verdict"):
            return True
        case ("decisions", _, "label" | "outcome"):
            return True
    return False


def _spelt(name: str, mention: Mention) -> str:
    """Return a name as it must be typed in the place of a mention."""
    if mention.scalar.style or mention.symbol.kind != "label":
        return mention.scalar.escape(name)
    is_plain = re.fullmatch(r"(?i)(?!(null|true|false)$)[^\W\d][\w-]*", name)
    return name if is_plain else json.dumps(name, ensure_ascii=False)
