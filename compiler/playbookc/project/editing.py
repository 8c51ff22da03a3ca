"""Changes users' files in place, keeping their byte-order mark and line ends."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from playbook_compiler import Diagnostic
from playbook_runtime.files import write_atomically


class Edit(NamedTuple):
    """Text to put in place of a range of characters."""

    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits to the original text. One that overlaps an earlier one is dropped."""
    pieces, done = [], 0
    for edit in sorted(set(edits)):
        if edit.start >= done:
            pieces += [text[done : edit.start], edit.text]
            done = edit.end
    return "".join([*pieces, text[done:]])


def rewrite(path: Path, text: str) -> None:
    """Replace a file's text atomically, and keep its byte-order mark."""
    with open(path, "rb") as file:
        encoding = "utf-8-sig" if file.read(3) == BOM_UTF8 else "utf-8"
    write_atomically(path, text.encode(encoding), public=True)


def apply_safe_fixes(diagnostics: Iterable[Diagnostic]) -> int:
    """Apply the fixes that cannot change what was meant, and return how many there were."""
    edits: dict[tuple[str, str], set[Edit]] = {}
    for each in diagnostics:
        if each.fix is not None and each.fix.safe:
            edit = Edit(each.place.start, each.place.end, each.fix.replacement)
            edits.setdefault((each.path, each.place.source.text), set()).add(edit)
    for (path, text), found in edits.items():
        rewrite(Path(path), apply_edits(text, found))
    return sum(map(len, edits.values()))
