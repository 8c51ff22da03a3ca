"""Finds what would make an evaluation's figures look better, or worse, than the playbook is."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from playbook_runtime import Result
from playbook_runtime.plan import Plan
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbookc.measure.evaluation.loading import GoldenCase
from playbookc.reports.figures import counted


class Gap(NamedTuple):
    """What one case went without. `outage` says that a real database or model failed it."""

    kind: str
    cause: str = ""
    outage: bool = False


_WORDS = {
    "query_error": "a query failed on {}",
    "model_error": "the model failed on {}",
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
        yield from (Gap(kind) for kind in ("no_verdict", "no_model") if kind in reasons)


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
            if query.baseline and not any(query.id in evidence for evidence in recorded):
                yield f"no row has `evidence` for `{query.id}`, so it is read as returning no rows"
    if not has_clock and (count := sum(c.now is None and c.evidence is None for c in cases)):
        yield f"the database is asked as of this moment for {counted(count, 'case')} with no `now`"
