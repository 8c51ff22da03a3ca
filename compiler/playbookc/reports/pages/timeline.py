"""Lays out a query's rows, the case and the rule's windows on an axis of time.

Times are read from the result as it is shown, so one that was not stored is never drawn. They
are whole microseconds since 1970, which cannot overflow as a date can. Places are percentages.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from playbook_runtime.expressions.describe import literal
from playbookc.reports.figures import counted
from playbookc.reports.row_marks import ROLES, Role, Stretch

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_SECOND, _MINUTE, _HOUR, _DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
_EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_STEPS = [
    *(size * 10**power for power in range(6) for size in (1, 2, 5)),
    *(size * unit for unit in (_SECOND, _MINUTE) for size in (1, 2, 5, 10, 15, 30)),
    *(size * _HOUR for size in (1, 2, 3, 6, 12)),
    *(size * _DAY for size in (1, 2, 4, 7, 14, 30, 60)),
    *(size * 10**power * _DAY for power in range(2, 7) for size in (1, 2, 5)),
]
_MOST_TICKS = 5  # whose labels fit a phone
_MOST_WINDOWS = 3
_TOUCHING = 2  # marks that are closer than this overlap on a phone
_LABEL_WIDTH = 10  # of a count, on a phone
_TOO_NARROW = 0.15  # a smaller share of the axis is drawn again, enlarged
_WINDOW_NAMES = {
    "recent": "the last {}",
    "peak": "the busiest {}",
    "sequence": "{} from the first step",
    "absence": "{} in which none followed",
}


class Window(NamedTuple):
    """A named length of time. Only the rule's are shaded; the history's own is just named."""

    name: str
    start: int
    end: int
    is_rules: bool = True


class Band(NamedTuple):
    """The part of a window that is on an axis."""

    window: Window
    left: float
    right: float


class Pile(NamedTuple):
    """Marks that overlap, and how many rows they stand for."""

    left: float
    right: float
    rows: int


class Lane(NamedTuple):
    """The rows of one role, or with none."""

    role: Role | None
    marks: list[float]
    piles: list[Pile]


class Axis(NamedTuple):
    """One drawing. `event` is None if the case's clock lies outside it."""

    span: str
    ticks: list[tuple[float, str]]
    bands: list[Band]
    lanes: list[Lane]
    event: float | None


class Timeline(NamedTuple):
    """The whole span, and then perhaps a part of it enlarged."""

    axes: list[Axis]
    totals: dict[Role | None, int]  # of the rows that are drawn
    untimed: int  # rows whose time is null or was not stored
    in_words: str


def timeline_of(
    result: dict[str, Any], query: str, roles: Mapping[int, Role], is_complete: bool
) -> Timeline | None:
    """Return a query's timeline, or None if it has no known time, or nothing to show.

    With `is_complete`, a row that has no role is known not to have counted.
    """
    context, rows = result.get("context", {}), result["evidence"][query]
    column, reach = context.get("axes", {}).get(query, (None, None))
    now = _moment(result["ran_at"])
    if column is None or now is None:
        return None
    windows = _windows(result, query, column, now)
    lanes: dict[Role | None, list[int]] = {role: [] for role in (*ROLES, None)}
    for index, row in enumerate(rows):
        if (time := _moment(row.get(column))) is not None:
            lanes[roles.get(index)].append(time)
    lanes = {role: sorted(times) for role, times in lanes.items() if times}
    times = [time for each in lanes.values() for time in each]
    is_worth_it = windows or (times and (reach is not None or (roles and len(times) > 1)))
    if not is_worth_it:
        return None
    marked = [time for role, each in lanes.items() if role for time in each]
    focus = min(([x.start, x.end] for x in windows), key=_width, default=marked or times)
    if reach is not None:
        name = f"history: {literal(reach * _MICROSECOND)}"
        windows.insert(0, Window(name, max(now - reach, _EARLIEST), now, is_rules=False))
    # A history's own window comes first, and no row can be seen before it.
    starts = [x.start for x in (windows if reach is None else windows[:1])]
    everything = [now, *times, *starts, *(x.end for x in windows)]
    start, end = min(everything), max(everything)
    start = max(min(start, end - _SECOND), _EARLIEST) if start == end else start
    axes = [_axis(start, max(end, start + 1), now, windows, lanes)]
    is_crowded = any(x.is_rules for x in windows) or any(lane.piles for lane in axes[0].lanes)
    if is_crowded and 0 < _width(focus) < _TOO_NARROW * (end - start):
        margin = _width(focus) // 3
        closer = max(min(focus) - margin, start), min(max(focus) + margin, end)
        axes.append(_axis(*closer, now, [x for x in windows if x.is_rules], lanes))
    said = [f"This case is at {_spelt(now)} UTC."]
    said += [f"Window, {x.name}: {_span(x.start, x.end)}." for x in windows]
    for role, each in lanes.items():
        what = role or ("that did not count" if is_complete else "with no mark")
        said.append(f"{counted(len(each), 'row')} {what}: {_span(each[0], each[-1])}.")
    totals = {role: len(each) for role, each in lanes.items()}
    return Timeline(axes, totals, len(rows) - len(times), " ".join(said))


def _windows(result: dict[str, Any], query: str, column: str, now: int) -> list[Window]:
    """Return the narrowest of the rule's windows whose place is known."""
    stretches: Iterable[Stretch] = result["context"].get("stretches", ())
    windows = set()
    for each in stretches:
        at: int | None = now
        if each.anchor is not None:
            source, index, time = each.anchor
            at = _moment(result["evidence"][source][index].get(time))
        if (each.query, each.column) == (query, column) and at is not None:
            length = each.length // _MICROSECOND
            start = at - length if each.kind in ("recent", "peak") else at
            name = _WINDOW_NAMES[each.kind].format(literal(each.length))
            if each.ago:
                name = f"from {literal(each.length)} to {literal(each.ago)} before"
            end = start + length - each.ago // _MICROSECOND
            windows.add(Window(name, max(start, _EARLIEST), min(max(end, _EARLIEST), _LATEST)))
    return sorted(windows, key=lambda x: (x.start - x.end, x))[-_MOST_WINDOWS:]


def _axis(
    start: int,
    end: int,
    now: int,
    windows: Sequence[Window],
    lanes: Mapping[Role | None, Sequence[int]],
) -> Axis:
    def place(time: int) -> float:
        return round(100 * (min(max(time, start), end) - start) / (end - start), 1)

    step = next(each for each in _STEPS if each * _MOST_TICKS > end - start)
    ticks = [(place(at), _tick(at, step)) for at in range(start + -start % step, end + 1, step)]
    bands = [
        Band(x, place(x.start), place(x.end)) for x in windows if x.start <= end and x.end >= start
    ]
    drawn = []
    for role, times in lanes.items():
        if places := [place(time) for time in times if start <= time <= end]:
            drawn.append(Lane(role, list(dict.fromkeys(places)), _piles(places)))
    return Axis(_span(start, end), ticks, bands, drawn, place(now) if start <= now <= end else None)


def _piles(places: Sequence[float]) -> list[Pile]:
    """Return each run of marks that touch. Runs whose counts would collide are given as one."""
    runs: list[Pile] = []
    for at in places:
        if runs and at - runs[-1].right < _TOUCHING:
            runs[-1] = Pile(runs[-1].left, at, runs[-1].rows + 1)
        else:
            runs.append(Pile(at, at, 1))
    piles: list[Pile] = []
    for run in (each for each in runs if each.rows > 1):
        if piles and (run.left + run.right - piles[-1].left - piles[-1].right) / 2 < _LABEL_WIDTH:
            left = piles.pop().left
            run = Pile(left, run.right, sum(x.rows for x in runs if left <= x.left <= run.left))
        piles.append(run)
    return piles


def _width(times: Sequence[int]) -> int:
    return max(times) - min(times)


def _moment(text: Any) -> int | None:
    """Read a time, or a date as its midnight. Null and `[not stored]` are None."""
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def _spelt(moment: int, precision: str = "seconds") -> str:
    time = (_EPOCH + min(moment, _LATEST) * _MICROSECOND).replace(tzinfo=None)
    return time.isoformat(" ", precision)


def _span(start: int, end: int) -> str:
    """Spell both ends alike, and no more finely than the length calls for."""
    precision = "minutes" if end - start >= _HOUR else "seconds"
    if 0 < end - start < 10 * _SECOND and (start % _SECOND or end % _SECOND):
        precision = "milliseconds" if end - start >= _SECOND // 10 else "microseconds"
    first, last = _spelt(start, precision), _spelt(end, precision)
    if start == end:
        return f"{first} UTC"
    return f"{first} to {last.removeprefix(first[:11])} UTC"  # one day is named once


def _tick(moment: int, step: int) -> str:
    time = _EPOCH + min(moment, _LATEST) * _MICROSECOND
    if step >= 100 * _DAY:
        return f"{time:%b} {time.year}"
    if step >= _DAY or (step >= _MINUTE and moment % _DAY == 0):
        return f"{time.day} {time:%b}"
    if step >= _SECOND:
        return f"{time:%H:%M}" if step >= _MINUTE else f"{time:%H:%M:%S}"
    digits = 7 - len(str(step))
    return f"{time:%S}.{time.microsecond:06}"[: 3 + digits] + "s"
