"""Reading one sheet of an `.xlsx` workbook, as the rows of text that a CSV file would hold."""

import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from posixpath import basename
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from playbook_runtime.adapters.files.amounts import read_amount
from playbook_runtime.adapters.files.layout import Record
from playbook_runtime.adapters.files.options import FileOptions, setting
from playbook_runtime.adapters.files.spellings import with_one_reading
from playbook_runtime.errors import shorten
from playbook_runtime.files import StrPath
from playbook_runtime.sql.results import one_line

# A cell that holds an error, or a formula that was saved with no result.
_UNKNOWN = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*\br="([A-Z]+)([0-9]+)")'
    rb'(?:[^>]*\bt="e"[^>/]*>(?:.*?(#[^<]*)</(?:\w+:)?v>)'
    rb'|(?![^>]*\bt="str")[^>/]*><(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)'
    rb"(?:<(?:\w+:)?v ?/>|<v></v>)?</(?:\w+:)?c>)",
    re.DOTALL,
)


def read_sheet(path: StrPath, options: FileOptions) -> list[Record]:
    """Return the rows that are not blank. ValueError says why there are none to give."""
    try:
        with open(path, "rb") as file, calamine.load_workbook(file) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [each.name for each in book.sheets_metadata if each.visible == visible]
            if options.sheet and options.sheet not in book.sheet_names:
                found = ", ".join(map(shorten, book.sheet_names))
                raise ValueError(f"has no sheet {shorten(options.sheet)}; it has {found}")
            wanted = [options.sheet] if options.sheet else names
            sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in wanted)
            sheet = _with_the_table(path, [each for each in sheets if each.height])
            values = sheet.to_python(skip_empty_area=False)
            rows = [[_text(value, options.decimal_mark) for value in row] for row in values]
            for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                if column < len(rows[0]):
                    for cells in rows[top + 1 : bottom + 1]:
                        # A merged name is every row's. A merged amount may be theirs together.
                        name = rows[top][column]
                        cells[column] = "#VALUE!" if read_amount(name) else name
        for row, column, error in _errors(path, sheet.name):
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = error
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"cannot be read as a workbook: {one_line(error)}") from None
    return [Record(line, row) for line, row in enumerate(rows, 1) if "".join(row).strip()]


def _with_the_table(path: StrPath, sheets: list[Any]) -> Any:
    # A sheet of notes has one column.
    tables = [each for each in sheets if each.width > 1] or sheets
    if not tables:
        raise ValueError("has no header; its first row should name the columns")
    if len(tables) > 1:
        advice = setting(path, *(f'sheet = "{each.name}"' for each in tables[:5]))
        raise ValueError(f"has {len(tables)} sheets with a table; {advice}")
    return tables[0]


def _text(value: object, mark: str | None) -> str:
    if isinstance(value, float):
        # A spreadsheet keeps 15 digits. A longer number is written as it saves one in CSV.
        text = f"{value:.15g}".replace("e+", "E+")
        return (
            text.replace(".", ",")
            if mark == "," and "e" not in text.lower()
            else with_one_reading(text)
        )
    if isinstance(value, timedelta):
        return _text(value.total_seconds(), mark)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _errors(path: StrPath, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Yield the row, column and text of each cell with no value, which calamine gives as empty."""
    with zipfile.ZipFile(path) as archive:
        parts = {basename(name).lower(): name for name in archive.namelist()}

        def attributes(part: str) -> list[dict[str, str]]:
            if part not in parts:
                raise ValueError("is not an .xlsx workbook; save it as one")
            nodes = ElementTree.fromstring(archive.read(parts[part])).iter()
            return [{k.rpartition("}")[2]: v for k, v in node.items()} for node in nodes]

        links = {each.get("Id"): each.get("Target") for each in attributes("workbook.xml.rels")}
        named = (e for e in attributes("workbook.xml") if e.get("name") == sheet and "id" in e)
        content = archive.read(parts[basename(links[next(named)["id"]] or "").lower()])
    if b't="e"' in content or re.search(rb"[<:]f[ >]", content):
        for letters, row, error in _UNKNOWN.findall(content):
            column = sum((code - 64) * 26**at for at, code in enumerate(reversed(letters)))
            yield int(row) - 1, column - 1, error.decode() or "#VALUE!"
