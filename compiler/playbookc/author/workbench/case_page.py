"""One case's decision: the answer, each rule's part in it, and its page."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from nicegui import ui

from playbook_runtime.values import convert, to_exact_json
from playbookc.actions.one_case import Answer, RuleOutcome, decide_case
from playbookc.author.testing.reasons import RuleAccount
from playbookc.author.workbench.new_test import keep_as_test
from playbookc.author.workbench.rerun import Rerun
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    Tone,
    box,
    button,
    dialog,
    notice,
    page_frame,
    pill,
    say,
    text,
)
from playbookc.author.worker import Work
from playbookc.inputs.forms import GivenCase
from playbookc.reports.figures import counted
from playbookc.reports.result_words import REASONS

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
_KINDS = {"tag": "Tag", "shadow": "Shadow", "expired": "Expired", "outside": "Not rolled out here"}
_REMARKS = {
    "shadowed": "An earlier rule decided.",
    "assumed": "Its evidence is missing, so `on_failure` settled it.",
}
_TEST_AND_VALUES = re.compile(r"(?s)(.*?` is (true|false))(?:: (.*))?")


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
        request = object()  # no earlier answer will do, as the database may have changed
        Rerun(tab, job, work, lambda: request, draw).show()


def show_answer(tab: Tab, answer: Answer, edit: Callable[[], None] | None) -> None:
    """Draw a whole answer. `edit` copies its case into the form."""
    result = answer.result
    with box("card stack", "section").props("aria-label=Decision aria-live=polite"):
        _verdict(answer)
        say(_decided_by(result))
        if not answer.recording.hides_clock:
            time = f"{answer.recording.now:%Y-%m-%d %H:%M:%S} UTC"
            say(f"As of {time}, {answer.time_from}", "soft small as-of")
        if reasons := [_why_a_person(answer, each) for each in result["review_reasons"]]:
            notice(f"a person is needed: {'; '.join(reasons)}")
        for query, rows in result["evidence"].items():
            if isinstance(rows, dict):
                notice(f"the query `{query}` failed: {rows['error']}", "bad")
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
            if edit:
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
            text(f"gives {label}", "soft")
        if account.kind != "rule":
            pill(_KINDS[account.kind], "quiet")
        box("grow")
        if account.status == "matched" and account.kind in ("expired", "outside"):
            pill("Would match")
        else:
            pill(*_STATUSES[account.status])
    said = set[str]()
    for line in account.because:
        if (parts := _TEST_AND_VALUES.fullmatch(line)) is None:
            say(line, "because small soft")
            continue
        test, truth, values = parts.groups()
        say(test, f"because small is-{truth}")
        if values and values not in said:
            said.add(values)
            text(values, "because small soft values")
    if account.status in _REMARKS:
        say(_REMARKS[account.status], "because small soft")


def _rules(tab: Tab, rules: list[RuleOutcome]) -> None:
    """Draw a long list a part at a time, but never keep back a rule that bears on the case."""
    count = _RULES_AT_ONCE

    def draw() -> None:
        with listed.clear():
            later = [x for x in rules[count:] if x.account.status not in ("no_match", "off")]
            for each in rules[:count] + later[:_RULES_AT_ONCE]:
                _rule(tab, each)
        left = len(rules[count:]) - len(later[:_RULES_AT_ONCE])
        more.text, more.visible = f"Show more ({counted(left, 'other')})", left > 0

    def show_more() -> None:
        nonlocal count
        count *= 3
        draw()

    listed, more = box("accounts"), button("", show_more, "quiet")
    draw()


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
        if set(result["review_reasons"]) - {"label_needs_review"}:
            pill("Provisional", "quiet")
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
