"""The tables of reports. Each is built once, and laid out by the terminal, Markdown or a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from playbookc.reports.figures import Share, share_text

Tone = Literal["", "good", "warn", "bad"]


@dataclass(frozen=True)
class Cell:
    """Plain text, which every medium escapes for itself. Only a page shows the other fields."""

    text: str
    # `data` comes from outside, and a `message` of ours may quote some
    style: Literal["words", "code", "data", "message", "pill"] = "words"
    tone: Tone = ""
    note: str | Mapping[str, object] = ""  # small print: a text, or values by name
    condition: str = ""  # of the rule that the text names
    flags: Sequence[tuple[Tone, str]] = ()
    bar: float | None = None  # from 0 to 1
    interval: tuple[float, float, float] | None = None  # the share in the text, and its two ends


Row = Sequence[Cell | str | int]


@dataclass(frozen=True)
class Table:
    """Rows under a head. The first `words` columns are set left, and the others right."""

    title: str
    head: Sequence[str]
    rows: Sequence[Row]
    words: int = 1
    marked: int | None = None  # the row that stands out on a page, such as a total

    def cells(self) -> list[list[Cell]]:
        """Return the rows, with each plain text or count as a cell."""
        return [[_cell(entry) for entry in row] for row in self.rows]

    def texts(self) -> list[list[str]]:
        """Return the head and the rows as plain text."""
        return [list(self.head), *([cell.text for cell in row] for row in self.cells())]

    def first(self, count: int) -> "Table":
        """Return the table with at most so many rows."""
        return replace(self, rows=self.rows[:count])

    def without(self, *names: str) -> "Table":
        """Return the table without the columns of these names."""
        kept = [at for at, name in enumerate(self.head) if name not in names]
        rows = [[row[at] for at in kept] for row in self.rows]
        return replace(self, head=[self.head[at] for at in kept], rows=rows)


def share_cell(share: Share | None) -> Cell:
    """Return a share with its interval."""
    ends = (share["value"], share["low"], share["high"]) if share else None
    return Cell(share_text(share), interval=ends)


def _cell(entry: Cell | str | int) -> Cell:
    if isinstance(entry, Cell):
        return entry
    return Cell(entry if isinstance(entry, str) else f"{entry:,}")
