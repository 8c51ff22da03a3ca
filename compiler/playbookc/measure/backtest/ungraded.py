"""Names the changes that matter to a run, but that a backtest's figures cannot show."""

from collections.abc import Iterator

from playbook_runtime.plan import Plan
from playbookc.reports.figures import counted

_FOR_THE_MODEL = {
    "prompt": "the prompt",
    "knowledge": "the knowledge",
    "queries": "the queries",
    "deep_dives": "the deep dives",
    "policy": "the request policy or the budget",
    "scoring": "the confidence settings",
    "contract": "the output contract",
    "evidence_types": "the required evidence",
}


def ungraded_changes(old: Plan, new: Plan, asked: int, treated_otherwise: int) -> Iterator[str]:
    """Yield a warning for each such change.

    `asked` cases are left to the model by both versions. `treated_otherwise` have not moved, but
    get other actions or another notice.
    """
    if treated_otherwise:
        cases = counted(treated_otherwise, "case")
        yield f"the actions or the notice changed for {cases} with the same label and route"
    if asked:
        parts = [
            x for part, x in _FOR_THE_MODEL.items() if getattr(old, part) != getattr(new, part)
        ]
        if parts:
            yield (
                f"a change to {', '.join(parts)} may move the {counted(asked, 'case')} left to the "
                "model; `playbookc eval` measures that"
            )
    earlier = {label.id: label for label in old.labels}
    if new.unmatched == "ask":
        for label in new.labels:
            was = earlier.get(label.id, label)
            uncounted = "also when the model gives it; those cases are not counted"
            if was.review != label.review:
                needs = "now needs" if label.review else "no longer needs"
                yield f"`{label.id}` {needs} review, {uncounted}"
            if (was.actions, was.notice) != (label.actions, label.notice):
                yield f"`{label.id}` has other actions or another notice, {uncounted}"
    differ = (old.unmatched, old.evidence_types) != (new.unmatched, new.evidence_types)
    if differ and any(x.unmatched == "default" and x.evidence_types for x in (old, new)):
        yield (
            "a case given the default goes to review if it lacks a required type of evidence, "
            "but is counted as automatic"
        )
