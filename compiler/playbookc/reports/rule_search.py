"""What `try`, `tune` and `learn` report. docs/finding-rules.md describes each field."""

from typing import TypedDict

from playbookc.reports.backtest import Example, LeakFound, Trend
from playbookc.reports.figures import Share, counted, percent, with_interval

OWN = "the rule"  # where a number stands, if in no definition
FLATTERS = (
    "The new numbers were chosen on these same cases, so they flatter. "
    "The precision at the top is the one to expect."
)


class Counts(TypedDict):
    """A condition's hits in all the cases. `new` are those that no earlier live rule decides."""

    hits: int
    right: int
    wrong: int
    new_hits: int
    new_right: int
    new_wrong: int


class Estimate(TypedDict):
    """Figures from so many `cases` that the search did not see. With no hit, precision is 0."""

    precision: float
    recall: float
    precision_low: float
    precision_high: float
    right: int
    wrong: int
    cases: int


class Heading(TypedDict):
    """What was asked, and of which cases. `expected` of them have the label."""

    playbook_id: str
    playbook_version: str
    label: str
    cases: int
    labelled: int
    expected: int
    warnings: list[str]


class TryReport(Heading, Counts):
    """One condition."""

    condition: str
    precision: Share | None
    recall: Share | None
    new_precision: Share | None
    refused: int
    examples: list[Example]
    mistakes: list[Example]
    trend: Trend | None
    leaks: list[LeakFound]


class Search(Heading):
    """`searched` cases were held in memory, and parted `by_time` or only by `entity`."""

    target: float
    target_met: bool
    estimate: Estimate
    base_rate: float
    searched: int
    early: int  # labelled cases that were left out, as their histories are cut short
    sampled: bool
    by_time: bool
    entity: str | None
    written: str | None


class LearnedRule(Counts):
    """`estimate` is the rule's own, and `alone` that of the hits which no other new rule has."""

    rule_id: str
    condition: str
    estimate: Estimate
    alone: Estimate


class Dropped(TypedDict):
    """A rule that the search chose, and the unseen hits that showed it to be weak."""

    condition: str
    estimate: Estimate


class LeftOut(TypedDict):
    """A column that no rule may read."""

    column: str
    reason: str


class Moved(TypedDict):
    """One number, as it was and as it is."""

    where: str
    old: str
    new: str


class LearnReport(Search):
    """`estimate` is of the whole method, and `held_out` of just these rules."""

    rules: list[LearnedRule]
    dropped: list[Dropped]
    held_out: Estimate
    together: Counts
    curve: list[Estimate]
    left_out: list[LeftOut]
    narrowed: list[Moved]  # the `within` of each history that is longer than the rules need
    unread: list[str]  # the histories that nothing reads


class MovedNumber(Moved):
    """`test` is the comparison that has the number, as it was."""

    test: str


class Point(TypedDict):
    """One setting of the numbers, with its figures on the cases that it was chosen on."""

    condition: str
    changes: list[MovedNumber]
    precision: float
    recall: float


class TuneReport(Search, Counts):
    """The tuned rule. `before` has its counts as it was."""

    rule_id: str
    condition: str
    changes: list[MovedNumber]
    old_condition: str
    before: Counts
    reaching: int  # cases with the label that no earlier rule decides
    old_point: Point
    point: Point
    curve: list[Point]


def verdict(search: Search, has_rules: bool = True) -> str:
    """Say in a line whether a search met its target."""
    estimate, target = search["estimate"], f"{search['target'] * 100:g}%"
    if not has_rules:
        return (
            f"Found nothing: no rules for {search['label']} did better than chance on unseen cases."
        )
    figures = f"{percent(estimate['precision'])} precision"
    if "rule_id" not in search:  # a tuned rule's recall is given once, beside its old one
        figures += f", {percent(estimate['recall'])} recall"
    if not search["target_met"] and estimate["precision"] >= search["target"]:
        unsure = f"an estimate of {percent(estimate['precision'])} cannot be trusted"
        return f"The target of {target} is not met for {search['label']}: {unsure}."
    is_met = "is met" if search["target_met"] else "is not met"
    return f"The target of {target} {is_met} for {search['label']}: {figures} on unseen cases."


def method(search: Search) -> str:
    """Say which cases were searched, and how they were parted."""
    cases = counted(search["searched"], "labelled case")
    cases = f"a sample of {cases}" if search["sampled"] else cases
    if search["by_time"]:
        parted = "What was found on earlier cases was judged on later ones"
    else:
        parted = "What was found on four fifths of them was judged on the other fifth, in turn"
    if search["entity"]:
        parted += f", with no `{search['entity']}` on both sides"
    early = f" Left out {counted(search['early'], 'early case')}, whose histories are cut short."
    return (
        f"Searched {cases} that no earlier rule decides, of which {percent(search['base_rate'])} "
        f"have the label {search['label']}. {parted}."
    ) + (early if search["early"] else "")


def expectation(search: Search) -> str:
    """Say what the estimate counts, which is not what the tables do."""
    estimate = search["estimate"]
    return (
        f"Expect a precision of {interval(estimate)} on new cases. To estimate that, the search "
        f"was repeated, and judged on {counted(estimate['cases'], 'case')} that it had not seen."
    )


def moved(number: MovedNumber) -> str:
    """Say how a number moved, and in which test."""
    where = "" if number["where"] == OWN else f" ({number['where']})"
    return f"{number['old']} → {number['new']} in {number['test']}{where}"


def why_dropped(rule: Dropped) -> str:
    """Say how a dropped rule did."""
    return f"Dropped, with {percent(rule['estimate']['precision'])} precision on unseen cases"


def about_histories(report: LearnReport) -> list[str]:
    """Say what becomes of the histories, given the new rules."""
    verb = "Narrowed" if report["written"] else "--write narrows"
    lines = [
        f"{verb} `{x['where']}` from {x['old']} to {x['new']}, as no rule looks further back."
        for x in report["narrowed"]
    ]
    if lines:
        lines.append("Another `learn` sees only so far, unless you widen `within` again first.")
    if unread := ", ".join(f"`{name}`" for name in report["unread"]):
        lines.append(
            f"No rule reads {unread}. Remove such a history to save a query on every case."
        )
    return lines


def interval(estimate: Estimate) -> str:
    """Return the precision with its interval."""
    if not estimate["right"] + estimate["wrong"]:
        return "no hits"
    return with_interval(
        estimate["precision"], estimate["precision_low"], estimate["precision_high"]
    )
