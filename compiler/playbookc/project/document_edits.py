"""Changes one thing in a YAML or JSON document, and leaves every other character as it is.

Each function takes a document's root and returns its new text. That is read again, and refused
with a PlaybookError unless it holds just what was asked for. A path is a list of keys and indexes.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.source import Source
from playbook_runtime.errors import PlaybookError
from playbookc.project import yaml_text
from playbookc.project.document_layout import Entry, Layout, Written, newline_of
from playbookc.project.editing import Edit, apply_edits

Steps = Sequence[str | int]
_Ways = Iterator[list[Edit]]  # of making one change, the neatest first

_ABSENT = object()
_ANCHOR = re.compile(r" +&[\w-]+")


def root_of(path: Path, text: str) -> tree.Node:
    """Read a document in order to edit it."""
    report = Report()
    root = read_document(Source(path, text), report)
    for fault in report.sorted():
        raise PlaybookError(f"mend line {fault.place.line} of {path.name} first: {fault.message}")
    assert root is not None
    return root


def with_value(root: tree.Node, path: Steps, value: Any) -> str:
    """Set or add a key, or set an item. Mappings that are missing on the way are made."""
    return _edited(root, path, lambda _: value, lambda layout: _set(layout, path, value))


def without(root: tree.Node, path: Steps) -> str:
    """Remove a key or an item, if it is there, with the comments on its lines.

    Those right above an item go too, unless another item follows at once: they may head both.
    """
    if root.at(*path) is root.at(*path[:-1]):
        return root.source.text
    return _edited(root, path, lambda _: _ABSENT, lambda layout: _remove(layout, path))


def with_item(root: tree.Node, path: Steps, value: Any) -> str:
    """Add an item at the end of a list, which is made if it is missing."""
    return with_items(root, path, [value])


def with_items(root: tree.Node, path: Steps, values: Sequence[Any]) -> str:
    """Add several items at the end of a list."""

    def longer(old: Any) -> list[Any]:
        if not isinstance(old, list | None):
            raise _refusal(root, path, "it is not a list")
        return [*(old or ()), *values]

    def ways(layout: Layout) -> _Ways:
        found = _follow(layout, path)
        if len(found) == len(path) and (old := found[-1].value).entries:
            is_one_line = old.entries[-1].value.is_flow
            yield _append(layout, old, list(values), levels=0 if is_one_line else 1)
        else:
            yield from _set(layout, path, list(values), levels=2)

    return _edited(root, path, longer, ways)


def with_item_moved(root: tree.Node, path: Steps, old: int, new: int) -> str:
    """Move a list's item, and its comments, so that its index becomes `new`."""

    def moved(items: Any) -> list[Any]:
        if not isinstance(items, list) or not (0 <= old < len(items) and 0 <= new < len(items)):
            raise _refusal(root, path, "there is no such item")
        others = items[:old] + items[old + 1 :]
        return [*others[:new], items[old], *others[new:]]

    def ways(layout: Layout) -> _Ways:
        holder = _reach(layout, path)
        if holder is None or holder.kind != "sequence":
            return
        places = [_movable(layout, holder, entry) for entry in holder.entries]
        if len({len(each) for each in places}) > 1:  # some share a line, so comments stay put
            places = [each[:1] for each in places]
        yield [
            Edit(*here, layout.text[slice(*there)])
            for target, source in zip(places, moved(places), strict=True)
            for here, there in zip(target, source, strict=True)
        ]

    return _edited(root, path, moved, ways)


def _edited(
    root: tree.Node, path: Steps, change: Callable[[Any], Any], ways: Callable[[Layout], _Ways]
) -> str:
    """Return the first way of making a change that reads back as it should."""
    source, before = root.source, root.data()
    root_of(source.path, source.text)  # a repeated key leaves it unclear what is meant
    try:
        expected = _comparable(_changed(before, path, change))
    except LookupError:
        raise _refusal(root, path, "there is no such place") from None
    if expected == _comparable(before):
        return source.text
    layout = _with_final_newline(source)
    for edits in ways(layout):
        text = apply_edits(layout.text, edits)
        had_none = source.text and layout.text != source.text
        for each in [text.removesuffix(layout.newline), text] if had_none else [text]:
            report = Report()
            after = read_document(Source(source.path, each), report)
            if after and not report.sorted() and _comparable(after.data()) == expected:
                return each
    why = "that would change something else too; if it is shared by an alias or `<<`, write it out"
    raise _refusal(root, path, why)


def _refusal(root: tree.Node, path: Steps, why: str) -> PlaybookError:
    name = next((step for step in reversed(path) if isinstance(step, str)), "it")
    where = f"line {root.key_place(*path).line} of {root.source.path.name}"
    return PlaybookError(f"cannot change `{name}` at {where}: {why}")


def _changed(data: Any, path: Steps, change: Callable[[Any], Any]) -> Any:
    if not path:
        return change(data)
    step, rest = path[0], path[1:]
    if isinstance(step, str) and isinstance(data, dict | None):
        keyed = dict(data or {})
        keyed[step] = _changed(keyed.get(step), rest, change)
        return {key: value for key, value in keyed.items() if value is not _ABSENT}
    if isinstance(step, int) and isinstance(data, list) and step >= 0:
        items = list(data)
        items[step] = _changed(items[step], rest, change)
        return [item for item in items if item is not _ABSENT]
    raise LookupError(step)


def _comparable(data: Any) -> Any:
    """Return data in a form in which `1`, `true` and `"1"` all differ."""
    if isinstance(data, dict):
        return {str(key): _comparable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_comparable(item) for item in data]
    if isinstance(data, date):
        return data.isoformat()
    value = data.resolve() if isinstance(data, tree.Unquoted) else data
    return value if isinstance(value, str | None) else (repr(value),)


def _with_final_newline(source: Source) -> Layout:
    """With a line break after every line, the last needs no care of its own."""
    layout, text = Layout(source), source.text
    if not text or text.endswith(("\n", "\r")):
        return layout
    last = layout.last
    if last and last.is_block_text and not last.text.endswith("\n"):  # it must not gain one
        after = re.sub(r"^(\d?)[+-]?", r"\1-", text[last.start + 1 :])
        text = text[: last.start + 1] + after
    return Layout(Source(source.path, text + newline_of(text)))


def _follow(layout: Layout, path: Steps) -> list[Entry]:
    """Return the entries along a path, as far as they are written out."""
    found, value = list[Entry](), layout.root
    for step in path:
        if value is None or (entry := value.entry(step)) is None:
            break
        found.append(entry)
        value = entry.value
    return found


def _reach(layout: Layout, path: Steps) -> Written | None:
    found = _follow(layout, path)
    if len(found) < len(path):
        return None
    return found[-1].value if found else layout.root


def _lines(layout: Layout, lines: Iterable[str], column: int) -> str:
    return "".join(layout.newline + (" " * column + line if line else "") for line in lines)


def _set(layout: Layout, path: Steps, value: Any, levels: int = 0) -> _Ways:
    found = _follow(layout, path)
    for step in reversed(path[len(found) :]):
        value, levels = {step: value}, levels + 1
    holder = found[-1].value if found else layout.root
    if holder is None:
        lines, end = yaml_text.block(value, levels - 1), len(layout.text)
        yield [Edit(end, end, "".join(line + layout.newline for line in lines))]
    elif len(found) < len(path) and holder.kind == "mapping" and (holder.entries or not found):
        yield _append(layout, holder, value, levels - 1)
    elif found:
        parent = _reach(layout, path[: len(found) - 1])
        in_brackets = parent is not None and parent.is_flow
        if isinstance(value, str) and holder.kind == "scalar" and not layout.is_json:
            yield from _reword(layout, found[-1], value, in_brackets)
        if not in_brackets and yaml_text.is_spread(value, levels):
            yield _replace(layout, found[-1], "", yaml_text.block(value, levels - 1))
        words = yaml_text.inline(value, in_brackets=in_brackets, as_json=layout.is_json)
        yield _replace(layout, found[-1], words)


def _replace(layout: Layout, entry: Entry, words: str, lines: Sequence[str] = ()) -> list[Edit]:
    """Put `words` in place of an entry's value, and `lines` below them."""
    old, text = entry.value, layout.text
    start, end, comment = max(old.start, entry.mark), entry.end, ""
    if old.is_block_text:
        comment = re.sub(r"^\S+", "", text[start : layout.line_end(start)])
    elif old.entries and not old.is_flow and layout.begins_line(start):
        # What follows the key stays on its line: an anchor before the words, a comment after.
        anchor = _ANCHOR.match(text, entry.mark)
        start = anchor.end() if anchor else entry.mark
        comment, end = text[start : layout.line_end(start)], layout.line_end(end)
    if not words:
        start = len(text[:start].rstrip())
        start = start if "#" not in text[entry.mark : start] else old.start
    elif (start == end or start != old.start) and not text[start - 1].isspace():
        words = f" {words}"
    if lines:
        comment, end = comment + text[end : layout.line_end(end)], layout.line_end(end)
    below = _lines(layout, lines, layout.column(entry.start) + 2)
    return [Edit(start, end, words + comment + below)]


def _reword(layout: Layout, entry: Entry, new: str, in_brackets: bool) -> _Ways:
    """Change a text in the style that it has, and if possible only the words that differ."""
    old = entry.value
    if isinstance(new, tree.Unquoted) or not new.replace("\n", "").isprintable():
        return
    scalar = tree.Scalar(Source(Path(), layout.text), old.start, old.end, old.text, old.style)
    was, now = old.text.removesuffix("\n"), new.removesuffix("\n")
    if was.strip() and (old.style or yaml_text.can_be_bare(new, in_brackets)):
        # White space has no place of its own, so what is replaced must begin and end with a word.
        head = max(0, len(_common_start(was, now).rstrip()) - 1)
        same_end = _common_start(was[head + 1 :][::-1], now[head + 1 :][::-1])
        tail = max(0, len(same_end.rstrip()) - 1)
        place = scalar.place_of(head, len(was) - tail)
        edits = [Edit(place.start, place.end, scalar.escape(now[head : len(now) - tail]))]
        if old.is_block_text and (was == old.text) != (now == new):
            header_end = old.start + len(re.split(r"\s", layout.text[old.start : old.end])[0])
            edits.append(Edit(old.start + 1, header_end, "-" if now == new else ""))
        if "\n" not in edits[0].text and "\\n" not in edits[0].text:
            yield edits
    if not in_brackets and now.strip() and (old.is_block_text or "\n" in now):
        header, *lines = yaml_text.block_text(new, old.style)
        yield _replace(layout, entry, header, lines)


def _common_start(one: str, other: str) -> str:
    differences = (n for n, (x, y) in enumerate(zip(one, other, strict=False)) if x != y)
    return one[: next(differences, len(other))]


def _append(layout: Layout, holder: Written, more: Any, levels: int) -> list[Edit]:
    """Add the keys of a mapping, or the items of a list, after those that are there."""
    if not holder.is_flow:
        last = holder.entries[-1]
        lines, end = yaml_text.block(more, levels), layout.comments_below(last)
        return [Edit(end, end, _lines(layout, lines, layout.column(last.start)))]
    each = [{k: v} for k, v in more.items()] if isinstance(more, dict) else [[x] for x in more]
    parts = [yaml_text.inline(one, as_json=layout.is_json)[1:-1] for one in each]
    if not holder.entries:
        return [Edit(holder.start + 1, holder.start + 1, ", ".join(parts))]
    last = holder.entries[-1]
    if not _is_alone(layout, last):
        column = layout.column(holder.entries[0].start)
        return [Edit(last.end, last.end, _filled(layout, parts, layout.column(last.end), column))]
    has_comma = layout.text[layout.next_token(last.end)] == ","
    lines = [f"{part}," for part in parts[:-1]] + [parts[-1] + ("," if has_comma else "")]
    end = layout.line_end(last.end)
    rest = ("" if has_comma else ",") + layout.text[last.end : end]
    return [Edit(last.end, end, rest + _lines(layout, lines, layout.column(last.start)))]


def _filled(layout: Layout, parts: list[str], used: int, column: int) -> str:
    """Return more items for a list in brackets, which go on to a new line when one is full."""
    pieces = []
    for part in parts:
        used += len(part) + 2
        if used > yaml_text.WIDTH > column + len(part):
            pieces.append("," + _lines(layout, [part], column))
            used = column + len(part)
        else:
            pieces.append(f", {part}")
    return "".join(pieces)


def _is_alone(layout: Layout, entry: Entry) -> bool:
    """Tell whether an entry in brackets has its lines to itself, but for a comma and a comment."""
    after = layout.text[entry.end : layout.line_end(entry.end)]
    return layout.begins_line(entry.start) and bool(re.fullmatch(r"\s*,?\s*(#.*)?", after))


def _top(layout: Layout, holder: Written, entry: Entry) -> int:
    """Return where an item's comments start. The last lines of a `|` text are not comments."""
    position = int(entry.step)
    floor = layout.next_line(holder.entries[position - 1].end) if position else 0
    return max(floor, layout.comments_above(entry))


def _movable(layout: Layout, holder: Written, entry: Entry) -> list[tuple[int, int]]:
    """Return the ranges that move with an item. Commas and blank lines stay where they are."""
    if not holder.is_flow:
        start = _top(layout, holder, entry) + layout.column(entry.start)
        return [(min(start, entry.start), layout.comments_below(entry))]
    if not _is_alone(layout, entry):
        return [(entry.start, entry.end)]
    end = layout.line_end(entry.end)
    comment = end - len(re.sub(r"^\s*,", "", layout.text[entry.end : end]))
    above = _top(layout, holder, entry), layout.line_start(entry.start)
    return [(entry.start, entry.end), above, (comment, end)]


def _remove(layout: Layout, path: Steps) -> _Ways:
    found, holder = _follow(layout, path), _reach(layout, path[:-1])
    if holder is None or len(found) < len(path):
        return
    entry, text = found[-1], layout.text
    position = holder.entries.index(entry)
    following = holder.entries[position + 1] if entry is not holder.entries[-1] else None
    if holder.is_flow:
        yield _remove_in_brackets(layout, holder, position)
        return
    start, end = layout.line_start(entry.start), layout.next_line(layout.comments_below(entry))
    is_set_apart = following is None or layout.line_start(following.start) > end
    if holder.kind == "sequence" and is_set_apart:
        start = _top(layout, holder, entry)
    if len(holder.entries) == 1 and len(found) == 1:
        yield [Edit(start, end, ("[]" if holder.kind == "sequence" else "{}") + layout.newline)]
    elif len(holder.entries) == 1:
        empty, parent = "[]" if holder.kind == "sequence" else "{}", found[-2]
        if layout.begins_line(entry.start):
            (emptied,) = _replace(layout, parent, empty)
            at = emptied.start
            yield [Edit(at, at, f" {empty}"), Edit(start, end, "")]
        yield _replace(layout, parent, empty)
    elif layout.begins_line(entry.start):
        # Of the blank lines on both sides, one lot is enough.
        above = len(text[:start].rstrip())
        if position and (following is None or not text[end : layout.line_end(end)].strip()):
            yield [Edit(layout.next_line(above), end, "")]
        elif following is not None and not position:
            yield [Edit(start, layout.line_start(len(text) - len(text[end:].lstrip())), "")]
        yield [Edit(start, end, "")]
    elif following is not None and not text[end : following.start].strip():  # after a dash
        yield [Edit(entry.start, following.start, "")]
    else:
        yield [Edit(len(text[: entry.start].rstrip()), end, layout.newline)]


def _remove_in_brackets(layout: Layout, holder: Written, position: int) -> list[Edit]:
    entry, text, edits = holder.entries[position], layout.text, list[Edit]()
    start, end, comma = entry.start, entry.end, layout.next_token(entry.end)
    if text[comma] == ",":
        end = len(text) - len(text[comma + 1 :].lstrip(" "))
    elif position:
        before = layout.next_token(holder.entries[position - 1].end)
        edits.append(Edit(before, before + 1, ""))
    if _is_alone(layout, entry):
        start, end = layout.line_start(start), layout.next_line(end)
    elif not layout.begins_line(start) and text[end] in "]}#\r\n":
        start = len(text[:start].rstrip(" "))
        end = len(text[:end].rstrip(" "))
    return [*edits, Edit(start, end, "")]
