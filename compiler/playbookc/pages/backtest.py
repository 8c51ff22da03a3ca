"""The page that shows what the rules would have done to past cases."""

from typing import Any

from playbookc.pages.rendering import render

_STATUSES = {
    "rule": "decided by a rule",
    "model": "left to the model",
    "undecided": "undecided",
    "refused": "refused",
}


def backtest_page(summary: dict[str, Any]) -> str:
    """Return the page for the summary that `playbookc backtest` gives."""
    return render("backtest", summary=summary, statuses=_STATUSES)
