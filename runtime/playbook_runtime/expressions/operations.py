"""What each operator does to values. All are total: none raises on well-typed arguments.

A result too large for its type saturates, so that comparing it still gives the right answer.
"""

import math
import operator
from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
_LONGEST = timedelta(days=999_999_999)


def _as_float(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        return value.timestamp()
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _arithmetic(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def operation(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return None
        try:
            result = apply(left, right)
        except (OverflowError, ValueError):
            result = apply(_as_float(left), _as_float(right))
            if result != result:
                return None
            if isinstance(left, datetime) or isinstance(right, datetime):
                return LATEST if result > 0 else EARLIEST
            if isinstance(left, timedelta) or isinstance(right, timedelta):
                return _LONGEST if result > 0 else -_LONGEST
        return result if result == result else None

    return operation


_true_divide = _arithmetic(operator.truediv)


def _divide(left: Any, right: Any) -> Any:
    if left is None or not right:
        return None
    if isinstance(left, timedelta):
        return _true_divide(left, right)
    # Both sides become floats first, as they do in SQL.
    return _true_divide(_as_float(left), _as_float(right))


_product = _arithmetic(operator.mul)


def _multiply(left: Any, right: Any) -> Any:
    result = _product(left, right)
    # Left exact, an integer that is squared again and again would take all memory.
    return _as_float(result) if type(result) is int and result.bit_length() > 1024 else result


def _strict(apply: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: None if None in args else apply(*args)


def _midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": _arithmetic(operator.add),
    "sub": _arithmetic(operator.sub),
    "mul": _multiply,
    "div": _divide,
    "neg": lambda value: _multiply(value, -1),
    "abs": _strict(abs),
    "lower": _strict(str.lower),
    "length": _strict(len),
    "least": _strict(min),
    "greatest": _strict(max),
    "clamp": _strict(lambda value, low, high: min(max(value, low), high)),
    "midnight": _strict(_midnight),
    "coalesce": lambda *args: next((arg for arg in args if arg is not None), None),
}


def _total(values: list[Any]) -> Any:
    try:
        total = sum(values)
        # fsum is exact, so the answer depends on neither row order nor Python's version.
        return total if type(total) is int else math.fsum(values)
    except (OverflowError, ValueError):
        total = sum(sorted(map(_as_float, values)))
        return total if total == total else None


# Each takes the non-null values of the rows that pass the filter.
AGGREGATIONS: dict[str, Callable[[list[Any]], Any]] = {
    "count": len,
    "count_distinct": lambda values: len(set(values)),
    "sum": _total,
    "min": lambda values: min(values) if values else None,
    "max": lambda values: max(values) if values else None,
    "avg": lambda values: _divide(_total(values), len(values)),
    "values": set,
}


def hashable(value: Any) -> Hashable:
    """Stand in for a value of an untyped column, which may be an array or a structure."""
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return value if isinstance(value, Hashable) else repr(value)


@lru_cache(maxsize=16_384)
def matcher(pattern: str, whole: bool = False) -> Callable[[str], bool]:
    """Compile an RE2 pattern into a test of text. ValueError says what is wrong with it."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        compiled = re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise ValueError(text) from None
    find = compiled.fullmatch if whole else compiled.search
    return lambda text: find(text.encode(errors="replace")) is not None
