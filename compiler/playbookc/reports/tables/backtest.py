"""The tables of a backtest."""

from math import ceil

from playbookc.reports.backtest import BacktestReport, Kind, RuleTrend, Stake, Standing, Trend
from playbookc.reports.figures import Accuracy, Share, percent, share
from playbookc.reports.shipping import (
    ROUTE_WORDS,
    before_and_after,
    idle_words,
    route_words,
    stake_words,
    unmatched_name,
)
from playbookc.reports.tables import Cell, Row, Table, Tone, share_cell

TONES: dict[Kind, Tone] = {"fixed": "good", "broken": "bad", "rerouted": "warn", "other": "warn"}

_MOST_DATES = 6
_SLIGHT = 0.001  # a change in a share that is too small to show with one decimal place


def rules(summary: BacktestReport) -> Table:
    """Return what each live rule matched and decided."""
    most = max((rule["hits"] for rule in summary["rules"]), default=0) or 1
    rows: list[Row] = []
    for x in summary["rules"]:
        name = Cell(x["id"], "code", bar=x["hits"] / most)
        rows.append([name, x["label"], x["hits"], x["decided"], x["lost"], *_accuracy(x)])
    head = ["rule", "label", "hits", "decided", "lost", "precision", "recall"]
    return _if_graded(Table("Hits by rule", head, rows, words=2), summary)


def worth(summary: BacktestReport) -> Table:
    """Return all of each rule's hits, beside those that no other rule has."""
    idle = idle_words(summary)
    rows: list[Row] = []
    for x in summary["rules"]:
        name = Cell(x["id"], "code")
        if x["id"] in idle:
            name = Cell(x["id"], "code", note=idle[x["id"]], flags=[("warn", "Adds nothing")])
        of_all, of_its_own = share_cell(x["hit_precision"]), share_cell(x["alone_precision"])
        rows.append([name, x["hits"], of_all, x["alone"], of_its_own])
    head = ["rule", "all hits", "precision", "only this rule", "precision"]
    return _if_graded(Table("What each rule adds", head, rows), summary)


def shadow_rules(summary: BacktestReport) -> Table:
    """Return what each shadow rule matched."""
    rows: list[Row] = [
        [Cell(x["id"], "code"), x["label"], x["hits"], x["unmatched"], *_accuracy(x)]
        for x in summary["shadow_rules"]
    ]
    head = ["shadow rule", "label", "hits", "new hits", "precision", "recall"]
    return _if_graded(Table("Shadow rules", head, rows, words=2), summary)


def tags(summary: BacktestReport) -> Table:
    """Return how many cases have each tag."""
    rows: list[Row] = [[Cell(x["id"], "code"), x["hits"]] for x in summary["tags"]]
    return Table("Tags", ["tag", "hits"], rows)


def actions(summary: BacktestReport) -> Table:
    """Return how often each action would be taken with no model and no person."""
    rows: list[Row] = [[Cell(name, "code"), count] for name, count in summary["actions"].items()]
    return Table("Actions", ["action", "cases"], rows)


def assumed(summary: BacktestReport) -> Table:
    """Return how often `on_failure` settled each rule or tag."""
    rows: list[Row] = [[Cell(x, "code"), count] for x, count in summary["assumed_rules"].items()]
    return Table("Assumed, as evidence failed", ["assumed, as evidence failed", "cases"], rows)


def gains(summary: BacktestReport) -> Table:
    """Return the tags and the actions that cases gain or lose with the new version."""
    rows: list[Row] = []
    if against := summary["against"]:
        for kind, found in (("tag", against["tags"]), ("action", against["actions"])):
            rows += [[kind, Cell(x["id"], "code"), x["gained"], x["lost"]] for x in found]
    head = ["kind", "name", "cases that gain it", "that lose it"]
    return Table("Tags and actions that change", head, rows, words=2)


def trend(found: Trend) -> Table:
    """Return the cases and the hits from each date on. Periods are joined, to fit a terminal."""
    periods = found["periods"]
    width = ceil(len(periods) / _MOST_DATES)
    starts = range(0, len(periods), width)
    lines = [("(all cases)", [x["cases"] for x in periods])]
    lines += [(_trend_name(x), x["hits"]) for x in found["rules"] if any(x["hits"])]
    rows: list[Row] = [[name, *(sum(x[at : at + width]) for at in starts)] for name, x in lines]
    return Table("Hits over time", ["hits from", *(periods[at]["start"] for at in starts)], rows)


def halves(found: Trend) -> Table:
    """Return each rule's precision in the earlier and in the later half of the periods."""
    half = len(found["periods"]) // 2
    rows: list[Row] = [
        [_trend_name(x), _pooled(x["precision"][:half]), _pooled(x["precision"][half:])]
        for x in found["rules"]
        if any(x["hits"])
    ]
    middle = found["periods"][half]["start"]
    return Table("Precision over time", ["precision", f"before {middle}", f"from {middle}"], rows)


def _trend_name(rule: RuleTrend) -> str:
    return f"{rule['id']}, shadow" if rule["shadow"] else rule["id"]


def _pooled(shares: list[Share | None]) -> Cell:
    known = [x for x in shares if x]
    return share_cell(share(sum(x["count"] for x in known), sum(x["of"] for x in known)))


def overlaps(summary: BacktestReport) -> Table:
    """Return the pairs of rules that match the same cases."""
    rows: list[Row] = [
        [Cell(x["earlier"], "code"), Cell(x["later"], "code"), x["cases"]]
        for x in summary["overlaps"]
    ]
    return Table("Rules that overlap", ["earlier rule", "also matches", "cases"], rows, words=2)


def labels(summary: BacktestReport) -> Table:
    """Return how well each label was given, by the rules and by default."""
    left, statuses = summary["left_to_model"], summary["statuses"]
    rows: list[Row] = [
        [f"{x['id']}, by a rule", x["decided"], x["expected"], *_accuracy(x)]
        for x in summary["labels"]
        # A recall of 0% would be a false alarm for a label that is meant to come by default.
        if x["decided"] or x["id"] != left["default_label"]
    ]
    given = statuses.get("default", statuses["model"])
    expected = sum(x["expected"] for x in summary["labels"] if x["id"] == left["default_label"])
    rows.append([unmatched_name(summary), given, expected, *_accuracy(left)])
    head = ["label", "cases", "expected", "precision", "recall"]
    return Table("Precision and recall by label", head, rows)


def stakes(summary: BacktestReport) -> Table:
    """Return what `--weight` and `--entity` come to, for each rule and label."""
    found: list[tuple[str, Stake]] = []
    if summary["stakes"]:
        for rule in summary["stakes"]["rules"]:
            name = f"{rule['id']}, shadow" if rule["shadow"] else rule["id"]
            found += [(name, rule["given"]), (f"{name}, wrong", rule["wrong"])]
        for label in summary["stakes"]["labels"]:
            found += [(f"{label['id']}, {key}", label[key]) for key in ("right", "wrong", "missed")]
    rows: list[Row] = [[name, x["cases"], _stake(x, summary)] for name, x in found if x["cases"]]
    return Table("At stake", ["rule or label", "cases", "at stake"], rows)


def effects(summary: BacktestReport) -> Table:
    """Return what the change comes to, such as false alarms gone."""
    found = summary["against"]["effects"] if summary["against"] else []
    rows: list[Row] = [[x["kind"], x["text"], _stake(x, summary)] for x in found]
    table = Table("What changes", ["change", "effect", "at stake"], rows, words=3)
    return table if summary["stakes"] else table.without("at stake")


def shifts(summary: BacktestReport) -> Table:
    """Return each label's precision and recall under the two versions."""
    rows = [
        [Cell(name), *(_shift(old[key], new[key]) for key in ("precision", "recall"))]
        for name, old, new in before_and_after(summary)
    ]
    return Table("Precision and recall, before and after", ["label", "precision", "recall"], rows)


def routes(summary: BacktestReport) -> Table:
    """Return how many cases took each route under the two versions."""
    rows: list[Row] = []
    if summary["against"]:
        before, after = summary["against"]["before"]["routes"], summary["routes"]
        rows = [[words, before[route], after[route]] for route, words in ROUTE_WORDS.items()]
    return Table("Routes, before and after", ["route", "before", "after"], rows)


def changes(summary: BacktestReport) -> Table:
    """Return the cases that moved, by the old and the new rule responsible."""
    found = summary["against"]["changes"] if summary["against"] else []
    rows: list[Row] = [
        [
            Cell(x["kind"], "pill", TONES[x["kind"]]),
            _side(x["old_rule"], x["from"]),
            _side(x["new_rule"], x["to"]),
            Cell(x["expected_label"] or "-", "data"),
            x["cases"],
            _stake(x, summary),
        ]
        for x in found
    ]
    head = ["change", "before", "after", "expected", "cases", "at stake"]
    table = Table("Changes by rule", head, rows, words=4)
    return table if summary["stakes"] else table.without("at stake")


def _if_graded(table: Table, summary: BacktestReport) -> Table:
    return table if summary["labelled"] else table.without("precision", "recall")


def _accuracy(figures: Accuracy) -> list[Cell]:
    return [share_cell(figures["precision"]), share_cell(figures["recall"])]


def _stake(stake: Stake, summary: BacktestReport) -> Cell:
    words = stake_words(stake, summary)  # which name the user's own columns
    return Cell(words, "data" if words else "words")


def _shift(old: Share | None, new: Share | None) -> Cell:
    if old is None:
        return Cell(f"{percent(new['value'])} (none before)" if new else "-")
    if new is None:
        return Cell(f"none (was {percent(old['value'])})")
    was, now = old["value"], new["value"]
    if abs(now - was) < _SLIGHT:
        return Cell(f"{percent(now)} ({'same' if now == was else 'about the same'})")
    return Cell(f"{percent(was)} → {percent(now)}", tone="good" if now > was else "bad")


def _side(rule: str | None, standing: Standing) -> str:
    if standing["label"] is None:
        return "refused"
    return f"{rule or 'no rule'}: {standing['label']}, {route_words(standing)}"
