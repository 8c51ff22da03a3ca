"""Compares a result with the right answer, and finds what would make the grade mislead."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from playbook_runtime import Result
from playbook_runtime.advice.replies import BLOCKING_TAINTS
from playbook_runtime.plan import Plan
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbook_runtime.values import to_json
from playbookc.measure.evaluation.loading import GoldenCase
from playbookc.reports.figures import counted
from playbookc.reports.result_words import REASONS, for_a_person


class Gap(NamedTuple):
    """What one case went without. `outage` says that a real database or model failed it."""

    kind: str
    cause: str = ""
    outage: bool = False


_WORDS = {
    "query_error": "a query failed on {}",
    "model_error": "the model failed on {}",
    "budget_exhausted": "the model ran out of time or calls on {}",
    "no_verdict": "the model gave no usable verdict on {}",
    "no_model": "there was no model and no reply for {} that no rule decided",
}


def gaps_in(case: GoldenCase, result: Result) -> Iterator[Gap]:
    """Yield a case's gaps. An error in a row's own evidence is the point of that row."""
    if case.evidence is None:
        for query, rows in result.evidence.items():
            if isinstance(rows, dict):
                outage = rows["error"] != NO_REQUIRED_ROW
                yield Gap("query_error", f"`{query}`: {rows['error']}", outage)
                if outage:
                    break
    reasons, live = result.review_reasons, case.replies is None
    if "model_error" in reasons:
        yield Gap("model_error", result.model_problems[-1], outage=live)
    elif live:
        cause = result.model_problems[-1] if result.model_problems else ""
        if "no_verdict" in reasons:
            yield Gap("no_verdict", for_a_person(next(iter(result.model_problems), "")))
        elif "budget_exhausted" in reasons:
            yield Gap("budget_exhausted", cause, outage=True)
        elif "no_model" in reasons:
            yield Gap("no_model")


def _failure(gaps: Sequence[Gap], result: Result) -> str | None:
    """Say why a real database or model left a case with no answer, if one did.

    A case that was decided in spite of a failed query has an answer, which may be wrong.
    """
    lacked_rows = not {"undecided_rule", "missing_evidence"}.isdisjoint(result.review_reasons)
    for gap in gaps:
        if gap.kind == "query_error":
            if gap.outage and lacked_rows:
                return gap.cause
        elif gap.outage or gap.kind == "no_verdict":
            return gap.cause or REASONS[gap.kind]
    return None


def gap_warnings(gaps: Counter[Gap]) -> Iterator[str]:
    """Yield a line for each kind of gap, with its commonest cause."""
    for kind, words in _WORDS.items():
        if found := [(gap, cases) for gap, cases in gaps.most_common() if gap.kind == kind]:
            line = words.format(counted(sum(cases for _, cases in found), "case"))
            yield f"{line}; most often: {cause}" if (cause := found[0][0].cause) else line


def set_warnings(cases: Sequence[GoldenCase], plan: Plan, has_clock: bool) -> Iterator[str]:
    """Yield what the rows leave out, where that is more likely a mistake than a choice."""
    recorded: list[Mapping[str, object]] = [c.evidence for c in cases if c.evidence is not None]
    if recorded:
        for query in plan.queries:
            is_expected = query.baseline and query.origin != "event"
            if is_expected and not any(query.id in evidence for evidence in recorded):
                yield f"no row has `evidence` for `{query.id}`, so it is read as returning no rows"
    if has_clock or not any(query.needs_evidence for query in plan.queries):
        return
    if count := sum(c.now is None and c.evidence is None for c in cases):
        yield f"the database is asked as of this moment for {counted(count, 'case')} with no `now`"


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
    failure: str | None = None  # with one, the label is no answer, and is neither right nor wrong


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
    gaps = tuple(gaps_in(case, result))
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
        gaps,
        hidden,
        reused,
        {
            "input": {} if correct and case.route != "review" else to_json(result.inputs),
            "rule": result.hard_rule_triggered,
            "review_reasons": reasons,
            "rationale": result.verdict and result.verdict["rationale"],
            "secondary_labels": secondary,
        },
        _failure(gaps, result),
    )


def _secondary(result: Result, expected: Collection[str]) -> list[str]:
    if result.decided_by != "model" or result.verdict is None:
        return []
    given = result.verdict["additional_outputs"].get("secondary_labels") or []
    spelling = {label.upper(): label for label in (*expected, result.label)}
    names = [str(each).strip().upper() for each in (given if isinstance(given, list) else [given])]
    return [spelling.get(name, name) for name in names]
