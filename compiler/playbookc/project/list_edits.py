"""Adds and removes the entries of a list, in the form that it has, and makes new lists."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.checker.definitions import name_problem
from playbook_compiler.checker.imports import MAX_ENTRIES
from playbook_compiler.checker.list_files import form_of, read_entries
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.source import Source
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.project.document_edits import root_of, with_items, with_value, without
from playbookc.project.document_layout import newline_of
from playbookc.project.editing import Edit, apply_edits
from playbookc.project.named_lists import NamedList

_LINE_BREAK = re.compile(r"\r\n?|\n")
_REST_OF_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n)?")


class Added(NamedTuple):
    """The new text of a list's file, the entries that are new, and those that were there."""

    text: str
    new: list[str]
    repeated: list[str]


def typed_entries(typed: str) -> list[str]:
    """Return what was typed or pasted, an entry a line."""
    lines = (line.lstrip("\ufeff").strip() for line in _LINE_BREAK.split(typed))
    return [line for line in lines if line]


def comma_remark(entries: Sequence[str]) -> str:
    """Say so if an entry looks like several. It is not split, as a phrase may have a comma."""
    joined = next((each for each in entries if re.search(r"\D[,;\t]|[,;\t]\D", each)), None)
    if joined is None:
        return ""
    return (
        f"{shorten(joined)} is one entry, and matches only as a whole. "
        "If you mean several, give each a line of its own."
    )


def with_entries(
    named: NamedList, text: str, old: Sequence[tree.Scalar], entries: Sequence[str]
) -> Added:
    """Add those of these entries that are not among the `old`. `text` is that of `named.path`."""
    assert named.path is not None
    new, repeated = _sorted_out(entries, {each.text for each in old})
    if not new:
        return Added(text, new, repeated)
    if named.has_own_file:
        return Added(_with_lines(Source(named.path, text), old, new), new, repeated)
    values = _typed_like(new, [tree.resolve(each.data()) for each in old])
    root = root_of(named.path, text)
    return Added(with_items(root, ("definitions", named.name), values), new, repeated)


def without_entry(named: NamedList, text: str, old: Sequence[tree.Scalar], entry: str) -> str:
    """Remove an entry, as often as it is among the `old`. `text` is that of `named.path`."""
    assert named.path is not None
    if isinstance(named.written, tree.Sequence):
        for position, item in reversed(list(enumerate(named.written.items))):
            if isinstance(item, tree.Scalar) and item.text == entry:
                text = without(root_of(named.path, text), ("definitions", named.name, position))
        return text
    source, edits = Source(named.path, text), []
    for position in (n for n, each in enumerate(old) if each.text == entry):
        found = old[position]
        start = max(text.rfind("\n", 0, found.start), text.rfind("\r", 0, found.start)) + 1
        line = _REST_OF_LINE.match(text, start)
        assert line is not None
        near = old[max(0, position - 1) : position + 2]
        if any(start <= x.start < line.end() and x.text != entry for x in near):  # of a hosts file
            edits.append(Edit(len(text[: found.start].rstrip()), found.end, ""))
        else:
            edits.append(Edit(start, line.end(), ""))
    return _checked(source, apply_edits(text, edits), [x.text for x in old if x.text != entry])


def with_new_list(
    root: tree.Node,
    name: str,
    entries: Sequence[str],
    taken: Collection[str],
    exists: Callable[[Path], bool],
) -> dict[Path, str]:
    """Return the texts of a playbook with one more list, and of that list's new file."""
    if problem := name_problem(name):
        raise PlaybookError(f"the list needs {'another' if name else 'a'} name: {problem}")
    if name in taken:
        raise PlaybookError(f"{shorten(name)} already names something else in this playbook")
    if not entries:
        raise PlaybookError("a list needs at least one entry")
    playbook, new = root.source.path, list(dict.fromkeys(entries))
    stem, number = name, 1
    while any(exists(playbook.parent / "lists" / f"{stem}{x}") for x in (".txt", ".csv")):
        number += 1
        stem = f"{name}_{number}"

    def made(file: str, heading: str) -> dict[Path, str]:
        path = playbook.parent / file
        text = _with_lines(Source(path, heading), [], new)
        return {playbook: with_value(root, ("lists", name), file), path: text}

    with suppress(PlaybookError):
        return made(f"lists/{stem}.txt", "")
    return made(f"lists/{stem}.csv", "entry\n")  # which can hold any text, in quotes


def _sorted_out(entries: Sequence[str], known: set[str]) -> tuple[list[str], list[str]]:
    new, repeated = list[str](), list[str]()
    for entry in entries:
        (repeated if entry in known else new).append(entry)
        known.add(entry)
    return new, repeated


def _typed_like(entries: Sequence[str], old: Sequence[Any]) -> list[str]:
    """In a playbook `1` and `"1"` differ, and one list cannot hold both."""
    kinds = {type(each) for each in old if each is not None}
    if not kinds or str in kinds:
        return list(entries)
    wanted, words = ({bool}, "`true` or `false`") if bool in kinds else ({int, float}, "numbers")
    for entry in entries:
        if type(tree.Unquoted(entry).resolve()) not in wanted:
            raise PlaybookError(f"this list holds {words}, so it cannot hold {shorten(entry)}")
    return [tree.Unquoted(each) for each in entries]


def _with_lines(source: Source, old: Sequence[tree.Scalar], new: Sequence[str]) -> str:
    text, form, newline = source.text, form_of(source), newline_of(source.text)
    if len(old) + len(new) > MAX_ENTRIES:
        raise PlaybookError(f"a list can hold at most {MAX_ENTRIES:,} entries")
    if any("\0" in each for each in new):
        raise PlaybookError("an entry cannot hold the character U+0000")
    if form == "hosts":
        address = source.line(old[-1].place.line).split()[:-1][:1] if old else []
        lines = [" ".join([*address, each]) for each in new]
    elif form == "plain":
        lines = list(new)
    else:
        lines = [x if re.fullmatch(r"[\w.@]+[\w.@-]*", x) else _cell(x) for x in new]
        if form == "mastodon":
            others = "," * (text.lstrip().partition(newline)[0].count(",") - 1)
            lines = [f"{each},suspend{others}" for each in lines]
        elif not text.strip():
            lines.insert(0, "entry")
    is_open = text and not text.endswith(("\n", "\r"))
    longer = text + newline + newline.join(lines) if is_open else text + newline.join([*lines, ""])
    return _checked(source, longer, [*(each.text for each in old), *new])


def _cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _checked(source: Source, text: str, wanted: list[str]) -> str:
    """Return a list file's new text, if the compiler reads just these entries from it."""
    report = Report()
    found = read_entries(Source(source.path, text), report)
    advice = "; a new list of its own can hold any text" if form_of(source) == "plain" else ""
    if found is None:
        raise PlaybookError(f"nothing was changed, as {report.sorted()[0].message}{advice}")
    read = [each.text for each in found]
    if read != wanted:
        odd = next(iter(set(wanted) - set(read) or set(read) - set(wanted)), "an entry")
        raise PlaybookError(
            f"nothing was changed, as {source.path.name} would misread {shorten(odd)}{advice}"
        )
    return text
