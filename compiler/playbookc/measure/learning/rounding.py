"""Round numbers and durations, which people can read and remember."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import pairwise
from math import cos, pi

from playbook_runtime.expressions.describe import literal

Number = int | float | timedelta

_LONGEST = 40  # characters of a number
_LADDER = {
    "seconds": (0, 1, 2, 5, 10, 15, 30),
    "minutes": (1, 2, 3, 5, 10, 15, 20, 30, 45),
    "hours": (1, 2, 3, 4, 6, 8, 12, 18, 24, 36),
    "days": (2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730, 1095, 1825, 3650),
}
DURATIONS = tuple(timedelta(**{unit: n}) for unit, counts in _LADDER.items() for n in counts)
# A threshold on an age can be any day of a month or so, which would be too fine for a window.
AGES = tuple(sorted({*DURATIONS, *(timedelta(days=n) for n in range(2, 45))}))
_USUAL = {timedelta(minutes=n) for n in (1, 10, 60, 24 * 60, 7 * 24 * 60, 30 * 24 * 60)}


def roundest(low: float, high: float, with_low: bool = False) -> int | float:
    """Return the roundest number between two, which may be `high`, or else `with_low`, `low`."""
    start, end = Decimal(str(low)), Decimal(str(high))
    step = Decimal(10) ** (max(abs(start), abs(end)).adjusted() + 1)
    while True:
        for size in (step, step / 2):
            nearest = round((start + end) / 2 / size)
            for each in (nearest * size, (nearest + 1) * size, (nearest - 1) * size):
                if start < each < end or each == (start if with_low else end):
                    return int(each) if each == int(each) else float(each)
        step /= 10


def cuts(ordered: Sequence[float], most: int, with_low: bool = False) -> list[int | float]:
    """Return round numbers that part sorted values, closest together among the extreme ones."""
    marks = sorted(set(ordered))
    if len(marks) > most:
        shares = ((1 - cos(pi * step / (most - 1))) / 2 for step in range(most))
        places = [round(share * (len(ordered) - 1)) for share in shares]
        # A common value, such as zero, keeps a cut on each side of it.
        common = [ordered[a] for a, b in pairwise(places) if ordered[a] == ordered[b]]
        ranks = {bisect_left(marks, ordered[place]) for place in places}
        beside = {bisect_left(marks, value) + side for value in common for side in (-1, 1)}
        spare = sorted(beside - ranks - {-1, len(marks)})[: most - len(ranks)]
        marks = [marks[rank] for rank in sorted([*ranks, *spare])]
    pairs = pairwise(marks)
    found = {roundest(low, high, with_low) for low, high in pairs if float(low) < float(high)}
    return sorted([cut for cut in found if len(spelt(cut)) <= _LONGEST])


def ladder(value: float) -> list[int | float]:
    """Return round numbers from a tenth of this one to ten times it."""
    size = Decimal(str(value or 1))
    steps = map(Decimal, ["1", "1.5", "2", "2.5", "3", "3.5", "4", "4.5", "5", "6", "7", "8", "9"])
    near = [x.scaleb(size.adjusted() + power) for x in steps for power in (-1, 0, 1)]
    signed = [x.copy_sign(size) for x in near if abs(size) / 10 <= x <= abs(size) * 10]
    return [int(x) if x == int(x) else float(x) for x in signed]


def roughness(value: Number) -> float:
    """Rank a number by how hard it is to remember: 100, then 500, then 300, then 250."""
    if isinstance(value, timedelta):
        return 0 if value in _USUAL else 1 if value in DURATIONS else 2
    digits = Decimal(str(value)).normalize().as_tuple().digits
    return len(digits) - (0.75 if digits in ((0,), (1,)) else 0.5 if digits[-1] == 5 else 0)


def spelt(value: Number) -> str:
    """Return a number or a duration as it is written in a condition."""
    if isinstance(value, timedelta):
        return f"-{literal(-value)}" if value < timedelta() else literal(value)
    return f"{Decimal(str(value)):f}"
