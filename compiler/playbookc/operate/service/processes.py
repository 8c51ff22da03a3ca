"""Runs the service in several processes that share one socket, and keeps them alike.

This process answers no request. It reads the files once for each reload, so that every worker
serves the same playbooks, and it starts a new worker in place of one that dies.
"""

import multiprocessing
import os
import queue
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from playbook_runtime.errors import PlaybookError
from playbookc.operate.service.loading import Load, Options, describe_fault, load_again

METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # prometheus_client keeps shared counts there
_POLL_SECONDS, _RETRY_SECONDS = 0.1, 2

_Warn = Callable[[str], None]
# Serves a first load and then later ones, tells of warnings, and says when it is ready.
Work = Callable[[Load, Iterator[Load], _Warn, Callable[[], None]], None]


class Workers:
    """The workers of one service. This process must have no other thread, as it forks."""

    def __init__(self, work: Work, load: Load, options: Options, warn: _Warn) -> None:
        self._work, self._load, self._options, self._warn = work, load, options, warn
        self._pipes: dict[BaseProcess, Connection] = {}
        self._stopping = False

    def run(self, count: int, hangups: "queue.SimpleQueue[int]", ready: Callable[[], None]) -> None:
        """Keep so many running until SIGTERM or Ctrl-C. A fault at the start is raised."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        with tempfile.TemporaryDirectory(prefix="playbook-metrics-") as folder:
            os.environ[METRICS_VARIABLE] = folder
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
        load, last = load_again(self._options, self._warn), self._load
        for pipe in self._pipes.values():
            with suppress(OSError):  # it has just died
                pipe.send(load)
        # A later worker must start as the others now are: with new tokens, whatever else failed.
        if load.served and load.settings and last.settings:
            kept = {"audit": last.settings.audit}
            self._load = load._replace(settings=load.settings.model_copy(update=kept))
        had_tokens = last.had_tokens or bool(last.tokens)
        self._load = self._load._replace(tokens=load.tokens, had_tokens=had_tokens)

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

        def loads() -> Iterator[Load]:
            with suppress(EOFError, OSError):
                while True:
                    yield pipe.recv()

        warn = self._warn if is_first else lambda _: None
        try:
            self._work(self._load, loads(), warn, lambda: pipe.send(None))
        except (PlaybookError, OSError) as error:
            with suppress(OSError):
                pipe.send(describe_fault(error))
