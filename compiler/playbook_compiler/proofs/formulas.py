"""Proves that a formula stays in 0..1, and that more doubt never raises it.

Arithmetic is kept as a polynomial. Every other operation becomes one of its variables, with a
range and a trend. Null needs no range: it spreads to the result, which then counts as 0.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import Literal, NamedTuple

from playbook_compiler.proofs import polynomials as poly
from playbook_compiler.proofs.polynomials import EVERYTHING, Polynomial, Range, hull
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.tree import ENDS, STRUCTURE, TRUE, Expr, walk
from playbook_runtime.numbers import ratio
from playbook_runtime.values import NUMERIC

# How a value moves as `u_llm` rises; None if that is not known.
Trend = Literal[-1, 0, 1] | None

_ZERO, _ONE = Fraction(0), Fraction(1)
_DOUBT = Expr("variable", "float", value="u_llm")
# Operations whose range is worked out. Any other may give any number, or null.
_KNOWN = {
    "neg", "add", "sub", "mul", "div", "abs", "if", "coalesce", "least", "greatest", "clamp",
    "sum", "avg", "min", "max",
}  # fmt: skip
_MAX_CORNERS = 512  # the cost of bounding a polynomial


class Proof(NamedTuple):
    """What could be shown about a formula."""

    low: float
    high: float
    never_rises: bool


def prove_formula(formula: Expr, alpha: float) -> Proof:
    """Bound a formula over all evidence, inputs and values of its variables."""
    prover = _Prover(Fraction(str(alpha)), {})
    low, high = prover.range(formula)
    # Far outside 0..1 the exact bound no longer matters, and may not fit a float.
    shown = [
        math.inf if x > 10**15 else -math.inf if x < -(10**15) else float(x) for x in (low, high)
    ]
    return Proof(shown[0], shown[1], prover.never_rises(formula))


def _agree(trends: Iterable[Trend]) -> Trend:
    moving = set(trends) - {0}
    return 0 if not moving else moving.pop() if len(moving) == 1 else None


def _scale(trend: Trend, by: Range) -> Trend:
    """Return the trend of a value times a factor from this range."""
    if trend == 0 or by == (0, 0):
        return 0
    if trend is None or by[0] < 0 < by[1]:
        return None
    return trend if by[0] >= 0 else -1 if trend == 1 else 1


def _flip(trend: Trend) -> Trend:
    return _scale(trend, (-_ONE, -_ONE))


class _Prover:
    """Finds the range of a formula, and how it moves as doubt rises.

    Each branch of an `if` gets a prover of its own, which assumes what the test says. Those find
    only ranges, since finding trends too would double the work at each `if`.
    """

    def __init__(self, alpha: Fraction, assumed: dict[Expr, Range]) -> None:
        self._alpha = alpha
        self._assumed = assumed
        self._box: dict[int, Range] = {}
        self._trends: dict[int, Trend] = {}
        self.polynomial = cache(self._polynomial)
        self._has_doubt = cache(self._mentions_doubt)

    def range(self, node: Expr) -> Range:
        return poly.bounds(self.polynomial(node), self._box)

    def trend(self, node: Expr) -> Trend:
        if not self._has_doubt(node):
            return 0
        return self._trend_of(self.polynomial(node)) if node.type in NUMERIC else None

    def never_rises(self, formula: Expr) -> bool:
        # A term that cancels out has no trend, but can still make the whole result null.
        return self.trend(formula) in (0, -1) and not any(map(self._doubt_nulls, walk(formula)))

    def _doubt_nulls(self, node: Expr) -> bool:
        """Say whether doubt may decide if `node` is null."""
        if node.op == "div" and self._has_doubt(node.args[1]):
            low, high = self.range(node.args[1]) if node.args[1].type in NUMERIC else EVERYTHING
            return low <= 0 <= high
        if node.op == "if" and self._has_doubt(node.args[0]):
            return any(map(_may_be_null, node.args[1:]))
        return _gives_null(node) and self._has_doubt(node)

    def _mentions_doubt(self, node: Expr) -> bool:
        return node == _DOUBT or any([self._has_doubt(arg) for arg in node.args])  # noqa: C419  (keeps recursion off the C stack)

    def _trend_of(self, polynomial: Polynomial) -> Trend:
        return _agree(
            _scale(self._trends[each], poly.bounds(poly.derivative(polynomial, each), self._box))
            for each in poly.variables(polynomial)
            if self._trends[each] != 0
        )

    def _variable(self, range: Range, trend: Trend) -> Polynomial:
        index = len(self._box)
        self._box[index], self._trends[index] = range, trend
        return {(index,): _ONE}

    def _opaque(self, polynomial: Polynomial) -> Polynomial:
        return self._variable(poly.bounds(polynomial, self._box), self._trend_of(polynomial))

    def _polynomial(self, node: Expr) -> Polynomial:
        polynomial = self._expand(node)
        if node not in self._assumed:
            return polynomial
        (low, high), (least, most) = poly.bounds(polynomial, self._box), self._assumed[node]
        narrowed = (max(low, least), min(high, most))
        # A branch that cannot be taken may have any range, so its own will do.
        kept = narrowed if narrowed[0] <= narrowed[1] else (low, high)
        return self._variable(kept, self._trend_of(polynomial))

    def _expand(self, node: Expr) -> Polynomial:
        op, args = node.op, node.args
        if op == "const":
            return poly.collect([((), Fraction(*ratio(node.value or 0)))])
        if op == "variable" and node.value == "alpha":
            return poly.collect([((), self._alpha)])
        if op == "variable":
            return self._variable((_ZERO, _ONE), 1 if node == _DOUBT else 0)
        if op == "neg":
            return poly.add({}, self.polynomial(args[0]), -1)
        if op == "div" and args[1].type in NUMERIC and list(self.polynomial(args[1])) == [()]:
            return poly.add({}, self.polynomial(args[0]), 1 / self.polynomial(args[1])[()])
        if op in ("add", "sub", "mul"):
            return self._combine(op, self.polynomial(args[0]), self.polynomial(args[1]))
        range, trend = self._describe(node)
        return self._variable(range, trend if self._has_doubt(node) else 0)

    def _combine(self, op: str, left: Polynomial, right: Polynomial) -> Polynomial:
        result = (
            poly.multiply(left, right)
            if op == "mul"
            else poly.add(left, right, 1 if op == "add" else -1)
        )
        degrees = [max(term.count(each) for term in result) for each in poly.variables(result)]
        if (
            math.prod(degree + 1 for degree in degrees) > _MAX_CORNERS
            or max(degrees, default=0) > 8
        ):
            return self._combine(op, self._opaque(left), self._opaque(right))
        if any(
            c.numerator.bit_length() + c.denominator.bit_length() > 4096 for c in result.values()
        ):
            return self._variable(EVERYTHING, None)
        return result

    def _describe(self, node: Expr) -> tuple[Range, Trend]:
        op, args = node.op, node.args
        if op in ENDS:  # it is one of the values that `max` chooses from
            return self._describe(Expr("max", node.type, args[:2], node.value))
        if op not in _KNOWN:
            return ((_ZERO, math.inf) if _is_a_count(node) else EVERYTHING), None
        if op == "if":
            return self._choice(*args)
        if op == "div":
            return self._quotient(*args)
        if op in ("sum", "min", "max", "avg"):
            # What is assumed of the current row says nothing about the others.
            kept = {each: r for each, r in self._assumed.items() if node.value not in each.bare}
            prover = self if kept == self._assumed else _Prover(self._alpha, kept)
            low, high = prover.range(args[0])
            if op == "sum":
                low, high = _ZERO if low >= 0 else -math.inf, _ZERO if high <= 0 else math.inf
            return (low, high), None
        lows, highs = zip(*[self.range(arg) for arg in args], strict=True)
        trend = _agree([self.trend(arg) for arg in args])
        match op:
            case "least":
                return (min(lows), min(highs)), trend
            case "greatest":
                return (max(lows), max(highs)), trend
            case "clamp":
                return (min(max(lows[:2]), lows[2]), min(max(highs[:2]), highs[2])), trend
            case "abs":
                size = (max(_ZERO, lows[0], -highs[0]), max(-lows[0], highs[0]))
                return size, _scale(trend, (lows[0], highs[0]))
        assert op == "coalesce", op
        return (min(lows), max(highs)), trend

    def _quotient(self, top: Expr, bottom: Expr) -> tuple[Range, Trend]:
        if bottom.type not in NUMERIC:
            return EVERYTHING, None
        above, (low, high) = self.range(top), self.range(bottom)
        if bottom.type == "integer" and low == 0 < high:
            low = _ONE  # zero gives null
        if low < 0 < high or low == high == 0:
            return EVERYTHING, None
        sign = 1 if low >= 0 else -1
        near, far = (low, high) if sign == 1 else (-high, -low)
        ends = [
            sign * (1 / far if far != math.inf else _ZERO),
            sign * (1 / near if near else math.inf),
        ]
        product = poly.multiply(self._variable(above, 0), self._variable((min(ends), max(ends)), 0))
        range = poly.bounds(product, self._box)
        if above[0] >= 0 and sign == 1 and self._at_most(top, bottom):
            range = (range[0], min(range[1], _ONE))
        falling = _flip(self.trend(bottom))
        return range, _agree([_scale(self.trend(top), (low, high)), _scale(falling, above)])

    def _at_most(self, part: Expr, whole: Expr) -> bool:
        """Say whether `part <= whole` always holds, as for the rows that pass a filter."""
        counts = part.op in ("count", "count_distinct") and part.value == whole.value
        if counts and whole.op == "count":
            return all(
                theirs in (TRUE, ours) for ours, theirs in zip(part.args, whole.args, strict=True)
            )
        if whole.op == "greatest" and any(self._at_most(part, arg) for arg in whole.args):
            return True
        if whole.op == "add":
            for one, other in (whole.args, whole.args[::-1]):
                if self.range(other)[0] >= 0 and self._at_most(part, one):
                    return True
        return self._difference(whole, part)[0] >= 0

    def _difference(self, left: Expr, right: Expr) -> Range:
        return poly.bounds(
            self._combine("sub", self.polynomial(left), self.polynomial(right)), self._box
        )

    def _choice(self, test: Expr, then: Expr, otherwise: Expr) -> tuple[Range, Trend]:
        ranges = []
        for branch, holds in ((then, True), (otherwise, False)):
            known = _implied(test, holds)
            prover = _Prover(self._alpha, self._assumed | known) if known else self
            ranges.append(prover.range(branch))
        if self._assumed:
            return hull(ranges), None
        if not any(map(self._has_doubt, (test, then, otherwise))):
            return hull(ranges), 0
        jump = self._trend_of_test(test)
        if jump != 0:
            jump = _scale(jump, self._difference(then, otherwise))
        return hull(ranges), _agree([jump, self.trend(then), self.trend(otherwise)])

    def _trend_of_test(self, test: Expr) -> Trend:
        if not self._has_doubt(test):
            return 0
        match test.op:
            case "test" | "and" | "or":
                return _agree([self._trend_of_test(arg) for arg in test.args])
            case "not":
                return _flip(self._trend_of_test(test.args[0]))
            case "gt" | "ge" | "lt" | "le":
                rising = _agree([self.trend(test.args[0]), _flip(self.trend(test.args[1]))])
                return rising if test.op[0] == "g" else _flip(rising)
        return None


def _implied(test: Expr, holds: bool) -> dict[Expr, Range]:
    """Return the ranges that values must be in, unless null, when a test holds or fails."""
    if test.op == "test":
        return _implied(test.args[0], holds)
    if test.op == "not":
        return _implied(test.args[0], not holds) if not test.bare else {}
    if test.op == ("and" if holds else "or"):
        known: dict[Expr, Range] = {}
        for arg in test.args:
            for value, (low, high) in _implied(arg, holds).items():
                least, most = known.get(value, EVERYTHING)
                known[value] = max(low, least), min(high, most)
        return known
    if test.op not in ("lt", "le", "gt", "ge"):
        return {}
    value, limit = test.args
    above = (test.op[0] == "g") == holds
    if value.op == "const":
        value, limit, above = limit, value, not above
    # A test also fails for want of a row, which says nothing about `coalesce(column, 5)`.
    if (
        limit.op != "const"
        or limit.type not in NUMERIC
        or (value.bare and value.args and not holds)
    ):
        return {}
    bound = Fraction(*ratio(limit.value))
    return {value: (bound, math.inf) if above else (-math.inf, bound)}


def _is_a_count(node: Expr) -> bool:
    return node.op not in STRUCTURE and builtin(node.op).gives == "a count"


def _gives_null(node: Expr) -> bool:
    """Say whether a built-in may give null of its own accord, a zero divisor aside."""
    if node.op in ENDS:
        return True
    if node.op in STRUCTURE or node.is_predicate or node.op in ("lower", "length", "midnight"):
        return False
    if node.is_aggregate:
        return builtin(node.op).apply([]) is None or not (node.op == "sum" or _is_a_count(node))
    return node.op not in _KNOWN


def _may_be_null(node: Expr) -> bool:
    if node.op in ("column", "input") or node.type == "null" or _gives_null(node):
        return True
    if node.is_aggregate and _is_a_count(node):
        return False
    if node.op == "div" and (node.args[1].op != "const" or not node.args[1].value):
        return True
    parts = [_may_be_null(arg) for arg in (node.args[1:] if node.op == "if" else node.args)]
    return all(parts) if node.op == "coalesce" else any(parts)
