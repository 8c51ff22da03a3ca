"""Works out whether a condition's answer rests on a value that cannot be read or known.

The evaluators are total: an unreadable address is in no range, and a row with no time is in no
window. This asks what the answer could have been instead, so that such a case goes to a person.
`Screen` says cheaply that a case has no such value, as most do. `Doubter` looks at the others.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from playbook_runtime.errors import shorten
from playbook_runtime.expressions import across_bounds
from playbook_runtime.expressions.across_bounds import Event
from playbook_runtime.expressions.builtins import builtin, function
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.interpreter import Interpreter, Picked
from playbook_runtime.expressions.row_order import RowOrder, why_unplaced
from playbook_runtime.expressions.tree import (
    ACROSS,
    CONDITIONS,
    ENDS,
    STRUCTURE,
    TRUE,
    Expr,
    is_at_least,
    walk,
)
from playbook_runtime.expressions.windows import window_of
from playbook_runtime.values import NUMERIC, Row

_BEFORE = "the row before"  # among the picked rows. No query can have this name.
_MOST_CHOICES = 100  # that are tried one by one
_Check = Callable[[Any], str | None]  # says why a value cannot be read


@dataclass(frozen=True)
class Unknown:
    """A value that may be anything, or else anything from `low` to `high`, or one of `among`.

    `why` names what could not be read. It is None if only a query is missing.
    """

    why: str | None
    low: Any = None
    high: Any = None
    among: tuple[Any, ...] = ()


def texts_to_read(node: Expr) -> list[tuple[Expr, _Check]]:
    """Return the arguments of a built-in that come from a case, and that it may fail to read."""
    if node.op in STRUCTURE or node.is_aggregate:
        return []
    parameters = builtin(node.op).signature.parameters_for(len(node.args)) or ()
    return [
        (arg, parameter.unreadable)
        for arg, parameter in zip(node.args, parameters, strict=True)
        if parameter.unreadable and arg.op not in ("const", "list")
    ]


class Screen:
    """Looks once at each value that could put some conditions in doubt."""

    def __init__(self, conditions: Sequence[Expr], many: set[str], in_order: set[str]) -> None:
        """`many` are the queries that may have several rows. Those `in_order` break their ties."""
        self.in_order = in_order
        # The time of each query whose rows `previous` reads.
        self.times = {x.value: x.args[1] for x in walk(*conditions) if x.op == "previous"}
        # The nodes of one row that read a row before it, with the filters that choose those rows.
        self.looking_back: dict[Expr, dict[Expr, None]] = {}
        self.names: dict[Expr, str] = {}  # of the row that each filter chooses, among the picked
        self.touched = set(self.times.values())  # the nodes that may be unknown
        self._values: set[tuple[Expr, _Check]] = set()
        self._timelines: set[tuple[frozenset[Expr], bool]] = set()  # and whether ties matter
        for node in walk(*conditions):
            texts = texts_to_read(node)
            filters = {where: None for arg in node.args for where in self.looking_back.get(arg, ())}
            if node.op == "previous":
                self.looking_back[node] = {_filter_of(node): None}
                self.names.setdefault(_filter_of(node), f"{_BEFORE} {len(self.names)}")
            elif filters and not node.is_over_rows:
                self.looking_back[node] = filters
            for arg, check in texts:
                for query in arg.bare & many:
                    arg = Expr("values", arg.type, (arg, TRUE), query)
                self._values.add((arg, check))
            if node.op in ACROSS:
                steps = [arg for arg in node.args if arg.op == "events"]
                lines = frozenset(_timeline(x.value, x.args[1], *x.args[3:]) for x in steps)
                self._timelines.add((lines, node.op != "peak"))
            elif node.op == "previous" or node.op in ENDS:
                lines = frozenset([_timeline(node.value, node.args[2 if node.op in ENDS else 1])])
                self._timelines.add((lines, node.value not in self.in_order))
            elif window := window_of(node):
                self._timelines.add((frozenset([_timeline(window.query, window.time)]), False))
            elif not texts and self.touched.isdisjoint(node.args):
                continue
            self.touched.add(node)

    def finds_any(self, case: Interpreter) -> bool:
        """Say whether a case has an unreadable value, a row with no time or key, or a tie."""
        for node, check in self._values:
            found = case.value(node, {})
            values = found if node.op == "values" else [found]
            if any(value is not None and check(value) for value in values):
                return True
        for lines, ties_matter in self._timelines:
            events = [event for line in lines for event in case.value(line, {})]
            if any(None in event for event in events):
                return True
            if ties_matter and len(set(events)) < len(events):
                return True
        return False


def _timeline(query: str, time: Expr, *keys: Expr) -> Expr:
    return Expr("events", "boolean", (TRUE, time, TRUE, *keys), query)


def _filter_of(previous: Expr) -> Expr:
    return previous.args[2] if len(previous.args) > 2 else TRUE


class Doubter:
    """Evaluates as `case` does, but gives `Unknown` where it cannot be sure."""

    def __init__(self, case: Interpreter, screen: Screen, not_run: Mapping[str, str]) -> None:
        """`not_run` says why each of some queries may have been left out by mistake."""
        self._case = case
        self._screen = screen
        self._touched = screen.touched
        self._not_run = not_run
        self._over_rows: dict[Expr, Any] = {}
        self._orders: dict[tuple[str, Expr], RowOrder] = {}

    def may_differ(self, condition: Expr) -> bool:
        """Say whether a condition has any part that could be unknown."""
        return condition in self._touched or not condition.reads.isdisjoint(self._not_run)

    def why(self, condition: Expr) -> str | None:
        """Name the value that leaves a condition open, or return None if none does."""
        answer = self.value(condition, {}) if self.may_differ(condition) else None
        return answer.why if isinstance(answer, Unknown) else None

    def value(self, node: Expr, picked: Picked) -> Any:
        """Return a condition's answer, or any other node's value."""
        case = self._case
        if node.op in CONDITIONS and case.blocked(node):
            if node.op not in ("and", "or", "not", "pick") and not is_at_least(node):
                causes = (self._not_run[q] for q in sorted(node.reads) if q in self._not_run)
                return Unknown(next(causes, None))
        elif node not in self._touched:
            return case.value(node, picked)
        if node.is_over_rows or node.op in ACROSS:
            if node not in self._over_rows:
                self._over_rows[node] = self._range(node)
            return self._over_rows[node]
        if node.op in ("and", "or"):
            return _combine(node.op, (self.value(arg, picked) for arg in node.args))
        if is_at_least(node):
            return self._at_least(node.args[0])
        if (window := window_of(node)) and case.value(window.time, picked) is None:
            return Unknown(f"`{describe(window.time)}` is null in a row of `{window.query}`")
        if node.op == "test":
            rows = (picked[q] if q in picked else case.choices(q)[0] for q in node.needs_row)
            return None not in rows and self.value(node.args[0], picked)
        if node.op in ("column", "previous"):
            return self._cell(node, picked)
        return self._apply(node, [self.value(arg, picked) for arg in node.args])

    def _apply(self, node: Expr, args: list[Any]) -> Any:
        op, unknown = node.op, _first_unknown(args)
        if op == "if":
            if isinstance(args[0], Unknown):
                return _either(args[0].why, args[1], args[2], node.type in NUMERIC)
            return args[1] if args[0] else args[2]
        choices = [each.among if isinstance(each, Unknown) else (each,) for each in args]
        if unknown and 0 < math.prod(map(len, choices)) <= _MOST_CHOICES:
            answers = [self._apply(node, list(each)) for each in product(*choices)]
            return _one_of(unknown.why, answers, node.type in NUMERIC)
        if None in args and (op in STRUCTURE or builtin(op).nulls != "is passed in"):
            return self._case.apply(node, [None] * len(args)) if op != "in" else False
        if unknown is None:
            for arg, check in texts_to_read(node):
                value = args[node.args.index(arg)]
                if problem := check(value):
                    return Unknown(f"`{describe(arg)}` is {shorten(value)}, which {problem}")
            return self._case.apply(node, args)
        lows, highs = zip(*map(_bounds, args), strict=True)
        if None in lows:
            return Unknown(unknown.why)
        if op in ("add", "score"):
            return _between(unknown.why, function(op)(*lows), function(op)(*highs))
        if op == "eq" and (highs[0] < lows[1] or highs[1] < lows[0]):
            return False
        if op in ("lt", "le", "gt", "ge"):
            compare = getattr(operator, op)
            if (answer := compare(lows[0], highs[1])) == compare(highs[0], lows[1]):
                return answer
        return Unknown(unknown.why)

    def _range(self, node: Expr) -> Any:
        if node.op in ACROSS:
            return self._across(node)
        query = node.value
        rows = self._case.choices(query) if node.op == "pick" else self._case.rows[query]
        if node.op in ENDS:
            return self._end(node, rows)
        if node.is_aggregate:
            return self._aggregate(node, rows)
        answers = (self._in_row(node.args[0], query, row) for row in rows)
        return bool(rows) and _combine("and" if node.op == "all" else "or", answers)

    def _aggregate(self, node: Expr, rows: Sequence[Row | None]) -> Any:
        item, where, *constants = node.args
        sure, unsure, unknown = [], [], None
        for row in rows:
            counts = self._in_row(where, node.value, row)
            if not counts or (value := self._in_row(item, node.value, row)) is None:
                continue
            if found := _first_unknown([counts, value]):
                unsure.append(value)
                unknown = unknown or found
            else:
                sure.append(value)

        def total(values: list[Any]) -> Any:
            aggregate = set if node.op == "values" else function(node.op)
            return aggregate(values, *[each.value for each in constants])

        if unknown is None:
            return total(sure)
        if _first_unknown(unsure) is None:
            if node.op in ("count", "count_distinct"):
                return _between(unknown.why, total(sure), total(sure + unsure))
            if node.op == "sum" and node.type in NUMERIC:
                below, above = [x for x in unsure if x < 0], [x for x in unsure if x > 0]
                return _between(unknown.why, total(sure + below), total(sure + above))
            if node.op in ("min", "max") and sure:
                return _between(unknown.why, *sorted([total(sure), total(sure + unsure)]))
        return Unknown(unknown.why)

    def _end(self, node: Expr, rows: Sequence[Row | None]) -> Any:
        """Return what a `first` or a `last` could be, from each row that could be at that end."""
        query, (item, where, time) = node.value, node.args
        moments: dict[Any, list[int]] = {}
        values, unsure = {}, {}
        for index, row in enumerate(rows):
            counts = self._in_row(where, query, row)
            if counts and (value := self._in_row(item, query, row)) is not None:
                moments.setdefault(self._case.value(time, {query: row}), []).append(index)
                values[index] = value
                if unknown := _first_unknown([counts, value]):
                    unsure[index] = unknown.why
        timeless = moments.pop(None, [])
        groups = [group for _, group in sorted(moments.items())]
        if query in self._screen.in_order:
            groups = [[index] for group in groups for index in group]
        possible, nearest = list(timeless), None
        for group in groups if node.op == "first" else reversed(groups):
            possible += group
            if any(index not in unsure for index in group):
                nearest = group
                break
        column = next(each for each in walk(time) if each.op == "column").value[1]
        causes = (unsure[index] for index in possible if index in unsure)
        why = why_unplaced(query, column, timeless, nearest) or next(causes, None)
        # The evaluators give null where no row with a time counts.
        options = [values[index] for index in possible] + ([] if nearest else [None])
        return _one_of(why, options, node.type in NUMERIC)

    def _at_least(self, node: Expr) -> Any:
        least, *answers = [self.value(arg, {}) for arg in node.args]
        unknown = [each for each in answers if isinstance(each, Unknown)]
        at_most = sum(map(bool, answers))
        if at_most - len(unknown) >= least or at_most < least:
            return at_most >= least
        return _combine("or", unknown)

    def _in_row(self, node: Expr, query: str, row: Row | None) -> Any:
        """Evaluate for one row, with each of the rows that could have come before it."""
        filters = list(self._screen.looking_back.get(node, ()))
        if row is None or not filters or query not in self._screen.times:
            return self.value(node, {query: row})
        orders = [self._order(query, where) for where in filters]
        why = next((order.why for order in orders if order.why), None)
        choices = [each for order in orders if (each := order.could_precede(row)) is not None]
        if len(choices) < len(orders) or math.prod(map(len, choices[1:])) > _MOST_CHOICES:
            return Unknown(why)
        names = [self._screen.names[where] for where in filters]
        answers = [
            self.value(node, {query: row, _BEFORE: None, **dict(zip(names, rows, strict=True))})
            for rows in product(*choices)
        ]
        return _one_of(why, answers, node.type in NUMERIC)

    def _order(self, query: str, where: Expr) -> RowOrder:
        if (query, where) not in self._orders:
            rows, time = self._case.rows[query], self._screen.times[query].value[1]
            answers = [self.value(where, {query: row}) for row in rows]
            passes = [None if isinstance(each, Unknown) else bool(each) for each in answers]
            order = RowOrder(query, rows, time, query in self._screen.in_order, passes)
            if unknown := _first_unknown(answers):
                order.why = order.why or unknown.why
            self._orders[query, where] = order
        return self._orders[query, where]

    def _cell(self, node: Expr, picked: Picked) -> Any:
        if _BEFORE not in picked:
            return self._case.value(node, picked)
        column = node.args[0] if node.op == "previous" else node
        query = column.value[0]
        if query not in picked:  # it has one row
            return self._case.value(node, picked)
        row = picked[self._screen.names[_filter_of(node)] if node.op == "previous" else query]
        value = self._case.value(column, {query: row})
        if value is None and row is not None and column == self._screen.times[query]:
            return Unknown(self._order(query, TRUE).why)
        return value

    def _across(self, node: Expr) -> Any:
        causes: list[str | None] = []
        steps = [list(self._events(arg, causes)) for arg in node.args if arg.op == "events"]
        if node.op != "peak":
            causes += across_bounds.ties(steps)
        if not causes:
            return self._case.value(node, {})
        within = node.args[0].value
        if node.op == "peak":
            if _first_unknown([event.value for event in steps[0]]):
                return Unknown(causes[0])
            return _between(causes[0], *across_bounds.peak(node.value, steps[0], within))
        if node.op == "sequence":
            surely, perhaps = across_bounds.sequence(steps, within)
        else:
            now = self._case.value(node.args[1], {})
            surely, perhaps = across_bounds.absence(steps[0], steps[1], within, now)
        return surely or (perhaps and Unknown(causes[0]))

    def _events(self, step: Expr, causes: list[str | None]) -> Iterator[Event]:
        """Yield each row that may take part in a step, and add to `causes` what is unknown."""
        query, (where, *parts) = step.value, step.args
        for index, row in enumerate(self._case.rows[query]):
            if not (passes := self._in_row(where, query, row)):
                continue
            time, value, *key = [self._in_row(part, query, row) for part in parts]
            causes += [x.why for x in (passes, time, value, *key) if isinstance(x, Unknown)]
            for part, found in zip([parts[0], *parts[2:]], [time, *key], strict=True):
                if found is None:
                    causes.append(_null_in(part, query, index))
            time, *key = [None if isinstance(x, Unknown) else x for x in (time, *key)]
            yield Event(query, index, passes is True, time, tuple(key), value)


def _null_in(part: Expr, query: str, index: int) -> str:
    return f"`{describe(part)}` is null in row {index + 1} of `{query}`"


def _first_unknown(values: Iterable[Any]) -> Unknown | None:
    return next((each for each in values if isinstance(each, Unknown)), None)


def _combine(op: str, answers: Iterable[Any]) -> Any:
    decisive, unknown = op == "or", None
    for answer in answers:
        if not isinstance(answer, Unknown):
            if bool(answer) == decisive:
                return decisive
        elif unknown is None or unknown.why is None:
            unknown = answer
    return unknown or not decisive


def _bounds(value: Any) -> tuple[Any, Any]:
    return (value.low, value.high) if isinstance(value, Unknown) else (value, value)


def _between(why: str | None, low: Any, high: Any) -> Any:
    if low is None or high is None:
        return Unknown(why)
    return low if low == high else Unknown(why, low, high)


def _one_of(why: str | None, options: list[Any], are_numbers: bool) -> Any:
    """Return the value that is one of these, if it is not known which."""
    answer, *others = different = list(dict.fromkeys(options))
    for other in others:
        answer = _either(why or _why_of(different), answer, other, are_numbers)
    if isinstance(answer, Unknown) and _first_unknown(different) is None:
        return replace(answer, among=tuple(different))
    return answer


def _why_of(values: Iterable[Any]) -> str | None:
    return next((each.why for each in values if isinstance(each, Unknown) and each.why), None)


def _either(why: str | None, first: Any, second: Any, are_numbers: bool) -> Any:
    ends = [*_bounds(first), *_bounds(second)]
    if are_numbers and None not in ends:
        return _between(why, min(ends), max(ends))
    return first if first == second else Unknown(why)
