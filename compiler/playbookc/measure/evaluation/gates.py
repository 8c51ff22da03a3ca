"""Limits that fail a CI job."""

from collections.abc import Mapping
from typing import Any

from playbookc.reports.evaluation import Gate


def check_gates(summary: Mapping[str, Any], limits: Mapping[str, float | None]) -> list[Gate]:
    """Judge each limit that is set. It is named `min-` or `max-`, then a key of the summary.

    An outage sends cases to review, where they cannot be wrong, so it fails every gate.
    """
    gates: list[Gate] = []
    graded = summary["cases"] and not summary["unmeasured"]
    for name, limit in limits.items():
        if limit is None:
            continue
        bound, _, key = name.partition("-")
        value = summary[key.replace("-", "_")] if graded else None
        passed = value is not None and (value >= limit if bound == "min" else value <= limit)
        gates.append({"name": name, "limit": limit, "value": value, "passed": passed})
    return gates
