"""Arithmetic on real numbers. Times and durations are microseconds.

For a witness it is exact, and the evaluator has the last word. For a proof it is linear, and
allows for every result that rounding and overflow could give.
"""

import math
import sys
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Any

from playbook_compiler.proofs.smt import (
    ONE,
    ZERO,
    Problem,
    Value,
    at_most,
    both,
    choose,
    either,
    equal,
    no,
    real,
    size,
    total,
)
from playbook_runtime.expressions.operations import EARLIEST, LATEST
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.values import LARGEST_INTEGER, NUMERIC

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
DAY = 86_400_000_000
TAME = 10**280  # below this nothing overflows, not even a sum of every row that could exist
EXACT = 2**53  # up to here, making an integer a float loses nothing
_MOST_ROWS = 1e18
_LONGEST = 999_999_999 * DAY
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def as_number(value: Any) -> Any:
    """Return a number, a time or a duration as a number."""
    if isinstance(value, datetime):
        value -= EPOCH
    return value // MICROSECOND if isinstance(value, timedelta) else value


@lru_cache(maxsize=4096)
def magnitude(node: Expr) -> float:
    """Return a bound on a number's size. It is infinite if the number itself may be."""
    if node.type not in NUMERIC:
        return float(2 * _LONGEST)
    match node.op:
        case "const":
            return float(abs(node.value))
        case "column" | "input":
            return float(LARGEST_INTEGER) if node.type == "integer" else sys.float_info.max
        case "count" | "count_distinct" | "length":
            return _MOST_ROWS
        case "sum" | "avg":
            return magnitude(node.args[0]) * _MOST_ROWS
        case "div" if node.args[1].op != "const" or node.args[1].type not in NUMERIC:
            return math.inf
        case "div":
            return magnitude(node.args[0]) / (abs(node.args[1].value) or 1) * 2
    sizes = [magnitude(arg) for arg in node.args if arg.type in NUMERIC]
    if math.inf in sizes:
        return math.inf
    if node.op in _SYMBOLS:
        return 2 * (math.prod(sizes) if node.op == "mul" else sum(sizes))
    return max(sizes)


def rounding(*terms: str) -> str:
    """Return more than the error of a few roundings of numbers of these sizes."""
    return (
        f"(+ (* {real(Fraction(1, 10**15))} {total(map(size, terms))}) {real(Fraction(1, 10**30))})"
    )


def within(term: str, limit: int) -> str:
    """`abs(term) <= limit`"""
    return at_most(real(-limit), term, real(limit))


def rounds_in_order(problem: Problem, exact: str, rounded: str) -> list[str]:
    """Rounding never carries a number past one that a float can hold."""
    return [
        either(no(at_most(*before)), at_most(*after))
        for mark in problem.landmarks
        for before, after in (((mark, exact), (mark, rounded)), ((exact, mark), (rounded, mark)))
    ]


def calculate(problem: Problem, node: Expr, left: Value, right: Value, for_witness: bool) -> Value:
    """Encode `+`, `-`, `*` or `/`."""
    op, a, b = node.op, left.term, right.term
    null = either(left.null, right.null, equal(b, ZERO) if op == "div" else "false")
    constant = [arg.op == "const" for arg in node.args]
    linear = op in ("add", "sub") or constant[1] or (op == "mul" and constant[0])
    if op == "div" and b == ZERO:
        return Value("true", ZERO)
    if linear or for_witness:
        exact = problem.shared("Real", f"({_SYMBOLS[op]} {a} {b})")
    else:
        exact = _by_signs(problem, op, a, b)
    if node.type == "datetime":
        first, last = real(as_number(EARLIEST)), real(as_number(LATEST))
        return Value(
            null, choose(at_most(exact, first), first, choose(at_most(last, exact), last, exact))
        )
    if for_witness or (node.type == "integer" and magnitude(node) < TAME):
        return Value(null, exact)

    result, limit = problem.fresh("Real"), _LONGEST if node.type == "duration" else TAME
    # An operand that may be infinite can give anything, null included.
    wild = [term for arg, term in zip(node.args, (a, b), strict=True) if magnitude(arg) == math.inf]
    tame = problem.shared("Bool", both(*[within(term, TAME) for term in wild]))
    error = rounding(a, b) if op in ("add", "sub") else rounding(exact)
    if node.type == "duration":
        whole = op != "div" and not {arg.type for arg in node.args} & {"float", "number"}
        error = ZERO if whole else f"(+ {ONE} {error})"
    close = at_most(size(f"(- {result} {exact})"), error)
    problem.require(
        choose(within(exact, limit), close, at_most(real(limit // 10), size(result))),
        either(no(at_most(ZERO, exact)), at_most(ZERO, result)),
        either(no(at_most(exact, ZERO)), at_most(result, ZERO)),
        when=both(tame, no(null)),
    )
    if node.type != "duration":
        sides = zip(node.args, (a, b), strict=True)
        lossless = [within(term, EXACT) for arg, term in sides if arg.type != "float"]
        problem.require(
            *rounds_in_order(problem, exact, result), when=both(tame, no(null), *lossless)
        )
    if op == "div" and node.type != "duration":
        problem.require(within(result, 1), when=both(tame, at_most(size(a), size(b))))
    return Value(either(null, both(no(tame), problem.fresh("Bool"))), result)


def _by_signs(problem: Problem, op: str, a: str, b: str) -> str:
    """Stand in for a product or quotient of two unknowns, knowing little but its sign."""
    result = problem.fresh("Real")
    vanishes = either(equal(a, ZERO), equal(b, ZERO))
    alike = equal(at_most(ZERO, a), at_most(ZERO, b))
    problem.require(equal(vanishes, equal(result, ZERO)))
    problem.require(equal(alike, at_most(ZERO, result)), when=no(vanishes))
    if op == "div":
        problem.require(equal(at_most(size(a), size(b)), within(result, 1)), when=no(vanishes))
        for mark in problem.landmarks:
            scaled = f"(* {mark} {b})"
            above, below = (
                (at_most(scaled, a), at_most(mark, result)),
                (at_most(a, scaled), at_most(result, mark)),
            )
            problem.require(equal(*above), equal(*below), when=no(at_most(b, ZERO)))
    return result
