"""Runs backtests on request, and shows each rule's figures in the code lens over it."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Node
from playbook_runtime.errors import PlaybookError, visible
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.jobs import Jobs
from playbookc.author.lsp.lenses import lens_over, text_at
from playbookc.author.lsp.work import measure
from playbookc.author.testing.suite import items
from playbookc.project.settings import load_settings
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.backtest import BacktestReport, RuleFigures, ShadowFigures
from playbookc.reports.figures import counted, percent
from playbookc.reports.shipping import leak_words

BACKTEST = "playbookc.backtest"
_OFFER = "Backtest for hits and precision"
_WIDTH = 80  # of a failure's reason, which a message has given in full


class Figures(NamedTuple):
    """A finished backtest, with the playbook's text and stamp as it began."""

    summary: BacktestReport
    text: str
    stamp: str | None


class Backtests:
    """One runs at a time for a playbook. `last` holds its last figures, or why it failed."""

    def __init__(self, jobs: Jobs, editor: Editor) -> None:
        self._jobs = jobs
        self._editor = editor
        self.last: dict[Path, Figures | str] = {}

    def is_running(self, path: Path) -> bool:
        """Say whether a playbook is being backtested."""
        return (BACKTEST, path) in self._jobs.running

    async def run(self, path: Path) -> None:
        """Backtest an open playbook as it stands, and tell the user of any trouble."""
        tell, unsaved = self._jobs.tell, self._editor.unsaved
        if self.is_running(path):
            tell(types.MessageType.Info, f"{path.name} is already being backtested")
            return
        work = partial(measure, path, unsaved)
        try:
            done = await self._jobs.run((BACKTEST, path), f"Backtesting {path.name}", work)
        except PlaybookError as error:
            self.last[path] = str(error)
            tell(types.MessageType.Error, f"Cannot backtest {path.name}: {error}")
            return
        if done is None:  # stopped, so the last figures stand
            return
        (summary, stamp), warnings = done
        summary["warnings"][:0] = warnings
        self.last[path] = Figures(summary, unsaved[path], stamp)
        if cautions := _cautions(summary):
            tell(types.MessageType.Warning, f"Backtest of {path.name}: {'. '.join(cautions)}")

    def close(self, path: Path) -> None:
        """Stop a playbook's backtest, and drop its figures."""
        self.last.pop(path, None)
        self._jobs.cancel((BACKTEST, path))


def _cautions(summary: BacktestReport) -> list[str]:
    """Return the warnings, which speak of undecided cases, and one for refused cases."""
    refused = counted(summary["statuses"]["refused"], "case")
    return [
        f"{refused} refused; the first is case {each['case']}: {each['problem']}"
        for each in summary["examples"]["refused"][:1]
    ] + summary["warnings"]


def measurable(editor: Editor, path: Path) -> list[Node]:
    """Return the rules and then the tags, if the settings say what to backtest."""
    try:
        settings = load_settings(path)
    except PlaybookError:  # a diagnostic says what is wrong with them
        return []
    if not settings.cases:
        return []
    index = editor.index(path)
    root, queries = index.root, index.scope.queries.values()
    if any(x.origin == "catalog" for x in queries) and not (settings.database or settings.sources):
        return []
    rules = items(root and root.at(*RULES)) + items(root and root.child("tags"))
    return [rule for rule in rules if text_at(rule, "rule_id") or text_at(rule, "tag_id")]


def backtest_lenses(editor: Editor, backtests: Backtests, path: Path) -> list[types.CodeLens]:
    """Return a lens with the figures of each rule and tag. Nothing is run."""
    last = backtests.last.get(path)
    is_stale = isinstance(last, Figures) and not _is_fresh(editor, path, last)

    def title(rule: Node) -> str:
        if text_at(rule, "status") == "off":
            return "Off, so not backtested"
        if backtests.is_running(path):
            return "Backtesting…"
        if isinstance(last, str):
            reason = last if len(last) <= _WIDTH else f"{last[:_WIDTH]}…"
            return f"Last backtest failed: {visible(reason)}"
        if last is None or not (figures := _figures(last.summary, rule)):
            return _OFFER
        return f"Stale, run again · {figures}" if is_stale else figures

    return [lens_over(editor, rule, title(rule), BACKTEST) for rule in measurable(editor, path)]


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


def _figures(summary: BacktestReport, node: Node) -> str | None:
    rule_id, tag_id = text_at(node, "rule_id"), text_at(node, "tag_id")
    # A rule that expires or is rolled out is in both lists.
    sides = [_hits(rule) for rule in summary["rules"] if rule["id"] == rule_id]
    sides += [f"in shadow: {_hits(x)}" for x in summary["shadow_rules"] if x["id"] == rule_id]
    sides += [counted(tag["hits"], "hit") for tag in summary["tags"] if tag["id"] == tag_id]
    if not sides:
        return None
    statuses, warnings = summary["statuses"], len(summary["warnings"])
    cases = [counted(summary["cases"], "case")]
    cases += [f"{statuses[each]:,} {each}" for each in ("undecided", "refused") if statuses[each]]
    parts = [*sides, ", ".join(cases)]
    if leak := leak_words(summary):
        parts.insert(0, leak.replace("`", ""))
    if warnings:
        parts.append(counted(warnings, "warning"))
    return " · ".join(parts)


def _hits(rule: RuleFigures | ShadowFigures) -> str:
    hits = counted(rule["hits"], "hit")
    if share := rule["hit_precision"]:
        right = f"{share['count']:,} of {share['of']:,} labelled"
        return f"{hits}, {percent(share['value'])} precision ({right})"
    return f"{hits}, none labelled" if rule["hits"] else hits
