"""Arithmetic on real numbers, which is exact as in a run. Times and durations are microseconds.

For a proof it is kept linear, so little is known of a product or quotient of two unknowns.
"""

import math
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from playbook_compiler.proofs.smt import (
    ONE,
    ZERO,
    SmtProblem,
    Value,
    at_most,
    choose,
    either,
    equal,
    no,
    real,
    size,
)
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.builtins.arithmetic import EARLIEST, LATEST
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.numbers import MOST_BITS, MOST_DIGITS, ratio
from playbook_runtime.values import LARGEST_INTEGER, NUMERIC

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
DAY = 86_400_000_000
_ROW_BITS = 60  # of the largest count of rows
_LONGEST = 999_999_999 * DAY
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def as_number(value: Any) -> Any:
    """Return a number, a time or a duration as a number."""
    if isinstance(value, datetime):
        value -= EPOCH
    return value // MICROSECOND if isinstance(value, timedelta) else value


class _Bits(NamedTuple):
    """Bounds on the bits of a number: of its size, and of two factors of its denominator.

    Sums share the power of ten, so only the `other` factor grows with each term.
    """

    size: float
    tens: float = 0
    other: float = 0
    varies: bool = False  # whether `other` may be another number in each row


def may_be_rounded(node: Expr) -> bool:
    """Say whether a number could have so many digits that a run would round it, or overflow."""
    return node.type in NUMERIC and _bits(node).size == math.inf


@lru_cache(maxsize=4096)
def _bits(node: Expr) -> _Bits:
    if node.type not in NUMERIC:
        return _Bits((2 * _LONGEST).bit_length())
    match node.op:
        case "const":
            top, bottom = ratio(node.value)
            return _Bits(top.bit_length(), bottom.bit_length())
        case "column" | "input" if node.type == "integer":
            return _Bits(LARGEST_INTEGER.bit_length())
        case "column" | "input":
            return _Bits(1024, 2 * MOST_DIGITS * math.log2(10))
        case "sum" | "avg":
            item = _bits(node.args[0])
            other = math.inf if item.varies else item.other + _ROW_BITS
            return _Bits(item.size + _ROW_BITS, item.tens, other)
        case "previous" | "first" | "last":
            return _bits(node.args[0])
        case "peak":
            where, _, value, *_ = node.args[1].args
            return _bits(Expr(node.value, node.type, (value, where), node.args[1].value))
    gives = "an argument" if node.op == "if" else builtin(node.op).gives
    if gives != "an argument" and node.op not in _SYMBOLS:
        return _Bits(_ROW_BITS if gives == "a count" else math.inf)
    parts = [_bits(arg) for arg in node.args if arg.type in NUMERIC or node.op == "div"]
    sizes, tens, others, varies = zip(*parts, strict=True)
    if node.op == "mul":
        bits = _Bits(sum(sizes), sum(tens), sum(others), any(varies))
    elif node.op == "div":
        whole = sum(parts[1][:3])
        bits = _Bits(
            sizes[0] + whole, tens[0], others[0] + whole, varies[0] or bool(node.args[1].needs_row)
        )
    else:  # a sum or difference of the parts, or one of them
        bits = _Bits(max(sizes) + 1, max(tens), sum(others), any(varies))
    return _Bits(math.inf) if node.op in _SYMBOLS and sum(bits[:3]) > MOST_BITS else bits


def within(term: str, limit: int) -> str:
    """`abs(term) <= limit`"""
    return at_most(real(-limit), term, real(limit))


def calculate(
    problem: SmtProblem, node: Expr, left: Value, right: Value, for_witness: bool
) -> Value:
    """Encode `+`, `-`, `*` or `/`."""
    op, a, b = node.op, left.term, right.term
    null = either(left.null, right.null, equal(b, ZERO) if op == "div" else "false")
    constant = [arg.op == "const" for arg in node.args]
    linear = op in ("add", "sub") or constant[1] or (op == "mul" and constant[0])
    if op == "div" and b == ZERO:
        return Value("true", ZERO)
    if not for_witness and any(map(may_be_rounded, (node, *node.args))):
        return Value(either(null, problem.fresh("Bool")), problem.fresh("Real"))
    if linear or for_witness:
        exact = problem.shared("Real", f"({_SYMBOLS[op]} {a} {b})")
    else:
        exact = _by_signs(problem, op, a, b)
    if node.type == "datetime":
        first, last = real(as_number(EARLIEST)), real(as_number(LATEST))
        return Value(
            null, choose(at_most(exact, first), first, choose(at_most(last, exact), last, exact))
        )
    if for_witness or node.type != "duration":
        return Value(null, exact)

    # A duration is rounded to a microsecond, and stops at the longest.
    result = problem.fresh("Real")
    whole = op != "div" and not {arg.type for arg in node.args} & {"float", "number"}
    close = at_most(size(f"(- {result} {exact})"), ZERO if whole else ONE)
    problem.require(
        choose(within(exact, _LONGEST), close, at_most(real(_LONGEST // 10), size(result))),
        either(no(at_most(ZERO, exact)), at_most(ZERO, result)),
        either(no(at_most(exact, ZERO)), at_most(result, ZERO)),
        when=no(null),
    )
    return Value(null, result)


def _by_signs(problem: SmtProblem, op: str, a: str, b: str) -> str:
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
