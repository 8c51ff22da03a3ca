"""Chooses a reading where a data file has two, so that `init --from` can write it down.

The loader never looks beyond a column's own cells. Here the rest of the file may speak, because
the choice is made once, is shown, and can be changed.
"""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.amounts import read_amount
from playbook_runtime.adapters.files.dates import read_time
from playbook_runtime.adapters.files.layout import may_be_totals
from playbook_runtime.adapters.files.options import FileOptions, Files, checked_files, options_for
from playbook_runtime.adapters.files.spellings import MAY_BE_LIST, date_orders_in, numbers_in
from playbook_runtime.errors import shorten
from playbookc.inputs.cases import read_records

Reading = Mapping[str, Any]  # one file's settings, as TOML gives them

# How a fault asks for one of the settings that can be chosen here, and names its file.
_ASKED = re.compile(r'set `(totals_row|decimal_mark|date_order) = .*? under `\[files\."(.+?)"\]`')


class SettingsText:
    """The text of `playbookc.toml`, as settings are added to it. `notes` tell of each choice."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.notes: list[str] = []

    @property
    def files(self) -> Files:
        return checked_files(tomllib.loads(self.text).get("files"))

    def add(self, name: str, line: str) -> bool:
        """Give a file a setting. Return False if that would clash with what is there."""
        header = f"[files.{as_toml(name)}]\n"
        text = self.text if header in self.text else f"{self.text}\n{header}"
        text = text.replace(header, f"{header}{line}\n")
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return False
        self.text = text
        return True

    def settle(self, folder: Path, faults: list[str]) -> bool:
        """Add the settings that these faults ask for, and say whether any could be chosen."""
        before = self.text
        for key, name in sorted({each for fault in faults for each in _ASKED.findall(fault)}):
            choice = _choose(key, folder / name, options_for(folder / name, self.files))
            if choice and self.add(name, f"{key} = {choice.value}  # {choice.why}"):
                self.notes.append(
                    f"{shorten(name)} has two readings, and is given `{key} = {choice.value}`, "
                    f"as {choice.why}; check that"
                )
        return self.text != before


def as_toml(value: object) -> str:
    """Return text, a whole number, a flag, or a list or a table of them, as TOML."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{as_toml(k)} = {as_toml(v)}' for k, v in value.items())} }}"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False)


class Choice(NamedTuple):
    """A setting's value in TOML, and the reason for it."""

    value: str
    why: str


def _choose(key: str, path: Path, options: FileOptions) -> Choice | None:
    """Return a value for a setting, or None if nothing in the file speaks for one."""
    with suppress(OSError, ValueError):  # the loader reports such a fault
        if key == "totals_row":
            options = options._replace(totals_row=False)
        header, records = read_records(path, options, ())
        rows = [
            [cell.strip() if isinstance(cell, str) else "" for cell in record.cells]
            for record in records
            if not record.problem
        ]
        if key == "totals_row":
            return _totals_row(rows)
        columns = [set(column) - {""} for column in zip(*rows, strict=True)]
        if key == "date_order":
            return _date_order(columns)
        return _decimal_mark(columns, header.delimiter)
    return None


def _totals_row(rows: list[list[str]]) -> Choice | None:
    labelled = [at for at, row in enumerate(rows) if may_be_totals(row)]
    if not labelled:
        return None
    first = labelled[-1]
    while first - 1 in labelled:  # a `Total` above a `Grand total`
        first -= 1
    last, above = rows[labelled[-1]], rows[:first]
    for at, cell in enumerate(last):
        for mark, total in _values(cell).items():
            added = math.fsum(_values(row[at]).get(mark, 0) for row in above)
            if total and math.isclose(total, added, abs_tol=0.0051):  # to within a rounded cent
                return Choice('"labelled"', "the last row adds a column up")
    if first < labelled[-1]:
        return None
    if any(not cell and all(row[at] for row in above) for at, cell in enumerate(last)):
        return Choice('"labelled"', "the last row lacks a cell that all the others have")
    return Choice("false", "the last row adds no column up")


def _values(cell: str) -> dict[str, float]:
    amount = read_amount(cell)
    return {mark: float(text) for mark, text in amount.readings.items()} if amount else {}


def _decimal_mark(columns: list[set[str]], delimiter: str) -> Choice | None:
    shown, has_lists = set(), False
    for cells in columns:
        if not all(map(read_amount, cells)) or len(marks := numbers_in(cells).marks) != 1:
            continue
        if marks == {","} and all(re.fullmatch(MAY_BE_LIST, cell) for cell in cells):
            has_lists = True
        else:
            # An address such as 192.168.100.200 rules a mark out, but shows none.
            shown |= {mark for mark in marks if any(mark in cell for cell in cells)}
    if len(shown) == 1:
        return Choice(f'"{min(shown)}"', "another column has that mark")
    if shown:
        return None
    if delimiter == ";":
        return Choice('","', "semicolons between cells go with a decimal comma")
    if has_lists:
        return None
    return Choice('"."', "nothing in the file points to a decimal comma")


def _date_order(columns: list[set[str]]) -> Choice | None:
    dates = (cell for cells in columns if all(map(read_time, cells)) for cell in cells)
    orders = date_orders_in(dates)
    if len(orders) != 1:
        return None
    return Choice(f'"{min(orders)}"', "another column has that order")
