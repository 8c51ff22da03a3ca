"""docs/language.md, followed word for word on the syntax tree, by trying every choice of rows.

The back ends all take the checker's tree, so they agree on its mistakes. This shares only the
parser with them, and must stay that way. It trusts a condition to be well typed.
"""

import re
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from functools import cache, lru_cache
from itertools import product

from playbook_grammar.nodes import (
    Arithmetic,
    Call,
    Clause,
    Comparison,
    Field,
    Group,
    ListOf,
    Literal,
    Logic,
    Minus,
    Name,
    Not,
    Where,
    Within,
    children,
    descendants,
    ungroup,
)
from reference import across, departures
from reference.conditions import Condition, Score
from reference.meanings import (
    AGGREGATES,
    FUNCTIONS,
    FUNCTIONS_OF_NULL,
    QUANTIFIERS,
    TEST_FUNCTIONS,
    TESTS,
)
from reference.world import EVERY_MANY, EVERY_QUERY, NOW, sort_of, time_column

UNDECIDED = "undecided"
# In this order, `and` is the least of its operands and `or` is the greatest.
_TRUTHS = (False, UNDECIDED, True)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_number = cache(Fraction)


@lru_cache(maxsize=4096, typed=True)
def exact(value):
    """A float stands for its shortest spelling, and a date for its midnight in UTC."""
    if type(value) in (int, float):
        return Fraction(repr(value))
    if isinstance(value, date):
        moment = datetime.fromisoformat(value.isoformat())
        since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        return Fraction(since // timedelta(microseconds=1), 10**6)
    return value


def answer(condition, case):
    """True, False or UNDECIDED."""
    evaluator, tree = Evaluator(case, condition.definitions), condition.tree()
    return max((evaluator.truth(tree, each) for each in evaluator.picks(tree)), key=_TRUTHS.index)


def own_queries(node):
    """The queries of the columns in `node` that no quantifier, aggregate or `in` goes over."""
    match node:
        case Field(owner):
            return set() if owner == "input" else {owner}
        case Call(function, [_]) if function in AGGREGATES or function in QUANTIFIERS:
            return set()
        case Call("percentile" | "peak" | "sequence" | "first" | "last" | "at_least"):
            return set()
        case Comparison("in", left, right) if not isinstance(ungroup(right), ListOf):
            return own_queries(left)
    return set().union(*map(own_queries, children(node)))


def _query_of(node):
    """The one many-row query that `node` mentions, or else its one-row query."""
    mentioned = own_queries(node)
    [query] = mentioned.intersection(EVERY_MANY) or mentioned
    return query


def _is_time(node):
    """Whether text beside `node` is a time. Beside a duration, text would be an error anyway."""
    match node:
        case Field(owner, name):
            return sort_of(owner, name).kind == "time"
        case Name(name):
            return name == "now"
        case Where(value, _) | Within(value, _):
            return _is_time(value)
        case Call("if", [_, *branches]):
            return any(map(_is_time, branches))
        case Call("coalesce" | "min" | "max" | "clamp" | "previous" | "first" | "last"):
            return any(map(_is_time, children(node)))
        case Arithmetic() | Group() | ListOf():
            return any(map(_is_time, children(node)))
    return False


def _beside(nodes, values):
    """An ISO text beside a time is a time."""
    iso = [isinstance(each, str) and re.match(r"\d{4}-\d\d-\d\d", each) for each in values]
    if not (any(iso) and any(map(_is_time, nodes))):
        return values
    return [exact(datetime.fromisoformat(v)) if i else v for v, i in zip(values, iso, strict=True)]


def _is_null(node):
    return isinstance(node := ungroup(node), Literal) and node.value is None


class Evaluator:
    """Below, `picked` has a row for each query in reach, or None where there is no row."""

    def __init__(self, case, definitions=None):
        self._case, self._definitions = case, definitions or {}

    def picks(self, node):
        """Every way to pick one row from each query with a bare column."""
        queries = sorted(own_queries(node))
        choices = product(*[self._case.rows[query] or [None] for query in queries])
        return [dict(zip(queries, rows, strict=True)) for rows in choices]

    def truth(self, node, picked):
        match node := ungroup(node):
            case Logic(op, operands):
                truths = [self.truth(each, picked) for each in operands]
                return (min if op == "and" else max)(truths, key=_TRUTHS.index)
            case Not(operand):
                return _TRUTHS[2 - _TRUTHS.index(self.truth(operand, picked))]
            case Call("at_least", [number, *parts]):
                # It is as true as the nth truest of its conditions.
                answers = [self._whole(each) for each in parts]
                return sorted(answers, key=_TRUTHS.index)[-int(self.value(number, {}))]
        if self._case.failed and any(map(self._has_failed, descendants(node))):
            return UNDECIDED
        # No row, no match. The docs say so of bare columns, and give no other rule for a column
        # of a missing one-row query inside an aggregate.
        if any(picked[query] is None for query in own_queries(node)):
            return False
        if isinstance(node, Comparison):
            return self._compare(node, picked)
        return self.value(node, picked) is True

    def _whole(self, node):
        return max((self.truth(node, each) for each in self.picks(node)), key=_TRUTHS.index)

    def value(self, node, picked):
        match node := ungroup(node):
            case Literal(timedelta(), written):
                return _number(written[:-1]) * _SECONDS[written[-1]]
            case Literal(value, written):
                return _number(written) if written else value
            case Name("now"):
                return exact(NOW)
            case Name(name) if isinstance(self._definitions[name], Score):
                return self.total(self._definitions[name])
            case Name(table):
                return {key: exact(value) for key, value in self._definitions[table].items()}
            case ListOf(items):
                return tuple(self.value(each, picked) for each in items)
            case Field("input", name):
                return exact(self._case.inputs[name])
            case Field(query, column):
                return picked[query] and exact(picked[query][column.lower()])
            case Logic() | Not() | Comparison() | Call("at_least"):
                return self.truth(node, picked)
            case Minus(operand):
                return self._call("-", [Literal(0, "0"), operand], picked)
            case Arithmetic(op, left, right):
                return self._call(op, [left, right], picked)
            case Call(function, [test]) if function in QUANTIFIERS:
                rows = self._rows(test)
                test = test.value if isinstance(test, Within) else test
                return QUANTIFIERS[function]([self.truth(test, row) for row in rows])
            case Call("first" | "last" as function, [argument]):
                found = [
                    (time, value)
                    for query, row, value in self._passing(argument)
                    if None not in (value, time := row[query][time_column(query)])
                ]
                found.sort(key=lambda each: each[0])
                return found[0 if function == "first" else -1][1] if found else None
            case Call(function, [argument]) if function in AGGREGATES:
                return exact(AGGREGATES[function](self._column(argument)))
            case Call("percentile", [argument, percent]):
                return AGGREGATES["percentile"](self._column(argument), self.value(percent, {}))
            case Call("previous", [Field(query) as column] | [Where(Field(query) as column, _)]):
                return self.value(column, {query: self._row_before(node, picked)})
            case Call("peak" | "sequence"):
                return self._across(node)
            case Call(function, arguments):
                return self._call(function, arguments, picked)
        raise NotImplementedError(node)

    def signal(self, signal):
        """A signal is a whole condition, with its own rows."""
        return answer(Condition(signal.when, self._definitions), self._case)

    def total(self, score):
        held = [each for each in score.signals if self.signal(each) is True]
        return sum((exact(each.points) for each in held), Fraction())

    def is_undecided(self, score):
        return UNDECIDED in map(self.signal, score.signals)

    def _has_failed(self, node):
        match node:
            case Name(name) if isinstance(score := self._definitions.get(name), Score):
                return self.is_undecided(score)
            case Field(query) | Name(query):
                return query in self._case.failed
        return False

    def _call(self, function, arguments, picked):
        values = [self.value(each, picked) for each in arguments]
        if function == "if":
            values[0], arguments = self.truth(arguments[0], picked), arguments[1:]
        values = _beside(arguments, values)
        if function in FUNCTIONS_OF_NULL:
            return FUNCTIONS_OF_NULL[function](*values)
        if function in TEST_FUNCTIONS:
            return None not in values and TEST_FUNCTIONS[function](*values)
        return None if None in values else exact(FUNCTIONS[function](*values))

    def _compare(self, node, picked):
        left, right = node.left, ungroup(node.right)
        if isinstance(right, ListOf):
            op = "==" if node.op == "in" else node.op
            holds = any(self._test(op, left, item, picked) for item in right.items)
        elif node.op == "in":
            value, *column = _beside(
                [left, right], [self.value(left, picked), *self._column(right)]
            )
            holds = value in column
        else:
            holds = self._test("==" if node.op in ("!=", "is") else node.op, left, right, picked)
        if not node.negated and node.op != "!=":
            return holds
        return not holds and (node.op == "is" or not self._lacks_a_row_before(node, picked))

    def _lacks_a_row_before(self, node, picked):
        match node:
            case Call("previous"):
                return self._row_before(node, picked) is None
            case Call("coalesce" | "lookup" | "join"):
                return False
        inside = [each for each in children(node) if own_queries(each) <= own_queries(node)]
        return bool(own_queries(node)) and any(self._lacks_a_row_before(x, picked) for x in inside)

    def _row_before(self, call, picked):
        [node] = call.arguments
        column, test = children(node) if isinstance(node, Where) else (node, Literal(True))
        query, rows = column.owner, self._case.rows[column.owner]
        return across.row_before(
            picked[query], rows, time_column(query), lambda x: self.truth(test, picked | {query: x})
        )

    def _test(self, op, left, right, picked):
        a, b = _beside([left, right], [self.value(left, picked), self.value(right, picked)])
        if op == "==" and (_is_null(left) or _is_null(right)):
            return a is None and b is None
        return a is not None and b is not None and TESTS[op](a, b)

    def _column(self, node):
        """The values that an aggregate, or `in`, goes over."""
        return [value for _, _, value in self._passing(node) if value is not None]

    def _passing(self, node):
        """The query, the picked rows and the value, for each row that passes `where`."""
        inner = node.value if isinstance(node := ungroup(node), Within) else node
        value, test = children(inner) if isinstance(inner, Where) else (inner, Literal(True))
        counted = value.name if isinstance(value, Name) and value.name in EVERY_QUERY else None
        query = counted or _query_of(node)
        rows = [row for row in self._rows(node, query) if self.truth(test, row)]
        return [(query, row, True if counted else self.value(value, row)) for row in rows]

    def _across(self, call):
        clauses = {each.word: each.value for each in call.arguments if isinstance(each, Clause)}
        within = self.value(clauses["within"], {}) if "within" in clauses else None
        per = clauses.get("per", ListOf(()))
        keys = per.items if isinstance(per, ListOf) else [per]

        def events(node):
            return [
                across.Event(
                    exact(row[query][time_column(query)]),
                    tuple(self.value(key, row) for key in keys if query in own_queries(key)),
                    value,
                )
                for query, row, value in self._passing(node)
            ]

        first = ungroup(call.arguments[0])
        if call.function == "peak":
            found = events(first.arguments[0])
            if within is None and departures.PEAK_WITHOUT_WITHIN_KEEPS_UNTIMED_ROWS:
                found = [each._replace(time=0) for each in found]
            return exact(across.peak(AGGREGATES[first.function], found, within))
        later = [each.value for each in call.arguments[1:] if each.word.startswith("then")]
        steps = [
            events(step if isinstance(step, Name) else Where(Literal(True), step))
            for step in [first, *later]
        ]
        if "then no" in clauses:
            return across.absence(*steps, within, exact(NOW))
        return across.sequence(steps, within)

    def _rows(self, node, query=None):
        """Each row of the query, beside the row of each one-row query that `node` mentions."""
        mentioned, rows = own_queries(node), self._case.rows
        query = query or _query_of(node)
        others = {each: next(iter(rows[each]), None) for each in mentioned}
        kept = rows[query]
        if isinstance(node, Within):
            now, length, time = exact(NOW), self.value(node.duration, {}), time_column(query)
            kept = [row for row in kept if row[time] and now - length <= exact(row[time]) <= now]
        return [others | {query: row} for row in kept]
