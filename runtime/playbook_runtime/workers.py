"""Calls that the caller can walk away from.

The standard executor joins its threads at exit, so one hung query would hang the process, and its
fixed size would let hung calls starve later ones. These threads are daemons, made on demand.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from playbook_runtime import forks
from playbook_runtime.errors import PlaybookError

_T = TypeVar("_T")
_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_IDLE_SECONDS = 30
_NAME = "playbook-worker"
_MAX_WORKERS = 1024


class BusyError(PlaybookError):
    """There is no room for another call."""


class DeadlineError(PlaybookError):
    """The caller stopped waiting for a call, after so many seconds."""

    def __str__(self) -> str:
        return f"timed out after {self.args[0]:.3g} s"


class _Pool(forks.PerProcess):
    def _start_in_process(self) -> None:
        self.idle: list[_Inbox] = []


_pool = _Pool()


def start(call: Callable[[], _T]) -> Future[_T]:
    """Run `call` on a worker thread, with a copy of the caller's context variables."""
    forks.catch_up()
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()  # so that it cannot be cancelled under its worker
    try:
        inbox = _pool.idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name=_NAME, daemon=True).start()
    inbox.put((partial(copy_context().run, call), future))
    return future


class Limit(forks.PerProcess):
    """So many calls at a time. One that is abandoned keeps its place until it really ends."""

    def __init__(self, places: int) -> None:
        self._places = places
        super().__init__()

    def _start_in_process(self) -> None:
        self._free = threading.Semaphore(self._places)

    def start(self, call: Callable[[], _T]) -> Future[_T]:
        """Run `call` on a worker thread, or raise BusyError."""
        forks.catch_up()
        # A run that gives up on a query or a model ends, but leaves that call's thread behind.
        if threading.active_count() >= _MAX_WORKERS and _busy() >= _MAX_WORKERS:
            raise BusyError("too many earlier queries or model calls have not returned")
        if not self._free.acquire(blocking=False):
            raise BusyError("too many runs are in progress")

        def holding_a_place() -> _T:
            try:
                return call()
            finally:
                self._free.release()

        try:
            return start(holding_a_place)
        except RuntimeError:
            self._free.release()
            raise BusyError("no thread could be started") from None


def _busy() -> int:
    """Return how many calls are running, abandoned ones included."""
    return sum(thread.name == _NAME for thread in threading.enumerate()) - len(_pool.idle)


def _work(inbox: _Inbox) -> None:
    while True:
        try:
            call, future = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            try:
                _pool.idle.remove(inbox)
            except ValueError:
                continue  # a caller has just taken this worker
            return
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        del call, future
        _pool.idle.append(inbox)
