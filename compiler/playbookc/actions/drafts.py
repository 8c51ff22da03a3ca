"""What `try`, `tune` and `learn` share: a playbook's source, its labelled cases, and a report."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from playbook_compiler import Diagnostic
from playbook_compiler.checker.checker import Checked
from playbook_compiler.documents import tree
from playbook_compiler.pipeline import Analysis, Proofs
from playbook_compiler.sqlgen import queries_that_can_run
from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Column, Plan
from playbook_runtime.values import TYPE_WORDS
from playbookc.actions.backtest import prepare
from playbookc.actions.listener import Listener
from playbookc.inputs.reading import read_text
from playbookc.measure.backtest.cautions import require_clocks
from playbookc.measure.backtest.decisions import verdicts_read
from playbookc.measure.backtest.running import plain_errors, stage
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.learning.evidence import Source, read_in_order
from playbookc.measure.learning.folds import Folds, Judge, Tally
from playbookc.measure.learning.history import History
from playbookc.project.editing import rewrite
from playbookc.project.services import Services
from playbookc.project.workspace import analyse_playbook, is_bundle, one_playbook
from playbookc.reports.figures import percent
from playbookc.reports.rule_search import Counts, Search


class Draft(NamedTuple):
    """A playbook that compiles, as it is saved or as it would be.

    `unsaved` has the texts that stand in for files: its own, its lists' and its imports'.
    """

    path: Path
    root: tree.Node
    checked: Checked
    bundle: Bundle
    diagnostics: list[Diagnostic]
    unsaved: Mapping[Path, str]

    def analysed_with(self, text: str, proofs: Proofs = "guarantees") -> Analysis:
        """Check a text in this playbook's place."""
        return analyse_playbook(self.path, {**self.unsaved, self.path: text}, proofs)

    def with_text(self, text: str) -> "Draft":
        """Compile a text in this playbook's place, or raise CompileError."""
        return draft_of(self.path, self.analysed_with(text), self.unsaved)

    def label(self, asked: str | None) -> str:
        """Return the label that was asked for, or else the only one that is not the default."""
        plan = self.bundle.plan
        labels = [each.id for each in plan.labels]
        if asked is None and len(labels) <= 2:
            return labels[-1] if labels[0] == plan.default_label else labels[0]
        if asked is None:
            raise PlaybookError(f"say which label with --label: {', '.join(labels)}")
        return known("label", asked, labels)

    def typed_as_if_live(self) -> Plan:
        """Return the plan with the types that its columns will have once every rule is live."""
        plan, typed = self.bundle.plan, _columns(self)
        return plan._replace(queries=tuple(x._replace(columns=typed[x.id]) for x in plan.queries))

    def save(self, text: str) -> str:
        """Write a new text over this one, unless the file has changed meanwhile."""
        if read_text(self.path) != self.root.source.text:
            raise PlaybookError(f"{self.path} has changed since it was read, and is left as it is")
        rewrite(self.path, text)
        return str(self.path)


def known(noun: str, name: str, choices: list[str]) -> str:
    """Return a name that is among the choices, or raise PlaybookError."""
    if name not in choices:
        near = closest(name, choices)
        advice = (
            f"did you mean `{near}`?" if near else f"it has {', '.join(choices[:20]) or 'none'}"
        )
        raise PlaybookError(f"the playbook has no {noun} {shorten(name)}; {advice}")
    return name


def open_draft(path: Path, unsaved: Mapping[Path, str] | None = None) -> Draft:
    """Compile a playbook, with any unsaved texts. Raises CompileError or another PlaybookError."""
    if is_bundle(path := one_playbook(path)):
        raise PlaybookError(f"{path} is a bundle; name the playbook that it was built from")
    return draft_of(path, analyse_playbook(path, unsaved), unsaved)


def draft_of(path: Path, analysis: Analysis, unsaved: Mapping[Path, str] | None = None) -> Draft:
    """Return a playbook that has been checked, or raise CompileError."""
    bundle = analysis.bundle()
    assert analysis.document is not None
    assert analysis.checked is not None
    root = analysis.document.root
    texts = {**(unsaved or {}), path: root.source.text}
    return Draft(path, root, analysis.checked, bundle, analysis.diagnostics, texts)


@contextmanager
def open_cases(
    services: Services, draft: Draft, cases: str, now: datetime | None, listener: Listener
) -> Iterator[Source]:
    """Open the database, and read the cases as a backtest does."""
    plan = draft.typed_as_if_live()
    queries = queries_that_can_run(plan)  # a new rule may read any of them
    (bundle,), cases, opening = prepare(services, [Bundle(plan)], queries, cases, listener)
    named = [each for each in draft.checked.definitions.values() if isinstance(each, Expr)]
    ordered = read_in_order([*named, *draft.checked.conditions.values()])
    settings = services.settings
    with opening() as engine, closing(Scratch()) as scratch, plain_errors():
        [staged] = stage(
            engine,
            scratch,
            cases,
            [bundle.plan],
            now,
            settings.files,
            services.clock,
            listener.step,
            services.period,
        )
        if now is None:
            require_clocks(staged, queries)
        listener.step("Fetching evidence")
        yield Source(engine, staged, settings.max_rows, listener.step, now is not None, ordered)


def newly_typed(old: Draft, new: Draft) -> dict[str, str]:
    """Return a warning for each column that only the new rules give a type, by its name."""
    before = _columns(old)
    return {
        name: f"`{query}.{name}` has no declared type, so this makes it {TYPE_WORDS[kind]}; "
        "once this is live, any other value will fail the query, for every rule"
        for query, columns in _columns(new).items()
        for name, kind in columns
        if kind != "any" and (name, kind) not in before[query]
    }


def feedback_warnings(plan: Plan, added: list[Expr]) -> list[str]:
    """Warn if these conditions, once live, would change the past that they or other rules read."""
    return [
        f"`{column}` holds what today's rules decide, and would change once this is live; "
        "`backtest --against` shows the whole effect"
        for column in verdicts_read(plan, [*plan.expressions(), *added])
    ]


def _columns(draft: Draft) -> dict[str, tuple[Column, ...]]:
    """Return each query's columns, with the types that any rule gives them, live or not."""
    return {
        query.id: tuple(Column(each.name, each.type) for each in query.columns.values())
        for query in draft.checked.scope.queries.values()
    }


def summary_of(
    history: History,
    judge: Judge,
    folds: Folds,
    target: float,
    held_out: Tally,
    hits: int,
    counts: Counts,
) -> Search:
    """Return what both searches report.

    `held_out` is how the search did on cases that it never saw. `hits` and `counts` are those of
    the rules that it ended with, among the searched cases and among all but the early.
    """
    plan, estimate = history.source.cases.plan, judge.estimate(held_out)
    is_met = estimate["precision"] >= target and judge.beats_chance(held_out)
    last = judge.estimate(judge.unseen([(hits, folds.each[-1].unseen)]))
    part = "the newest fifth of the cases" if folds.by_time else "the last fold"
    right, marked = counts["new_right"], counts["new_right"] + counts["new_wrong"]
    doubts = []
    # The estimate is an average over folds, and leaves out cases that were not searched.
    if is_met and last["right"] + last["wrong"] and last["precision_high"] < target:
        doubts.append(f"on {part} the precision is only {percent(last['precision'])}")
    if is_met and right < (target - 1e-9) * marked:
        advice = "; raise --max-cases" if history.is_sample else ""
        doubts.append(f"over all cases only {right:,} of {marked:,} new hits are right{advice}")
    return Search(
        playbook_id=plan.id,
        playbook_version=plan.version,
        label=history.label,
        cases=history.total + history.refused,
        labelled=history.labelled,
        expected=history.wanted,
        target=target,
        target_met=is_met and not doubts,
        estimate=estimate,
        base_rate=judge.base_rate(judge.tally([(0, judge.everyone)])),
        searched=len(history.cases),
        early=history.early,
        sampled=history.is_sample,
        by_time=folds.by_time,
        entity=folds.entity,
        written=None,
        warnings=[
            *history.warnings,
            *folds.warnings,
            *(f"the estimate meets the target, but {x}" for x in doubts),
        ],
    )
