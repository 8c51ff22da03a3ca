"""Sums up grades, and holds them to limits. A rate with nothing beneath it is None, not 0."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from playbook_runtime.plan import Plan
from playbookc.measure.evaluation.grading import Gap, Grade, GradeKind, gap_warnings
from playbookc.reports.evaluation import (
    Bin,
    EvaluationReport,
    FailedCase,
    Gate,
    LabelRates,
    Threshold,
    Totals,
)

_BINS = 10
_UNIT = 10_000  # scores have four decimals, so whole numbers keep edges and sums exact


def summarise(grades: Iterable[Grade], plan: Plan) -> EvaluationReport:
    """Return the summary that docs/evaluation.md describes, with no model or gates yet."""
    slices: defaultdict[str, _Tally] = defaultdict(_Tally)
    hinging: Counter[tuple[float, bool]] = Counter()
    gaps: Counter[Gap] = Counter()
    wrong: dict[str, list[Grade]] = {"auto": [], "review": []}
    failed: list[FailedCase] = []
    replayed = hidden = reused = unmeasured = 0
    for each in grades:
        outcome = each.outcome
        slices[outcome.slice].add(each)
        replayed += each.replayed
        hidden += each.hidden
        reused += each.reused
        if each.hinges:
            hinging[each.score, outcome.unfit] += 1
        if each.gaps:
            gaps.update(each.gaps)
            unmeasured += any(gap.outage for gap in each.gaps)
        is_wrong = outcome.unfit if outcome.route == "auto" else not outcome.correct
        if each.failure is not None:
            failed.append({"id": each.id, "slice": outcome.slice, "cause": each.failure})
        elif is_wrong:
            wrong[outcome.route].append(each)
    whole, labels = _Tally(), [label.id for label in plan.labels]
    for tally in slices.values():
        whole.merge(tally)
    totals, target = whole.to_dict(labels), plan.policy.target_confidence
    return {
        "playbook_id": plan.id,
        "playbook_version": plan.version,
        **totals,
        "replies_recorded": replayed > 0,
        "cases_replayed": replayed,
        "replies_reused": reused,
        "model_errors": sum(cases for gap, cases in gaps.items() if gap.kind == "model_error"),
        "unmeasured": unmeasured,
        "warnings": list(gap_warnings(gaps)),
        "knowledge_hidden": hidden,
        "bins": whole.bins(),
        "target_confidence": target,
        "thresholds": _thresholds(totals, hinging, target),
        "wrong_cases": [_listed(each) for each in wrong["auto"] + wrong["review"]],
        "failed_cases": failed,
        "slices": {name: tally.to_dict(labels) for name, tally in slices.items()},
        "left_out": 0,
        "model": None,
        "gates": [],
    }


class _Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[GradeKind] = Counter()  # of the cases that got an answer
        self.failed = 0
        self.tokens: Counter[str] = Counter(input_tokens=0, output_tokens=0)
        self.scores: Counter[tuple[int, bool]] = Counter()  # of verdicts, and whether right

    def add(self, grade: Grade) -> None:
        self.tokens["input_tokens"] += grade.input_tokens
        self.tokens["output_tokens"] += grade.output_tokens
        if grade.failure is not None:
            self.failed += 1
            return
        self.outcomes[grade.outcome] += 1
        # Only a verdict is routed by its score, so only there does calibration matter.
        if grade.outcome.decided_by == "model":
            self.scores[round(grade.score * _UNIT), grade.outcome.correct] += 1

    def merge(self, other: "_Tally") -> None:
        self.outcomes.update(other.outcomes)
        self.failed += other.failed
        self.tokens.update(other.tokens)
        self.scores.update(other.scores)

    def count(self, test: Callable[[GradeKind], bool]) -> int:
        return sum(number for outcome, number in self.outcomes.items() if test(outcome))

    def to_dict(self, labels: Sequence[str]) -> Totals:
        count, answered = self.count, self.outcomes.total()
        cases = answered + self.failed
        automatic, correct = count(lambda o: o.route == "auto"), count(lambda o: o.correct)
        tainted = count(lambda o: o.tainted and not o.correct)
        reviewed = count(lambda o: o.expected_route == "review" == o.route)
        confusion = {expected: dict.fromkeys(labels, 0) for expected in labels}
        for outcome, number in self.outcomes.items():
            confusion[outcome.expected][outcome.label] += number
        gap = sum(abs(points - right * _UNIT) for _, points, right in self._binned())
        return {
            "cases": cases,
            "failed": self.failed,
            "automatic": automatic,
            "wrong_automatic": count(lambda o: o.route == "auto" and o.unfit),
            "correct": correct,
            "accuracy": _rate(correct, answered),
            "automation_rate": _rate(automatic, cases),
            "review_recall": _rate(reviewed, count(lambda o: o.expected_route == "review")),
            "needless_reviews": count(lambda o: (o.expected_route, o.route) == ("auto", "review")),
            "calibration_error": _rate(gap, self.scores.total() * _UNIT),
            "tainted_failures": tainted,
            "honest_wrong": answered - correct - tainted,
            "defaulted": count(lambda o: o.decided_by == "default"),
            "correct_by_default": count(lambda o: o.decided_by == "default" and o.correct),
            "tokens": dict(self.tokens),
            "confusion": confusion,
            "labels": {label: _of_label(label, confusion) for label in labels},
        }

    def bins(self) -> list[Bin]:
        return [
            {
                "low": index / _BINS,
                "high": (index + 1) / _BINS,
                "cases": cases,
                "confidence": _rate(points, cases * _UNIT),
                "accuracy": _rate(right, cases),
            }
            for index, (cases, points, right) in enumerate(self._binned())
        ]

    def _binned(self) -> list[list[int]]:
        """Return each bin's cases, the sum of their scores, and how many were right."""
        bins = [[0, 0, 0] for _ in range(_BINS)]
        for (points, right), number in self.scores.items():
            sums = bins[min(points * _BINS // _UNIT, _BINS - 1)]
            sums[0] += number
            sums[1] += number * points
            sums[2] += number * right
        return bins


def _of_label(label: str, confusion: dict[str, dict[str, int]]) -> LabelRates:
    hits, support = confusion[label][label], sum(confusion[label].values())
    given = sum(row[label] for row in confusion.values())
    return {"precision": _rate(hits, given), "recall": _rate(hits, support), "support": support}


def _thresholds(
    totals: Totals, hinging: Counter[tuple[float, bool]], target: float
) -> list[Threshold]:
    rows: list[Threshold] = []
    for threshold in sorted({target, *(step / 20 for step in range(21))}):
        automatic, wrong = totals["automatic"], totals["wrong_automatic"]
        for (score, unfit), number in hinging.items():
            change = number * ((score >= threshold) - (score >= target))
            automatic += change
            if unfit:
                wrong += change
        rows.append(
            {
                "target_confidence": threshold,
                "automatic": automatic,
                "wrong_automatic": wrong,
                "automation_rate": _rate(automatic, totals["cases"]),
            }
        )
    return rows


def _listed(grade: Grade) -> dict[str, Any]:
    return {"id": grade.id, **grade.outcome._asdict(), "score": grade.score, **grade.why}


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def check_gates(summary: EvaluationReport, limits: Mapping[str, float | None]) -> list[Gate]:
    """Judge each limit that is set. It is named `min-` or `max-`, then a figure.

    An outage sends cases to review, where they cannot be wrong, so it fails every gate.
    """
    gates: list[Gate] = []
    is_measured = summary["cases"] and not summary["unmeasured"]
    figures = _at_worst(summary) if is_measured else {}
    for name, limit in limits.items():
        if limit is None:
            continue
        bound, _, key = name.partition("-")
        value = figures[key] if is_measured else None
        passed = value is not None and (value >= limit if bound == "min" else value <= limit)
        gates.append({"name": name, "limit": limit, "value": value, "passed": passed})
    return gates


def _at_worst(summary: EvaluationReport) -> dict[str, float | None]:
    """Return the gates' figures as if each failed case had been a sure and wrong decision."""
    failed, error = summary["failed"], summary["calibration_error"]
    if failed and error is not None:
        verdicts = sum(each["cases"] for each in summary["bins"])
        error = (error * verdicts + failed) / (verdicts + failed)
    return {
        "wrong-automatic": summary["wrong_automatic"] + failed,
        "accuracy": summary["correct"] / summary["cases"],
        "calibration-error": error,
    }
