"""A program as a model: the prompt on standard input, the reply on standard output."""

import os
import selectors
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress

from playbook_runtime import forks
from playbook_runtime.adapters.models.adapter import CLOSED, MAX_RESPONSE_BYTES, TOO_LARGE, Adapter
from playbook_runtime.adapters.models.keys import KEYS, KeyMask
from playbook_runtime.errors import ModelError, shorten
from playbook_runtime.protocols import ModelReply, ModelRequest
from playbook_runtime.secrets import without_secrets

_CHUNK = 64 * 1024
_POLL_SECONDS = 0.05


class CommandModel(Adapter, forks.PerProcess):
    """Runs a program for each call, with no shell. Its process group ends with the call."""

    def __init__(self, command: str) -> None:
        if os.name != "posix":
            raise ModelError("`command:` models need Linux or macOS")
        try:
            self._arguments = shlex.split(command)
        except ValueError as error:
            raise ModelError(f"cannot read the model's command: {str(error).lower()}") from None
        if "\0" in command:
            raise ModelError("the model's command holds a null character")
        self._mask = KeyMask()
        # Only the program is ever named, since its arguments may hold a secret.
        self._name = shorten(self._mask.hide(self._arguments[0]), 200)
        if shutil.which(self._arguments[0]) is None:
            raise ModelError(f"the program {self._name} was not found, or is not executable")
        self._closed = False
        self._running: set[subprocess.Popen[bytes]] = set()
        super().__init__()

    def _start_in_process(self) -> None:
        # A program sees the end of its prompt only once every copy of the pipe is closed, so a
        # forked process must drop its copies. That leaves the parent's own open.
        for process in self._running:
            assert process.stdin
            process.stdin.close()
        self._lock = threading.Lock()
        self._running = set()

    def complete(self, request: ModelRequest) -> ModelReply:
        forks.catch_up()
        deadline = time.monotonic() + request.timeout
        with self._start() as process:
            try:
                output, errors = _talk(process, _prompt(request), deadline)
            except subprocess.TimeoutExpired:
                output = None
            finally:
                with self._lock:
                    self._running.discard(process)
                _kill_group(process)
        if self._closed:
            raise ModelError(CLOSED)
        if output is None:
            raise ModelError(f"{self._name} timed out after {request.timeout:.3g} s")
        if len(output) > MAX_RESPONSE_BYTES:
            raise ModelError(f"{self._name} {TOO_LARGE}")
        if status := process.returncode:
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            if withheld := [name for name in KEYS if os.environ.get(name)]:
                how += f" (it is not given {withheld[0]}; pass its key under another name)"
            tail = self._mask.quote(errors.decode(errors="replace"), tail=True)
            raise ModelError(f"{self._name} {how}: {tail}" if tail else f"{self._name} {how}")
        text = self._mask.hide(output.decode(errors="replace"))
        return ModelReply(text, fault=None if text.strip() else "the reply is empty")

    def close(self) -> None:
        forks.catch_up()
        with self._lock:
            self._closed = True
            for process in self._running:
                _kill_group(process)

    def __repr__(self) -> str:
        return f"<CommandModel {self._name}>"

    def _start(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        # A fork in between would copy pipes that are not yet listed in `_running`.
        with forks.short_step, self._lock:
            if self._closed:
                raise ModelError(CLOSED)
            try:
                process = subprocess.Popen(
                    self._arguments,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    bufsize=0,
                    start_new_session=True,
                    env=without_secrets(os.environ),  # its prompt holds what anyone may write
                )
            except OSError as error:
                raise ModelError(f"cannot run {self._name}: {error.strerror}") from None
            self._running.add(process)
            return process


def _prompt(request: ModelRequest) -> bytes:
    """The conversation as one text. Turns are labelled only once there are several."""
    if len(request.messages) == 1:
        turns = [request.messages[0].content]
    else:
        turns = [f"[{role}]\n{content}" for role, content in request.messages]
    return ("\n\n".join(filter(None, [request.system, *turns])) + "\n").encode(errors="replace")


def _talk(process: subprocess.Popen[bytes], prompt: bytes, deadline: float) -> tuple[bytes, bytes]:
    """Like `communicate`, but bounded, and not held up by a child that inherits the pipes."""
    assert process.stdin and process.stdout and process.stderr
    unsent, output, errors = memoryview(prompt), bytearray(), bytearray()
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while len(output) <= MAX_RESPONSE_BYTES:
            left = deadline - time.monotonic()
            if left <= 0:
                raise subprocess.TimeoutExpired("", 0)
            if not pipes.get_map():
                process.wait(left)
                break
            exited = process.poll() is not None
            ready = pipes.select(0 if exited else min(left, _POLL_SECONDS))
            if exited and not ready:
                break
            for pipe, _ in ready:
                if pipe.fileobj is process.stdin:
                    unsent = _write(pipe.fd, unsent)
                    if not unsent:
                        pipes.unregister(process.stdin)
                        with forks.short_step:  # it is marked closed before it really is
                            process.stdin.close()
                elif chunk := os.read(pipe.fd, _CHUNK):
                    pipe.data.extend(chunk)
                else:
                    pipes.unregister(pipe.fileobj)
            del errors[:-_CHUNK]
    return bytes(output), bytes(errors)


def _write(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:  # the program stopped reading; its exit status will say if that is bad
        return unsent[:0]


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
