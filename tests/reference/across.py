"""What `peak`, `sequence` and `previous` mean, by trying every window and every chain of rows."""

from itertools import pairwise, product
from typing import NamedTuple


class Event(NamedTuple):
    """A row that passed its test. Without `per`, the key is empty."""

    time: object
    key: tuple
    value: object = None


def _taking_part(events):
    return [each for each in events if each.time is not None and None not in each.key]


def peak(aggregate, events, within):
    events = _taking_part(events)
    windows = [
        [
            each.value
            for each in events
            if each.key == last.key
            and each.value is not None
            and (within is None or last.time - within <= each.time <= last.time)
        ]
        for last in events
    ]
    return max(map(aggregate, windows), default=0)


def sequence(steps, within):
    return any(
        all(a.time < b.time and a.key == b.key for a, b in pairwise(chain))
        and (within is None or chain[-1].time - chain[0].time <= within)
        for chain in product(*map(_taking_part, steps))
    )


def absence(firsts, seconds, within, now):
    return any(
        first.time <= now - within
        and not any(
            each.key == first.key and 0 < each.time - first.time <= within
            for each in _taking_part(seconds)
        )
        for first in _taking_part(firsts)
    )


def in_order(rows, time):
    """`time` names the column. Python's sort is stable, so rows with one time keep their order."""
    return sorted((each for each in rows if each[time] is not None), key=lambda each: each[time])


def row_before(row, rows, time, passes=bool):
    timed = in_order(rows, time)
    place = next((at for at, each in enumerate(timed) if each is row), 0)
    return next((each for each in reversed(timed[:place]) if passes(each)), None)
