"""The pages that `--report` writes. Each takes what its command's `--format json` prints."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from playbookc.reports import rule_search, shipping
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.evaluation import EvaluationReport
from playbookc.reports.pages.rendering import render
from playbookc.reports.tables import backtest, evaluation, health
from playbookc.reports.tables import rule_search as search_tables

_WRONG_SHOWN = 100
# Each has a round quarter, for the grid lines.
_AXIS_TOPS = (0.0004, 0.004, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


def backtest_page(summary: BacktestReport) -> str:
    """Return the page that shows what the rules would have done to past cases."""
    return render("backtest", summary=summary, say=shipping, tables=backtest)


def health_page(summary: Mapping[str, Any]) -> str:
    """Return the page of `health`."""
    return render("health", health=summary, tables=health)


def rule_search_page(command: str, summary: Mapping[str, Any]) -> str:
    """Return the page of `try`, `tune` or `learn`."""
    return render(command, summary=summary, say=rule_search, tables=search_tables)


def evaluation_page(summary: EvaluationReport) -> str:
    """Return the page that tells how often a playbook acts wrongly without a person."""
    confusion = summary["confusion"]
    given = [label for row in confusion.values() for label in row]
    points = list(evaluation.turning_points(summary))
    errors = [x["wrong_automatic"] / x["automatic"] if x["automatic"] else None for x in points]
    trades = [{**each, "error": error} for each, error in zip(points, errors, strict=True)]
    worst = max(filter(None, errors), default=0)
    return render(
        "evaluation",
        summary=summary,
        tables=evaluation,
        wrong=evaluation.wrong_cases(summary).first(_WRONG_SHOWN),
        defaults=evaluation.about_defaults(summary),
        left_out=evaluation.about_left_out(summary),
        labels=list(dict.fromkeys([*confusion, *given])),
        shade=lambda count, total: ceil(3 * count / total) if count else 0,
        trades=trades,
        error_top=next(top for top in _AXIS_TOPS if top >= (worst or 0.1)),
    )
