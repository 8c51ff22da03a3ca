"""The tables of an evaluation, and the remarks that go with them."""

from collections import defaultdict
from collections.abc import Iterator

from playbookc.reports.evaluation import EvaluationReport, Gate, Threshold, Totals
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


def failures(summary: EvaluationReport) -> Table:
    """Return why cases got no answer, the commonest cause first."""
    by_cause = defaultdict(list)
    for each in summary["failed_cases"]:
        by_cause[each["cause"]].append(each["id"])
    rows: list[Row] = [
        [Cell(cause, "message"), Cell(", ".join(ids[:3]), "data"), len(ids)]
        for cause, ids in sorted(by_cause.items(), key=lambda pair: -len(pair[1]))
    ]
    return Table("Failures", ["failure", "such as", "cases"], rows, words=2)


def slices(summary: EvaluationReport) -> Table:
    """Return the figures of each slice, and of the whole set."""
    parts: list[tuple[str, Totals]] = [*summary["slices"].items(), ("overall", summary)]
    rows: list[Row] = []
    for name, x in parts:
        wrong = Cell(f"{x['wrong_automatic']:,}", tone="bad" if x["wrong_automatic"] else "")
        rates = (x["automation_rate"], x["review_recall"], x["accuracy"])
        counts = [x["automatic"], x["cases"], x["failed"]]
        rows.append([Cell(name, "data"), wrong, *counts, *map(_rate, rates)])
    head = ["slice", "wrong automatic", "automatic", "cases", "failed"]
    head += ["automation rate", "review recall", "accuracy"]
    table = Table("By slice", head, rows, marked=len(rows) - 1)
    return table if summary["failed"] else table.without("failed")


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


def gate_figure(name: str, value: float) -> str:
    """Write a gate's limit or value as the same figure is written elsewhere."""
    if "accuracy" in name:
        return percent(value)
    return f"{value:.4f}" if "calibration" in name else f"{value:,.0f}"


def gate_limit(gate: Gate) -> str:
    """Say what a gate asks, to a reader who does not know the command's options."""
    limit = gate_figure(gate["name"], gate["limit"])
    return {
        "max-wrong-automatic": f"at most {limit} wrong automatic",
        "min-accuracy": f"accuracy of at least {limit}",
        "max-calibration-error": f"calibration error of at most {limit}",
    }[gate["name"]]


def gate_note(gate: Gate, summary: EvaluationReport) -> str:
    """Say what a gate found, and on which cases."""
    if summary["unmeasured"]:
        note = f"the database or the model failed on {counted(summary['unmeasured'], 'case')}"
    elif gate["value"] is None:
        note = "nothing was graded"
    else:
        value, limit = (gate_figure(gate["name"], x) for x in (gate["value"], gate["limit"]))
        if value == limit and not gate["passed"]:  # it missed by less than rounding shows
            value = f"just {'under' if gate['value'] < gate['limit'] else 'over'} {value}"
        note = f"it is {value}"
        if summary["failed"]:
            note += f" at worst, with {counted(summary['failed'], 'failed case')} held against it"
    return f"{note}, {about_left_out(summary)}" if summary["left_out"] else note


def about_failures(summary: EvaluationReport) -> str:
    """Say how many cases got no answer, if any."""
    if not summary["failed"]:
        return ""
    return (
        f"{summary['failed']:,} of {counted(summary['cases'], 'case')} failed, and would go to a "
        "person. A failed case is neither right nor wrong"
    )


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
