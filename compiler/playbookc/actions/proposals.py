"""Learns and tunes on a playbook that may be unsaved, and makes the edits that adopt a result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.checker.resolve import RULES
from playbook_runtime.errors import PlaybookError
from playbookc.actions.drafts import Draft, known, open_draft
from playbookc.actions.learn import learn
from playbookc.actions.listener import Listener
from playbookc.actions.tune import Tuning, find_numbers
from playbookc.inputs.periods import Period
from playbookc.measure.learning.columns import AN_ID, THE_LABEL
from playbookc.project.new_rules import unused_ids, with_rules
from playbookc.project.services import Flags, Services
from playbookc.reports.figures import counted, percent
from playbookc.reports.rule_search import Estimate, LearnReport, LeftOut, Search


class Asked(NamedTuple):
    """`subject` is the label to learn, or the rule to tune. `target` is a precision."""

    subject: str
    target: float
    period: Period
    ignore: Sequence[str] = ()
    allow: Sequence[str] = ()


def propose_rules(
    path: Path, unsaved: Mapping[Path, str], asked: Asked, listener: Listener
) -> LearnReport:
    """Learn from the cases that the settings name."""
    with _opened(path, unsaved, asked.period) as (services, draft, cases):
        report = learn(
            services, draft, cases, asked.target,
            label=asked.subject, ignore=asked.ignore, allow=asked.allow, listener=listener,
        )  # fmt: skip
    # Only `learn --write` narrows histories. Whoever adopts one rule may go on to learn more.
    report["narrowed"] = []
    return report


def propose_numbers(
    path: Path, unsaved: Mapping[Path, str], asked: Asked, listener: Listener
) -> Tuning:
    """Tune a rule on the cases that the settings name."""
    with _opened(path, unsaved, asked.period) as (services, draft, cases):
        return find_numbers(services, draft, asked.subject, cases, asked.target, listener=listener)


@contextmanager
def _opened(
    path: Path, unsaved: Mapping[Path, str], period: Period
) -> Iterator[tuple[Services, Draft, str]]:
    with Services(path, Flags(since=period.since, until=period.until)) as services:
        if not (cases := services.settings.cases):
            raise PlaybookError("the settings name no past cases; set `cases` in playbookc.toml")
        yield services, open_draft(path, unsaved), cases


def readable_fields(draft: Draft) -> list[str]:
    """Return the names that learning can be told to leave out."""
    plan = draft.bundle.plan
    names = [f"input.{each.name}" for each in plan.inputs if not each.fields]
    for query in plan.queries:
        if query.baseline or query.history:
            names += [query.id, *(f"{query.id}.{column.name}" for column in query.columns)]
    return [*names, *draft.checked.definitions]


def is_a_guess(left_out: LeftOut) -> bool:
    """Say whether a column was left out for its looks, so that the author may know better."""
    return left_out["reason"] in (AN_ID, THE_LABEL)


def expectation(report: Search) -> str:
    """Say how a result is likely to do on new cases, and what that rests on."""
    estimate = report["estimate"]
    if not (matches := estimate["right"] + estimate["wrong"]):
        return "Nothing matched among the cases that the search had not seen."
    low, high = percent(estimate["precision_low"]), percent(estimate["precision_high"])
    cases = "a sample of the cases" if report["sampled"] else "cases"
    return (
        f"On new cases, expect about {percent(estimate['precision'])} of matches to be right, and "
        f"to catch {percent(estimate['recall'])} of the `{report['label']}` that no earlier rule "
        f"decides. This is not a sum of the counts below: it comes from several trial searches, "
        f"checked on {cases} that they had not seen. Going by the "
        f"{counted(matches, 'match', 'matches')} there, the share that is right may be "
        f"from {low} to {high}."
    )


def unseen_figure(estimate: Estimate) -> tuple[str, str]:
    """Return a proposal's precision on unseen cases, and what that counts."""
    right, matches = estimate["right"], estimate["right"] + estimate["wrong"]
    if not matches:
        return "Unknown", "it matched none of them"
    share, count = percent(estimate["precision"]), f"{right:,} of {matches:,}"
    if share == percent(right / matches):
        return share, count
    return f"About {share}", f"for all cases, estimated from {count} in an uneven sample"


def overlap(report: LearnReport) -> str | None:
    """Say what the proposals do together, if that is less than their sum."""
    together = report["together"]
    if sum(each["new_hits"] for each in report["rules"]) <= together["new_hits"]:
        return None
    return (
        "Some cases match several proposals, and count on each card. All together they make "
        f"{counted(together['new_right'], 'new catch', 'new catches')} and "
        f"{counted(together['new_wrong'], 'new false alarm')}."
    )


def rules_for(draft: Draft, label: str) -> dict[str, str]:
    """Return the id of each rule that gives a label, whatever its status, by its condition."""
    written = (draft.root.at(*RULES, at).data() for at in range(len(draft.checked.rule_ids)))
    return {
        str(rule["condition"]).strip(): rule_id
        for rule_id, rule in zip(draft.checked.rule_ids, written, strict=True)
        if str(rule.get("outcome")) == label
    }


def with_shadow_rules(draft: Draft, label: str, conditions: Mapping[str, str]) -> str:
    """Return the text with a shadow rule for each condition that it lacks.

    The keys are the ids that they should have. One that is taken gets the next free number.
    """
    known("label", label, [each.id for each in draft.bundle.plan.labels])
    there, taken, added = rules_for(draft, label), {*draft.checked.rule_ids}, []
    for wanted, condition in conditions.items():
        if condition.strip() not in there:
            stem = wanted.rstrip("0123456789").removesuffix("_")
            taken.add(rule_id := next(unused_ids(stem, taken)) if wanted in taken else wanted)
            added.append(
                {"rule_id": rule_id, "condition": condition, "outcome": label, "status": "shadow"}
            )
    if not added:
        return draft.root.source.text
    text = with_rules(draft.root, added)
    found = draft.analysed_with(text, "none").diagnostics
    if error := next((each for each in found if each.severity == "error"), None):
        raise PlaybookError(f"this no longer fits the playbook: {error.message}")
    return text
