"""The service's log on standard error: a line of JSON for each decision, and text for the rest."""

import json
import logging
import os
import queue
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from playbook_runtime import Result
from playbook_runtime.audit.facts import facts_of
from playbook_runtime.audit.trail import caller

_MOST_WAITING = 10_000
_STANDARD_ERROR = 2


class Log(logging.Handler):
    """A thread of its own does the writing, so a reader that stalls cannot stall a decision."""

    def __init__(self, on_lost: Callable[[], None]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._on_lost = on_lost
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="playbook-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        self._add(self.format(record))

    def decided(self, result: Result, seconds: float, trace_id: str | None) -> None:
        """Log a decision, with none of its inputs or evidence."""
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": "decision",
            **result.headline(),
            "review_reasons": result.review_reasons,
            "failed_queries": facts_of("", vars(result)).failed,
            "model_calls": result.model_calls,
            "duration_ms": round(seconds * 1000, 3),
            "caller": caller.get(),
            "trace_id": trace_id,
        }
        self._add(json.dumps(line, separators=(",", ":")))

    def close(self) -> None:
        """Write what is waiting, if that takes no more than a moment."""
        self._lines.put(None)
        self._writer.join(1)
        super().close()

    def _add(self, line: str) -> None:
        if self._lines.qsize() < _MOST_WAITING:
            self._lines.put(line)
        else:
            self._on_lost()

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            data = f"{line}\n".encode(errors="backslashreplace")
            try:
                while data:
                    data = data[os.write(_STANDARD_ERROR, data) :]
            except OSError:
                self._on_lost()
