"""Shows how two texts differ, line by line."""

from difflib import SequenceMatcher
from itertools import takewhile

from markupsafe import Markup

from playbookc.reports.figures import counted
from playbookc.reports.pages.rendering import Span, readable

_AROUND = 3  # unchanged lines that are shown beside a change
_MOST_ROWS = 400
_LONGEST = 2_000  # characters of a line
_ROW = Markup('<tr class="{}"><td class="at">{}</td><td class="sign">{}</td><td>{}</td></tr>')
_SIGNS = {"same": "", "removed": "-", "added": "+", "gap": ""}

Row = tuple[str, int | str, str, list[Span]]  # its kind, its number, its text, and what changed


def line_diff(old: str, new: str) -> Markup:
    """Return a table of the lines that were removed and added, with a few around them."""
    rows = _rows(old.split("\n"), new.split("\n"))
    if rows and rows[-1] == ("same", new.count("\n") + 1, "", []):
        rows.pop()  # what follows the last line's end is no line
    if more := sum(kind in ("added", "removed") for kind, *_ in rows[_MOST_ROWS:]):
        rows[_MOST_ROWS:] = [("gap", "", f"and {counted(more, 'more changed line')}", [])]
    cells = [
        _ROW.format(kind, at, _SIGNS[kind], _shown(line.removesuffix("\r"), marked))
        for kind, at, line, marked in rows
    ]
    return Markup('<table class="diff">{}</table>').format(Markup("").join(cells))


def changed_lines(old: str, new: str) -> int:
    """Count the lines that were removed and added."""
    return sum(kind in ("added", "removed") for kind, *_ in _rows(old.split("\n"), new.split("\n")))


def _rows(old: list[str], new: list[str]) -> list[Row]:
    rows: list[Row] = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_AROUND):
        if rows:
            rows.append(("gap", "", "…", []))
        for kind, start, end, new_start, new_end in group:
            was, now = old[start:end], new[new_start:new_end]
            if kind == "equal":
                rows += [("same", at, line, []) for at, line in enumerate(now, new_start + 1)]
                continue
            for name, first, lines, others in (
                ("removed", start, was, now),
                ("added", new_start, now, was),
            ):
                for at, line in enumerate(lines):
                    marked = [_differing(line, others[at])] if len(was) == len(now) else []
                    rows.append((name, first + at + 1, line, marked))
    return rows


def _differing(line: str, other: str) -> Span:
    start = _shared_start(line, other)
    return start, len(line) - _shared_start(line[start:][::-1], other[start:][::-1])


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _shown(line: str, marked: list[Span]) -> Markup:
    """Show a line, or of a very long one, the part in which the change begins."""
    start = max(marked[0][0] - 100, 0) if marked and len(line) > _LONGEST else 0
    part = line[start : start + _LONGEST]
    spans = [(first - start, min(last - start, len(part))) for first, last in marked]
    before, after = "…" if start else "", "…" if line[start + _LONGEST :] else ""
    return Markup("{}{}{}").format(before, readable(part, spans), after)
