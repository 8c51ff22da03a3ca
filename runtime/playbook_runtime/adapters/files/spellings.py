"""Settles how each column writes its numbers and times, for evidence and cases alike.

A cell such as `01/02/2026` or `1,234` has two readings. Its column's other cells may rule one out,
and so may a setting. The column's name and the other columns have no say.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from playbook_runtime.adapters.files import dates
from playbook_runtime.adapters.files.amounts import read_amount
from playbook_runtime.adapters.files.options import Declared, FileOptions, setting, type_setting
from playbook_runtime.errors import shorten
from playbook_runtime.files import StrPath

TWO_WAYS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"  # the one plain number that a decimal comma reads too
MAY_BE_LIST = r"0|[1-9][0-9]*(,[1-9])*"  # `12,50` and `1,234,567` are how amounts are written
_PLAIN = re.compile(rf"(?!{TWO_WAYS}$)[+-]?[0-9]+(\.[0-9]+)?")
_EXPONENT = re.compile(r"-?[0-9]*\.[0-9]+[eE][+-]?[0-9]+")


class Numbers(NamedTuple):
    """How a column writes its numbers."""

    marks: set[str]  # the decimal marks that fit every cell
    currencies: list[str]


class Spellings:
    """Turns one file's cells into plain ones. ValueError ends a sentence about the cell.

    `cells_of` gives a column's trimmed texts.
    """

    def __init__(
        self, path: StrPath, options: FileOptions, cells_of: Callable[[str], Iterable[str]]
    ) -> None:
        self.path, self.options, self.cells_of = path, options, cells_of
        self._numbers = cache(lambda column: numbers_in(cells_of(column)))
        self._orders = cache(lambda column: date_orders_in(cells_of(column)))
        self._epoch_digits = cache(self._find_epoch_digits)

    def number(self, column: str, cell: str, whole: bool = False) -> str:
        """Return a number in its plain form, and anything else as it is."""
        mark = self.options.decimal_mark
        if (mark != "," and _PLAIN.fullmatch(cell)) or not (amount := read_amount(cell)):
            return cell
        if amount.currency and len(found := self._numbers(column).currencies) > 1:
            advice = type_setting(self.path, column, "string")
            raise ValueError(
                f"in a column that mixes {shorten(found[0])} and {shorten(found[1])}, which cannot "
                f"be compared; give the currency a column of its own, or {advice}"
            )
        if mark is None:
            marks = self._numbers(column).marks & amount.readings.keys()
            if len(set(amount.readings.values())) == 1 and (marks or "," not in cell):
                marks = set(amount.readings)
            elif len(marks) == 2:
                marks = {self._break_tie(cell, amount.currency, whole)}
            if not marks:
                raise ValueError("in a column with both decimal points and decimal commas; mend it")
            mark = min(marks)
        if mark not in amount.readings:
            raise ValueError(f'which does not fit `decimal_mark = "{mark}"`')
        return amount.readings[mark]

    def time(self, column: str, cell: str, declared: Declared | None = None) -> str:
        """Return a date or a time in ISO form, and anything else as it is."""
        if dates.epoch_digits(cell) is not None:
            return self._counted(column, cell, declared)
        if not (readings := dates.read_time(cell, self.options.date_order)):
            return cell
        if len(readings) == len(dates.ORDERS) and len(set(readings.values())) == 1:
            return readings["day-first"]
        if order := self.options.date_order:
            if order not in readings:
                raise ValueError(f'which does not fit `date_order = "{order}"`')
            return readings[order]
        orders = [order for order in readings if order in self._orders(column)]
        if not orders:
            raise ValueError("in a column whose dates have day and month in both orders; mend it")
        if len({readings[order] for order in orders}) > 1:
            advice = setting(self.path, *(f'date_order = "{order}"' for order in orders))
            days = " or ".join(dict.fromkeys(readings[order][:10] for order in orders))
            raise ValueError(f"which may be {days}; {advice}")
        return readings[orders[0]]

    def _break_tie(self, cell: str, currency: str, whole: bool) -> str:
        """Dollars are not written with a decimal comma, and nor is a number declared whole."""
        is_dollars = currency in ("$", "£", "¥", "₹") and cell[-1] != currency
        if "," in cell and (is_dollars or whole):
            return "."
        advice = setting(self.path, 'decimal_mark = "."', 'decimal_mark = ","')
        raise ValueError(f"whose mark may stand for thousands or for decimals; {advice}")

    def _counted(self, column: str, cell: str, declared: Declared | None) -> str:
        if declared == "excel_date":
            return dates.from_count(cell, None) or cell
        if declared != "epoch" and not dates.is_recent_epoch(cell):
            advice = type_setting(self.path, column, "epoch", "excel_date")
            raise ValueError(
                f"a number and not a time like 2026-01-31T09:30:00Z; if it counts from 1970, "
                f"or is a spreadsheet's days, {advice}"
            )
        if len(self._epoch_digits(column)) > 1:
            raise ValueError("in a column whose times since 1970 seem to differ in unit; mend it")
        return dates.from_count(cell, dates.epoch_digits(cell)) or cell

    def _find_epoch_digits(self, column: str) -> set[int | None]:
        cells = self.cells_of(column)
        return {dates.epoch_digits(cell) for cell in cells if cell.strip("0.")} - {None}


def numbers_in(cells: Iterable[str]) -> Numbers:
    """Return what the numbers among a column's cells have in common."""
    marks, currencies = {".", ","}, set()
    for cell in cells:
        if amount := read_amount(cell):
            marks.intersection_update(amount.readings)
            currencies.add(amount.currency)
        elif _EXPONENT.fullmatch(cell):
            marks.discard(",")
    return Numbers(marks, sorted(currencies - {""}))


def date_orders_in(cells: Iterable[str]) -> set[str]:
    """Return the orders of day, month and year that fit every date among a column's cells."""
    orders = set(dates.ORDERS)
    for cell in cells:
        orders.intersection_update(dates.read_time(cell) or orders)
    return orders


def with_one_reading(number: str) -> str:
    """Return a plain number so that it cannot be taken for thousands: `1.2340` for `1.234`."""
    return number + "0" if re.fullmatch(TWO_WAYS, number) else number
