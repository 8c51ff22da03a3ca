"""Long work, which goes on through a reload, and which every tab can see and cancel."""

import asyncio
from typing import Generic, TypeVar

from playbook_runtime.errors import PlaybookError
from playbookc.actions.listener import Listener
from playbookc.author.workbench.signals import Signal
from playbookc.author.worker import Work, Worker, describe_fault

_T = TypeVar("_T")
_LAST_SECONDS = 1  # for work to cancel its query, when the workbench is stopping


class Job(Listener, Generic[_T]):
    """One kind of work, with its own process, and the outcome of the last that ended.

    A `stamp` is whatever says what the work was done on, so that old figures are not shown as new.
    """

    def __init__(self, stays: bool = False) -> None:
        """With `stays`, the process is kept between runs, with whatever it has loaded."""
        self.progressed, self.ended = Signal(), Signal()
        self.doing, self.done, self.total = "", 0, 0
        self.result: _T | None = None
        self.problem: str | None = None
        self.warnings: list[str] = []
        self.stamp: object = None  # of the work that gave `result` or `problem`
        self.wanted: object = None  # of the work that was last asked for
        self._worker, self._stays = Worker(), stays
        self._next: tuple[Work[_T], object] | None = None
        self._heard: list[str] = []
        self._running: asyncio.Task[_T] | None = None
        self._loop: asyncio.Task[None] | None = None
        self.is_running = False

    def start(self, work: Work[_T], stamp: object = None, *, patient: bool = False) -> None:
        """Do this in place of any earlier work. If `patient`, what has begun may finish first."""
        if not patient:
            self.cancel()
        self._next, self.wanted, self.is_running = (work, stamp), stamp, True
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._work_through())
        self.progressed.send()

    def cancel(self) -> None:
        """Stop the work. The last outcome stands."""
        self._next = None
        if self._running is not None and not self._running.cancelling():
            self._running.cancel()
            self.step("Stopping")

    async def close(self) -> None:
        """Stop the work and its process."""
        self.cancel()
        await self._worker.close(_LAST_SECONDS)

    async def wait(self) -> None:
        """Return when the work has ended or been cancelled."""
        if self._loop is not None:
            await asyncio.wait([self._loop])

    def warn(self, message: str) -> None:
        self._heard.append(message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        self.doing, self.done, self.total = name, done, total or 0
        self.progressed.send()

    async def _work_through(self) -> None:
        while self._next is not None:
            (work, stamp), self._next, self._heard = self._next, None, []
            self.step("Starting")
            running = self._running = asyncio.create_task(self._worker.run(work, self))
            await asyncio.wait([running])
            self._running, self.is_running = None, self._next is not None
            if not running.cancelled():
                self.stamp, self.warnings = stamp, self._heard
                try:
                    self.result, self.problem = running.result(), None
                except PlaybookError as error:
                    self.result, self.problem = None, str(error)
                except Exception as error:  # such as work that cannot be sent to the process
                    self.result, self.problem = None, describe_fault(error)
            self.progressed.send()
            self.ended.send()
            if not (self._stays or self._next):
                await self._worker.close()
        if self.is_running:  # it was cancelled before it began
            self.is_running = False
            self.progressed.send()
