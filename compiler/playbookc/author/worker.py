"""Runs long work in another process, for a front end that must go on answering.

It is a process, and not a thread, so that no driver can write to the editor's stream or hold up the
server, and so that it can be interrupted. It ends when its input closes.
"""

import asyncio
import os
import pickle
import queue
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, BinaryIO, TypeVar

from playbook_runtime import workers
from playbook_runtime.errors import PlaybookError
from playbook_runtime.recursion import room_to_recurse
from playbookc.actions.listener import Listener

_T = TypeVar("_T")
Work = Callable[[Listener], _T]  # a function of a module, or a `partial` of one, so that it pickles

_GRACE = 5  # seconds for stopped work to cancel its query and remove its files
_PAUSE = 0.2  # seconds between reports of one step, which may come for every case
_HEADER = 8  # bytes that give a reply's length


class Worker:
    """Does one piece of work at a time. What that keeps in its modules is there for the next."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._count = 0

    async def run(self, work: Work[_T], listener: Listener) -> _T:
        """Return what the work gives, or raise PlaybookError. Cancelling this interrupts it."""
        async with self._turn:
            await self._start()
            self._count += 1
            self._send(self._count, work)
            ending = asyncio.create_task(self._ending(listener))
            try:
                kind, value = await asyncio.shield(ending)
            except asyncio.CancelledError:
                await self._interrupt(ending)
                raise
        if kind == "problem":
            raise PlaybookError(value)
        result: _T = value
        return result

    async def close(self, seconds: float = _GRACE) -> None:
        """End the process within this time, and so free its memory. Later work starts another."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._turn:
                if (process := self._process) is not None:
                    assert process.stdin is not None
                    process.stdin.close()
                    await process.wait()
        if (process := self._process) is not None:
            self._kill()
            await process.wait()

    async def _start(self) -> None:
        if self._process is not None and self._process.returncode is None:
            return
        pipe = asyncio.subprocess.PIPE
        # With -P, no module in the user's folder can stand in for one of ours.
        command = (sys.executable, "-P", "-m", __name__)
        environment = {**os.environ, "TMPDIR": tempfile.gettempdir()}
        try:
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, start_new_session=True, env=environment
            )
        except OSError as error:
            raise PlaybookError(f"cannot start `{sys.executable}`: {error.strerror}") from None

    def _send(self, number: int, work: Work[Any] | None) -> None:
        """Ask for some work, or with None, for the end of the work that has this number."""
        if (process := self._process) is not None:  # else it was closed meanwhile
            assert process.stdin is not None
            process.stdin.write(pickle.dumps((number, work and pickle.dumps(work))))

    async def _ending(self, listener: Listener) -> tuple[str, Any]:
        process = self._process
        assert process is not None
        assert process.stdout is not None
        try:
            while True:
                size = int.from_bytes(await process.stdout.readexactly(_HEADER))
                kind, value = pickle.loads(await process.stdout.readexactly(size))
                if kind == "step":
                    listener.step(*value)
                elif kind == "warning":
                    listener.warn(value)
                else:
                    return kind, value
        except asyncio.IncompleteReadError:
            if (status := await process.wait()) == -signal.SIGKILL:
                return "problem", "the work was killed, perhaps for want of memory; try again"
            return "problem", f"the work ended early, with status {status}"

    async def _interrupt(self, ending: asyncio.Task[Any]) -> None:
        self._send(self._count, None)
        try:
            await asyncio.wait([ending], timeout=_GRACE)
        finally:
            if not ending.done():
                ending.cancel()
                self._kill()

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it has started


def describe_fault(error: Exception) -> str:
    """Log an error that is being handled and that nobody foresaw, and return words for it."""
    traceback.print_exc()
    return f"a fault in playbookc stopped this; please report it: {error!r}"


class _Replies(Listener):
    def __init__(self, stream: BinaryIO) -> None:
        # A thread writes them, so that an interruption cannot cut one short.
        self._waiting = queue.SimpleQueue[bytes]()
        self._step, self._due = "", 0.0
        workers.start(lambda: self._write(stream))

    def send(self, kind: str, value: object) -> None:
        self._waiting.put(pickle.dumps((kind, value)))

    def warn(self, message: str) -> None:
        self.send("warning", message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        if name != self._step or time.monotonic() > self._due:
            self._step, self._due = name, time.monotonic() + _PAUSE
            self.send("step", (name, done, total))

    def _write(self, stream: BinaryIO) -> None:
        while reply := self._waiting.get():
            stream.write(len(reply).to_bytes(_HEADER) + reply)
            stream.flush()


class _Serving:
    """The other process. Work is numbered, so that a late request to stop cannot end the next."""

    def __init__(self) -> None:
        self._replies = _Replies(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # whatever a driver prints goes to the log
        self._requests = queue.SimpleQueue[tuple[int, bytes] | None]()
        self._current: int | None = None
        self._stopped: float = 0  # all work up to this number

    def serve(self) -> None:
        signal.signal(signal.SIGINT, lambda _, frame: self._raise_if_stopped(frame))
        workers.start(self._read)
        while request := self._requests.get():
            self._replies.send(*self._outcome(*request))

    def _read(self) -> None:
        requests = os.fdopen(os.dup(0), "rb")  # not `sys.stdin`, whose lock Python wants at exit
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, work = pickle.load(requests)
                if work is None:
                    self._stop(number)
                else:
                    self._requests.put((number, work))
        self._requests.put(None)
        self._stop(float("inf"))

    def _stop(self, number: float) -> None:
        self._stopped = number
        # Again and again, as a signal that comes just before a wait begins does not end it.
        while (current := self._current) is not None and current <= number:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(_PAUSE / 10)

    def _raise_if_stopped(self, frame: FrameType | None = None) -> None:
        # An import that is cut short stays broken, and a finaliser would swallow the exception.
        codes = [each.f_code for each, _ in traceback.walk_stack(frame)] if frame else []
        if any(each.co_name in ("_find_and_load", "__del__") for each in codes):
            return
        if self._current is not None and self._current <= self._stopped:
            self._current = None
            raise KeyboardInterrupt

    @room_to_recurse()
    def _outcome(self, number: int, pickled: bytes) -> tuple[str, object]:
        try:
            work = pickle.loads(pickled)
            try:
                self._current = number
                self._raise_if_stopped()
                return "result", work(self._replies)
            finally:
                self._current = None
        except KeyboardInterrupt:
            return "problem", "it was stopped"
        except (PlaybookError, OSError) as error:
            return "problem", str(error)
        except Exception as error:
            if number <= self._stopped:  # DuckDB, for one, gives the interruption another type
                return "problem", "it was stopped"
            return "problem", describe_fault(error)


if __name__ == "__main__":
    _Serving().serve()
