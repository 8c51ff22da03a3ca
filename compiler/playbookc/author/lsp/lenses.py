"""The code lens over each rule, which offers a backtest and then shows the rule's figures."""

from pathlib import Path

from lsprotocol import types

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Node, Scalar, Sequence
from playbook_compiler.source import Place
from playbook_runtime.errors import PlaybookError, visible
from playbookc.author.lsp.backtests import Backtests, Figures
from playbookc.author.lsp.editor import Editor
from playbookc.project.settings import load_settings
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.backtest import BacktestReport, RuleFigures, ShadowFigures
from playbookc.reports.figures import counted, percent

COMMAND = "playbookc.backtest"
_OFFER = "Backtest for hits and precision"
_WIDTH = 80  # of a failure's reason, which a message has given in full


def lenses(editor: Editor, backtests: Backtests, path: Path) -> list[types.CodeLens]:
    """Return a lens for each rule, if the settings say what to backtest. Nothing is run."""
    try:
        settings = load_settings(path)
    except PlaybookError:  # a diagnostic says what is wrong with them
        return []
    if not (settings.cases and (settings.database or settings.sources)):
        return []
    root = editor.index(path).root
    rules = root.at(*RULES) if root else None
    if not isinstance(rules, Sequence):
        return []
    last = backtests.last.get(path)
    is_stale = isinstance(last, Figures) and not _is_fresh(editor, path, last)

    def title(rule: Node) -> str:
        if _text(rule, "status") == "off":
            return "Off, so not backtested"
        if path in backtests.running:
            return "Backtesting…"
        if isinstance(last, str):
            reason = last if len(last) <= _WIDTH else f"{last[:_WIDTH]}…"
            return f"Last backtest failed: {visible(reason)}"
        if last is None or not (figures := _figures(last.summary, _text(rule, "rule_id"))):
            return _OFFER
        return f"Stale, run again · {figures}" if is_stale else figures

    return [
        types.CodeLens(
            editor.range(Place(rule.source, rule.start, rule.start)),
            types.Command(title(rule), COMMAND, arguments=[editor.uri(path)]),
        )
        for rule in rules.items
        if _text(rule, "rule_id")
    ]


def _text(rule: Node, key: str) -> str | None:
    return value.text if isinstance(value := rule.child(key), Scalar) else None


def _is_fresh(editor: Editor, path: Path, figures: Figures) -> bool:
    if editor.buffers[path].text != figures.text:
        return False
    from playbookc.author.lsp.stamps import stamp
    from playbookc.project.services import Services

    try:
        # Not the kept analysis, which is behind the disk if the editor watches no files.
        analysis = analyse_playbook(path, editor.unsaved, "none")
        return stamp(analysis, Services(path)) == figures.stamp
    except PlaybookError:  # something that the backtest read can no longer be read
        return False


def _figures(summary: BacktestReport, rule_id: str | None) -> str | None:
    # A rule that expires or is rolled out is in both lists.
    sides = [_hits(rule) for rule in summary["rules"] if rule["id"] == rule_id]
    sides += [f"in shadow: {_hits(x)}" for x in summary["shadow_rules"] if x["id"] == rule_id]
    if not sides:
        return None
    statuses, warnings = summary["statuses"], len(summary["warnings"])
    cases = [counted(summary["cases"], "case")]
    cases += [f"{statuses[each]:,} {each}" for each in ("undecided", "refused") if statuses[each]]
    parts = [*sides, ", ".join(cases)]
    if warnings:
        parts.append(counted(warnings, "warning"))
    return " · ".join(parts)


def _hits(rule: RuleFigures | ShadowFigures) -> str:
    hits = counted(rule["hits"], "hit")
    if share := rule["hit_precision"]:
        right = f"{share['count']:,} of {share['of']:,} labelled"
        return f"{hits}, {percent(share['value'])} precision ({right})"
    return f"{hits}, none labelled" if rule["hits"] else hits
