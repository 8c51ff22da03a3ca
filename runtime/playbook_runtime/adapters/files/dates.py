"""Times as people and programs write them: `31/01/2026`, `Jan 31, 2026 9:30 PM`, `1769851800`."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}  # y, m, d
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_PARTS = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<day>(?:[0-9]{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})[ ,./-]+"
    r"(?:[0-9]{1,2}(?:st|nd|rd|th)?|[a-z]{3,9})[ ,./-]+[0-9]{1,4})"
    r"(?:(?:,? +(?:at )?|t)(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-5][0-9])"
    r"(?:[:.](?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:utc|gmt|z)? ?(?:(?P<hours>[+-][0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?"
)
_COUNT = re.compile(r"(-?[0-9]{1,19})(?:\.([0-9]{1,20}))?")


def read_time(cell: str, declared: str | None = None) -> dict[str, str]:
    """Return a cell in ISO form, for each order of day, month and year that gives a real date."""
    found = _PARTS.fullmatch(" ".join(cell.lower().split()))
    if not found:
        return {}
    day, hour, minute, second, fraction, half, hours, minutes = found.groups()
    clock = ""
    if hour:
        if int(hour) > (12 if half else 23):
            return {}
        hour = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        clock = f" {hour:02}:{minute}:{second or '00'}{'.' + fraction if fraction else ''}"
        clock += f"{hours}:{minutes or '00'}" if hours else ""
    return {order: text + clock for order, text in _days(day, declared).items()}


@lru_cache(4096)
def _days(text: str, declared: str | None) -> dict[str, str]:
    parts = re.findall(r"[0-9]+|[a-z]{3,}", text)
    named = [at for at, part in enumerate(parts) if part.isalpha()]
    for at in named:
        month = [n for n, name in enumerate(_MONTHS, 1) if name.startswith(parts[at])]
        parts[at] = str(month[0] if month else 0)
    days = {}
    for order, places in ORDERS.items():
        year, month_number, day = (parts[at] for at in places)
        if len(year) == 2 and not 40 <= int(year) < 70:  # those between could be either century
            year = ("20" if int(year) < 40 else "19") + year
        if len(year) == 4 and len(day) <= 2 and named in ([], [places[1]]):
            with suppress(ValueError):
                days[order] = date(int(year), int(month_number), int(day)).isoformat()
    # A month's name or a leading year has one order of its own, whatever the column's others have.
    if days and (named or len(parts[0]) == 4):
        usual = days.get(declared or "") or next(iter(days.values()))
        return dict.fromkeys(ORDERS, usual)
    return days


def epoch_digits(cell: str) -> int | None:
    """Return 0, 3, 6 or 9: the decimals of a second that a time since 1970 counts, by its size."""
    found = _COUNT.fullmatch(cell)
    return max(len(str(abs(int(found[1])))) - 9, 0) // 3 * 3 if found else None


def is_recent_epoch(cell: str) -> bool:
    """Say whether a number is a time from 2001 to 2033, and so no date written as `20260131`."""
    return re.fullmatch(r"1[0-9]{9}([0-9]{3}){0,3}(\.[0-9]+)?", cell) is not None


def from_count(cell: str, digits: int | None) -> str | None:
    """Return a time since 1970 in ISO form. With no `digits`, it is a spreadsheet's date."""
    if not (found := _COUNT.fullmatch(cell)):
        return None
    fraction = found[2] or ""
    count, scale = int(found[1] + fraction), 10 ** len(fraction)
    with suppress(OverflowError):
        if digits is not None:
            since = timedelta(microseconds=count * 10**6 // (scale * 10**digits))
            return f"{datetime(1970, 1, 1) + since}Z"
        if count >= 61 * scale:  # spreadsheets count a 29 February 1900, which never was
            return str(
                datetime(1899, 12, 30) + timedelta(milliseconds=round(count * 864e5 / scale))
            )
    return None
