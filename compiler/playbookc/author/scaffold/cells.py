"""Names the cell that keeps a column from being times or numbers."""

import re
from collections.abc import Callable

from playbook_runtime.adapters.files.amounts import read_amount
from playbook_runtime.adapters.files.dates import is_recent_epoch, read_time
from playbook_runtime.adapters.files.spreadsheets import MISSING
from playbook_runtime.adapters.files.tables import Loaded, locate
from playbook_runtime.errors import shorten
from playbookc.author.scaffold.rows import Column, Rows
from playbookc.engines.duckdb.inspector import DuckDbInspector
from playbookc.engines.opening import inspector_of


def is_time(cell: str) -> bool:
    """Say whether text is a time, in any form that a data file may have."""
    return bool(read_time(cell)) or is_recent_epoch(cell.strip())


def is_number(cell: str) -> bool:
    """Say whether text is a number, and not digits such as `007`."""
    return bool(read_amount(cell.strip())) and not re.match(r"0\d|\+", cell.strip())


def share_of(rows: Rows, column: Column, fits: Callable[[str], bool]) -> float:
    """Return the share of a text column's first different values that fit."""
    values = {str(each) for each in rows.sample(column.sql)}
    return sum(map(fits, values)) / len(values) if values else 0


def odd_cell(rows: Rows, column: Column, fits: Callable[[str], bool]) -> str | None:
    """Return the first cell that does not fit, with its line if it is in a file."""
    for at, (cell,) in enumerate(rows.ask(column.sql)):
        is_blank = cell is None or re.fullmatch(f"(?i){MISSING}|", str(cell).strip())
        if not is_blank and not fits(str(cell)):
            if (file := file_of(rows)) is None:
                return shorten(cell)
            return f"{shorten(cell)} ({locate(file.path, at, file.options)} of {file.path.name})"
    return None


def file_of(rows: Rows) -> Loaded | None:
    """Return the data file that a table was loaded from, if any."""
    inspector = inspector_of(rows.store)
    return inspector.file_of(rows.table) if isinstance(inspector, DuckDbInspector) else None
