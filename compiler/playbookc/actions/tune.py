"""Moves the numbers in one rule to the most recall at a wanted precision."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from playbook_compiler.checker.resolve import RULES
from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.tree import TRUE
from playbookc.actions.drafts import (
    Draft,
    draft_of,
    feedback_warnings,
    known,
    open_cases,
    summary_of,
)
from playbookc.actions.listener import SILENT, Listener
from playbookc.measure.backtest.decisions import verdicts_read
from playbookc.measure.learning.columns import columns_of
from playbookc.measure.learning.folds import Judge, make_folds
from playbookc.measure.learning.history import History
from playbookc.measure.learning.matching import Matcher
from playbookc.measure.learning.numbers import Numbers, Setting
from playbookc.measure.learning.tuning import Tuner
from playbookc.project.editing import apply_edits
from playbookc.project.services import Services
from playbookc.reports.rule_search import Point, TuneReport

MOST_CASES = 30_000


class Wording(NamedTuple):
    """A rule as it is written. Of each of its `numbers`: where, in which test, and its value."""

    label: str
    condition: str
    numbers: Sequence[tuple[str, str, object]]


class Tuning(NamedTuple):
    """New numbers for a rule, and how it reads without them and with them."""

    report: TuneReport
    setting: Setting
    before: Wording | None
    after: Wording | None


def tune(
    services: Services,
    draft: Draft,
    rule_id: str,
    cases: str,
    target: float,
    *,
    entity: str | None = None,
    most_cases: int | None = None,
    write: bool = False,
    now: datetime | None = None,
    listener: Listener = SILENT,
) -> TuneReport:
    """Tune a rule on the cases that reach it, and with `write`, save it if it meets the target."""
    tuning = find_numbers(
        services, draft, rule_id, cases, target,
        entity=entity, most_cases=most_cases, now=now, listener=listener,
    )  # fmt: skip
    report = tuning.report
    if write and report["target_met"] and report["changes"]:
        report["written"] = draft.save(with_numbers(draft, tuning))
    return report


def with_numbers(draft: Draft, tuning: Tuning) -> str:
    """Return a playbook's text with the new numbers. All but that rule may have changed since."""
    rule_id = tuning.report["rule_id"]
    if wording_of(draft, rule_id) != tuning.before:
        raise PlaybookError(f"`{rule_id}` has changed since it was tuned; tune it again")
    text = apply_edits(draft.root.source.text, _numbers(draft, rule_id).edits(tuning.setting))
    _require_only_this_rule(draft, draft_of(draft.path, draft.analysed_with(text, "none")), rule_id)
    return text


def wording_of(draft: Draft, rule_id: str) -> Wording | None:
    """Return all that a tuning of a rule rests on, or None if there is no such rule."""
    if rule_id not in draft.checked.rule_ids:
        return None
    numbers = _numbers(draft, rule_id)
    rule = draft.root.at(*RULES, draft.checked.rule_ids.index(rule_id)).data()
    each = [(x.where, x.test, x.value) for x in numbers.each]
    return Wording(str(rule.get("outcome")), numbers.text(numbers.start), each)


def _numbers(draft: Draft, rule_id: str) -> Numbers:
    site = draft.checked.sites[*RULES, draft.checked.rule_ids.index(rule_id), "condition"]
    return Numbers(draft.checked, draft.root, site)


def find_numbers(
    services: Services,
    draft: Draft,
    rule_id: str,
    cases: str,
    target: float,
    *,
    entity: str | None = None,
    most_cases: int | None = None,
    now: datetime | None = None,
    listener: Listener = SILENT,
) -> Tuning:
    """Tune a rule on the cases that reach it, and change no file."""
    checked, plan = draft.checked, draft.bundle.plan
    if any(tag.id == rule_id for tag in plan.tags):
        raise PlaybookError(f"cannot tune `{rule_id}`: a tag has no label to be right about")
    at = (*RULES, checked.rule_ids.index(known("rule", rule_id, checked.rule_ids)))
    label = str(draft.root.at(*at, "outcome").data())
    numbers = _numbers(draft, rule_id)
    if not numbers.each:
        why = "".join(f"; {each}" for each in numbers.warnings)
        raise PlaybookError(f"`{rule_id}` has no threshold, duration or points to move{why}")
    if read := verdicts_read(plan, [checked.conditions[*at, "condition"]]):
        raise PlaybookError(
            f"cannot tune `{rule_id}`: it reads `{read[0]}`, which its own numbers would change; "
            "edit them, and compare with `backtest --against`"
        )
    rivals = next((n for n, rule in enumerate(plan.rules) if rule.id == rule_id), len(plan.rules))
    with open_cases(services, draft, cases, now, listener) as source:
        if leak := source.leak_in(checked.conditions[*at, "condition"]):
            raise PlaybookError(f"cannot tune `{rule_id}`, as it sees the future: {leak.message}")
        history = History(source, label, most_cases or MOST_CASES, rivals)
        listener.step("Choosing columns and folds")
        judge, columns = Judge(history), columns_of(history)
        folds = make_folds(history, columns, entity, judge.wanted)
        tuner = Tuner(numbers, checked.scope, matcher := Matcher(history), judge)
        tuned = tuner.tune(folds.each, target, listener.step)
        text = apply_edits(draft.root.source.text, numbers.edits(tuned.setting))
        new = draft.with_text(text)
        conditions = [each.checked.conditions[*at, "condition"] for each in (draft, new)]
        if matcher.matches(conditions[1]) != tuner.hits(tuned.setting):
            raise PlaybookError(f"cannot tune `{rule_id}`: an alias gives one number several uses")
        listener.step("Counting")
        before, after, everyone, later = history.count(
            draft.typed_as_if_live(), [*conditions, TRUE, history.unless_early(conditions[1])]
        )

    def point(setting: Setting) -> Point:
        figures = judge.estimate(judge.tally([(tuner.hits(setting), judge.everyone)]))
        return Point(
            condition=numbers.text(setting),
            changes=numbers.changes(setting),
            precision=figures["precision"],
            recall=figures["recall"],
        )

    hits, chosen = tuner.hits(tuned.setting), point(tuned.setting)
    summary = summary_of(history, judge, folds, target, tuned.tally, hits, later)
    summary["warnings"] += numbers.warnings + feedback_warnings(plan, [])
    old = {(each.code, each.message) for each in draft.diagnostics}
    summary["warnings"] += [x.message for x in new.diagnostics if (x.code, x.message) not in old]
    report = TuneReport(
        **summary,
        **after,
        rule_id=rule_id,
        condition=chosen["condition"],
        changes=chosen["changes"],
        old_condition=numbers.text(numbers.start),
        before=before,
        reaching=everyone["new_right"],
        old_point=point(numbers.start),
        point=chosen,
        curve=sorted(
            map(point, tuned.curve), key=lambda each: (each["recall"], -each["precision"])
        ),
    )
    return Tuning(report, tuned.setting, wording_of(draft, rule_id), wording_of(new, rule_id))


def _require_only_this_rule(old: Draft, new: Draft, rule_id: str) -> None:
    """An alias can make one piece of text a part of several conditions."""
    own = (*RULES, old.checked.rule_ids.index(rule_id), "condition")
    if any(
        x != new.checked.conditions[at] for at, x in old.checked.conditions.items() if at != own
    ):
        raise PlaybookError(f"cannot write `{rule_id}`: another condition has an alias of its text")
