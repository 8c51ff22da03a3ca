"""A backtest's summary, for a terminal or as Markdown for a pull request."""

import json
import re
from collections.abc import Iterator, Mapping

from playbook_runtime.errors import visible
from playbookc.reports.backtest import BacktestReport, Example
from playbookc.reports.figures import counted, percent
from playbookc.reports.shipping import (
    STATUS_WORDS,
    UNMATCHED_NOTE,
    gate_words,
    idle_words,
    method_words,
    old_name,
    verdict_of,
)
from playbookc.reports.tables import Table
from playbookc.reports.tables import backtest as tables
from playbookc.reports.terminal.layout import indented, paragraphs, table_lines
from playbookc.reports.terminal.markdown import block, pipe_table, words

_MOST_CHANGES = 20
_MOST_OVERLAPS = 10
# A warning says what is wrong in our own words. Any value or database's message follows these.
_DETAILS = re.compile(r"(?s)(?:; most often)?(?<!known_ahead): .*|, such as .*")
_UNKNOWN_LABEL = "(unknown)"
_ABOUT_HITS = "A hit is a case that the rule matches. It is lost if an earlier rule decides it."
_ABOUT_SHADOWS = "A shadow rule decides nothing. Its new hits are those that no live rule matches."


def render_summary(summary: BacktestReport) -> str:
    """Return the summary as text, without its warnings."""
    figures = _figures(summary).split("\n")
    return paragraphs(_decision(summary), figures, _examples(summary), method_words(summary))


def _figures(summary: BacktestReport) -> str:
    """Return the part that is about the new version, and that shows no case."""
    return paragraphs(
        _totals(summary),
        _with_note(tables.rules(summary), _ABOUT_HITS),
        _all_hits(summary),
        _with_note(tables.shadow_rules(summary), _ABOUT_SHADOWS),
        *(table_lines(build(summary)) for build in (tables.tags, tables.actions, tables.assumed)),
        _trend(summary),
        _overlaps(summary),
        _labels(summary),
        table_lines(tables.stakes(summary)),
    )


def _with_note(table: Table, note: str) -> list[str]:
    return [*table_lines(table), f"  {note}"] if table.rows else []


def _compared(summary: BacktestReport) -> str:
    """Say what was compared with what, and how many cases moved."""
    moved = summary["against"]["moved"] if summary["against"] else 0
    return f"Against {old_name(summary)}: {counted(moved, 'case')} moved, of {summary['cases']:,}"


def _comparison(summary: BacktestReport) -> Iterator[Table | str]:
    """Yield the tables and notes that compare two versions, most telling first."""
    if not (against := summary["against"]):
        return
    moves = [tables.effects, tables.shifts, tables.routes, tables.changes]
    for build in [*moves, tables.gains] if against["moved"] else [tables.gains]:
        table = build(summary)
        if table.rows:
            yield table.first(_MOST_CHANGES)
        if (more := len(table.rows) - _MOST_CHANGES) > 0:
            yield f"And {more:,} more; `--format json` has them all."
    is_any_left = summary["routes"]["model"] or against["before"]["routes"]["model"]
    if against["moved"] and summary["labelled"] and is_any_left:
        yield UNMATCHED_NOTE


def _decision(summary: BacktestReport) -> Iterator[str]:
    if verdict := verdict_of(summary):
        yield verdict.headline
    if summary["against"]:
        yield _compared(summary)
    yield from (f"  {gate_words(gate)}" for gate in summary["gates"])
    for part in _comparison(summary):
        yield from [f"  {part}"] if isinstance(part, str) else ["", *table_lines(part)]


def _totals(summary: BacktestReport) -> Iterator[str]:
    total = summary["cases"]
    name = f"{summary['playbook_id']} {summary['playbook_version']}"
    yield f"{name} on {summary['engine']}: {counted(total, 'case')}"
    yield from indented(
        [
            [STATUS_WORDS[status], f"{count:,}", percent(count / total)]
            for status, count in summary["statuses"].items()
            if count
        ]
    )


def _all_hits(summary: BacktestReport) -> Iterator[str]:
    # With no overlap, a rule's hits are just the cases that it decided.
    if summary["overlaps"]:
        yield from table_lines(tables.worth(summary))
    for rule, why in idle_words(summary).items():
        yield f"  {rule} adds nothing on these cases: {why}"


def _trend(summary: BacktestReport) -> Iterator[str]:
    if (trend := summary["trend"]) and any(any(x["hits"]) for x in trend["rules"]):
        yield from table_lines(tables.trend(trend))
        if summary["labelled"]:
            yield from ["", *table_lines(tables.halves(trend))]


def _overlaps(summary: BacktestReport) -> Iterator[str]:
    yield from table_lines(tables.overlaps(summary).first(_MOST_OVERLAPS))
    if (more := len(summary["overlaps"]) - _MOST_OVERLAPS) > 0:
        yield f"  and {counted(more, 'smaller overlap')}"


def _labels(summary: BacktestReport) -> Iterator[str]:
    if summary["labelled"]:
        yield from table_lines(tables.labels(summary))
        labelled = counted(summary["labelled"], "case")
        yield "  Precision is how often a label was right, and recall how many of its cases got it."
        yield f"  Both come from {labelled} with `expected_label`. In brackets are 95% intervals."


def _examples(summary: BacktestReport) -> Iterator[str]:
    rows = []
    changes = summary["against"]["changes"] if summary["against"] else []
    for change in changes[:_MOST_CHANGES]:
        rules = " → ".join(x or "no rule" for x in (change["old_rule"], change["new_rule"]))
        rows += [[f"{change['kind']}, {rules}", example_text(x)] for x in change["examples"][:1]]
    for rule in summary["rules"]:
        rows += [[rule["id"], example_text(each)] for each in rule["examples"][:1]]
        rows += [[f"{rule['id']}, wrong", example_text(each)] for each in rule["mistakes"][:1]]
    for shadow in summary["shadow_rules"]:
        rows += [[f"{shadow['id']}, shadow", example_text(each)] for each in shadow["examples"][:1]]
    for tag in summary["tags"]:
        rows += [[f"{tag['id']}, tag", example_text(each)] for each in tag["examples"][:1]]
    for status, examples in summary["examples"].items():
        rows += [[STATUS_WORDS[status], example_text(each)] for each in examples]
    if rows:
        yield "Examples"
        yield from indented(rows, texts=2)


def example_text(example: Example) -> str:
    """Return a case and what its rule read, on one line."""
    given = example["inputs"] | ({"now": example["now"]} if example["now"] else {})
    expected = example["expected_label"] and f"expected {example['expected_label'][:60]}"
    values, old = example["values"], example.get("old_values", {})
    was = f"before, {_pairs(old)}" if old and old != values else None
    parts = filter(None, [_pairs(given), _pairs(values), was, expected, example["problem"]])
    # A case's number is only its place among those that were read, so its inputs name it better.
    is_named = example["inputs"] and not example["problem"]
    return ("" if is_named else f"case {example['case']}: ") + "; ".join(parts)


def _pairs(values: Mapping[str, object]) -> str:
    texts = (
        x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in values.values()
    )
    return " ".join(f"{name}={text[:60]}" for name, text in zip(values, texts, strict=True))


def render_markdown(summary: BacktestReport) -> str:
    """Return the decision, the warnings and the figures. Many may read it, so it has no data."""
    summary = _without_values(summary)
    name = words(f"Backtest of {summary['playbook_id']} {summary['playbook_version']}")
    verdict = verdict_of(summary)
    parts = [f"## {verdict.headline}", f"{name}."] if verdict else [f"## {name}"]
    if summary["against"]:
        parts[-1] += f" {words(_compared(summary))}."
    parts.append("\n".join(f"- {words(gate_words(gate))}" for gate in summary["gates"]))
    parts += [words(x) if isinstance(x, str) else pipe_table(x) for x in _comparison(summary)]
    if summary["warnings"]:
        parts += ["**Warnings**", block("\n".join(map(visible, summary["warnings"])), "text")]
    figures = block(_figures(summary), "text")
    if summary["against"]:
        figures = f"<details><summary>All figures</summary>\n\n{figures}\n\n</details>"
    return "\n\n".join(filter(None, [*parts, figures]))


def _without_values(summary: BacktestReport) -> BacktestReport:
    shown = summary.copy()
    whole = {leak["message"] for leak in summary["leaks"]}  # which quote no data
    shown["warnings"] = [
        each if each in whole else _DETAILS.sub("; the log says more", each)
        for each in summary["warnings"]
    ]
    if against := summary["against"]:
        known = {None, *(x["id"] for side in (summary, against["before"]) for x in side["labels"])}
        changes = [change.copy() for change in against["changes"]]
        for change in changes:
            if change["expected_label"] not in known:
                change["expected_label"] = _UNKNOWN_LABEL
        shown["against"] = {**against, "changes": changes}
    return shown
