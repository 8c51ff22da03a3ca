"""The service's log on standard error: a line of JSON for each decision, and text for the rest."""

import json
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

from playbook_runtime import Result
from playbook_runtime.audit.facts import Facts
from playbook_runtime.audit.trail import caller

_MOST_WAITING = 10_000
_MOST_AT_ONCE = 100
_STANDARD_ERROR = 2
_PAUSE = 0.005  # waking the writer for each line would cost a busy service more than a decision
_WHOLE_WRITE = 4096  # a pipe keeps so many bytes together, whatever other workers are writing
_ENCODER = json.JSONEncoder(
    separators=(",", ":"), default=lambda at: at.isoformat("T", "milliseconds")
)

_Line = str | dict[str, object]


class Log(logging.Handler):
    """A thread of its own does the writing, so a reader that stalls cannot stall a decision."""

    def __init__(self, on_lost: Callable[[], None]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._on_lost = on_lost
        self._lines: queue.SimpleQueue[_Line | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="playbook-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        self._add(self.format(record))

    def decided(self, result: Result, facts: Facts, seconds: float, trace_id: str | None) -> None:
        """Log a decision, with none of its inputs or evidence."""
        line = {
            "time": datetime.now(UTC),
            "event": "decision",
            **result.headline(),
            "review_reasons": result.review_reasons,
            "failed_queries": facts.failed,
            "model_calls": result.model_calls,
            "duration_ms": round(seconds * 1000, 3),
            "caller": caller.get(),
            "trace_id": trace_id,
        }
        self._add(line)

    def close(self) -> None:
        """Write what is waiting, if that takes no more than a moment."""
        self._lines.put(None)
        self._writer.join(1)
        super().close()

    def _add(self, line: _Line) -> None:
        if self._lines.qsize() < _MOST_WAITING:
            self._lines.put(line)
        else:
            self._on_lost()

    def _write(self) -> None:
        while True:
            lines = [self._lines.get()]
            lines += [self._lines.get() for _ in range(min(self._lines.qsize(), _MOST_AT_ONCE))]
            for data in _in_whole_writes(_encode(line) for line in lines if line is not None):
                try:
                    while data:
                        data = data[os.write(_STANDARD_ERROR, data) :]
                except OSError:
                    for _ in range(data.count(b"\n")):
                        self._on_lost()
            if None in lines:
                return
            if len(lines) <= _MOST_AT_ONCE:
                time.sleep(_PAUSE)


def _encode(line: _Line) -> bytes:
    text = line if isinstance(line, str) else _ENCODER.encode(line)
    return f"{text}\n".encode(errors="backslashreplace")


def _in_whole_writes(lines: Iterable[bytes]) -> Iterator[bytes]:
    data = b""
    for line in lines:
        if len(data) + len(line) > _WHOLE_WRITE:
            yield data
            data = b""
        data += line
    yield data
