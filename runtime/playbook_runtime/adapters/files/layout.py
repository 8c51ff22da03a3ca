"""Finding the table among a file's rows: below titles and notes, and above a totals row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.amounts import CURRENCY, read_amount
from playbook_runtime.adapters.files.dates import read_time
from playbook_runtime.adapters.files.options import FileOptions, TotalsRow, setting
from playbook_runtime.errors import shorten
from playbook_runtime.files import StrPath

HEAD = 40  # rows, among which the header is looked for
MOST_NOTES = 5  # below a totals row
TOTAL = (
    r"(?i)(grand |overall )?(totals?|sum|summe|gesamt|gesamtsumme|totaal|totale|合計|合计)"
    r"( général| general| \([^()]*\))? ?:?"
)
_TOTAL = re.compile(TOTAL)
_UNIT = rf"[(\[]?({CURRENCY.pattern}|[%-]|m?s|sec|min|h|days?|[kcm]?m|k?g|pcs|[kKMG]B)[)\]]?"


class Header(NamedTuple):
    """A file's column names, unpadded. `plain` is a UTF-8 file that starts with a tidy header.

    `doubt` says so if the names look like a row of data.
    """

    names: list[str]
    delimiter: str = ","
    plain: bool = False
    doubt: str | None = None


class Record(NamedTuple):
    """A row and the line it starts on. It has a cell for each name, or else a problem."""

    line: int
    cells: list[Any]
    problem: str | None = None


def header_at(head: Sequence[Record]) -> int:
    """Return the place of the header among the first rows."""
    rows = [[cell.strip() for cell in record.cells] for record in head]
    for at in reversed(range(1, len(rows))):
        above, row, below = rows[:at], rows[at], rows[at + 1 :]
        if all(_is_note(each, row) for each in above) and _heads(row, below):
            return at
    return 0


def read_header(path: StrPath, head: Sequence[Record], options: FileOptions) -> Header:
    """Return the names in the first of these rows, or those in the settings."""
    if options.columns:
        return Header(list(options.columns))
    if not head:
        raise ValueError("has no header; its first line should name the columns")
    line, cells, problem = head[0]
    if problem:
        raise ValueError(f"line {line} {problem}")
    names, doubt = [cell.strip() for cell in cells], None
    if len(names) > 2 and not any(names[1:]):
        raise ValueError(f"line {line} looks like a title; {setting(path, 'header_line = N')}")
    if _looks_like_data(names, [record.cells for record in head[1:]]):
        example = ", ".join(f'"name{n}"' for n in range(1, min(len(names), 3) + 1))
        if len(names) > 3:
            example += ", ..."
        advice = setting(path, f"columns = [{example}]")
        doubt = f"the first row looks like data, not a header; to name the columns, {advice}"
    try:
        check_distinct(names)
    except ValueError as error:
        raise ValueError(doubt or error) from None
    return Header(names, doubt=doubt)


def starts_with_units(rows: Sequence[Record]) -> bool:
    """Say whether the first row holds only units, such as `USD`, above columns of numbers."""
    units = {
        at: cell.strip() for at, cell in enumerate(rows[0].cells if rows else ()) if cell.strip()
    }
    return (
        bool(units)
        and len(units) < len(rows[0].cells)
        and all(re.fullmatch(_UNIT, unit) for unit in units.values())
        and all(
            any(read_amount("".join(row.cells[at : at + 1])) for row in rows[1:]) for at in units
        )
    )


def check_distinct(names: Iterable[str]) -> None:
    """Raise ValueError if two columns have one name, in any letter case or padding."""
    seen = set()
    for name in names:
        if (key := name.strip().lower()) and key in seen:
            raise ValueError(f"has the column {shorten(name)} twice")
        seen.add(key)


def without_totals(
    path: StrPath, records: Iterable[Record], totals_row: TotalsRow
) -> Iterator[Record]:
    """Leave out the totals at the end, and any notes below them, if `totals_row` says so.

    A shop may be called Total. So with no setting, a last row that may hold totals is a problem.
    """
    if totals_row is False:
        yield from records
        return
    totals: list[Record] = []  # rows that may turn out to be the last
    notes: list[Record] = []
    for number, record in enumerate(records):
        is_labelled = bool(number or totals_row) and may_be_totals(record.cells)
        if totals and not notes and is_labelled and totals_row is not True:
            totals.append(record)
        elif totals and len(notes) < MOST_NOTES and _is_footnote(record, totals[-1]):
            notes.append(record)
        else:
            if totals:
                yield from totals + notes
                totals, notes = [], []
            if is_labelled or totals_row is True:
                totals = [record]
            else:
                yield record
    # One word in a row of full width is as likely an id whose other cells are empty.
    may_be_data = any(
        len(note.cells) >= len(totals[-1].cells) and " " not in "".join(note.cells).strip()
        for note in notes
    )
    if totals_row is True:
        if may_be_data:
            yield from totals + notes[:-1]
    elif totals_row is None or may_be_data:
        advice = setting(path, 'totals_row = "labelled"', "totals_row = false")
        problem = f"may be a row of totals; to drop it or keep it, {advice}"
        if may_be_data:
            advice = setting(path, "totals_row = false")
            problem = f"may be a row of totals, above what may be data; remove it, or {advice}"
        yield from (Record(row.line, [], problem) for row in totals)
        yield from notes


def may_be_totals(cells: list[str]) -> bool:
    """Say whether a row starts with a word such as `Total`. Alone in its row, that is a word."""
    label = next(filter(None, cells), "").strip()
    return _TOTAL.fullmatch(label) is not None and (len(cells) > 1 or not label.isalpha())


def _is_footnote(record: Record, above: Record) -> bool:
    is_shorter = len(record.cells) < len(above.cells) or _filled(above.cells) > 1
    return _filled(record.cells) == 1 and is_shorter and may_be_totals(above.cells)


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _reach(row: Sequence[str]) -> int:
    return max((at for at, cell in enumerate(row, 1) if cell), default=0)


def _is_note(row: list[str], header: list[str]) -> bool:
    if row and row[0].startswith("#") and (":" in row[0] or len(row) != len(header)):
        return True
    # A data frame gives its first column no name.
    is_whole = len(row) == len(header) > 1 and all(row[1 : _reach(header)]) and any(row[1:])
    return _filled(row) < _filled(header) and not is_whole


def _heads(row: list[str], below: list[list[str]]) -> bool:
    fitting = sum(_reach(each) <= len(row) and len(each) >= _reach(row) for each in below)
    is_names = not any(_kind(cell) and not _is_year(cell) for cell in row)
    return is_names and any(row) and 2 * fitting >= len(below)


def _looks_like_data(names: list[str], below: list[list[str]]) -> bool:
    values = [name for name in names if _kind(name)]
    is_numbered = len(values) > 2 and values in (
        [str(n) for n in range(start, start + len(values))] for start in (0, 1)
    )
    if not values or is_numbered or (len(values) > 1 and all(map(_is_year, values))):
        return False
    for at, name in enumerate(names):
        kinds = {_kind(row[at].strip()) for row in below if at < len(row) and row[at].strip()}
        if name and kinds and _kind(name) not in kinds:
            return False
    return True


def _kind(cell: str) -> str | None:
    return "time" if read_time(cell) else "number" if read_amount(cell) else None


def _is_year(cell: str) -> bool:
    return re.fullmatch(r"(19|20)[0-9]{2}", cell) is not None
