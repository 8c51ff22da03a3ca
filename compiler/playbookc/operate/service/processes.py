"""Runs the service in several processes that share one socket, and keeps them alike.

This process answers no request. It reads the files once for each reload, so that every worker
serves the same playbooks, and it starts a new worker in place of one that dies.
"""

import multiprocessing
import os
import queue
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from playbook_runtime.errors import PlaybookError
from playbookc.operate.service.loading import Configuration, Options, describe_fault, read_again

_POLL_SECONDS, _RETRY_SECONDS = 0.1, 2

_Warn = Callable[[str], None]


class Workers:
    """The workers of one service. This process must have no other thread, as it forks."""

    def __init__(
        self, options: Options, listener: socket.socket, first: Configuration, warn: _Warn
    ) -> None:
        self._options, self._listener, self._warn = options, listener, warn
        self._current = first  # what the next worker starts with
        self._pipes: dict[BaseProcess, Connection] = {}
        self._stopping = False

    def run(self, count: int, hangups: "queue.SimpleQueue[int]", ready: Callable[[], None]) -> None:
        """Keep so many running until SIGTERM or Ctrl-C. A fault at the start is raised."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        with tempfile.TemporaryDirectory(prefix="playbook-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # where workers share their counts
            try:
                while len(self._pipes) < count and not self._stopping:
                    self._start(is_first=not self._pipes)
                ready()
                while not self._stopping:
                    self._tend(count, hangups)
            finally:
                for pipe in self._pipes.values():
                    pipe.close()  # each worker then finishes its requests, and exits
                for process in self._pipes:
                    process.join()

    def _tend(self, count: int, hangups: "queue.SimpleQueue[int]") -> None:
        from prometheus_client.multiprocess import mark_process_dead

        ended = wait([process.sentinel for process in self._pipes], _POLL_SECONDS)
        for process in [each for each in self._pipes if each.sentinel in ended]:
            process.join()
            self._pipes.pop(process).close()
            mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
            if not self._stopping:
                self._warn(f"a worker ended with status {process.exitcode}; starting another")
        if not hangups.empty():
            while not hangups.empty():
                hangups.get()
            self._reload()
        if len(self._pipes) < count and not self._stopping:
            try:
                self._start(is_first=False)
            except PlaybookError as error:
                self._warn(f"a worker did not start: {error}")
                time.sleep(_RETRY_SECONDS)

    def _reload(self) -> None:
        old, new = self._current, read_again(self._options, self._warn)
        for pipe in self._pipes.values():
            with suppress(OSError):  # it has just died
                pipe.send(new)
        # A later worker must start as the others now are. They keep their audit store, and take
        # the new tokens even if the playbooks could not be read.
        current = old
        if new.live and new.settings and old.settings:
            settings = new.settings.model_copy(update={"audit": old.settings.audit})
            current = new._replace(settings=settings)
        had_tokens = old.had_tokens or bool(old.tokens)
        self._current = current._replace(tokens=new.tokens, had_tokens=had_tokens)

    def _start(self, is_first: bool) -> None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=self._in_worker, args=(theirs, [ours, *self._pipes.values()], is_first)
        )
        process.start()
        theirs.close()
        try:
            problem = ours.recv()
        except EOFError:
            problem = None if self._stopping else "a worker ended as it started"
        if problem is not None:
            process.join()
            raise PlaybookError(problem)
        self._pipes[process] = ours

    def _in_worker(self, pipe: Connection, inherited: list[Connection], is_first: bool) -> None:
        for each in inherited:
            each.close()  # or a worker would not notice that the first process has gone
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        # Only now, as prometheus_client looks for the shared folder when it is imported.
        from playbookc.operate.service.server import serve

        def later() -> Iterator[Configuration]:
            with suppress(EOFError, OSError):
                while True:
                    yield pipe.recv()

        def ready() -> None:
            pipe.send(None)

        warn = self._warn if is_first else lambda _: None
        try:
            serve(self._options, self._listener, self._current, later(), warn, ready)
        except (PlaybookError, OSError) as error:
            with suppress(OSError):
                pipe.send(describe_fault(error))
