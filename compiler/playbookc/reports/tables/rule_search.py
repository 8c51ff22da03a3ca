"""The tables of `tune` and `learn`."""

from playbookc.reports.figures import percent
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
        rows.append([percent(point["precision"]), percent(point["recall"]), moves])
    is_part = summary["sampled"] or summary["early"]
    head = ["searched cases: precision" if is_part else "precision", "recall", "with"]
    return Table("Settings", head, rows, words=3, marked=chosen)


def learned(summary: LearnReport) -> Table:
    """Return each new rule's figures, and those of all of them together."""
    rows: list[Row] = []
    for x in summary["rules"]:
        right, wrong = x["alone"]["right"], x["alone"]["wrong"]
        name = Cell(x["rule_id"], condition=x["condition"])
        alone = f"{right:,} of {right + wrong:,} right"
        rows.append([name, *_counts(x), *_unseen(x["estimate"]), alone])
    rows.append(["together", *_counts(summary["together"]), *_unseen(summary["held_out"]), ""])
    head = ["rule", *_COUNTS, "unseen: precision", "recall", "where alone"]
    return Table("Rules", head, rows, marked=len(rows) - 1)


def levels(summary: LearnReport) -> Table:
    """Return what stricter and looser lists of rules would give."""
    curve, estimate = summary["curve"], summary["estimate"]
    chosen = curve.index(estimate) if estimate in curve else None
    return Table("Levels", ["precision", "recall"], [*map(_unseen, curve)], words=0, marked=chosen)


def _counts(counts: Counts) -> list[int]:
    return [counts["hits"], counts["right"], counts["wrong"], counts["new_hits"]]


def _unseen(x: Estimate) -> list[Cell]:
    ends = (x["precision"], x["precision_low"], x["precision_high"])
    precision = Cell(interval(x), interval=ends if x["right"] + x["wrong"] else None)
    return [precision, Cell(percent(x["recall"]))]


def _moves(point: Point) -> str:
    return "; ".join(map(moved, point["changes"])) or "no change"
