"""Runs a request's blocking work off the event loop, within a limit and a deadline."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from playbook_runtime import workers
from playbook_runtime.errors import PlaybookError, describe_exception

_T = TypeVar("_T")


class Calls:
    """So many calls at a time, each for so many seconds."""

    def __init__(self, limit: int, timeout: float) -> None:
        self._limit = workers.Limit(limit)
        self._timeout = timeout

    async def call(self, work: Callable[[], _T]) -> _T:
        """Return what `work` returns. Raise what it raises, or BusyError or DeadlineError."""
        future = asyncio.wrap_future(self._limit.start(work))
        await asyncio.wait([future], timeout=self._timeout)
        if not future.done():
            future.cancel()  # the work goes on, but nothing will ask how it ended
            raise workers.DeadlineError(self._timeout)
        error = future.exception()
        if error is not None and not isinstance(error, Exception):
            # A library's panic or exit is this request's fault alone, and gets an answer too.
            raise PlaybookError(describe_exception(error))
        return future.result()
