"""Saves a model's replies as cases finish, so that an interrupted evaluation pays only once."""

import hashlib
import json
import os
from datetime import datetime
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from playbook_runtime import Model, ModelError, ModelReply, ModelRequest, Result
from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import open_privately
from playbook_runtime.values import convert

_START = b'{"recording": 1, '


class Saved(NamedTuple):
    """One case's clock, and its replies with the digest of the prompt that each answered."""

    now: datetime
    calls: list[tuple[str, ModelReply]]


class ResumingModel:
    """One case's model: a saved reply to the same prompt, or else a real call."""

    def __init__(self, saved: Saved | None, model: Model | None) -> None:
        self._left = list(saved.calls) if saved else []
        self._model = model
        self.inline = model is None or getattr(model, "inline", False)
        self.recorded = model is None
        self.reused = 0

    def complete(self, request: ModelRequest) -> ModelReply | str:
        digest = _digest(request)
        for position, (prompt, reply) in enumerate(self._left):
            if prompt == digest:
                del self._left[position]
                self.reused += 1
                return reply
        if self._model is None:
            raise ModelError("no saved reply answers this prompt; give --model")
        return self._model.complete(request)


class Recording:
    """An append-only file with a line for each case. Threads may share it.

    Only the replies of `model` are reused. With None, those of any model are.
    """

    def __init__(self, path: Path, model: str | None) -> None:
        self._model = model
        self._lock = Lock()
        self.saved: dict[str, Saved] = {}
        self.models: dict[str, None] = {}  # whose replies those are
        self._file = open(path, "a+b", opener=open_privately)  # noqa: SIM115 - see `close`
        try:
            self._read(path)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the file, once any line that is being written is whole."""
        with self._lock:
            self._file.close()

    def keep(self, case_id: str, result: Result, reused: int) -> None:
        """Put a case's replies on disk if any is new. A failed call is left to be tried again."""
        calls = [
            {"prompt": _digest(exchange.request), **exchange.reply.to_dict()}
            for exchange in result.exchanges
            if exchange.reply is not None
        ]
        if len(calls) <= reused:
            return
        now = result.ran_at.isoformat()
        entry = {"recording": 1, "id": case_id, "model": self._model, "now": now, "calls": calls}
        with self._lock:
            self._file.write(json.dumps(entry).encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())

    def _read(self, path: Path) -> None:
        self._file.seek(0)
        line = b"\n"
        for number, line in enumerate(self._file, 1):
            try:
                if line.strip():
                    self._load(line)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                # Only the start of one of our own lines is ever cut off, never another file's.
                if not line.endswith(b"\n") and _START.startswith(line[: len(_START)]):
                    self._file.truncate(self._file.tell() - len(line))
                    return
                raise PlaybookError(
                    f"{path}, line {number}: this is not a saved reply; give --record a new file, "
                    "or one that it wrote"
                ) from None
        if not line.endswith(b"\n"):
            self._file.write(b"\n")

    def _load(self, line: bytes) -> None:
        entry = json.loads(line)
        calls = [(call.pop("prompt"), ModelReply(**call)) for call in entry["calls"]]
        if self._model in (None, entry["model"]):
            self.saved[entry["id"]] = Saved(convert(entry["now"], "datetime"), calls)
            self.models[entry["model"]] = None


def _digest(request: ModelRequest) -> str:
    prompt = json.dumps([request.system, request.messages, request.schema], sort_keys=True)
    return hashlib.sha256(prompt.encode()).hexdigest()
