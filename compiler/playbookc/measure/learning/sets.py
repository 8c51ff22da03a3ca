"""Sets of cases as the bits of an integer, which Python intersects and counts very quickly."""

from collections.abc import Iterable, Iterator
from itertools import compress, count

_DIGITS = b"01".ljust(256, b"1")


def set_of(flags: Iterable[object]) -> int:
    """Return the set of the positions whose flag is true."""
    return set_from_bytes(bytes(map(bool, flags)), _DIGITS)


def set_from_bytes(codes: bytes | bytearray, digits: bytes) -> int:
    """Return the positions whose byte stands for `1` in a table of 256 digits."""
    return int(codes.translate(digits)[::-1] or b"0", 2)


def set_at(positions: Iterable[int], size: int) -> int:
    """Return the set of these positions, all of which are below `size`."""
    bits = bytearray(size // 8 + 1)
    for position in positions:
        bits[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(bits, "little")


def flags_of(cases: int, size: int = 0) -> Iterator[bool]:
    """Yield, for at least `size` positions in order, whether each is in a set."""
    return map("1".__eq__, f"{cases:0{size}b}"[::-1])


def members(cases: int) -> Iterator[int]:
    """Yield a set's positions, in order."""
    return compress(count(), flags_of(cases))
