"""Comments that silence one warning on one line: `# playbookc: ignore bare-word`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from playbook_compiler.source import Place, Source

_COMMENT = re.compile(
    r"(?<!\S)(?:#|--)[ \t]*playbookc:[ \t]*ignore\b[ \t]*([\w-]*(?:,[ \t]*[\w-]+)*)"
)
_OPENS_BLOCK = re.compile(r"[ -]*(?=[^#]*:\s+(?:&\S+\s+)?[|>][-+0-9]*\s*(?:#|$))")


class Ignore(NamedTuple):
    """A code as typed, which may be empty, and the lines that it covers."""

    code: Place
    lines: range


def find_ignores(source: Source) -> Iterator[Ignore]:
    """Yield each code in each comment. A comment alone on its line covers the next one."""
    if "playbookc:" not in source.text:
        return
    for comment in _COMMENT.finditer(source.text):
        line, column = source.position(comment.start())
        last_line = source.position(len(source.text))[0]
        if not source.line(line)[: column - 1].strip():
            line = min(line + 1, last_line)
        end = line
        # A `>` or `|` block cannot hold a comment, so its first line speaks for all of it.
        if block := _OPENS_BLOCK.match(source.line(line)):
            while end < last_line and not source.line(end + 1)[: block.end() + 1].strip():
                end += 1
        start = comment.start(1)
        spans = [code.span() for code in re.finditer(r"[\w-]+", comment[1])] or [(0, 0)]
        for first, last in spans:
            yield Ignore(Place(source, start + first, start + last), range(line, end + 1))
