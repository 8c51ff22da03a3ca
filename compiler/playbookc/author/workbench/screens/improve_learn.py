"""Learns rules, and adopts them as shadow rules."""

from collections.abc import Sequence
from functools import partial

from nicegui import ui

from playbookc.actions.drafts import Draft
from playbookc.actions.proposals import (
    is_a_guess,
    overlap,
    propose_rules,
    readable_fields,
    rules_for,
    unseen_figure,
    with_shadow_rules,
)
from playbookc.author.workbench.screens.improve_search import Searching, verdict
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    condition_text,
    figure,
    folded,
    live,
    notice,
    pill,
    say,
    sentence,
    text,
)
from playbookc.reports.figures import counted
from playbookc.reports.rule_search import LearnedRule, LearnReport, method, why_dropped

_EMPTY = (
    "Learning looks for short rules that catch what your live rules miss. It checks them on cases "
    "that it has not seen, and changes nothing until you adopt one."
)


def show_learning(tab: Tab) -> None:
    """Draw the form, and the proposals."""
    search = Searching(tab, "learn", propose_rules)

    def offered() -> tuple[list[str], list[str]]:
        draft = search.draft()
        plan = draft.bundle.plan
        labels = sorted((x.id for x in plan.labels), key=lambda x: x == plan.default_label)
        return labels, readable_fields(draft)

    with card():
        live(lambda: _form(search, *offered()), tab.bench.changed, key=offered)
    search.results(partial(_report, search), _EMPTY)


def _form(search: Searching[LearnReport], labels: list[str], fields: list[str]) -> None:
    form = search.form
    form.subject = form.subject if form.subject in labels else labels[0]
    form.ignore = [each for each in form.ignore if each in fields]
    with box("search-form"):
        ui.select(labels, label="Find rules for", value=form.subject).bind_value(form, "subject")
        search.target_field()
        left_out = ui.select(
            fields, label="Fields to leave out", value=form.ignore, multiple=True, with_input=True
        )
        left_out.props("use-chips").bind_value(form, "ignore")
        button("Learn rules", search.start, "main")
    search.period_fields()
    live(partial(_allowed, search), search.job.progressed, key=lambda: form.allow)


def _report(search: Searching[LearnReport], report: LearnReport) -> None:
    rules, label = report["rules"], report["label"]
    there = rules_for(search.draft(), label)
    own = {x["rule_id"]: _warnings_of(x, report) for x in rules}
    if rules:
        verdict(report)
    else:
        notice(
            f"No rule for `{label}` did better than chance on cases that the search had not seen. "
            "A lower target may find some."
        )
    for warning in report["warnings"]:
        if not any(warning in each for each in own.values()):
            notice(search.reworded(warning))
    with box("line"):
        say(counted(len(rules), "proposal") if rules else "", "grow", "h2")
        search.report_button(report)
        if len(waiting := [x for x in rules if x["condition"] not in there]) > 1:
            button("Adopt all", partial(_adopt, search, label, waiting))
    if rules:
        say("An adopted rule is a shadow rule: it decides nothing until you make it live.", "soft")
    if shared := overlap(report):
        say(shared, "soft")
    for rule in rules:
        _proposal(search, report, rule, there.get(rule["condition"]), own[rule["rule_id"]])
    _left_out(search, report)
    with folded("How it was checked"):
        say(method(report))


def _warnings_of(rule: LearnedRule, report: LearnReport) -> list[str]:
    return [each for each in report["warnings"] if each.startswith(f"`{rule['rule_id']}` ")]


def _proposal(
    search: Searching[LearnReport],
    report: LearnReport,
    rule: LearnedRule,
    adopted_as: str | None,
    warnings: list[str],
) -> None:
    unseen = rule["estimate"]
    with card(classes="proposal") as section:
        section.props["aria-label"] = rule["rule_id"]
        with box("line"):
            with box("grow", "h3"):
                text(adopted_as or rule["rule_id"])
            if adopted_as:
                pill("In the playbook", "good")
                search.matches_button(rule["rule_id"], adopted_as)
            else:
                button("Adopt", partial(_adopt, search, report["label"], [rule]))
        condition_text(rule["condition"], "condition-text")
        with box("figures"):
            figure("New catches", f"{rule['new_right']:,}", "that no live rule decides")
            figure("New false alarms", f"{rule['new_wrong']:,}", f"among {report['cases']:,} cases")
            figure("Right on unseen cases", *unseen_figure(unseen))
        if not unseen["right"] + unseen["wrong"]:
            notice(
                "It matched no unseen case, so it is untested, and may fit only the cases that it "
                "was learned from. Watch it as a shadow rule before you make it live."
            )
        for warning in warnings:
            notice(search.reworded(warning).replace(f"`{rule['rule_id']}`", "It", 1))


def _adopt(search: Searching[LearnReport], label: str, rules: Sequence[LearnedRule]) -> None:
    conditions = {each["rule_id"]: each["condition"] for each in rules}

    def new_text(draft: Draft) -> str:
        return with_shadow_rules(draft, label, conditions)

    search.adopt(
        f"Adopt {counted(len(rules), 'rule')}" if rules[1:] else f"Adopt {min(conditions)}",
        rules[0]["rule_id"],
        new_text,
    )


def _left_out(search: Searching[LearnReport], report: LearnReport) -> None:
    columns, dropped = report["left_out"], report["dropped"]
    if not (columns or dropped):
        return
    with folded(f"What was left out, and why ({len(columns) + len(dropped)})") as details:
        for each in columns:
            with box("line"):
                say(sentence(f"`{each['column']}` {search.reworded(each['reason'])}"))
                if is_a_guess(each):
                    allow = partial(_allow, search, (*search.form.allow, each["column"]))
                    use = button("Use it anyway", allow, "quiet").props("dense")
                    use.props["aria-label"] = f"Use it anyway: {each['column']}"
        for rule in dropped:
            say(f"{why_dropped(rule)}:")
            condition_text(rule["condition"], "condition-text")
    if not report["rules"]:
        details.props("open")


def _allow(search: Searching[LearnReport], columns: tuple[str, ...]) -> None:
    search.form.allow = columns
    search.start()


def _allowed(search: Searching[LearnReport]) -> None:
    if allowed := ", ".join(f"`{each}`" for each in search.form.allow):
        with box("line"):
            say(
                f"Used anyway: {allowed}. It must be known when a case arrives.",
                "soft",
            )
            button("Take that back", partial(_allow, search, ()), "quiet").props("dense")
