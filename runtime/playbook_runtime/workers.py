"""Calls that the caller can walk away from.

The standard executor joins its threads at exit, so one hung query would hang the process, and its
fixed size would let hung calls starve later ones. These threads are daemons, made on demand.
"""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")
_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_IDLE_SECONDS = 30
_NAME = "playbook-worker"

_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(call: Callable[[], _T]) -> Future[_T]:
    """Run `call` on a worker thread."""
    future: Future[_T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name=_NAME, daemon=True).start()
    inbox.put((call, future))
    return future


def busy() -> int:
    """Return how many calls are running, abandoned ones included."""
    return sum(thread.name == _NAME for thread in threading.enumerate()) - len(_idle)


def _work(inbox: _Inbox) -> None:
    while True:
        try:
            call, future = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # a caller has just taken this worker
            return
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        del call, future
        _idle.append(inbox)
