"""Chooses how far back a history looks, so that a busy entity's rows stay under `max_rows`."""

from collections import defaultdict
from datetime import timedelta

from playbookc.author.scaffold.rows import Column, Rows
from playbookc.project.time_sql import time_sql

USUAL_WINDOW = timedelta(days=30)
_HOUR = timedelta(hours=1)
_WINDOWS = (USUAL_WINDOW, *(_HOUR * hours for hours in (14 * 24, 7 * 24, 3 * 24, 24, 6, 1)))
_ROOM_TO_GROW = 0.8
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def window_for(
    rows: Rows, entity: Column, time: Column, delay: timedelta, max_rows: int
) -> timedelta | None:
    """Return the longest window that fits with `delay` added, or None if even an hour does not."""
    most, key = int(max_rows * _ROOM_TO_GROW), entity.sql
    busy = f"SELECT {key} FROM {rows.sql} GROUP BY {key} HAVING COUNT(*) > {most}"
    hour = f"ROUND({time_sql(rows.dialect).seconds.format(time.sql)} / 3600)"
    rest = f"WHERE {key} IN ({busy}) AND {time.sql} IS NOT NULL GROUP BY 1, 2 ORDER BY 2"
    by_entity: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for value, at, count in rows.ask(key, hour, "COUNT(*)", rest=rest):
        by_entity[value].append((int(at or 0), int(count)))
    for window in _WINDOWS:
        if all(_peak(own, (window + delay) / _HOUR) <= most for own in by_entity.values()):
            return window
    return None


def _peak(by_hour: list[tuple[int, int]], hours: float) -> int:
    """Return the most rows that a window of so many hours may hold."""
    peak = inside = start = 0
    for at, count in by_hour:
        inside += count
        while by_hour[start][0] < at - hours:
            inside -= by_hour[start][1]
            start += 1
        peak = max(peak, inside)
    return peak


def in_words(span: timedelta) -> str:
    """Return whole seconds as a playbook writes them, like `30d`."""
    seconds = round(span.total_seconds())
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if not seconds % size)
