"""The ship decision in a policy lead's words, for the terminal, the page and Markdown alike."""

from decimal import Decimal
from typing import Literal, NamedTuple

from playbookc.reports.backtest import BacktestReport, Figures, ShipGate, Stake, Standing
from playbookc.reports.figures import Accuracy, counted

STATUS_WORDS = {
    "rule": "decided by a rule",
    "model": "left to a model or person",
    "default": "given the default",
    "undecided": "undecided",
    "refused": "refused",
}
NO_ANSWER = ("undecided", "refused")
ROUTE_WORDS = {
    "auto": "automatic",
    "review": "sent to review",
    "model": "left to a model or person",
}
UNMATCHED_NOTE = "A case that no rule matches counts as the default label, since no model is asked."


class Verdict(NamedTuple):
    """What to make of the change, in a line."""

    tone: Literal["good", "warn", "bad"]
    headline: str


def verdict_of(summary: BacktestReport) -> Verdict | None:
    """Return the verdict, if there is an older version, a gate or a leak to judge by."""
    against, gates = summary["against"], summary["gates"]
    score = f"{against['fixed']:,} fixed, {against['broken']:,} broken" if against else ""
    if failed := [gate for gate in gates if not gate["passed"]]:
        why = "could not be measured" if all(x["value"] is None for x in failed) else "failed"
        counts = f", with {score}" if against and against["graded"] else ""
        return Verdict("bad", f"Do not ship: {counted(len(failed), 'gate')} {why}{counts}")
    if leak := leak_words(summary):
        return Verdict("bad", f"Cannot tell: {leak}")
    if against is None:
        return Verdict("good", "Every gate passed") if gates else None
    open_now, open_before = (
        sum(side["statuses"][status] for status in NO_ANSWER)
        for side in (summary, against["before"])
    )
    if open_now == summary["cases"]:
        return Verdict("bad", "Cannot tell: no case was decided")
    if assumed := assumed_words(summary):
        return Verdict("bad", f"Cannot tell: {assumed}")
    unseen = len(against["ungraded_changes"])
    but = f", but {counted(unseen, 'change')} cannot be graded"
    if not against["moved"]:
        if unseen:
            return Verdict("warn", f"Check first: no case moved{but}")
        return Verdict("good", "No case changes")
    if not against["graded"]:
        moved = counted(against["moved"], "case")
        return Verdict("warn", f"Cannot tell: {moved} moved, and none can be graded")
    others = {
        "rerouted": against["rerouted"],
        "otherwise changed": against["other"],
        "more with no answer": open_now - open_before,
    }
    rest = [f"{count:,} {words}" for words, count in others.items() if count > 0]
    score = ", ".join([score, *rest])
    if not against["broken"]:
        if rest or unseen:
            return Verdict("warn", f"Check first: {score}{'' if rest else but}")
        return Verdict("good", f"Better: {score}")
    if gates:
        return Verdict("warn", f"Within the gates: {score}")
    if against["fixed"]:
        return Verdict("warn", f"A trade-off: {score}")
    return Verdict("bad", f"Worse: {score}")


def leak_words(summary: BacktestReport) -> str | None:
    """Name the first leak, if the rules of either version read one."""
    if not (leaks := summary["leaks"]):
        return None
    more = f", and {counted(len(leaks) - 1, 'more leak')}" if leaks[1:] else ""
    return f"`{leaks[0]['query']}` leaks the future, as `{leaks[0]['column']}` shows{more}"


def assumed_words(summary: BacktestReport) -> str | None:
    """Say in how many cases `on_failure` stood in for evidence, if it did in either version."""
    before = summary["against"]["before"]["assumed"] if summary["against"] else 0
    if not (count := summary["assumed"] or before):
        return None
    whose = "rules" if summary["assumed"] else "the old version's rules"
    return f"{whose} were assumed in {counted(count, 'case')}, as evidence failed"


def route_words(standing: Standing) -> str:
    """Say what a run would do with a case."""
    if (route := standing["route"]) is None:
        return "refused"
    if standing["status"] == "undecided":
        return "undecided and sent to review"
    if standing["asks_model"] and route != "model":
        return f"{ROUTE_WORDS[route]} after asking the model"
    return ROUTE_WORDS[route]


def gate_words(gate: ShipGate) -> str:
    """Say how a gate came out, and why."""
    outcome = "passed" if gate["passed"] else "NOT MEASURED" if gate["value"] is None else "FAILED"
    return f"{outcome} --{gate['name']} {gate['limit']:.12g}: {gate['note']}"


def limit_words(gate: ShipGate) -> str:
    """Say the same to a reader who does not know the command's options."""
    outcome = "Passed" if gate["passed"] else "Not measured" if gate["value"] is None else "Failed"
    if gate["name"] == "max-broken":
        return f"{outcome}: at most {gate['limit']:,.0f} broken"
    return f"{outcome}: precision of at least {100 * gate['limit']:.10g}%"


def stake_words(stake: Stake, summary: BacktestReport) -> str:
    """Return, for example, "1,250.50 in amount, 26 distinct user_id", or "" if neither is known."""
    columns, weight, entities = summary["stakes"], stake["weight"], stake["entities"]
    parts = []
    if columns and weight is not None:
        whole, point, fraction = f"{Decimal(repr(weight)):,f}".partition(".")
        parts.append(f"{whole}{point and point + fraction.ljust(2, '0')} in {columns['weight']}")
    if columns and entities is not None:
        parts.append(f"{entities:,} distinct {columns['entity']}")
    return ", ".join(parts) if stake["cases"] else ""


def old_name(summary: BacktestReport) -> str:
    """Name the version that was compared with."""
    if (old := summary["against"]) is None:
        return ""
    name = f"{old['playbook_id']} {old['playbook_version']}"
    return f"{name} at {old['revision']}" if old["revision"] else name


def before_and_after(summary: BacktestReport) -> list[tuple[str, Accuracy, Accuracy]]:
    """Return each label that either version gives, with its old and new figures."""
    if not (summary["against"] and summary["labelled"]):
        return []
    old, new = _given(summary["against"]["before"]), _given(summary)
    unknown: Accuracy = {"precision": None, "recall": None}
    given = {name for side in (old, new) for name, (count, _) in side.items() if count}
    return [
        (name, old[name][1] if name in old else unknown, new[name][1] if name in new else unknown)
        for name in new | old
        if name in given
    ]


def _given(figures: Figures) -> dict[str, tuple[int, Accuracy]]:
    left, statuses = figures["left_to_model"], figures["statuses"]
    found: dict[str, tuple[int, Accuracy]] = {
        f"{label['id']}, by a rule": (label["decided"], label) for label in figures["labels"]
    }
    unmatched = statuses.get("default", statuses["model"])
    return found | {unmatched_name(figures): (unmatched, left)}


def unmatched_name(figures: Figures) -> str:
    """Name the cases that have the default label only because no rule gave them another."""
    return f"{figures['left_to_model']['default_label']}, as no rule matched"


def idle_words(summary: BacktestReport) -> dict[str, str]:
    """Say of each rule that adds nothing on these cases why that is."""
    return {
        rule["id"]: "other rules give the same answers"
        if rule["decided"]
        else "an earlier rule always decides first"
        if rule["hits"]
        else "it matched no case"
        for rule in summary["rules"]
        if rule["adds_nothing"]
    }


def method_words(summary: BacktestReport) -> list[str]:
    """Say how the cases were decided, and whether that was checked."""
    words, singly, checked = [], summary["by_runtime"], summary["self_checked"]
    if summary["statement_seconds"] is not None and singly < summary["cases"]:
        check = (
            f"ordinary runs agree on {checked:,} of them" if checked else "no sample was checked"
        )
        seconds = summary["statement_seconds"]
        words.append(f"One SQL statement decided the cases in {seconds:.1f} s, and {check}.")
    if singly:
        words.append(
            f"The backtest took {counted(singly, 'case')} one at a time, as ordinary runs."
        )
    return words
