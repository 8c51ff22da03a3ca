"""Shares, with the uncertainty that comes of counting few cases."""

from math import sqrt
from typing import Any

_Z = 1.959963984540054  # 95%


def share(count: int, total: int) -> dict[str, Any] | None:
    """Return `count` of `total` with its 95% Wilson interval, or None if there is no total."""
    if not total:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return {
        "count": count,
        "of": total,
        "value": count / total,
        "low": centre - reach if count else 0.0,
        "high": centre + reach if count < total else 1.0,
    }
