"""Makes broken YAML or JSON readable by blanking lines. Every other character keeps its offset."""

import re
from collections.abc import Iterator
from itertools import islice

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Node
from playbook_compiler.source import Source

_MAX_BLANKED = 8
_MAX_SUSPECTS = 8
_NEAR = 3


def without_broken_lines(source: Source) -> str:
    """Return the text, with the lines that stop it from parsing turned to spaces."""
    fault = _fault(source)
    for _ in range(_MAX_BLANKED):
        if fault is None:
            break
        best, reached = None, fault
        for text in islice(_attempts(source, fault), 2 * _MAX_SUSPECTS):
            attempt = Source(source.path, text)
            if (next_fault := _fault(attempt)) is None:
                return text
            if next_fault > reached:
                best, reached = attempt, next_fault
        if best is None:
            break
        source, fault = best, reached
    return source.text


def mended_root(source: Source) -> Node | None:
    """Return the document, less the lines that stop it from parsing."""
    return read_document(source, Report()) or read_document(
        Source(source.path, without_broken_lines(source)), Report()
    )


def _fault(source: Source) -> int | None:
    """Return the line at which parsing stops."""
    report = Report()
    return None if read_document(source, report) else report.sorted()[-1].line


def _attempts(source: Source, fault: int) -> Iterator[str]:
    # A parser stops at or just after the faulty line, unless that line left something open.
    numbers = [number for number in range(fault, 0, -1) if source.line(number).strip()]
    unclosed = (number for number in numbers[_NEAR:] if _is_unbalanced(source.line(number)))
    for number in (*numbers[:_NEAR], *unclosed):
        start, width = source.offset(number, 1), len(source.line(number))
        before, rest = source.text[:start], " " * width + source.text[start + width :]
        yield before + rest
        if source.path.suffix.lower() == ".json":
            yield re.sub(r",(\s*)\Z", r" \1", before) + rest


def _is_unbalanced(line: str) -> bool:
    opened, closed = (sum(map(line.count, brackets)) for brackets in ("[{", "]}"))
    return opened != closed or any(line.count(quote) % 2 for quote in "'\"")
