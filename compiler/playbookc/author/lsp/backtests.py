"""Runs backtests on request, one at a time for a playbook, and keeps how the last one ended."""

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

from playbook_runtime.errors import PlaybookError, visible
from playbookc.author.lsp.editor import Editor
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.figures import counted

_GRACE = 5  # seconds for a stopped worker to cancel its query and remove its files


class Figures(NamedTuple):
    """A finished backtest, with the playbook's text and stamp as it began."""

    summary: BacktestReport
    text: str
    stamp: str


class Backtests:
    """`last` holds the figures of each open playbook's last backtest, or why it failed."""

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
