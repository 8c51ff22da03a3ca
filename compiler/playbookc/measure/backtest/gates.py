"""Limits that fail a CI job. One that cannot be measured fails too."""

from playbook_runtime.errors import PlaybookError
from playbookc.reports.backtest import BacktestReport, ShipGate
from playbookc.reports.figures import counted, percent
from playbookc.reports.shipping import assumed_words, leak_words

_NO_LABELS = "no case has an `expected_label`"


def check_gates(
    summary: BacktestReport, max_broken: int | None, min_precision: float | None
) -> list[ShipGate]:
    """Judge each limit that is set."""
    gates: list[ShipGate] = []
    # Figures that rest on `on_failure` may come from a broken query, and not from the rules.
    # Those that rest on a leak say nothing of live cases.
    doubt = leak_words(summary) or assumed_words(summary)
    unmeasured = (None, doubt) if doubt else None
    if max_broken is not None:
        value, note = unmeasured or _broken(summary)
        passed = value is not None and value <= max_broken
        gates.append(_gate("max-broken", max_broken, value, passed, note))
    if min_precision is not None:
        value, note = unmeasured or _precision(summary)
        passed = value is not None and value >= min_precision
        gates.append(_gate("min-precision", min_precision, value, passed, note))
    return gates


def _gate(name: str, limit: float, value: float | None, passed: bool, note: str) -> ShipGate:
    return {"name": name, "limit": limit, "value": value, "passed": passed, "note": note}


def _broken(summary: BacktestReport) -> tuple[float | None, str]:
    if (against := summary["against"]) is None:
        raise PlaybookError("--max-broken needs --against, to say what the cases were before")
    if not against["graded"]:
        undecided = "no labelled case was decided by both versions"
        return None, undecided if summary["labelled"] else _NO_LABELS
    if unknown := summary["labelled"] - sum(each["expected"] for each in summary["labels"]):
        return (
            None,
            f"the `expected_label` of {counted(unknown, 'case')} is no label of the playbook",
        )
    note = f"{counted(against['broken'], 'case')} broken"
    if unseen := summary["cases"] - against["graded"]:
        note += f"; {unseen:,} of the {summary['cases']:,} are unlabelled, undecided or refused"
    return against["broken"], note


def _precision(summary: BacktestReport) -> tuple[float | None, str]:
    """Take the worst label, so that a large and easy one cannot hide it."""
    if not summary["labelled"]:
        return None, _NO_LABELS
    shares = {each["id"]: each["precision"] for each in summary["labels"] if each["decided"]}
    measured = {label: share for label, share in shares.items() if share}
    if not shares:
        return None, "no rule decided a case"
    if unmeasured := [label for label in shares if label not in measured]:
        return None, f"no case that the rules called {unmeasured[0]} has an `expected_label`"
    label, worst = min(measured.items(), key=lambda each: each[1]["value"])
    counts = f"{worst['count']:,} of {worst['of']:,}"
    return worst["value"], f"the rules for {label} are right in {counts}, {percent(worst['value'])}"
