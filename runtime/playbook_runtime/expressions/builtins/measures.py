"""Local time, distance, rounding and statistics."""

import math
from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cache, lru_cache
from typing import Any

from playbook_runtime import numbers
from playbook_runtime.errors import closest
from playbook_runtime.expressions.builtins.record import (
    BY_A_RUN,
    NUMBER,
    REGISTERED,
    TEXT,
    TIME,
    Builtin,
    Signature,
    is_not,
    usually,
)
from playbook_runtime.numbers import from_ratio, is_infinite, ratio

_EARTH_KM = 6371.0088
_RADIANS = math.pi / 180
_DAY = 86_400_000_000  # in microseconds, as SQL holds times


@cache
def _zone_names() -> dict[str, str]:
    from importlib.resources import files

    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split()}


@lru_cache(maxsize=1024)
def _zone(name: str) -> tzinfo | None:
    """Read a zone from the `tzdata` package, so that no answer depends on the machine's files."""
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    if (known := _zone_names().get(name.lower())) is None:
        return None
    with files("tzdata").joinpath(f"zoneinfo/{known}").open("rb") as file:
        return ZoneInfo.from_file(file)


def _no_zone(name: str) -> str | None:
    return None if _zone(name) else is_not("a time zone", name)


def _bad_zone(name: str) -> str | None:
    if _zone(name):
        return None
    cities = {each.rpartition("/")[2]: each for each in _zone_names().values() if "/" in each}
    near = None if name.isupper() else closest(name.rpartition("/")[2].replace(" ", "_"), cities)
    return f"is not a time zone; write an IANA name, like `{cities[near or 'Paris']}`"


def _local(part: Callable[[datetime], int]) -> Callable[[datetime, str], int | None]:
    def read(moment: datetime, name: str) -> int | None:
        if (zone := _zone(name)) is None:
            return None
        # The calendar repeats every 400 years, which keeps the ends of time in range.
        shift = 400 if moment.year == 1 else -400 if moment.year == 9999 else 0
        return part(moment.replace(year=moment.year + shift).astimezone(zone))

    return read


def _distance(*degrees: Any) -> float | None:
    if not all(abs(each) < 1e300 for each in degrees):
        return None
    lat1, lon1, lat2, lon2 = map(float, degrees)
    north, east = math.sin((lat2 - lat1) * _RADIANS / 2), math.sin((lon2 - lon1) * _RADIANS / 2)
    chord = north * north + math.cos(lat1 * _RADIANS) * math.cos(lat2 * _RADIANS) * east * east
    return 2 * _EARTH_KM * math.asin(math.sqrt(min(abs(chord), 1)))


def _not_whole(digits: Any) -> str | None:
    return None if is_infinite(digits) or numbers.as_whole(digits) is not None else "is not whole"


def _round(number: Any, digits: Any) -> Any:
    if is_infinite(number) or is_infinite(digits):
        return number
    if (places := numbers.as_whole(digits)) is None:
        return None
    places = max(min(places, numbers.MOST_DIGITS), -numbers.MOST_DIGITS)
    unit = (1, 10**places) if places >= 0 else (10**-places, 1)
    top, bottom = numbers.divide(ratio(number), unit)
    units = (2 * abs(top) + bottom) // (2 * bottom)
    return from_ratio(*numbers.multiply((units if top > 0 else -units, 1), unit))


def _percentile(values: list[Any], percent: Any) -> Any:
    if not values:
        return None
    top, bottom = numbers.multiply(ratio(percent), (len(values) - 1, 100))
    (below, rest), values = divmod(top, bottom), sorted(values)
    low, high = values[below], values[below + bool(rest)]
    if is_infinite(low) or is_infinite(high):
        return low if low == high else None
    step = numbers.multiply(numbers.subtract(ratio(high), ratio(low)), (rest, bottom))
    return from_ratio(*numbers.add(ratio(low), step))


def _deviation(values: list[Any]) -> float | None:
    if (count := len(values)) < 2 or any(map(is_infinite, values)):
        return None
    total = ratio(numbers.total(values))
    squares = ratio(numbers.total(numbers.Exact(t * t, b * b) for t, b in map(ratio, values)))
    spread = numbers.subtract(numbers.multiply(squares, (count, 1)), numbers.multiply(total, total))
    top, bottom = numbers.divide(spread, (count * (count - 1), 1))
    # To 40 digits, and so exact whenever the root is a fraction.
    return from_ratio(math.isqrt(top * bottom * 10**80), bottom * 10**40)


def _quantile(share: str) -> dict[str, str]:
    return {
        "duckdb": f"QUANTILE_CONT(CAST(_0 AS DOUBLE), {share})",
        "postgres": f"PERCENTILE_CONT({share}) WITHIN GROUP (ORDER BY CAST(_0 AS DOUBLE))",
        "sqlite": BY_A_RUN,
        "spark": f"PERCENTILE(CAST(_0 AS DOUBLE), {share})",
        "clickhouse": f"quantileExactInclusive({share})(CAST(_0 AS DOUBLE))",
    }


def _whole_part(top: str, bottom: int, cycle: int) -> str:
    """Return SQL for `top // bottom % cycle`. Engines differ on what `%` makes of a negative."""
    within = f"((({top}) % {bottom * cycle} + {bottom * cycle}) % {bottom * cycle})"
    return f"CAST({within} - {within} % {bottom} AS DOUBLE) / {bottom}"


_ZONE = TEXT._replace(default="UTC", problem=_bad_zone, unreadable=_no_zone)
_HALF = f"{_RADIANS / 2:.17e}"
_CHORD = (
    f"POWER(SIN((CAST(_2 AS DOUBLE) - _0) * {_HALF}), 2)"
    f" + COS(CAST(_0 AS DOUBLE) * {_RADIANS:.17e}) * COS(CAST(_2 AS DOUBLE) * {_RADIANS:.17e})"
    f" * POWER(SIN((CAST(_3 AS DOUBLE) - _1) * {_HALF}), 2)"
)
_ARC = f"{2 * _EARTH_KM} * ASIN(SQRT(LEAST(ABS({_CHORD}), 1)))"
_DISTANCE = f"CASE WHEN {_CHORD} IS NOT NULL THEN {_ARC} END"  # as LEAST passes over a null
_SCALE = (
    "CASE _1 WHEN 0 THEN 1 WHEN 1 THEN 10 WHEN 2 THEN 100 WHEN 3 THEN 1000 WHEN 4 THEN 10000 END"
)
_SCALED = f"ABS(CAST(_0 AS DOUBLE)) * {_SCALE}"
_ROUNDED = f"SIGN(_0) * FLOOR({_SCALED} + 0.5) / CAST({_SCALE} AS DOUBLE)"
_STDDEV = "STDDEV_SAMP(CAST(_0 AS DOUBLE))"
_STABLE_STDDEV = "CASE WHEN COUNT(_0) > 1 THEN stddevSampStable(CAST(_0 AS DOUBLE)) END"

BUILTINS = (
    Builtin(
        op="hour",
        usage="hour(time, zone)",
        doc="From 0 to 23, in an IANA zone, or in UTC if that is left out.",
        signature=Signature((TIME, _ZONE), "integer"),
        apply=_local(lambda moment: moment.hour),
        nulls="gives null",
        sql=f"CASE WHEN _1 = 'UTC' THEN {_whole_part('_0', _DAY // 24, 24)} END",
        examples=(
            ("hour('1969-12-31T23:59:59Z')", "23"),
            ("hour('2025-11-02T06:30:00Z', 'America/New_York')", "1"),
        ),
        gives="a count",
        bounds=(0, 23),
        unsure_when="_1 <> 'UTC'",  # each engine has its own list of zones, of its own age
    ),
    Builtin(
        op="weekday",
        usage="weekday(time, zone)",
        doc="From 1 for Monday to 7, in an IANA zone, or in UTC if that is left out.",
        signature=Signature((TIME, _ZONE), "integer"),
        apply=_local(datetime.isoweekday),
        nulls="gives null",
        sql=f"CASE WHEN _1 = 'UTC' THEN {_whole_part(f'_0 + {3 * _DAY}', _DAY, 7)} + 1 END",
        examples=(
            ("weekday(max(t.day))", "6"),
            ("weekday('2026-05-31T23:00:00Z', 'Asia/Tokyo')", "1"),
        ),
        gives="a count",
        bounds=(1, 7),
        unsure_when="_1 <> 'UTC'",
    ),
    Builtin(
        op="distance_km",
        usage="distance_km(lat1, lon1, lat2, lon2)",
        doc="The distance between two places, given in degrees, on a sphere.",
        signature=Signature((NUMBER,) * 4, "float"),
        apply=_distance,
        nulls="gives null",
        sql=usually(_DISTANCE, sqlite=REGISTERED),
        examples=(("round(distance_km(0, 0, 0, 90))", "10008"),),
        # Digits are lost between opposite ends of the Earth, and beyond a pole.
        unsure_when="ABS(_0) > 89 OR ABS(_2) > 89 OR ABS(_1) > 180 OR ABS(_3) > 180"
        " OR ABS(_0 + _2) + ABS(ABS(_1 - _3) - 180) < 5",
    ),
    Builtin(
        op="round",
        usage="round(number, digits)",
        doc="To so many digits, or to none if that is left out. Halves go away from zero.",
        signature=Signature(
            (
                NUMBER,
                NUMBER._replace(default=0, problem=_not_whole, unreadable=_not_whole),
            ),
            "float",
        ),
        apply=_round,
        nulls="gives null",
        sql=usually(_ROUNDED, sqlite=REGISTERED),
        examples=(("round(2.675, 2)", "2.68"), ("round(-2.5)", "-3"), ("round(-1.26, 1)", "-1.3")),
        unsure_when=f"_1 NOT IN (0, 1, 2, 3, 4) OR ABS({_SCALED} - FLOOR({_SCALED}) - 0.5) < 0.01",
    ),
    Builtin(
        op="median",
        usage="median(value where condition)",
        doc="The middle value, or the mean of the middle two; null over no rows.",
        signature=Signature((NUMBER,), "float"),
        apply=lambda values: _percentile(values, 50),
        nulls="is skipped",
        sql=_quantile("0.5"),
        examples=(("median(t.n)", "2"), ("median(t.n where t.n > 2)", "null")),
    ),
    Builtin(
        op="percentile",
        usage="percentile(value where condition, percent)",
        doc="The value at a percent from 0 to 100, on a line between its two neighbours.",
        signature=Signature(
            (
                NUMBER,
                NUMBER._replace(
                    is_constant=True,
                    problem=lambda x: None if 0 <= x <= 100 else "is not from 0 to 100",
                ),
            ),
            "float",
        ),
        apply=_percentile,
        nulls="is skipped",
        sql=_quantile("CAST(_1 AS DOUBLE) / 100"),
        examples=(("percentile(t.n, 25)", "1.5"), ("percentile(t.n where t.n < 2, 100)", "1")),
    ),
    Builtin(
        op="stddev",
        usage="stddev(value where condition)",
        doc="The sample standard deviation; null under two values.",
        signature=Signature((NUMBER,), "float"),
        apply=_deviation,
        nulls="is skipped",
        sql=usually(_STDDEV, sqlite=BY_A_RUN, clickhouse=_STABLE_STDDEV),
        examples=(("round(stddev(t.n), 3)", "0.577"), ("stddev(t.n where t.n < 2)", "null")),
    ),
)
