"""The figures that reports share: precision and recall, and how counts and shares are written."""

from datetime import UTC, datetime
from math import sqrt
from typing import TypedDict

_Z = 1.959963984540054  # 95%


class Share(TypedDict):
    """`count` of `of`, with its 95% interval."""

    count: int
    of: int
    value: float
    low: float
    high: float


class Accuracy(TypedDict):
    """Each is None where there is nothing to divide by."""

    precision: Share | None
    recall: Share | None


def accuracy(right: int, given: int, expected: int) -> Accuracy:
    """Measure a label that was `given` to so many cases, and `expected` of so many."""
    return {"precision": share(right, given), "recall": share(right, expected)}


def share(count: int, total: int) -> Share | None:
    """Return `count` of `total` with its 95% Wilson interval, or None if there is no total."""
    if not total:
        return None
    low, high = wilson(count, total, _Z)
    return {"count": count, "of": total, "value": count / total, "low": low, "high": high}


def wilson(count: int, total: int, errors: float) -> tuple[float, float]:
    """Return the Wilson interval of a share, so many standard errors to each side."""
    centre = (count + errors**2 / 2) / (total + errors**2)
    reach = errors * sqrt(count * (total - count) / total + errors**2 / 4) / (total + errors**2)
    return centre - reach if count else 0.0, centre + reach if count < total else 1.0


def percent(rate: float | None, missing: str = "n/a") -> str:
    """Return, for example, "12.5%". Only none is 0.0%, and only all is 100.0%."""
    if rate is None:
        return missing
    if 0 < rate < 0.001:
        return "<0.1%"
    if 0.999 < rate < 1:
        return ">99.9%"
    return f"{rate:.1%}"


def with_interval(value: float, low: float, high: float) -> str:
    """Return, for example, "96.0% (93.1 to 97.7)"."""
    return f"{percent(value)} ({100 * low:.1f} to {100 * high:.1f})"


def share_text(s: Share | None) -> str:
    """Return a share with its interval, or a dash."""
    return with_interval(s["value"], s["low"], s["high"]) if s else "-"


def minute(moment: datetime) -> str:
    """Return, for example, "2026-06-10 14:05", in UTC."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "minutes")


def wait_text(seconds: int) -> str:
    """Return a length of time in its largest whole unit, such as "3 hours"."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(seconds // length, unit)
    return "under a minute"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Return, for example, "1 rule" or "2 rules"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
