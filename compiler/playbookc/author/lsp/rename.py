"""Renames a label or a definition, or refuses with the reason."""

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
from playbook_compiler.project import is_playbook, is_shared
from playbook_compiler.source import Files
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.symbols import Index, Mention, Symbol, walk, whole
from playbookc.author.testing.discovery import is_test_file, playbook_of, tests_of
from playbookc.project.editing import Edit, apply_edits
from playbookc.project.workspace import analyse_playbook, importers_of


def prepare_rename(editor: Editor, path: Path, params: types.PrepareRenameParams) -> types.Range:
    """Return the range of the name that would be renamed."""
    return editor.range(_target(editor, path, params.position).place)


def rename(editor: Editor, path: Path, params: types.RenameParams) -> types.WorkspaceEdit:
    """Return the edits for every use. Raises PlaybookError sooner than do half the job."""
    symbol, name = _target(editor, path, params.position).symbol, params.new_name
    if name == symbol.name:
        return types.WorkspaceEdit(changes={})
    declared = editor.index(path).declaration(symbol)
    assert declared is not None
    # A name from an imported file is renamed in every playbook that imports that file.
    home = declared.source.path
    if is_playbook(home):
        indexes = [editor.index(path)]
    else:
        indexes = [Index(each) for each in importers_of(home, editor.unsaved).values()]
    found: dict[Path, dict[int, Mention]] = {}
    for index in indexes:
        if problem := _problem(index, symbol, name):
            raise PlaybookError(f"{shorten(name)} cannot be the new name: {problem}")
        for each in index.of(symbol):
            found.setdefault(each.place.source.path, {})[each.place.start] = each
    mentions = {file: [at[start] for start in sorted(at)] for file, at in found.items()}
    _refuse_new_errors(editor, indexes, mentions, name)
    for index in indexes:
        named = index.scope.definitions.get(symbol.name)
        if symbol.kind == "label" or isinstance(named and named.body, Signals):
            for tests in _tests_files(editor, index.analysis.project.playbook):
                mentions[tests] = _in_tests(Files(editor.unsaved), tests, symbol)
    return types.WorkspaceEdit(
        changes={
            editor.uri(file): [
                types.TextEdit(editor.range(each.place), _spelt(name, each)) for each in found
            ]
            for file, found in mentions.items()
            if found
        }
    )


def _target(editor: Editor, path: Path, position: types.Position) -> Mention:
    if is_shared(path) and not importers_of(path, editor.unsaved):
        raise PlaybookError("mend this file's syntax, and import it in some playbook, first")
    if is_playbook(path) and editor.analysis(path).scope is None:
        raise PlaybookError("mend this file's syntax first, so that no use of the name is missed")
    index = editor.index(path)
    mention = index.at(editor.offset(path, position))
    if mention is None or mention.symbol.kind not in ("label", "definition"):
        raise PlaybookError("only labels and definitions can be renamed")
    if index.declaration(mention.symbol) is None:
        raise PlaybookError(f"there is no label {shorten(mention.symbol.name)}")
    return mention


def _problem(index: Index, symbol: Symbol, name: str) -> str | None:
    if index.declaration(symbol._replace(name=name)):
        return f"there is already a {symbol.kind} of that name"
    if symbol.kind == "label":
        is_id = name and name == name.strip() and name.isprintable()
        return None if is_id else "write one line, with no space at either end"
    if name in index.scope.queries:
        return "it is the id of a query"
    if index.of(Symbol("unknown", name)):
        return "a condition already uses that word, and would change its meaning"
    return name_problem(name)


def _refuse_new_errors(
    editor: Editor, indexes: list[Index], mentions: dict[Path, list[Mention]], name: str
) -> None:
    texts = editor.unsaved
    for file, found in mentions.items():
        edits = [Edit(each.place.start, each.place.end, _spelt(name, each)) for each in found]
        texts[file] = apply_edits(found[0].place.source.text, edits)
    for path in (index.analysis.project.playbook for index in indexes):
        known = Counter(d.code for d in analyse_playbook(path, editor.unsaved, "none").diagnostics)
        for new in analyse_playbook(path, texts, "none").diagnostics:
            known[new.code] -= 1
            if new.severity == "error" and known[new.code] < 0:
                where = f"line {new.line} of {Path(new.path).name}"
                raise PlaybookError(f"that name would break {where}: {new.message}")


def _tests_files(editor: Editor, playbook: Path) -> list[Path]:
    never_saved = [path for path in editor.buffers if is_test_file(path) and not path.exists()]
    files = Files(editor.unsaved)
    return tests_of(playbook) + [p for p in never_saved if playbook_of(p, None, files) == playbook]


def _in_tests(files: Files, path: Path, symbol: Symbol) -> list[Mention]:
    report = Report()
    source = report.read(files, path)
    root = read_document(source, report) if source else None
    if root is None:
        raise PlaybookError(f"mend {path.name} first: {report.sorted()[-1].message}")
    if symbol.kind == "definition":
        scores = [
            x for at, x in walk(root) if at[-2:] == ("expect", "scores") and isinstance(x, Mapping)
        ]
        keys = {x.keys[symbol.name] for x in scores if symbol.name in x.keys}
        return [whole(symbol, key) for key in keys]
    uses = {
        node.start: whole(symbol, node)
        for at, node in walk(root)
        if isinstance(node, Scalar) and node.text.strip() == symbol.name
        if at[-2:] == ("expect", "label") or (at[-1:] == ("verdict",) and "replies" in at)
    }
    return list(uses.values())


def _spelt(name: str, mention: Mention) -> str:
    """Return a name as it must be typed in the place of a mention."""
    if mention.scalar.style or mention.symbol.kind == "definition":
        return mention.scalar.escape(name)
    is_plain = re.fullmatch(r"(?i)(?!(null|true|false)$)[^\W\d][\w-]*", name)
    return name if is_plain else json.dumps(name, ensure_ascii=False)
