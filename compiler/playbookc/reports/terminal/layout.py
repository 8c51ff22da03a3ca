"""Columns of text, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from playbook_runtime.errors import visible
from playbookc.reports.tables import Table


def align(rows: Iterable[Sequence[str | int]], texts: int = 1) -> Iterator[str]:
    """Lay out rows with the first `texts` columns to the left, and the figures to the right."""
    cells = [[f"{c:,}" if isinstance(c, int) else visible(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(
            cell.ljust(width) if index < texts else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()


def indented(rows: Iterable[Sequence[str | int]], texts: int = 1) -> Iterator[str]:
    """As `align`, but set in from the margin."""
    return (f"  {line}" for line in align(rows, texts))


def table_lines(table: Table, margin: str = "  ") -> list[str]:
    """Lay out a table. One with no rows takes no lines."""
    return [margin + line for line in align(table.texts(), table.words)] if table.rows else []


def paragraphs(*blocks: Iterable[str]) -> str:
    """Join blocks of lines, with a blank line between those that have any."""
    return "\n\n".join(filter(None, ("\n".join(map(visible, block)) for block in blocks)))
