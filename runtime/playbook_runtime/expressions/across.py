"""Peaks, sequences, and rows by their order. Each sorts its rows once, at most.

An `events` node gives a tuple `(time, value, *keys)` for each row that passes its filter. What is
found here names rows by their positions in that list.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

from playbook_runtime import numbers
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import CONDITIONS, FOREVER, TRUE, Expr
from playbook_runtime.values import NUMERIC, Row

Events = Sequence[tuple[Any, ...]]
# One key's events in order: their times, as spans since `_START`, and their positions. Two flat
# lists, because a pair for each event would keep the garbage collector busy.
_Timeline = tuple[list[timedelta], list[int]]
_START = datetime(1970, 1, 1, tzinfo=UTC)
_NO_EVENTS: _Timeline = ([], [])


def best_window(kind: str, events: Events, within: timedelta) -> tuple[Any, list[int]]:
    """Return the largest `count`, `count_distinct` or `sum` of a window, and its events."""
    try:
        amounts, scale = _whole_amounts(kind, events)
    except OverflowError:  # past the largest number, only its sign is known
        return None, []
    best: tuple[int, list[int], int, int] | None = None
    for times, positions in _timelines(events).values():
        totals = [0, *accumulate([amounts[position] for position in positions])]
        values = [events[position][1] for position in positions] if kind == "count_distinct" else []
        seen: dict[Any, int] = {}  # where each value in the window last stood
        first, final = 0, len(times) - 1
        for last, moment in enumerate(times):
            if values:
                seen[values[last]] = last
            if last < final and times[last + 1] == moment:
                continue  # a window holds all the rows of its last moment
            earliest = moment - within
            while times[first] < earliest:
                if values and seen[values[first]] == first:
                    del seen[values[first]]
                first += 1
            found = len(seen) - (None in seen) if values else totals[last + 1] - totals[first]
            if best is None or found > best[0]:
                best = found, positions, first, last
    if best is None:
        return 0, []
    found, positions, first, last = best
    return found if scale is None else numbers.from_ratio(found, scale), positions[first : last + 1]


def first_chain(within: timedelta, *steps: Events) -> list[int] | None:
    """Return an event of each step, each later than the one before, if there are such."""
    timelines = [_timelines(step) for step in steps]
    for key, (ends, positions) in timelines[0].items():
        # For each event that can end a chain so far: its time, and that chain's latest start.
        starts, trail = ends, [(positions, positions)]
        for later in timelines[1:]:
            times, positions = later.get(key, _NO_EVENTS)
            kept, links, before = [], [], 0
            for index, moment in enumerate(times):
                while before < len(ends) and ends[before] < moment:
                    before += 1
                # Starts only grow along the list, so the last one before this has the latest.
                if before and moment - starts[before - 1] <= within:
                    kept.append(index)
                    links.append(before - 1)
            ends, starts = [times[index] for index in kept], [starts[link] for link in links]
            trail.append(([positions[index] for index in kept], links))
        if ends:
            chain, at = [], 0
            for positions, links in reversed(trail):
                chain.append(positions[at])
                at = links[at]
            return chain[::-1]
    return None


def first_unanswered(within: timedelta, now: datetime, first: Events, second: Events) -> int | None:
    """Return an event of `first` that none of `second` followed in time, though time is up."""
    answers, latest = _timelines(second), now - _START - within
    for key, line in _timelines(first).items():
        later, after = answers.get(key, _NO_EVENTS)[0], 0
        for moment, position in zip(*line, strict=True):
            while after < len(later) and later[after] <= moment:
                after += 1
            is_answered = after < len(later) and later[after] - moment <= within
            if not is_answered and moment <= latest:
                return position
    return None


def evaluator(op: str, kind: str | None) -> Callable[..., Any]:
    """Return the function of a `peak`, `sequence` or `absence` node, for its arguments' values."""
    if op == "peak":
        return lambda within, events: best_window(str(kind), events, within)[0]
    searches: dict[str, Callable[..., Any]] = {"sequence": first_chain, "absence": first_unanswered}
    return lambda *args: searches[op](*args) is not None


def is_well_formed(node: Expr) -> bool:
    """Say whether a `peak`, `sequence`, `absence` or `previous` node has the arguments it needs."""
    args, types = node.args, [arg.type for arg in node.args]
    if node.op == "peak":
        if node.value not in ("count", "count_distinct", "sum") or len(args) != 2:
            return False
        kind = types[1] if node.value == "sum" else "integer"
        has_its_type = kind in NUMERIC and node.type == kind
    else:
        has_its_type = result_type(node.op, types) == node.type
    if not has_its_type:
        return False
    if node.op == "previous":
        are_own = all(arg.op == "column" and arg.value[0] == node.value for arg in args[:2])
        return are_own and all(arg.op in CONDITIONS or arg.op == "const" for arg in args[2:])
    within, steps = args[0], args[2 if node.op == "absence" else 1 :]
    return (
        (within.op, within.type) == ("const", "duration")
        and timedelta(0) <= within.value <= FOREVER
        and all(step.op == "events" and len(step.args) == len(steps[0].args) for step in steps)
    )


def rows_before(rows: Sequence[Row], time: str, passes: Events | None = None) -> dict[int, Row]:
    """Map each row, by its `id`, to the one before it in time. Ties keep their order.

    `passes` has the value of `filter_of`, and a row that fails is never the one before.
    """
    timed = sorted([row for row in rows if row.get(time) is not None], key=itemgetter(time))
    if passes is None:
        return {id(row): before for before, row in pairwise(timed)}
    passing = {id(row) for row, (holds,) in zip(rows, passes, strict=True) if holds}
    found, latest = {}, None
    for row in timed:
        if latest is not None:
            found[id(row)] = latest
        if id(row) in passing:
            latest = row
    return found


def filter_of(previous: Expr) -> Expr:
    """Return a pass over the rows, which says for each if it meets the `where` of a `previous`."""
    return Expr("events", "boolean", (TRUE, previous.args[2]), previous.value)


def events_of(end: Expr) -> Expr:
    """Return the pass over rows from which a `first` or a `last` chooses."""
    item, where, time = end.args
    return Expr("events", item.type, (where, time, item), end.value)


def end_position(op: str, events: Events) -> int | None:
    """Return the `first` or `last` event that has a time and a value. Ties keep their order."""
    known = [(time, at) for at, (time, x) in enumerate(events) if not (time is None or x is None)]
    return (min if op == "first" else max)(known)[1] if known else None


def end_value(op: str, events: Events) -> Any:
    """Return the value of that event."""
    position = end_position(op, events)
    return None if position is None else events[position][1]


def _timelines(events: Events) -> dict[tuple[Any, ...], _Timeline]:
    groups: dict[tuple[Any, ...], list[int]] = {}
    for position, event in enumerate(events):
        if event[0] is not None and None not in (key := event[2:]):
            groups.setdefault(key, []).append(position)
    times = [event[0] for event in events]
    for positions in groups.values():
        positions.sort(key=times.__getitem__)
    return {key: ([times[at] - _START for at in each], each) for key, each in groups.items()}


def _whole_amounts(kind: str, events: Events) -> tuple[list[int], int | None]:
    """Return what each event adds, in whole units, and how many of them make 1 if not one."""
    if kind != "sum":
        return [event[1] is not None for event in events], None
    values = [event[1] or 0 for event in events]
    if {int}.issuperset(map(type, values)):
        return values, None
    ratios = [numbers.ratio(value) for value in values]
    scale = math.lcm(*{bottom for _, bottom in ratios})
    return [top * (scale // bottom) for top, bottom in ratios], scale
