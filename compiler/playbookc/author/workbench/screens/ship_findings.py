"""What the review found: on past cases, and by proof."""

from functools import partial
from textwrap import dedent
from typing import Any

from nicegui import ui

from playbookc.actions.review import Outcome, Proofs
from playbookc.author.workbench.case_page import open_case
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    Tone,
    box,
    button,
    complain,
    dialog,
    figure,
    folded,
    notice,
    page_frame,
    pill,
    say,
    sentence,
    text,
)
from playbookc.author.workbench.wording import reworded
from playbookc.measure.backtest.cautions import NOTHING_TO_COMPARE
from playbookc.measure.backtest.hiding import is_any_hidden
from playbookc.measure.matches.showing import short_value
from playbookc.project.document_edits import root_of
from playbookc.project.rule_edits import rules_of, text_at, with_setting
from playbookc.reports import shipping
from playbookc.reports.backtest import BacktestReport, Change, Example, Kind, Standing
from playbookc.reports.figures import counted
from playbookc.reports.pages.summaries import backtest_page
from playbookc.reports.tables.backtest import shifts
from playbookc.reports.terminal.differences import change_words, headline_of, subject_words

_MOST = 8  # of each kind of finding
_EXAMPLES = 3
_MANY_RULES = 30  # past which their names are folded
_LONGEST = 160  # characters of an example
_OUTCOMES: dict[Outcome, tuple[str, Tone]] = {
    "proved": ("Proved", "good"),
    "broken": ("Broken", "bad"),
    "undecided": ("Not proved", "bad"),
    "vacuous": ("Promises nothing", "warn"),
}
_KINDS: dict[Kind, tuple[str, Tone]] = {
    "fixed": ("Fixed", "good"),
    "broken": ("Broken", "bad"),
    "rerouted": ("Rerouted", "warn"),
    "other": ("Otherwise changed", "warn"),
}
_CODE = "`{}`".format


def past_cases(tab: Tab, summary: BacktestReport, heard: list[str]) -> None:
    """Show the cases that moved, with every reason to doubt the figures."""
    against = summary["against"]
    with box("figures"):
        figure("Cases", f"{summary['cases']:,}", f"{summary['labelled']:,} labelled")
        for kind, (name, tone) in _KINDS.items():
            if against and (against[kind] or (against["graded"] and kind in ("fixed", "broken"))):
                figure(name, f"{against[kind]:,}", tone=tone if against[kind] else "")
        for status in shipping.NO_ANSWER:
            if count := summary["statuses"][status]:
                figure(status.capitalize(), f"{count:,}", tone="bad")
    for warning in dict.fromkeys([*summary["warnings"], *heard]):
        if warning != NOTHING_TO_COMPARE:  # the verdict says so
            notice(reworded(warning, tab.bench.root))
    _accuracy(summary)
    changes = against["changes"] if against else []
    for change in changes[:_MOST]:
        _change(tab, change)
    _rest(changes)
    if changes and summary["labelled"] and summary["routes"]["model"]:
        say(shipping.UNMATCHED_NOTE, "soft small")
    with box("line"):
        button("Full backtest", lambda: _open_page(summary), icon="o_query_stats")
        button("Reload the cases", tab.bench.reload_data, "quiet", "refresh")


def guarantees(proofs: Proofs) -> None:
    """Show each guarantee, with a case that breaks it if there is one."""
    for name in proofs.withdrawn:
        notice(f"the guarantee `{name}` was removed or reworded, so its old promise is not checked")
    if not proofs.guarantees:
        say("This playbook makes none.", "soft")
    for proof in sorted(proofs.guarantees, key=lambda each: each.outcome == "proved"):
        with box("stack tight"):
            with box("line"):
                pill(*_OUTCOMES[proof.outcome])
                text(proof.id, "mono")
            if proof.description:
                text(" ".join(proof.description.split()), "soft small")
            if proof.message:
                advice, _, case = proof.help.partition("\n")
                say(f"{sentence(proof.message)} {sentence(advice.removesuffix(' The case:'))}")
                if case:
                    text(dedent(case), "witness mono")


def differences(proofs: Proofs) -> None:
    """Show each way in which any case at all can change, with such a case."""
    if (found := proofs.differences) is None:
        say("There is no earlier version to compare with.", "soft")
        return
    for what, names in proofs.rules:
        listed = ", ".join(map(_CODE, names))
        if len(names) > _MANY_RULES:
            with folded(f"{what}: {counted(len(names), 'rule')}"):
                say(listed)
        else:
            say(f"{what}: {listed}.")
    more = (
        " Each has one example here, and other rules may do the same." if found["changes"] else ""
    )
    say(headline_of(found) + more)
    for change in found["changes"][:_MOST]:
        with box(tag="details"):
            say(change_words(change, _CODE), tag="summary")
            text(change["test"].strip(), "witness mono")
    _rest(found["changes"])
    open_questions = [f"{subject_words(x, _CODE)}: {x['because']}" for x in found["unknown"]]
    _listing("Neither shown nor ruled out", open_questions)
    # Shadow rules are named above. One that was made live would be called gone here.
    others = [x for x in found["other_changes"] if not x.startswith("the shadow rule")]
    _listing("Also changed", others)


def shadows(tab: Tab, proofs: Proofs) -> None:
    """Remind the author that new shadow rules decide nothing."""
    if not proofs.shadows:
        return
    document = tab.analysis.document
    rules = rules_of(document.root) if document else []
    # A rule that has expired, or is rolled out to nobody, is a shadow rule whatever its status.
    by_status = {text_at(x, "rule_id") for x in rules if text_at(x, "status") == "shadow"}
    with box("card line shadows"):
        say("A shadow rule is only watched. It decides nothing until it is live.", "reminder")
        for rule_id in proofs.shadows[:_MOST]:
            with box("line"):
                with ui.link(target=tab.address("rules", rule=rule_id)):
                    text(rule_id, "mono")
                if rule_id in by_status:
                    made = button("Make it live", partial(_make_live, tab, rule_id), "quiet")
                    made.props["aria-label"] = f"Make it live: {rule_id}"
        _rest(proofs.shadows)


def _accuracy(summary: BacktestReport) -> None:
    if not (table := shifts(summary)).rows:
        return
    say(table.title, tag="h3")
    with box("table shifts", "table"):
        with box(tag="tr"):
            for name in table.head:
                say(name.capitalize(), tag="th")
        for row in table.cells():
            with box(tag="tr"):
                for cell in row:
                    with box(cell.tone, "td"):
                        text(cell.text)


def _make_live(tab: Tab, rule_id: str) -> None:
    def new_text() -> str:
        root = root_of(tab.path, tab.bench.files.text(tab.path) or "")
        return with_setting(root, rule_id, ("status",), "live", "live")

    tab.edit(f"Make {rule_id} live", lambda: {tab.path: new_text()})


def _change(tab: Tab, change: Change) -> None:
    was = _standing(change["from"], change["old_rule"], change["kind"])
    now = _standing(change["to"], change["new_rule"], change["kind"])
    known = change["expected_label"]
    with box("moved stack tight"):
        with box("line"):
            pill(*_KINDS[change["kind"]])
            say(counted(change["cases"], "case") + (f" known to be `{known}`" if known else ""))
        say(f"Before: {was}. Now: {now}.")
        for example in change["examples"][:_EXAMPLES]:
            _example(tab, example, change["new_rule"])


def _standing(side: Standing, rule: str | None, kind: Kind) -> str:
    words = shipping.STATUS_WORDS[side["status"]]
    if rule or side["status"] == "default":
        words = f"`{side['label']}`" + (f" by {_CODE(rule)}" if rule else ", as no rule matched")
    return f"{words}, {shipping.route_words(side)}" if kind == "rerouted" else words


def _example(tab: Tab, example: Example, rule_id: str | None) -> None:
    read = example["values"] or example.get("old_values") or {}
    read = {name.removeprefix("input."): value for name, value in read.items()}
    # Ids come first, so that they are never among the inputs that are left out.
    names = sorted(example["inputs"], key=lambda name: not name.lower().endswith("id"))
    others = {name: example["inputs"][name] for name in names if name not in read}
    with box("example"):
        opening = button("Open", partial(_open, tab, example, rule_id), "quiet")
        opening.props["aria-label"] = f"Open case {example['case']:,}"
        with box("small"):
            _values(read, "")
            is_shown = example["now"] in (None, *example["inputs"].values())
            _values(others if is_shown else {"as of": example["now"], **others}, "line soft given")


def _values(values: dict[str, Any], classes: str) -> None:
    with box(classes):
        for name, value in list(values.items())[:_MOST]:
            with box():
                text(name, "soft value-name")
                text(short_value(name, value, _LONGEST).text)
        _rest([*values])


def _open(tab: Tab, example: Example, rule_id: str | None) -> None:
    if is_any_hidden([*example["inputs"].values(), example["now"]]):
        complain("this case has values that are never stored, so it cannot be opened from here")
    else:
        open_case(tab, example["inputs"], example["now"], example["expected_label"], rule_id)


def _open_page(summary: BacktestReport) -> None:
    with dialog("Full backtest", wide=True):
        page_frame(backtest_page(summary), "Backtest")


def _listing(heading: str, lines: list[str]) -> None:
    if lines:
        say(heading, tag="h3")
        with box("findings", "ul"):
            for line in lines[:_MOST]:
                say(sentence(line), tag="li")
        _rest(lines)


def _rest(found: list[Any]) -> None:
    if len(found) > _MOST:
        say(f"And {len(found) - _MOST:,} more.", "soft small")
