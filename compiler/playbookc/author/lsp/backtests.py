"""Runs backtests on request, and shows each rule's figures in the code lens over it."""

import asyncio
import json
import sys
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Node, Scalar
from playbook_compiler.source import Place
from playbook_runtime.errors import PlaybookError, visible
from playbookc.author.lsp.editor import Editor
from playbookc.author.testing.suite import items
from playbookc.project.settings import load_settings
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.backtest import BacktestReport, RuleFigures, ShadowFigures
from playbookc.reports.figures import counted, percent
from playbookc.reports.shipping import leak_words

_GRACE = 5  # seconds for a stopped worker to cancel its query and remove its files
COMMAND = "playbookc.backtest"
_OFFER = "Backtest for hits and precision"
_WIDTH = 80  # of a failure's reason, which a message has given in full


class Figures(NamedTuple):
    """A finished backtest, with the playbook's text and stamp as it began."""

    summary: BacktestReport
    text: str
    stamp: str


class Backtests:
    """One runs at a time for a playbook. `last` holds its last figures, or why it failed."""

    def __init__(self, server: LanguageServer, editor: Editor) -> None:
        self._server = server
        self._editor = editor
        self.running: dict[Path, asyncio.Task[None]] = {}
        self.last: dict[Path, Figures | str] = {}

    async def run(self, path: Path) -> None:
        """Backtest an open playbook as it stands, and tell the user of any trouble."""
        if path in self.running:
            self._show(types.MessageType.Info, f"{path.name} is already being backtested")
            return
        task = self.running[path] = asyncio.create_task(self._run(path, self._editor.unsaved))
        task.add_done_callback(lambda _: self._ended(path))
        self.refresh()
        with suppress(asyncio.CancelledError):  # stopped, so the last figures stand
            await task

    def close(self, path: Path) -> None:
        """Stop a playbook's backtest, and drop its figures."""
        self.last.pop(path, None)
        if path in self.running:
            self.running[path].cancel()

    def refresh(self) -> None:
        """Have the editor ask for its lenses again, if it can be told to."""
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
            self._server.workspace_code_lens_refresh(None)

    def _ended(self, path: Path) -> None:
        del self.running[path]
        self.refresh()

    async def _run(self, path: Path, unsaved: dict[Path, str]) -> None:
        try:
            async with self._progress(path) as report:
                figures = self.last[path] = await _in_worker(path, unsaved, report)
        except PlaybookError as error:
            self.last[path] = str(error)
            self._show(types.MessageType.Error, f"Cannot backtest {path.name}: {error}")
            return
        if cautions := _cautions(figures.summary):
            self._show(types.MessageType.Warning, f"Backtest of {path.name}: {'. '.join(cautions)}")

    @asynccontextmanager
    async def _progress(self, path: Path) -> AsyncIterator[Callable[[str], None]]:
        window, bar = self._server.client_capabilities.window, self._server.work_done_progress
        token, task = str(uuid.uuid4()), self.running[path]
        if window and window.work_done_progress:
            with suppress(JsonRpcException):  # an editor may decline to show it
                await bar.create_async(token)
        if token not in bar.tokens:
            yield lambda step: None
            return
        bar.tokens[token].add_done_callback(lambda _: task.cancel())
        bar.begin(token, types.WorkDoneProgressBegin(f"Backtesting {path.name}", cancellable=True))
        try:
            yield lambda step: bar.report(token, types.WorkDoneProgressReport(message=step))
        finally:
            bar.end(token, types.WorkDoneProgressEnd())

    def _show(self, kind: types.MessageType, message: str) -> None:
        text = " ".join(map(visible, message.splitlines()))
        self._server.window_show_message(types.ShowMessageParams(kind, text))


def _cautions(summary: BacktestReport) -> list[str]:
    """Return the warnings, which speak of undecided cases, and one for refused cases."""
    refused = counted(summary["statuses"]["refused"], "case")
    return [
        f"{refused} refused; the first is case {each['case']}: {each['problem']}"
        for each in summary["examples"]["refused"][:1]
    ] + summary["warnings"]


async def _in_worker(
    path: Path, unsaved: dict[Path, str], report: Callable[[str], None]
) -> Figures:
    pipe = asyncio.subprocess.PIPE
    # With -P, no module in the folder that the editor has open can stand in for one of ours.
    command = (sys.executable, "-P", "-m", "playbookc.author.lsp.worker")
    try:
        worker = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, limit=2**30
        )
    except OSError as error:
        raise PlaybookError(f"cannot start `{sys.executable}`: {error.strerror}") from None
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        request = {"path": str(path), "unsaved": {str(p): text for p, text in unsaved.items()}}
        worker.stdin.write(json.dumps(request).encode() + b"\n")
        outcome = None
        while (line := await worker.stdout.readline()).endswith(b"\n"):
            if "step" in (reply := json.loads(line)):
                report(reply["step"])
            else:
                outcome = reply
        status = await worker.wait()
    finally:
        worker.stdin.close()
        try:
            await asyncio.wait_for(worker.wait(), _GRACE)
        except TimeoutError:
            worker.kill()
    if outcome is None:
        raise PlaybookError(f"it ended early, with status {status}; see the language server's log")
    if "problem" in outcome:
        raise PlaybookError(outcome["problem"])
    return Figures(outcome["summary"], unsaved[path], outcome["stamp"])


def lenses(editor: Editor, backtests: Backtests, path: Path) -> list[types.CodeLens]:
    """Return a lens for each rule and tag, if the settings say what to backtest. Nothing is run."""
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
        if last is None or not (figures := _figures(last.summary, rule)):
            return _OFFER
        return f"Stale, run again · {figures}" if is_stale else figures

    return [
        types.CodeLens(
            editor.range(Place(rule.source, rule.start, rule.start)),
            types.Command(title(rule), COMMAND, arguments=[editor.uri(path)]),
        )
        for rule in rules
        if _text(rule, "rule_id") or _text(rule, "tag_id")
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


def _figures(summary: BacktestReport, node: Node) -> str | None:
    rule_id, tag_id = _text(node, "rule_id"), _text(node, "tag_id")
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
