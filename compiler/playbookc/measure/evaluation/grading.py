"""Compares one result with the right answer."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from playbook_runtime import Result
from playbook_runtime.advice.replies import BLOCKING_TAINTS
from playbook_runtime.values import to_json
from playbookc.measure.evaluation.gaps import Gap, gaps_in
from playbookc.measure.evaluation.loading import GoldenCase


class GradeKind(NamedTuple):
    """All that the counts need of a case. Many cases share one, so each is tallied by number."""

    slice: str
    expected: str
    expected_route: str | None
    label: str
    route: str
    decided_by: str
    correct: bool
    tainted: bool = False

    @property
    def unfit(self) -> bool:
        """Say whether acting on this label without a person is, or would be, wrong."""
        return not self.correct or self.expected_route == "review"


class Grade(NamedTuple):
    """One graded case. `hinges` says that `target_confidence` alone settled its route."""

    id: str
    outcome: GradeKind
    score: float
    hinges: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    replayed: bool = False
    gaps: tuple[Gap, ...] = ()
    hidden: int = 0
    reused: int = 0
    why: Mapping[str, Any] = {}


def is_right(predicted: Sequence[str], expected: Collection[str]) -> bool:
    """Say whether the first label is expected, and the Jaccard index is at least a half."""
    given = set(predicted)
    shared, either = len(given.intersection(expected)), len(given.union(expected))
    return predicted[0] in expected and 2 * shared >= either


def grade(case: GoldenCase, result: Result, hidden: int = 0, reused: int = 0) -> Grade:
    """Grade a result."""
    reasons, by = result.review_reasons, result.decided_by
    secondary = [] if case.labels is None else _secondary(result, case.labels)
    correct = is_right([result.label, *secondary], case.labels or [case.label])
    # A taint is no excuse once a rule, or a clean retry, has given the label.
    tainted = "tainted_reply" in reasons or (
        by == "default" and not BLOCKING_TAINTS.isdisjoint(result.taints)
    )
    return Grade(
        case.id,
        GradeKind(
            case.slice, case.label, case.route, result.label, result.route, by, correct, tainted
        ),
        result.confidence.score,
        by == "model" and reasons in ([], ["low_confidence"]),
        result.usage["input_tokens"],
        result.usage["output_tokens"],
        result.replies_recorded,
        tuple(gaps_in(case, result)),
        hidden,
        reused,
        {
            "input": {} if correct and case.route != "review" else to_json(result.inputs),
            "rule": result.hard_rule_triggered,
            "review_reasons": reasons,
            "rationale": result.verdict and result.verdict["rationale"],
            "secondary_labels": secondary,
        },
    )


def _secondary(result: Result, expected: Collection[str]) -> list[str]:
    if result.decided_by != "model" or result.verdict is None:
        return []
    given = result.verdict["additional_outputs"].get("secondary_labels") or []
    spelling = {label.upper(): label for label in (*expected, result.label)}
    names = [str(each).strip().upper() for each in (given if isinstance(given, list) else [given])]
    return [spelling.get(name, name) for name in names]
