"""The summaries of `try`, `tune` and `learn`, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from playbookc.reports.figures import counted, percent
from playbookc.reports.rule_search import (
    Counts,
    LearnReport,
    Point,
    Search,
    TryReport,
    TuneReport,
    interval,
    method,
    moves,
    shares,
    verdict,
)
from playbookc.reports.terminal.backtest import example_text, share_text
from playbookc.reports.terminal.tables import indented, paragraphs

_COUNTS = ["hits", "right", "wrong", "new hits"]


def render_try(summary: TryReport) -> str:
    """Return what a condition matched."""
    hits = f"{summary['hits']:,} of {counted(summary['cases'], 'case')}"
    head = [f"{summary['condition']} → {summary['label']}", f"  matches {hits}"]
    rows: list[list[str | int]] = [
        ["", "cases", "right", "wrong", "precision", "recall"],
        ["all hits", summary["hits"], summary["right"], summary["wrong"]],
        [
            "not decided by today's rules",
            summary["new_hits"],
            summary["new_right"],
            summary["new_wrong"],
        ],
    ]
    gain = summary["new_right"] / summary["expected"] if summary["expected"] else None
    rows[1] += [share_text(summary["precision"]), share_text(summary["recall"])]
    rows[2] += [share_text(summary["new_precision"]), "-" if gain is None else f"+{percent(gain)}"]
    examples = [
        ["hit", example_text(each)]
        for each in summary["examples"]
        if each not in summary["mistakes"]
    ]
    examples += [["wrong", example_text(each)] for each in summary["mistakes"]]
    table = indented(rows if summary["labelled"] else [row[:2] for row in rows])
    return paragraphs(head, table, ["Examples", *indented(examples, 2)] if examples else [])


def render_tune(summary: TuneReport) -> str:
    """Return a rule before and after, and what else its numbers could be."""
    rule = [f"{summary['rule_id']}: {summary['condition']}"]
    rule += [f"  {x['old']} → {x['new']}, in {x['where']}" for x in summary["changes"]]
    rule += [] if summary["changes"] else ["  its numbers are already the best"]
    rows: list[Sequence[str | int]] = [
        ["on all cases", *_COUNTS, "precision", "recall"],
        ["before", *_counts(summary["before"]), *shares(summary["before"], summary["expected"])],
        ["after", *_counts(summary), *shares(summary, summary["expected"])],
    ]
    curve = [["precision", "recall", "with"]]
    for each in summary["curve"]:
        curve.append([*_point(each), moves(each) + "  ← chosen" * (each == summary["point"])])
    has_news = bool(summary["changes"])
    return paragraphs(
        [verdict(summary)], rule, indented(rows), indented(curve, 3), _closing(summary, has_news)
    )


def render_learn(summary: LearnReport) -> str:
    """Return the rules, with their figures."""
    rules, reasons = summary["rules"], defaultdict(list)
    for each in summary["left_out"]:
        reasons[each["reason"]].append(each["column"])
    left_out = [f"Left out, as each {why}: {', '.join(names)}" for why, names in reasons.items()]
    rows: list[Sequence[str | int]] = [["", *_COUNTS, "unseen: precision", "recall", "where alone"]]
    for x in rules:
        own, alone = x["estimate"], x["alone"]
        right_alone = f"{alone['right']:,} of {alone['right'] + alone['wrong']:,} right"
        rows.append([x["rule_id"], *_counts(x), interval(own), percent(own["recall"]), right_alone])
    whole = summary["held_out"]
    rows.append(
        ["together", *_counts(summary["together"]), interval(whole), percent(whole["recall"]), ""]
    )
    return paragraphs(
        [verdict(summary, bool(rules))],
        indented([[x["rule_id"], x["condition"]] for x in rules], 2),
        indented(rows) if rules else [],
        [*left_out, *_closing(summary, bool(rules))],
    )


def _closing(summary: Search, has_news: bool) -> Iterator[str]:
    yield method(summary)
    if summary["estimate"]["right"]:
        yield f"Expect a precision of {interval(summary['estimate'])}, on average over the folds."
    if summary["written"]:
        yield f"Wrote {summary['written']}; next, run `playbookc backtest` on it."
    elif has_news:
        advice = "add --write to save this" if summary["target_met"] else "try a lower --precision"
        yield f"Nothing was written; {advice}."


def _counts(counts: Counts) -> list[str | int]:
    return [counts["hits"], counts["right"], counts["wrong"], counts["new_hits"]]


def _point(point: Point) -> list[str]:
    return [percent(point["precision"]), percent(point["recall"])]
