"""The tables of `tune` and `learn`."""

from playbookc.reports.figures import counted, percent
from playbookc.reports.rule_search import (
    Counts,
    Estimate,
    LearnReport,
    Point,
    TuneReport,
    interval,
    moved,
)
from playbookc.reports.tables import Cell, Row, Table

_COUNTS = ["hits", "right", "wrong", "new hits"]


def tuned(summary: TuneReport) -> Table:
    """Return the rule's figures before and after, all of the cases that reach it."""
    rows: list[Row] = []
    for name, condition, counts in (
        ("before", summary["old_condition"], summary["before"]),
        ("after", summary["condition"], summary),
    ):
        right, graded = counts["new_right"], counts["new_right"] + counts["new_wrong"]
        shares = [right / graded if graded else None, right / summary["reaching"]]
        hits = [counts["new_hits"], right, counts["new_wrong"]]
        rows.append([Cell(name, condition=condition), *hits, *map(percent, shares)])
    head = ["cases that reach it", "hits", "right", "wrong", "precision", "recall"]
    return Table("Before and after", head, rows)


def settings(summary: TuneReport) -> Table:
    """Return what other numbers would give."""
    rows: list[Row] = []
    chosen = None
    for point in summary["curve"]:
        moves = _moves(point)
        if point == summary["point"]:
            moves, chosen = f"{moves}  ← chosen", len(rows)
        rows.append([percent(point["precision"]), percent(point["recall"]), Cell(moves, "code")])
    is_part = summary["sampled"] or summary["early"]
    head = ["searched cases: precision" if is_part else "precision", "recall", "with"]
    return Table("Settings", head, rows, words=3, marked=chosen)


def learned(summary: LearnReport) -> Table:
    """Return each new rule's hits in all the cases, and those of the rules together."""
    rows: list[Row] = [
        [Cell(x["rule_id"], condition=x["condition"]), *_counts(x)] for x in summary["rules"]
    ]
    rows.append(["together", *_counts(summary["together"])])
    head = [f"all {counted(summary['cases'], 'case')}", *_COUNTS]
    return Table("Rules", head, rows, marked=len(rows) - 1)


def held_out(summary: LearnReport) -> Table:
    """Return how the new rules did on the cases that played no part in writing them."""
    rows: list[Row] = []
    for x in summary["rules"]:
        right, wrong = x["alone"]["right"], x["alone"]["wrong"]
        rows.append(
            [x["rule_id"], *_unseen(x["estimate"]), f"{right:,} of {right + wrong:,} right"]
        )
    rows.append(["together", *_unseen(summary["held_out"]), "-"])
    cases = counted(summary["held_out"]["cases"], "unseen case")
    head = [cases, "precision", "recall", "only this rule"]
    return Table("On unseen cases", head, rows, marked=len(rows) - 1)


def levels(summary: LearnReport) -> Table:
    """Return what lists of rules that catch less or more would give."""
    curve, estimate = summary["curve"], summary["estimate"]
    chosen = curve.index(estimate) if estimate in curve else None
    rows: list[Row] = [
        ["chosen" if at == chosen else "another", *_unseen(x)] for at, x in enumerate(curve)
    ]
    return Table("Levels", ["list", "precision", "recall"], rows, marked=chosen)


def _counts(counts: Counts) -> list[int]:
    return [counts["hits"], counts["right"], counts["wrong"], counts["new_hits"]]


def _unseen(x: Estimate) -> list[Cell]:
    ends = (x["precision"], x["precision_low"], x["precision_high"])
    precision = Cell(interval(x), interval=ends if x["right"] + x["wrong"] else None)
    return [precision, Cell(percent(x["recall"]))]


def _moves(point: Point) -> str:
    return "; ".join(map(moved, point["changes"])) or "no change"
