"""The tables of an evaluation, and the remarks that go with them."""

from collections.abc import Iterator

from playbookc.reports.evaluation import EvaluationReport, Threshold, Totals
from playbookc.reports.figures import counted, percent
from playbookc.reports.tables import Cell, Row, Table


def wrong_cases(summary: EvaluationReport) -> Table:
    """Return the wrong decisions, automatic ones first."""
    rows: list[Row] = []
    for x in summary["wrong_cases"]:
        expected = x["expected"]
        if x["expected_route"] == "review":
            expected += " (review)"
        decided_by = f"{x['decided_by']} {x['rule'] or ''}".strip()
        if x["tainted"]:
            decided_by += " (tainted)"
        rows.append(
            [
                Cell(x["id"], "data", note=x["input"]),
                Cell(x["slice"], "data"),
                Cell(expected, "data"),
                Cell(" + ".join([x["label"], *x["secondary_labels"]])[:80], "data"),
                Cell(x["route"], "pill", "bad" if x["route"] == "auto" else "warn"),
                Cell(decided_by, note=x["rationale"] or ""),
                f"{x['score']:.2f}",
            ]
        )
    head = ["wrong case", "slice", "expected", "label", "route", "decided by", "score"]
    return Table("Wrong decisions", head, rows, words=6)


def slices(summary: EvaluationReport) -> Table:
    """Return the figures of each slice, and of the whole set."""
    parts: list[tuple[str, Totals]] = [*summary["slices"].items(), ("overall", summary)]
    rows: list[Row] = []
    for name, x in parts:
        wrong = Cell(f"{x['wrong_automatic']:,}", tone="bad" if x["wrong_automatic"] else "")
        rates = (x["automation_rate"], x["review_recall"], x["accuracy"])
        rows.append([Cell(name, "data"), wrong, x["automatic"], x["cases"], *map(_rate, rates)])
    head = ["slice", "wrong automatic", "automatic", "cases"]
    head += ["automation rate", "review recall", "accuracy"]
    return Table("By slice", head, rows, marked=len(rows) - 1)


def labels(summary: EvaluationReport) -> Table:
    """Return each label's precision and recall."""
    rows: list[Row] = [
        [label, _rate(x["precision"]), _rate(x["recall"]), x["support"]]
        for label, x in summary["labels"].items()
    ]
    return Table("By label", ["label", "precision", "recall", "cases"], rows)


def reliability(summary: EvaluationReport) -> Table:
    """Return how often the verdicts in each range of scores were right."""
    rows: list[Row] = [
        [f"{x['low']} to {x['high']}", x["cases"], f"{x['confidence']:.2f}", _rate(x["accuracy"])]
        for x in summary["bins"]
        if x["cases"]
    ]
    return Table("Reliability", ["score", "verdicts", "mean score", "accuracy"], rows)


def thresholds(summary: EvaluationReport) -> Table:
    """Return what other values of `target_confidence` would have done."""
    rows: list[Row] = []
    current = None
    for x in turning_points(summary):
        name = f"{x['target_confidence']:g}"
        if x["target_confidence"] == summary["target_confidence"]:
            name, current = f"{name} (current)", len(rows)
        rows.append([name, x["wrong_automatic"], x["automatic"], _rate(x["automation_rate"])])
    head = ["target confidence", "wrong automatic", "automatic", "automation rate"]
    return Table("Automation against error", head, rows, marked=current)


def turning_points(summary: EvaluationReport) -> Iterator[Threshold]:
    """Yield the playbook's own threshold, and each that automates less than the one before."""
    previous, current = None, summary["target_confidence"]
    for each in summary["thresholds"]:
        if each["automatic"] != previous or each["target_confidence"] == current:
            yield each
        previous = each["automatic"]


def about_defaults(summary: EvaluationReport) -> str:
    """Say how much of the accuracy is only the default label, if any of it is."""
    if not summary["defaulted"]:
        return ""
    return (
        f"{summary['correct_by_default']:,} of the {summary['correct']:,} right answers are only "
        f"the default label, which {counted(summary['defaulted'], 'case')} got because "
        "neither a rule nor a model gave one"
    )


def about_left_out(summary: EvaluationReport) -> str:
    """Say what part of the golden set the figures leave out, if any."""
    graded, left_out = summary["cases"], summary["left_out"]
    if not left_out:
        return ""
    return f"on {graded:,} of {graded + left_out:,} cases; {left_out:,} were left out"


def _rate(rate: float | None) -> str:
    return percent(rate, missing="-")
