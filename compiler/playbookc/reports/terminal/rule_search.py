"""The summaries of `try`, `tune` and `learn`, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from playbookc.reports.figures import counted, percent, share_text
from playbookc.reports.rule_search import (
    FLATTERS,
    LearnReport,
    Search,
    TryReport,
    TuneReport,
    about_histories,
    expectation,
    method,
    moved,
    verdict,
    why_dropped,
)
from playbookc.reports.tables.rule_search import held_out, learned, settings, tuned
from playbookc.reports.terminal.backtest import example_text
from playbookc.reports.terminal.layout import indented, paragraphs, table_lines

_ABOUT_HITS = "  A hit is a case that the rule matches. It is new if no live rule decides it first."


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
    rule += [f"  {moved(x)}" for x in summary["changes"]]
    if not summary["changes"]:
        rule.append("  its numbers are already the best")
    return paragraphs(
        [verdict(summary)],
        rule,
        [*table_lines(tuned(summary)), *([f"  {FLATTERS}"] if summary["changes"] else [])],
        table_lines(settings(summary)),
        _closing(summary, has_news=bool(summary["changes"])),
    )


def render_learn(summary: LearnReport) -> str:
    """Return the rules, with their figures."""
    rules, reasons = summary["rules"], defaultdict(list)
    for each in summary["left_out"]:
        reasons[each["reason"]].append(each["column"])
    left_out = [
        f"Not searched, as each {why}: {', '.join(names)}" for why, names in reasons.items()
    ]
    return paragraphs(
        [verdict(summary, bool(rules))],
        indented([[x["rule_id"], x["condition"]] for x in rules], 2),
        [*table_lines(learned(summary)), _ABOUT_HITS] if rules else [],
        table_lines(held_out(summary)) if rules else [],
        [f"{why_dropped(x)}: {x['condition']}" for x in summary["dropped"]],
        [*left_out, *about_histories(summary), *_closing(summary, bool(rules))],
    )


def _closing(summary: Search, has_news: bool) -> Iterator[str]:
    yield method(summary)
    if summary["estimate"]["right"]:
        yield expectation(summary)
    if summary["written"]:
        yield f"Wrote {summary['written']}; next, run `playbookc backtest` on it."
    elif has_news:
        advice = "add --write to save this" if summary["target_met"] else "try a lower --precision"
        yield f"Nothing was written; {advice}."
