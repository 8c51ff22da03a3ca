"""Runs blocking work off the event loop, within a deadline, and turns a failure into a refusal."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from playbook_runtime import workers
from playbook_runtime.adapters.queues import BoundedCalls, Failure
from playbookc.operate.service.answers import RefusalError

_T = TypeVar("_T")
_log = logging.getLogger(__name__)
_CALLERS_OWN = ("bad_input", "session_conflict", "erased")
# The details of these name the operator's files and hosts, so they go to the log alone.
_PUBLIC = {
    "audit_unavailable": "the audit store is unavailable; try again with the same session id",
    "internal": "the request failed; the service's log says why",
}


class Calls:
    """So many calls at a time. Threads may share it."""

    def __init__(self, limit: int, timeout: float) -> None:
        self._calls = BoundedCalls(limit)
        self._timeout = timeout

    def attempt(self, work: Callable[[], _T]) -> _T | Failure:
        """Return what `work` returns, or why it did not."""
        outcome = self._calls.call(work, self._timeout)
        if isinstance(outcome, Failure) and outcome.cause not in _CALLERS_OWN:
            _log.warning("no answer (%s): %s", outcome.cause, outcome.message)
        return outcome

    def call(self, work: Callable[[], _T]) -> _T:
        """Return what `work` returns, or raise RefusalError: its own, or one for its failure."""

        def keeping_refusals() -> _T | RefusalError:
            try:
                return work()
            except RefusalError as error:
                return error

        outcome = self.attempt(keeping_refusals)
        if isinstance(outcome, Failure):
            raise refusal_of(outcome)
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome


def refusal_of(failure: Failure) -> RefusalError:
    """Return what a caller is told of a failure."""
    beside = {} if failure.result is None else {"result": failure.result.to_dict()}
    message = _PUBLIC.get(failure.cause, failure.message)
    return RefusalError(failure.cause, message, failure.field, **beside)


async def on_thread(work: Callable[[], _T]) -> _T:
    """Wait for blocking work, while the event loop goes on."""
    return await asyncio.wrap_future(workers.start(work))
