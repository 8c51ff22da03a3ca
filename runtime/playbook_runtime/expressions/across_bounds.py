"""What a peak or a sequence could come to, if rows lack a time or a key, or share one moment.

A missing time could be any time, and a missing key any key. Rows of one moment could have come in
any order. Each answer here is wide enough to hold every such reading.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import product
from typing import Any, NamedTuple

from playbook_runtime.expressions import across
from playbook_runtime.expressions.builtins import function

_MOST_COPIES = 500_000  # of rows that are tried under each key. Past this, anything is possible.
_OTHER_KEY = object()  # stands for a key that no row has


class Event(NamedTuple):
    """A row that may take part in a step. Its time, or a part of its key, is None if unknown."""

    query: str
    position: int
    passes: bool  # false if it is not known whether it passes the step's condition
    time: Any
    key: tuple[Any, ...]
    value: Any

    @property
    def row(self) -> tuple[str, int]:
        return self.query, self.position

    @property
    def is_sure(self) -> bool:
        return self.passes and self.time is not None and None not in self.key


_Step = Sequence[Event]


def ties(steps: Sequence[_Step]) -> Iterator[str]:
    """Name the first two rows of different steps that have one time and one key, if any do."""
    earlier: dict[Any, list[Event]] = {}
    for step in steps:
        placed = [each for each in step if each.is_sure]
        for event in placed:
            for other in earlier.get((event.time, event.key), ()):
                if other.row != event.row:
                    names = [f"row {x.position + 1} of `{x.query}`" for x in (other, event)]
                    yield f"{' and '.join(names)} have the same time, so their order is not known"
                    return
        for event in placed:
            earlier.setdefault((event.time, event.key), []).append(event)


def peak(kind: str, events: _Step, within: timedelta) -> tuple[Any, Any]:
    """Return the least and the most that a peak could be. Either is None if there is no bound."""
    low = across.best_window(kind, _sure(events), within)[0]
    if low is None:
        return None, None
    if kind == "sum":
        losses = [x.value for x in events if not x.is_sure and (x.value or 0) < 0]
        low = function("sum")([low, *losses])
    if (groups := _by_possible_key([events])) is None:
        return low, math.inf
    highs = [_highest(kind, group, within) for [group] in groups.values()]
    return low, None if None in highs else max(highs, default=0)


def _highest(kind: str, events: _Step, within: timedelta) -> Any:
    """Return the best window of one key, if every row with no time fell inside it."""
    events = [x for x in events if x.value is not None and (kind != "sum" or x.value > 0)]
    anywhen = [x.value for x in events if x.time is None]
    timed = [(x.time, x.value) for x in events if x.time is not None]
    if kind == "count_distinct":
        distinct = set(anywhen)
        others = [each for each in timed if each[1] not in distinct]
        return len(distinct) + across.best_window(kind, others, within)[0]
    best = across.best_window(kind, timed, within)[0]
    if kind == "count":
        return best + len(anywhen)
    return None if best is None else function("sum")([best, *anywhen])


def sequence(steps: Sequence[_Step], within: timedelta) -> tuple[bool, bool]:
    """Say whether there is surely a chain of rows, and whether there may be one."""
    if across.first_chain(within, *map(_sure, steps)) is not None:
        return True, True
    groups = _by_possible_key(steps)
    return False, groups is None or any(_may_chain(each, within) for each in groups.values())


def _may_chain(steps: Sequence[_Step], within: timedelta) -> bool:
    if not _has_a_row_each(steps):
        return False
    # A row with no time can stand wherever its step needs it.
    steps = [step for step in steps if all(event.time is not None for event in step)]
    moments: dict[datetime, list[list[Event]]] = {}
    for number, step in enumerate(steps):
        for event in step:
            moments.setdefault(event.time, [[] for _ in steps])[number].append(event)
    starts: dict[int, datetime] = {}  # by the number of steps taken: the latest start
    for moment, here in sorted(moments.items()):
        for taken, start in [*starts.items(), (0, moment)]:
            end = taken + 1
            while end <= len(steps) and moment - start <= within:
                if not _has_a_row_each(here[taken:end]):
                    break
                starts[end] = max(start, starts.get(end, start))
                end += 1
    return not steps or len(steps) in starts


def _has_a_row_each(steps: Sequence[_Step]) -> bool:
    """Say whether each step can have a row of its own, by moving earlier steps aside."""
    holders: dict[tuple[str, int], int] = {}

    def place(number: int, tried: set[tuple[str, int]]) -> bool:
        for event in steps[number]:
            if event.row not in tried:
                tried.add(event.row)
                if event.row not in holders or place(holders[event.row], tried):
                    holders[event.row] = number
                    return True
        return False

    return all(place(number, set()) for number in range(len(steps)))


def absence(firsts: _Step, answers: _Step, within: timedelta, now: datetime) -> tuple[bool, bool]:
    """Say whether some row of `firsts` was surely left unanswered, and whether one may be."""
    groups = _by_possible_key([[each for each in firsts if each.is_sure], answers])
    surely = groups is not None and any(
        _is_surely_unanswered(own, theirs, within, now) for own, theirs in groups.values()
    )
    if any(each.time is None for each in firsts):
        return surely, True
    keyed = [
        (each.time, True, *[_OTHER_KEY if part is None else part for part in each.key])
        for each in firsts
    ]
    return surely, across.first_unanswered(within, now, keyed, _sure(answers)) is not None


def _is_surely_unanswered(firsts: _Step, answers: _Step, within: timedelta, now: datetime) -> bool:
    if any(each.time is None for each in answers):
        return False
    # Spans since `now`, as a time plus `within` may be past the end of the calendar.
    times = sorted(each.time - now for each in answers)
    # Of the rows of one moment, some row came last. If each is a first step, that one is alone.
    own = {each.row for each in firsts}
    rivals = {each.time for each in answers if each.row not in own}
    for first in firsts:
        start = first.time - now
        is_late = start + within <= timedelta(0)
        is_followed = bisect_right(times, start) < bisect_right(times, start + within)
        if is_late and not is_followed and first.time not in rivals:
            return True
    return False


def _sure(events: Iterable[Event]) -> across.Events:
    return [(each.time, each.value, *each.key) for each in events if each.is_sure]


def _by_possible_key(steps: Sequence[_Step]) -> dict[Any, list[list[Event]]] | None:
    """Group each step's rows under every key that they could have. None if there are too many."""
    keys = [event.key for step in steps for event in step]
    known = [{*parts} - {None} or {_OTHER_KEY} for parts in zip(*keys, strict=True)]
    groups: dict[Any, list[list[Event]]] = {}
    copies = 0
    for number, step in enumerate(steps):
        for event in step:
            choices = [known[at] if part is None else {part} for at, part in enumerate(event.key)]
            if (copies := copies + math.prod(map(len, choices))) > _MOST_COPIES:
                return None
            for key in product(*choices):
                groups.setdefault(key, [[] for _ in steps])[number].append(event)
    return groups
