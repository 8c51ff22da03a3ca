"""Limits that fail a CI job."""

from collections.abc import Mapping
from typing import Any


def check_gates(
    summary: Mapping[str, Any], limits: Mapping[str, float | None]
) -> list[dict[str, Any]]:
    """Judge each limit that is set. It is named `min-` or `max-`, then a key of the summary."""
    gates = []
    for name, limit in limits.items():
        if limit is None:
            continue
        bound, _, key = name.partition("-")
        value = summary[key.replace("-", "_")] if summary["cases"] else None
        passed = value is not None and (value >= limit if bound == "min" else value <= limit)
        gates.append({"name": name, "limit": limit, "value": value, "passed": passed})
    return gates
