"""A backtest's summary as Markdown, for a comment on a pull request."""

import re

from playbook_runtime.errors import visible
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.shipping import gate_words, verdict_of
from playbookc.reports.terminal.backtest import compared, comparison, render_figures
from playbookc.reports.terminal.markdown import block, pipe_table, words

# A warning says what is wrong in our own words. Any value or database's message follows these.
_DETAILS = re.compile(r"(?s)(?:; most often)?: .*|, such as .*")
_UNKNOWN_LABEL = "(unknown)"


def render_markdown(summary: BacktestReport) -> str:
    """Return the decision, the warnings and the figures. Many may read it, so it has no data."""
    summary = _without_values(summary)
    name = words(f"Backtest of {summary['playbook_id']} {summary['playbook_version']}")
    verdict = verdict_of(summary)
    parts = [f"## {verdict.headline}", f"{name}."] if verdict else [f"## {name}"]
    if summary["against"]:
        parts[-1] += f" {words(compared(summary))}."
    parts.append("\n".join(f"- {words(gate_words(gate))}" for gate in summary["gates"]))
    parts += [words(x) if isinstance(x, str) else pipe_table(x) for x in comparison(summary)]
    if summary["warnings"]:
        parts += ["**Warnings**", block("\n".join(map(visible, summary["warnings"])), "text")]
    figures = block(render_figures(summary), "text")
    if summary["against"]:
        figures = f"<details><summary>All figures</summary>\n\n{figures}\n\n</details>"
    return "\n\n".join(filter(None, [*parts, figures]))


def _without_values(summary: BacktestReport) -> BacktestReport:
    shown = summary.copy()
    shown["warnings"] = [_DETAILS.sub("; the log says more", each) for each in summary["warnings"]]
    if against := summary["against"]:
        known = {None, *(x["id"] for side in (summary, against["before"]) for x in side["labels"])}
        changes = [change.copy() for change in against["changes"]]
        for change in changes:
            if change["expected_label"] not in known:
                change["expected_label"] = _UNKNOWN_LABEL
        shown["against"] = {**against, "changes": changes}
    return shown
