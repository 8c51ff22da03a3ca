"""Exact numbers. A float stands for its shortest decimal spelling, so 0.1 is one tenth.

Plain floats already compare correctly under that reading, which keeps most rules fast. A number
that no float spells, such as a third, is an `Exact`.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterable
from typing import Any

Ratio = tuple[int, int]  # a numerator, and a denominator above zero

SAFE_INTEGER = 2**53  # below this, a float's spelling and its binary value compare alike with ints
# Without a limit, a number that is squared again and again would take all memory.
MOST_BITS = 2**16
MOST_DIGITS = 400  # of a number that is read from text, and of its power of ten

# Most amounts are a whole number of millionths with at most 15 digits, which a float always spells.
_MILLION = 10**6
_SHORT = 1e9


def _comparison(holds: Callable[[Any, Any], bool]) -> Callable[["Exact", object], Any]:
    def compare(self: "Exact", other: object) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        if isinstance(other, float):
            # Rounding keeps order, so the nearest floats settle all but a tie.
            if float.__ne__(self, other):
                return holds(float(self), float(other))
            if is_infinite(other):
                return holds(0, other)
        top, bottom = ratio(other)
        return holds(self.ratio[0] * bottom, top * self.ratio[1])

    return compare


class Exact(float):
    """A fraction. It compares exactly, and to everything else it is the nearest float."""

    __slots__ = ("ratio",)
    ratio: Ratio

    def __new__(cls, top: int, bottom: int) -> "Exact":
        number = super().__new__(cls, _nearest(top, bottom))
        number.ratio = top, bottom
        return number

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        # A large whole number may equal both an int and a float, whose hashes differ. The int wins.
        whole = as_whole(self)
        return float.__hash__(self) if whole is None else hash(whole)

    def __bool__(self) -> bool:
        return self.ratio[0] != 0

    def __neg__(self) -> "Exact":
        return Exact(-self.ratio[0], self.ratio[1])

    def __abs__(self) -> "Exact":
        return Exact(abs(self.ratio[0]), self.ratio[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Exact, self.ratio


def ratio(number: Any) -> Ratio:
    """Return the fraction that a number stands for. An infinity raises OverflowError."""
    if type(number) is Exact:
        return number.ratio
    if not isinstance(number, float):
        exact: Ratio = number.as_integer_ratio()
        return exact
    if -_SHORT < number < _SHORT and (units := round(number * _MILLION)) / _MILLION == number:
        return units, _MILLION
    if not math.isfinite(number):
        raise OverflowError
    return _read(float.__repr__(number))


def as_whole(number: Any) -> int | None:
    """Return the integer that a number stands for, or None if it has a fraction."""
    top, bottom = ratio(number)
    return None if top % bottom else top // bottom


def from_spelling(text: str) -> float:
    """Return the number that decimal text such as `-1.25e3` spells, with up to 400 digits."""
    number = float(text)
    if len(text) <= 15 and 1e-300 < abs(number) < SAFE_INTEGER:
        return number
    if len(text) > MOST_DIGITS or abs(int(text.lower().partition("e")[2] or 0)) > MOST_DIGITS:
        return number
    exact = Exact(*_read(text))
    return number if exact == number and abs(number) < SAFE_INTEGER else exact


def from_single(number: float) -> float:
    """Return what a 4-byte float stands for, given the 8-byte float that a driver made of it."""
    if math.isfinite(number):
        for digits in range(6, 10):
            shorter = float(f"{number:.{digits}g}")
            # Rounding the very largest value up would take it out of range.
            if abs(shorter) <= 3.4028235e38 and struct.pack("f", shorter) == struct.pack(
                "f", number
            ):
                return shorter
    return number


def has_more_digits(value: object) -> bool:
    """Say whether this is a number that would change if it were stored as a float."""
    return type(value) is Exact and value != float(value)


def spelling(number: float) -> str:
    """Return a number that came from decimal text as such text again, with every digit."""
    if not has_more_digits(number):
        return float.__repr__(number)
    from decimal import Context, Inexact

    top, bottom = ratio(number)
    return str(
        Context(prec=top.bit_length() + bottom.bit_length(), traps=[Inexact]).divide(top, bottom)
    )


def is_infinite(number: Any) -> bool:
    """Say whether a number is past `MOST_BITS`, so that only its sign is known."""
    return type(number) is float and math.isinf(number)


def add(left: Ratio, right: Ratio) -> Ratio:
    """Add two fractions."""
    if left[1] == right[1]:
        return left[0] + right[0], left[1]
    bottom = math.lcm(left[1], right[1])
    return left[0] * (bottom // left[1]) + right[0] * (bottom // right[1]), bottom


def subtract(left: Ratio, right: Ratio) -> Ratio:
    """Subtract one fraction from another."""
    return add(left, (-right[0], right[1]))


def multiply(left: Ratio, right: Ratio) -> Ratio:
    """Multiply two fractions."""
    return left[0] * right[0], left[1] * right[1]


def divide(left: Ratio, right: Ratio) -> Ratio:
    """Divide a fraction by one that is not zero."""
    top, bottom = left[0] * right[1], left[1] * right[0]
    return (top, bottom) if bottom > 0 else (-top, -bottom)


def total(numbers: Iterable[Any]) -> float:
    """Add up any numbers, exactly. An infinity raises OverflowError."""
    by_bottom, millionths = {1: 0}, 0
    for number in numbers:
        # The usual case of `ratio`, without the cost of a call.
        is_short = type(number) is float and -_SHORT < number < _SHORT
        if is_short and (units := round(number * 1e6)) / 1e6 == number:
            millionths += units
        else:
            top, bottom = ratio(number)
            by_bottom[bottom] = by_bottom.get(bottom, 0) + top
    if millionths:
        by_bottom[_MILLION] = by_bottom.get(_MILLION, 0) + millionths
    parts = [(top, bottom) for bottom, top in by_bottom.items()]
    while len(parts) > 1:  # in pairs, which is far quicker when many denominators differ
        parts = [*map(add, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :]]
    return Exact(*parts[0])


def from_ratio(top: int, bottom: int) -> float:
    """Return the result of arithmetic. Only past `MOST_BITS` is it rounded."""
    if top.bit_length() > MOST_BITS or bottom.bit_length() > MOST_BITS:
        return _nearest(top, bottom)
    return Exact(top, bottom)


def _nearest(top: int, bottom: int) -> float:
    try:
        return top / bottom
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def _read(text: str) -> Ratio:
    digits, _, exponent = text.lower().partition("e")
    whole, _, fraction = digits.partition(".")
    top, power = int(whole + fraction), int(exponent or 0) - len(fraction)
    return (top * 10**power, 1) if power >= 0 else (top, 10**-power)
