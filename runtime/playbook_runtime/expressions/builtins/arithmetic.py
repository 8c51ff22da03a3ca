"""Arithmetic on numbers, times and durations.

It is exact. A result too large for its type saturates, so that comparing it still gives
the right answer.
"""

import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from playbook_runtime import numbers
from playbook_runtime.expressions.builtins.record import (
    ALIKE_SIGNED,
    ANY,
    Builtin,
    Signature,
    usually,
)
from playbook_runtime.numbers import MOST_BITS, Ratio, from_ratio, ratio
from playbook_runtime.values import NUMERIC, Type

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
_LONGEST = timedelta(days=999_999_999)
_MICROSECOND = timedelta(microseconds=1)
_TIMES = (datetime, timedelta)

_Binary = Callable[[Any, Any], Any]
_TIME_ARITHMETIC: dict[tuple[str, Type, Type], Type] = {
    ("add", "datetime", "duration"): "datetime",
    ("add", "duration", "datetime"): "datetime",
    ("add", "duration", "duration"): "duration",
    ("sub", "datetime", "duration"): "datetime",
    ("sub", "datetime", "datetime"): "duration",
    ("sub", "duration", "duration"): "duration",
    ("mul", "duration", "number"): "duration",
    ("mul", "number", "duration"): "duration",
    ("div", "duration", "number"): "duration",
    ("div", "duration", "duration"): "float",
}


def _arithmetic(plain: _Binary, exact: Callable[[Ratio, Ratio], Ratio], times: _Binary) -> _Binary:
    """Build an operator from what it does to whole numbers, to fractions, and to times."""
    stays_whole = plain is not operator.truediv

    def operation(left: Any, right: Any) -> Any:
        if stays_whole and type(left) is int and type(right) is int:
            whole = plain(left, right)
            return whole if whole.bit_length() <= MOST_BITS else from_ratio(whole, 1)
        if isinstance(left, _TIMES) or isinstance(right, _TIMES):
            return times(left, right)
        try:
            return from_ratio(*exact(ratio(left), ratio(right)))
        except OverflowError:
            return _with_infinity(plain, left, right)

    return operation


def _with_infinity(plain: _Binary, *sides: Any) -> float | None:
    """Beside an infinity, only the sign of the other side matters."""
    result = plain(*[x if numbers.is_infinite(x) else float((x > 0) - (x < 0)) for x in sides])
    return result if result == result else None


def _shifting(plain: _Binary) -> _Binary:
    """Build `+` or `-` for times and durations."""

    def shift(left: Any, right: Any) -> Any:
        try:
            return plain(left, right)
        except OverflowError:
            seconds = [
                x.timestamp() if isinstance(x, datetime) else x.total_seconds()
                for x in (left, right)
            ]
            if isinstance(left, datetime) or isinstance(right, datetime):
                return LATEST if plain(*seconds) > 0 else EARLIEST
            return _LONGEST if plain(*seconds) > 0 else -_LONGEST

    return shift


def _scaling(on_numbers: Callable[[], _Binary]) -> _Binary:
    """Build `*` or `/` for durations, which are whole microseconds."""

    def scale(*sides: Any) -> Any:
        result = on_numbers()(
            *[x // _MICROSECOND if isinstance(x, timedelta) else x for x in sides]
        )
        if result is None or all(isinstance(side, timedelta) for side in sides):
            return result
        try:
            top, bottom = ratio(result)
            whole, rest = divmod(top, bottom)
            return _MICROSECOND * (whole + (2 * rest + whole % 2 > bottom))  # halves go to even
        except OverflowError:
            return _LONGEST if result > 0 else -_LONGEST

    return scale


_multiply: _Binary = _arithmetic(operator.mul, numbers.multiply, _scaling(lambda: _multiply))
_quotient: _Binary = _arithmetic(operator.truediv, numbers.divide, _scaling(lambda: _quotient))


def _divide(left: Any, right: Any) -> Any:
    return _quotient(left, right) if right else None


def _result(op: str, types: Sequence[Type]) -> Type | None:
    left, right = types
    if left in NUMERIC and right in NUMERIC:
        if op == "div" or "float" in (left, right):
            return "float"
        return "integer" if left == right == "integer" else "number"
    return _TIME_ARITHMETIC.get(
        (op, "number" if left in NUMERIC else left, "number" if right in NUMERIC else right)
    )


BUILTINS = (
    Builtin(
        op="add",
        usage="a + b",
        doc="The sum of numbers or durations, or a later time.",
        signature=Signature((ANY, ANY), partial(_result, "add")),
        apply=_arithmetic(operator.add, numbers.add, _shifting(operator.add)),
        nulls="gives null",
        sql="_0 + _1",
        examples=(("1 + 2", "3"), ("1h + 30m", "90m")),
        is_obvious=True,
    ),
    Builtin(
        op="sub",
        usage="a - b",
        doc="The difference of numbers, durations or times, or an earlier time.",
        signature=Signature((ANY, ANY), partial(_result, "sub")),
        apply=_arithmetic(operator.sub, numbers.subtract, _shifting(operator.sub)),
        nulls="gives null",
        sql="_0 - _1",
        examples=(("1 - 3", "-2"), ("max(t.day) - '2026-01-30'", "1d")),
        is_obvious=True,
    ),
    Builtin(
        op="mul",
        usage="a * b",
        doc="The product of numbers, or a multiple of a duration.",
        signature=Signature((ANY, ANY), partial(_result, "mul")),
        apply=_multiply,
        nulls="gives null",
        sql="_0 * _1",
        examples=(("6 * 7", "42"), ("2 * 1d", "48h")),
        is_obvious=True,
    ),
    Builtin(
        op="div",
        usage="a / b",
        doc="The quotient, fraction and all; null for a zero divisor.",
        signature=Signature((ANY, ANY), partial(_result, "div")),
        apply=_divide,
        nulls="gives null",
        sql="_0 / NULLIF(_1, 0)",
        examples=(("1 / 2", "0.5"), ("1 / 0", "null")),
        is_obvious=True,
    ),
    Builtin(
        op="neg",
        usage="-a",
        doc="The number or duration with its other sign.",
        signature=Signature((ALIKE_SIGNED,), "alike"),
        apply=lambda x: _multiply(x, -1) if isinstance(x, timedelta) else -x,
        nulls="gives null",
        sql="-_0",
        examples=(("-max(t.n)", "-2"),),
        is_obvious=True,
        gives="an argument",
    ),
    Builtin(
        op="abs",
        usage="abs(number)",
        doc="The number or duration without its sign.",
        signature=Signature((ALIKE_SIGNED,), "alike"),
        apply=abs,
        nulls="gives null",
        sql=usually("ABS(_0)", clickhouse="GREATEST(_0, -_0)"),  # its ABS is unsigned
        examples=(("abs(-2.5)", "2.5"),),
        is_obvious=True,
        gives="an argument",
    ),
)
