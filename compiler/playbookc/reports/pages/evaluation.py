"""The page that tells a team how often a playbook acts wrongly without a person."""

from math import ceil

from playbookc.reports.evaluation import EvaluationReport
from playbookc.reports.figures import percent
from playbookc.reports.pages.rendering import render
from playbookc.reports.tables import evaluation as tables

_WRONG_SHOWN = 100
# Each has a round quarter, for the grid lines.
_AXIS_TOPS = (0.0004, 0.004, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


def evaluation_page(summary: EvaluationReport) -> str:
    """Return the page for the summary that `playbookc eval` gives."""
    confusion = summary["confusion"]
    given = [label for row in confusion.values() for label in row]
    points = list(tables.turning_points(summary))
    errors = [x["wrong_automatic"] / x["automatic"] if x["automatic"] else None for x in points]
    trades = [{**each, "error": error} for each, error in zip(points, errors, strict=True)]
    worst = max(filter(None, errors), default=0)
    return render(
        "evaluation",
        summary=summary,
        tables=tables,
        wrong=tables.wrong_cases(summary).first(_WRONG_SHOWN),
        defaults=tables.about_defaults(summary),
        left_out=tables.about_left_out(summary),
        gate_figure=_gate_figure,
        labels=list(dict.fromkeys([*confusion, *given])),
        shade=lambda count, total: ceil(3 * count / total) if count else 0,
        trades=trades,
        error_top=next(top for top in _AXIS_TOPS if top >= (worst or 0.1)),
    )


def _gate_figure(name: str, value: float | None) -> str:
    """Write a gate's limit or value as the same figure is written elsewhere on the page."""
    if value is None or "accuracy" in name:
        return percent(value)
    return f"{value:.3f}" if "calibration" in name else f"{value:,.0f}"
