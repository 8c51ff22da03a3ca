"""Proposes rules for the cases that today's rules miss."""

import re
from collections.abc import Sequence
from datetime import datetime

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Scalar
from playbook_compiler.pipeline import Analysis
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.expressions.tree import join
from playbookc.actions.drafts import (
    Draft,
    draft_of,
    feedback_warnings,
    newly_typed,
    open_cases,
    summary_of,
)
from playbookc.actions.listener import SILENT, Listener
from playbookc.author.testing.discovery import tests_of
from playbookc.inputs.reading import read_text
from playbookc.measure.learning.columns import AN_ID, IGNORED, MIXED, Column, columns_of, named
from playbookc.measure.learning.folds import Judge, make_folds
from playbookc.measure.learning.history import History
from playbookc.measure.learning.proposing import Rule
from playbookc.measure.learning.search import alone, search, too_good, union
from playbookc.measure.learning.vocabulary import Vocabulary
from playbookc.project.narrowing import Narrowing, narrowed
from playbookc.project.new_rules import unused_ids, with_rules
from playbookc.project.services import Services
from playbookc.reports.figures import percent
from playbookc.reports.rule_search import (
    Dropped,
    LearnedRule,
    LearnReport,
    LeftOut,
    Moved,
    interval,
)

MOST_CASES, MOST_WITH_HISTORIES = 100_000, 60_000  # each history adds dozens of values to a case


def learn(
    services: Services,
    draft: Draft,
    cases: str,
    target: float,
    *,
    label: str | None = None,
    max_rules: int = 10,
    max_tests: int = 4,
    ignore: Sequence[str] = (),
    allow: Sequence[str] = (),
    entity: str | None = None,
    most_cases: int | None = None,
    write: bool = False,
    now: datetime | None = None,
    listener: Listener = SILENT,
) -> LearnReport:
    """Search for rules, and with `write`, append them as shadow rules if they meet the target."""
    label, plan = draft.label(label), draft.bundle.plan
    with open_cases(services, draft, cases, now, listener) as source:
        most = MOST_WITH_HISTORIES if any(x.history for x in plan.queries) else MOST_CASES
        history = History(source, label, most_cases or most, len(plan.rules))
        listener.step("Choosing columns and folds")
        judge, columns = Judge(history), columns_of(history)
        folds = make_folds(history, columns, entity, judge.wanted)
        history.warnings += _apply_options(
            draft, columns, ignore, allow, source.cases.given_cases.names
        )
        listener.step("Building tests")
        vocabulary = Vocabulary(draft.checked, columns, history, ignore)
        tests, barred = vocabulary.tests, dict[str, str]()
        while True:
            found = search(tests, judge, folds.each, target, (max_rules, max_tests), listener.step)
            listener.step("Checking the new rules")
            ids, text = _with_shadow_rules(draft, found.rules, label)
            analysis = draft.analysed_with(text)
            if not (objections := _objections(draft, analysis, ids, found.rules)):
                break
            tests = tests.without(barred := barred | objections)
        new = draft_of(draft.path, analysis, draft.unsaved)
        conditions = [
            new.checked.conditions[*RULES, new.checked.rule_ids.index(x), "condition"] for x in ids
        ]
        conditions.append(join("or", conditions))
        listener.step("Counting")
        *counts, together, later = history.count(
            new.typed_as_if_live(), [*conditions, history.unless_early(conditions[-1])]
        )
    hits, unseen = union(found.rules), folds.each[-1].unseen
    summary = summary_of(history, judge, folds, target, found.tally, hits, later)
    held_out = judge.estimate(judge.unseen([(hits, unseen)]))
    for name, warning in newly_typed(draft, new).items():
        if any(f"column `{name}` of row" in problem for problem in history.problems):
            raise PlaybookError(f"`{name}` {MIXED}, or leave it out with --ignore")
        summary["warnings"].append(warning)
    summary["warnings"] += feedback_warnings(plan, conditions)
    summary["warnings"] += too_good(vocabulary.tests, judge)
    summary["warnings"] += [
        f"`{x}` is left out, as `check` would say: {why}" for x, why in barred.items()
    ]
    summary["warnings"] += [
        f"`{rule_id}` is wrong more often than right over all the cases"
        for rule_id, own in zip(ids, counts, strict=True)
        if own["new_wrong"] > own["new_right"] and summary["target_met"] and target >= 0.5
    ]
    if held_out["recall"] < 0.75 * summary["estimate"]["recall"]:
        summary["warnings"].append(
            f"the folds differ: these very rules have a recall of {percent(held_out['recall'])} on "
            "their own unseen cases, which is well below the estimate"
        )
    narrowing = _narrowed(new) if found.rules else Narrowing(text, {}, [])
    if write and summary["target_met"] and narrowing.text != draft.root.source.text:
        summary["written"] = draft.save(narrowing.text)
    rules = []
    for rule_id, rule, own in zip(ids, found.rules, counts, strict=True):
        estimate, added = (
            judge.estimate(judge.unseen([(x, unseen)]))
            for x in (rule.cases, alone(rule, found.rules))
        )
        rules.append(
            LearnedRule(rule_id=rule_id, condition=rule.text, estimate=estimate, alone=added, **own)
        )
    summary["warnings"] += _carried(rules, target)
    return LearnReport(
        **summary,
        rules=rules,
        dropped=[
            Dropped(condition=rule.text, estimate=judge.estimate(shown))
            for rule, shown in found.dropped
        ],
        held_out=held_out,
        together=together,
        curve=[judge.estimate(each) for each in found.curve],
        left_out=_left_out(columns, history),
        narrowed=[Moved(where=x, old=old, new=to) for x, (old, to) in narrowing.changes.items()],
        unread=narrowing.unread,
    )


def _carried(rules: list[LearnedRule], target: float) -> list[str]:
    """Warn of each rule whose added hits on unseen cases are below the target."""
    return [
        f"`{rule['rule_id']}` is below the target on the unseen hits that it adds: its precision "
        f"there is {interval(added)}, so the other rules carry it"
        for rule in rules
        if len(rules) > 1 and (added := rule["alone"])["wrong"] and added["precision"] < target
    ]


def _narrowed(draft: Draft) -> Narrowing:
    """Narrow the histories, but for those whose rows a test gives: an older row would fail it."""
    histories = [query.id for query in draft.bundle.plan.queries if query.history]
    tests = "\n".join(map(read_text, tests_of(draft.path))) if histories else ""
    kept = [name for name in histories if re.search(rf"\b{name}\W? *:", tests)]
    narrowing = narrowed(draft.root, draft.checked, kept)
    if narrowing.changes:
        draft.with_text(narrowing.text)  # which raises rather than let a fault be written
    return narrowing


def _left_out(columns: list[Column], history: History) -> list[LeftOut]:
    """List the columns that are left out. An input that is an id stands for its histories' too."""
    ids = {x.name for x in columns if x.owner == "input" and x.left_out == AN_ID}
    return [
        LeftOut(column=x.text, reason=x.left_out)
        for x in columns
        if x.left_out
        and not (x.owner in history.histories and x.left_out == AN_ID and x.name in ids)
    ]


def _apply_options(
    draft: Draft,
    columns: list[Column],
    ignore: Sequence[str],
    allow: Sequence[str],
    given: list[str],
) -> list[str]:
    """Mark the columns that the options name, and warn of a name that leaves nothing out."""
    warnings, definitions = [], draft.checked.definitions
    for name in allow:
        for column in named("--allow", name, columns):
            column.left_out = column.barred
            if column.barred:
                warnings.append(f"--allow cannot bring back `{column.text}`: it {column.barred}")
    for name in ignore:
        found = named("--ignore", name, columns, [*definitions, *given])
        for column in found:
            column.left_out = IGNORED
        if not found and name not in definitions:
            warnings.append(
                f"--ignore {shorten(name)} leaves nothing out: no query or input has it"
            )
    return warnings


def _with_shadow_rules(draft: Draft, rules: list[Rule], label: str) -> tuple[list[str], str]:
    """Return each rule's id, and the text that has them all. A shadow rule is not added twice."""
    there = {x.source: x.id for x in draft.bundle.plan.shadow_rules if x.label == label}
    fresh = unused_ids("learned", draft.checked.rule_ids)
    ids = [there.get(rule.text) or next(fresh) for rule in rules]
    added = [
        {"rule_id": rule_id, "condition": rule.text, "outcome": label, "status": "shadow"}
        for rule_id, rule in zip(ids, rules, strict=True)
        if rule.text not in there
    ]
    return ids, with_rules(draft.root, added) if added else draft.root.source.text


def _objections(draft: Draft, new: Analysis, ids: list[str], rules: list[Rule]) -> dict[str, str]:
    """Return what `check --strict` would say against the new rules, by the subject concerned."""
    assert new.document is not None
    root, diagnostics = new.document.root, new.diagnostics
    added = [
        rule
        for rule_id, rule in zip(ids, rules, strict=True)
        if rule_id not in draft.checked.rule_ids
    ]
    found = {}
    for position, rule in enumerate(added, len(draft.checked.rule_ids)):
        scalar, start = root.at(*RULES, position, "condition"), 0
        assert isinstance(scalar, Scalar)
        for test in rule.tests:
            place = scalar.place_of(start, start + len(test.text))
            start += len(test.text) + len(" and ")
            for each in diagnostics:
                is_here = each.place.start < place.end and place.start < each.place.end
                if is_here and each.path == str(draft.path):
                    found[test.subject] = each.message
    return found
