"""Finds the times in a column, however they are stored, and writes others in the same form."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from playbook_runtime.values import Type

_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d(?:(?P<gap>[ T])\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<zone>Z|[+-][\d:]+)?)?"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_YEARS = (1990, 2100)  # a number outside these is no time
_LONG_BEFORE, _LONG_AFTER = timedelta(days=3 * 365), timedelta(days=365)
_NAME_OF_A_TIME = re.compile(
    r"(^|_)(at|on|ts|dt|time|timestamp|date|day|epoch|unix|when|utc|ms|until|[a-z]+ed)($|_)"
)

# What a column's name says of its time. The data cannot tell `chargebacks.reported_at`, before
# which the row was not there, from `users.last_login_at`: both just lie after the row's first time.
Meaning = Literal["planned", "stamp", "step", "storing", "arrival", "unknown"]
_MEANINGS: dict[Meaning, str] = {
    "planned": r"expir\w*|exp|due|until|valid_to|effective_to|thru|through|"
    r"ends?|renew\w*|schedul\w*|next"
    r"|deadline|planned|eta|birth\w*|dob|born",
    "stamp": r"last|latest|updated?|modified|edited|refreshed|synced",
    "step": r"shipped|delivered|settled|captured|closed|resolved|completed|finished|ended"
    r"|cancell?ed|deleted|fulfilled|refunded|verified|approved|reviewed|withdrawn|lifted",
    "storing": r"created?|inserted|ingested|loaded|imported|recorded|logged|received|arrived|added",
    "arrival": r"report(ed)?|known|filed|notified|disputed?|detected|discovered|flagged|labell?ed"
    r"|confirmed|raised|opened|occurred|event|^(ts|time|timestamp|at)$",
}


def plain_name(name: str) -> str:
    """Return `Reported At` or `reportedAt` as `reported_at`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()


def meaning_of(name: str) -> Meaning:
    """Return what a name says of its column's times."""
    for meaning, words in _MEANINGS.items():
        if re.search(rf"(^|_)({words})($|_)", plain_name(name)):
            return meaning
    return "unknown"


def is_named_like_a_time(name: str) -> bool:
    """Say whether a column with numbers may hold times."""
    plain = plain_name(name)
    return bool(_NAME_OF_A_TIME.search(plain)) and not plain.endswith("_id")


def is_blank(cell: Any) -> bool:
    """Say whether a cell has no value. SQLite's `.import` stores a blank as empty text."""
    return cell is None or cell == ""


def moment(cell: Any, zone: tzinfo = UTC) -> datetime | None:
    """Return the time of a cell that is a time, a date or their text. A date is its midnight."""
    if isinstance(cell, str) and _TEXT.fullmatch(cell):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    if isinstance(cell, datetime):
        return cell if cell.tzinfo else cell.replace(tzinfo=zone)
    return datetime.combine(cell, time(), zone) if isinstance(cell, date) else None


def just_after(now: datetime) -> datetime:
    """Return the first time that is surely after a clock, which may have lost its decimals."""
    return min(now, datetime(9000, 1, 1, tzinfo=UTC)).replace(microsecond=0) + timedelta(seconds=1)


class Form(NamedTuple):
    """How a column stores its times."""

    type: Type  # of a parameter that can be compared with it
    zone: tzinfo
    is_days: bool = False  # they are dates, or all midnights
    per_second: int = 1  # of numbers since 1970
    example: str = ""  # of texts
    is_sortable: bool = True  # texts of several styles are not

    def read(self, cell: Any) -> datetime | None:
        """Return a cell's time, if it has one. The start of 1970 stands for "never"."""
        if self.type != "integer":
            found = moment(cell, self.zone)
            return None if found == _EPOCH else found
        if not _is_number(cell) or not 0 < cell / self.per_second < 2**33:
            return None
        return _EPOCH + timedelta(seconds=float(cell) / self.per_second)

    def write(self, when: datetime) -> Any:
        """Return a time as the column would hold it."""
        local = when.astimezone(self.zone)
        if self.type == "integer":
            return (when - _EPOCH) * self.per_second // timedelta(seconds=1)
        if self.type != "string":
            return local.date() if self.type == "date" else when
        style = _TEXT.fullmatch(self.example)
        assert style is not None
        length = style.start("zone") if style["zone"] else len(self.example)
        text = local.replace(tzinfo=None).isoformat(style["gap"] or " ", "microseconds")
        return text.ljust(length, "0")[:length] + (style["zone"] or "")

    def midnight(self, now: datetime) -> datetime:
        """Return the start of a clock's day."""
        return datetime.combine(now.astimezone(self.zone).date(), time(), self.zone)

    def after(self, now: datetime) -> datetime:
        """Return the first time that the column can hold, and that is after a clock."""
        if self.is_days:
            return self.midnight(just_after(now) - timedelta(seconds=1)) + timedelta(days=1)
        if self.type == "string" and ":" not in self.example[16:17]:  # it has no seconds
            return now.replace(second=0, microsecond=0) + timedelta(minutes=1)
        return just_after(now)


def form_of(
    name: str, cells: Sequence[Any], zone: tzinfo, clocks: Sequence[datetime] = ()
) -> Form | None:
    """Return the form of a column's times, or None if it has none.

    Numbers are times if their name says so, or if they all fall near the cases' `clocks`.
    """
    if not (cells := [cell for cell in cells if not is_blank(cell)]):
        return None
    if all(map(_is_number, cells)):
        form = _epoch_form(cells, zone)
        if form is None or is_named_like_a_time(name):
            return form
        if not clocks or plain_name(name).split("_")[-1] == "id":
            return None
        first, last = min(clocks), max(clocks)
        counted = filter(None, map(form.read, cells))
        is_near = all(first - x < _LONG_BEFORE and x - last < _LONG_AFTER for x in counted)
        return form if is_near else None
    if moment(cells[0]) is None:
        return None
    times = [found for cell in cells if (found := moment(cell, zone))]
    is_days = all(each.time() == time() for each in times)
    if not isinstance(cells[0], str):
        return Form("datetime" if isinstance(cells[0], datetime) else "date", zone, is_days)
    styles = {x.group("gap", "zone") if (x := _TEXT.fullmatch(str(c))) else None for c in cells}
    own_zone = times[0].tzinfo or zone
    return Form("string", own_zone, is_days, example=cells[0], is_sortable=len(styles) == 1)


def _epoch_form(cells: Sequence[Any], zone: tzinfo) -> Form | None:
    for per_second in (1, 10**3, 10**6, 10**9):
        form = Form("integer", zone, per_second=per_second)
        times = [form.read(cell) for cell in cells if cell]  # 0 often stands for "never"
        if times and all(x and _EPOCH_YEARS[0] <= x.year < _EPOCH_YEARS[1] for x in times):
            return form._replace(is_days=all(x and x == form.midnight(x) for x in times))
    return None


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float, Decimal)
