"""One case's decision: the answer, each rule's part in it, its page, and keeping it as a test."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbook_runtime.values import convert, to_exact_json
from playbookc.actions.one_case import Answer, RuleOutcome, decide_case
from playbookc.actions.tests import keep_case
from playbookc.author.testing.editing import with_new_test
from playbookc.author.testing.keeping import NewTest
from playbookc.author.testing.reasons import RuleAccount
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    Tone,
    box,
    button,
    dialog,
    live,
    notice,
    page_frame,
    pill,
    progress,
    say,
    sentence,
    text,
    watch,
)
from playbookc.author.worker import Work
from playbookc.inputs.forms import GivenCase
from playbookc.reports.figures import counted
from playbookc.reports.terminal.result import REASONS

_T = TypeVar("_T")
_RULES_AT_ONCE = 60
_MARKED_TEXTS = 3
_STATUSES: dict[str, tuple[str, Tone]] = {
    "matched": ("Matched", "good"),
    "shadowed": ("Matched too late", ""),
    "no_match": ("No match", "quiet"),
    "undecided": ("Undecided", "warn"),
    "assumed": ("Assumed", "warn"),
    "waiting": ("Not tried", "quiet"),
    "off": ("Off", "quiet"),
}
_REMARKS = {
    "shadowed": "An earlier rule decided.",
    "assumed": "Its evidence is missing, so `on_failure` settled it.",
}
_TEST_AND_VALUES = re.compile(r"(?s)(.*?` (?:is true|is false|failed)): (.*)")


def open_case(
    tab: Tab,
    inputs: Mapping[str, Any],
    now: datetime | str | None,
    expected_label: str | None = None,
    rule_id: str | None = None,
) -> None:
    """Open a past case's page in a dialog, marked for `rule_id` if that is given."""
    case = GivenCase(to_exact_json(inputs), convert(now, "datetime"), expected_label)

    def work() -> Work[Answer]:
        return partial(decide_case, *tab.snapshot, case, is_past=True, rule_id=rule_id)

    def draw(answer: Answer) -> None:
        with box("line"):
            _verdict(answer)
            button("Keep as a test", partial(keep_as_test, tab, answer), icon="o_bookmark_add")
        _model_note(answer)
        for each in answer.rules:
            if each.account.rule_id == rule_id:
                _rule(tab, each)
        page_frame(answer.page, "The case's page")

    with dialog("Case", wide=True):
        job = tab.bench.job("case", tab.path, stays=True)
        follow(tab, job, work, lambda: (case, rule_id), draw)


def follow(
    tab: Tab,
    job: Job[_T],
    work: Callable[[], Work[_T]],
    asked: Callable[[], object],
    draw: Callable[[_T], None],
    *signals: Signal,
) -> None:
    """Draw what some work gives, and do it again whenever the playbook or `asked` changes.

    Only an outcome of the things as they stand is drawn. If `asked` gives None, nothing is done.
    """
    outcomes: list[tuple[object, _T | None, str | None, list[str]]] = []  # at most one

    def wanted() -> object:
        return tab.stamp, asked()

    def start() -> None:
        outcomes.clear()
        job.stamp = None
        if tab.stamp is not None and asked() is not None:
            job.start(work(), wanted())

    def keep_up() -> None:
        is_in_hand = job.stamp == wanted() or (job.is_running and job.wanted == wanted())
        if not (is_in_hand or (outcomes and outcomes[0][0] == wanted())):
            start()

    def state() -> object:
        keep_quiet = job.is_running and job.wanted == wanted()
        # Kept here, since another tab may give the job another case.
        if job.stamp == wanted():
            outcomes[:] = [(job.stamp, job.result, job.problem, job.warnings)]
        elif outcomes and outcomes[0][0] != wanted():
            outcomes.clear()
        return wanted(), bool(outcomes) or keep_quiet, [id(x) for x in outcomes[:1] for x in x[1:]]

    def show() -> None:
        if tab.stamp is None:
            notice("the playbook has errors, so this cannot run")
            ui.link("Mend it in Rules", tab.address("rules"))
        elif outcomes:
            _, result, problem, warnings = outcomes[0]
            if result is None:
                notice(problem or "it was stopped", "bad")
                with box("line"):
                    button("Try again", start)
                return
            for warning in warnings:
                notice(warning, "")
            draw(result)
        elif asked() is not None and not (job.is_running and job.wanted == wanted()):
            with box("line"):
                say("This was stopped.", "soft")
                button("Try again", start)

    keep_up()
    watch(keep_up, tab.bench.changed, *signals)
    progress(job)
    live(show, tab.bench.changed, job.progressed, job.ended, *signals, key=state)


def show_answer(tab: Tab, answer: Answer, edit: Callable[[], None]) -> None:
    """Draw a whole answer. `edit` copies its case into the form."""
    result = answer.result
    with box("card stack", "section").props("aria-label=Decision aria-live=polite"):
        _verdict(answer)
        say(_decided_by(result))
        if reasons := [_why_a_person(answer, each) for each in result["review_reasons"]]:
            notice(f"a person is needed: {'; '.join(reasons)}")
        _model_note(answer)
        for name in ("tags", "actions"):
            if result[name]:
                with box("line"):
                    say(name.capitalize(), "soft fact-name")
                    for each in result[name]:
                        pill(each)
        if result["notice"]:
            with box("line"):
                say("Notice", "soft fact-name")
                text(result["notice"], "grow")
        with box("line"):
            button("Keep as a test", partial(keep_as_test, tab, answer), icon="o_bookmark_add")
            button("Copy to the form", edit, "quiet")
    if answer.rules:
        with box("card stack", "section").props('aria-label="Rule by rule"'):
            say("Rule by rule", tag="h2")
            _rules(tab, answer.rules)
    page_frame(answer.page, "The case's page").classes("whole-case")


def show_account(tab: Tab, account: RuleAccount, label: str = "") -> None:
    """Draw what became of a rule, and why."""
    with box("line"):
        if account.kind == "tag":
            text(account.rule_id, "mono")
        else:
            ui.link(account.rule_id, tab.address("rules", rule=account.rule_id)).classes("mono")
        if label:
            text(f"→ {label}", "soft")
        if account.kind != "rule":
            pill(account.kind.capitalize(), "quiet")
        box("grow")
        pill(*_STATUSES[account.status])
    for line in account.because:
        with box("because small"):
            if parts := _TEST_AND_VALUES.fullmatch(line):
                say(f"{parts[1]}: ", tag="span")
                text(parts[2], "soft")
            else:
                say(line)
    if account.status in _REMARKS:
        say(_REMARKS[account.status], "because small soft")


def _rules(tab: Tab, rules: list[RuleOutcome]) -> None:
    listed = box("accounts")

    def draw(start: int) -> None:
        with listed:
            for each in rules[start : start + _RULES_AT_ONCE]:
                _rule(tab, each)
            if left := len(rules[start + _RULES_AT_ONCE :]):
                more = button(f"Show more ({left:,} left)", lambda: show_more(more, start), "quiet")

    def show_more(more: ui.button, start: int) -> None:
        draw(start + _RULES_AT_ONCE)
        more.delete()

    draw(0)
    with listed:  # what matters is never behind a button
        later = [x for x in rules[_RULES_AT_ONCE:] if x.account.status not in ("no_match", "off")]
        if later:
            say("Among those further down", "soft small")
        for each in later[:_RULES_AT_ONCE]:
            _rule(tab, each)


def _rule(tab: Tab, rule: RuleOutcome) -> None:
    with box("account stack tight"):
        show_account(tab, rule.account, rule.label)
        for passage, spans in list(rule.marks.items())[:_MARKED_TEXTS]:
            text(passage, "marked-text", spans)


def _verdict(answer: Answer) -> None:
    result, known = answer.result, answer.expected_label
    label = result["label"]
    with box("line grow verdict"):
        text(f"Label {label}" if label.isdigit() else label, "verdict-label")
        if result["route"] == "auto":
            pill("Automatic", "good")
        else:
            pill("Needs a person", "warn")
        if known == label:
            pill("Agrees with the known label", "good")
        elif known is not None:
            pill(f"The known label is {known}", "bad")


def _decided_by(result: dict[str, Any]) -> str:
    if rule := result["hard_rule_triggered"]:
        how = "is assumed to match" if rule in result["assumed_rules"] else "decided"
        return f"The rule `{rule}` {how}."
    return "No rule gave a label, so this is the default one."


def _why_a_person(answer: Answer, reason: str) -> str:
    if reason == "no_model" and answer.has_model:
        return "no rule matched, and no model was asked"
    return REASONS[reason]


def _model_note(answer: Answer) -> None:
    if answer.has_model:
        notice("in live use, the model would be asked here. The workbench never calls it", "")


def keep_as_test(tab: Tab, answer: Answer) -> None:
    """Ask for a name and a label, and add the case to the playbook's tests."""
    job: Job[NewTest] = tab.bench.job("new test", tab.path)
    request, decided, hidden = object(), answer.result["label"], answer.recording.hidden
    labels = [each.id for each in tab.analysis.bundle().plan.labels]

    def add() -> None:
        problem.clear()
        name.error = None if name.value.strip() else "Give the test a name"
        if not (name.error or (job.is_running and job.wanted is request)):
            given = (name.value.strip(), label.value, secrets.value)
            job.stamp = None
            job.start(partial(keep_case, *tab.snapshot, answer, *given), request)

    def finish() -> None:
        if job.stamp is not request or not opened.value:
            return
        try:
            if (test := job.result) is None:
                raise PlaybookError(job.problem)
            new = with_new_test(test.path, tab.bench.files.text(test.path), test.keys)
        except PlaybookError as error:
            with problem.clear():
                notice(str(error), "bad")
            return
        if tab.edit(f"Add the test {test.keys['name']}", lambda: {test.path: new}):
            state = "It passes" if test.passes else "It fails until a rule gives that label"
            ui.notify(f"Test added. {state}.")
            opened.close()

    with dialog("Keep as a test") as opened:
        name = ui.input("Name", placeholder="What this case shows", validation={})
        name.without_auto_validation().props("autofocus").on("keydown.enter", add)
        first = answer.expected_label if answer.expected_label in labels else decided
        label = ui.select(labels, label="Expected label", value=first if first in labels else None)
        say(
            sentence(f"today it gets `{decided}`, so this test will fail until that changes"),
            "soft small",
        ).bind_visibility_from(label, "value", lambda value: value != decided)
        rows = sum(len(x) for x in answer.recording.evidence.values() if isinstance(x, list))
        evidence = f" and up to {counted(rows, 'row')} of its evidence" if rows else ""
        notice(
            f"this copies the case{evidence} into the project. If that is real data, everyone "
            "who can read the project will see it"
        )
        secrets = ui.checkbox("Also copy the values that are never stored")
        secrets.visible = bool(hidden)
        if hidden:
            names = ", ".join(f"`{owner}.{column}`" for owner, column in hidden)
            say(f"Otherwise these are left out: {names}.", "soft small")
        problem = box("live")
        progress(job)
        with box("line"):
            button("Add the test", add, "main")
            button("Cancel", opened.close, "quiet")
        watch(finish, job.ended)
