"""Runs long work in another process, with progress that the editor shows and can cancel."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from playbook_runtime.errors import visible
from playbookc.actions.listener import Listener
from playbookc.author.worker import Work, Worker

_T = TypeVar("_T")


class Jobs:
    """Each job has a process of its own, so no database stays open or is read from an old copy."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self.running: dict[Hashable, asyncio.Task[Any]] = {}

    async def run(self, key: Hashable, title: str, work: Work[_T]) -> tuple[_T, list[str]] | None:
        """Return the result and its warnings, or None if it is stopped. Raises PlaybookError."""
        task = asyncio.create_task(self._run(key, title, work))
        self.running[key] = task
        self.refresh_lenses()
        try:
            return await task
        except asyncio.CancelledError:
            return None
        finally:
            del self.running[key]
            self.refresh_lenses()

    def cancel(self, key: Hashable) -> None:
        """Stop a job, if it is running."""
        if key in self.running:
            self.running[key].cancel()

    def refresh_lenses(self) -> None:
        """Have the editor ask for its lenses again, if it can be told to."""
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
            self._server.workspace_code_lens_refresh(None)

    def tell(self, kind: types.MessageType, message: str) -> None:
        """Show a message, which may quote a case."""
        # VS Code would make a link of `[text](address)`, and a link can run a command.
        text = " ".join(map(visible, message.splitlines())).replace("](", "] (")
        self._server.window_show_message(types.ShowMessageParams(kind, text))

    async def _run(self, key: Hashable, title: str, work: Work[_T]) -> tuple[_T, list[str]]:
        worker = Worker()
        async with self._progress(title, lambda: self.cancel(key)) as report:
            listener = _Reporter(report)
            try:
                return await worker.run(work, listener), listener.warnings
            finally:
                await worker.close()

    @asynccontextmanager
    async def _progress(
        self, title: str, cancel: Callable[[], None]
    ) -> AsyncIterator[Callable[[str], None]]:
        window, bar = self._server.client_capabilities.window, self._server.work_done_progress
        token = str(uuid.uuid4())
        if window and window.work_done_progress:
            with suppress(JsonRpcException):  # an editor may decline to show it
                await bar.create_async(token)
        if token not in bar.tokens:
            yield lambda step: None
            return
        bar.tokens[token].add_done_callback(lambda _: cancel())
        bar.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
        try:
            yield lambda step: bar.report(token, types.WorkDoneProgressReport(message=step))
        finally:
            bar.end(token, types.WorkDoneProgressEnd())


class _Reporter(Listener):
    def __init__(self, report: Callable[[str], None]) -> None:
        self.warnings: list[str] = []
        self._report = report

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        self._report(f"{name}: {done:,} of {total:,}" if total else name)
