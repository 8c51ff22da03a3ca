"""Tunes a rule's numbers, and adopts them."""

from functools import partial
from urllib.parse import urlsplit

from nicegui import ui

from playbookc.actions.drafts import Draft
from playbookc.actions.proposals import propose_numbers, rules_for, with_shadow_rules
from playbookc.actions.tune import Tuning, with_numbers, wording_of
from playbookc.author.workbench.screens.improve_search import Searching, verdict
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    condition_text,
    live,
    notice,
    pill,
    say,
    text,
)
from playbookc.reports.figures import percent
from playbookc.reports.rule_search import OWN, Counts, TuneReport

_EMPTY = (
    "Tuning moves a rule's thresholds, durations and points to catch the most at the precision "
    "that you ask for. It changes nothing until you adopt the numbers."
)


def show_tuning(tab: Tab) -> None:
    """Draw the form, and the rule before and after."""
    search = Searching(tab, "tune", propose_numbers)
    search.form.subject = tab.query.get("tune") or search.form.subject

    def offered() -> list[str]:
        draft = search.draft()
        tags = {each.id for each in draft.bundle.plan.tags}
        return [each for each in draft.checked.rule_ids if each not in tags]

    with card():
        live(lambda: _form(search, offered()), tab.bench.changed, key=offered)
    search.results(partial(_report, search), _EMPTY)


def _form(search: Searching[Tuning], rules: list[str]) -> None:
    form = search.form
    if not rules:
        say("There is no rule to tune yet. Write one, or learn some.")
        return
    form.subject = form.subject if form.subject in rules else None
    with box("search-form"):
        rule = ui.select(rules, label="Rule", value=form.subject, with_input=True)
        rule.bind_value(form, "subject").on_value_change(lambda: _keep_in_address(search))
        search.target_field()
        button("Tune its numbers", search.start, "main")
    search.period_fields()


def _keep_in_address(search: Searching[Tuning]) -> None:
    """Or else a reload would go back to the rule that a link named."""
    address = search.tab.address("learn", tune=search.form.subject or "")
    ui.navigate.history.replace(f"?{urlsplit(address).query}")


def _report(search: Searching[Tuning], tuning: Tuning) -> None:
    report = tuning.report
    verdict(report)
    for warning in report["warnings"]:
        notice(search.reworded(warning))
    with card():
        with box("line"):
            with box("grow", "h2"):
                text(report["rule_id"])
            search.report_button(report)
        if not report["changes"]:
            condition_text(report["condition"], "condition-text")
            say("No other numbers do better at this target.")
            return
        _before_and_after(report)
        for change in report["changes"]:
            with box("line"):
                pill(f"{change['old']} → {change['new']}")
                text(change["test"], "mono")
                if change["where"] != OWN:
                    text(change["where"], "soft")
        counts = f"Of {report['cases']:,} past cases, this counts those that reach the rule."
        say(counts, "soft small")
        _adoption(search, tuning)


def _before_and_after(report: TuneReport) -> None:
    def row(name: str, condition: str, counts: Counts) -> None:
        right, wrong = counts["new_right"], counts["new_wrong"]
        with box(tag="tr"):
            say(name, tag="td")
            with box(tag="td"):
                condition_text(condition)
            say(f"{right:,} of {report['reaching']:,}", "n", "td")
            say(f"{wrong:,}", "n", "td")
            say(percent(right / (right + wrong) if right + wrong else None), "n", "td")

    with box("scroll"), box("table before-after", "table"):
        with box(tag="tr"):
            say("", tag="th")
            say("Condition", tag="th")
            for heading in ("Catches", "False alarms", "Right"):
                say(heading, "n", "th")
        row("Before", report["old_condition"], report["before"])
        row("After", report["condition"], report)


def _adoption(search: Searching[Tuning], tuning: Tuning) -> None:
    report, draft = tuning.report, search.draft()
    rule_id, label, condition = report["rule_id"], report["label"], report["condition"]
    is_live = any(each.id == rule_id for each in draft.bundle.plan.rules)
    # A number in a definition would move for the copy and the rule alike.
    can_copy = all(each["where"] == OWN for each in report["changes"])

    def copied(draft: Draft) -> str:
        return with_shadow_rules(draft, label, {f"{rule_id}_tuned": condition})

    def changed(draft: Draft) -> str:
        return with_numbers(draft, tuning)

    if (wording := wording_of(draft, rule_id)) == tuning.after:
        with box("line"):
            pill("The rule has these numbers", "good")
            search.matches_button("numbers", rule_id)
        return
    if wording != tuning.before:
        say(f"`{rule_id}` has changed since, so these numbers cannot be put in. Tune it again.")
        return
    if not report["target_met"]:
        say("The rule is left as it is, as the target is not met. Try a lower one.")
    elif is_live:
        notice(
            f"`{rule_id}` is live, so new numbers change real decisions once you save. "
            "Review and save shows which cases change.",
            "",
        )
    with box("line"):
        if report["target_met"]:
            change = partial(search.adopt, f"Tune {rule_id}", "numbers", changed)
            button("Change the live rule" if is_live else "Adopt these numbers", change)
        if can_copy and (copy := rules_for(draft, label).get(condition)):
            pill(f"In the playbook as {copy}", "good")
            search.matches_button("copy", copy)
        elif can_copy:
            button("Add as a shadow rule", partial(search.adopt, f"Copy {rule_id}", "copy", copied))
