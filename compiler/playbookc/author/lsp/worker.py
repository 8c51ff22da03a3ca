"""The program that runs one backtest for the server.

It is a process, and not a thread, so that no driver can write to the editor's stream or hold up the
server, and so that it can be interrupted. It reads a line of JSON, writes one for each step and one
for the outcome, and stops if its input closes.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from playbook_runtime import workers
from playbook_runtime.errors import PlaybookError
from playbook_runtime.recursion import room_to_recurse
from playbookc.actions.backtest import backtest
from playbookc.actions.listener import Listener
from playbookc.author.lsp.stamps import stamp
from playbookc.project.services import Services, needs_evidence
from playbookc.project.workspace import analyse_playbook

_PAUSE = 0.2  # seconds between reports of one step, which may come for every case


class _Replies(Listener):
    def __init__(self, stream: TextIO) -> None:
        self.warnings: list[str] = []
        self._stream = stream
        self._step, self._due = "", 0.0

    def send(self, **reply: object) -> None:
        print(json.dumps(reply), file=self._stream, flush=True)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        if name != self._step or time.monotonic() > self._due:
            self._step, self._due = name, time.monotonic() + _PAUSE
            self.send(step=f"{name}: {done:,} of {total:,}" if total else name)


@room_to_recurse()
def _measure(path: Path, unsaved: dict[Path, str], replies: _Replies) -> None:
    with Services(path) as services:
        if not services.settings.cases:
            raise PlaybookError("set `cases` in playbookc.toml")
        analysis = analyse_playbook(path, unsaved)
        if errors := [each for each in analysis.diagnostics if each.severity == "error"]:
            where = f"{Path(errors[0].path).name}:{errors[0].line}"
            raise PlaybookError(f"the playbook has errors; {where}: {errors[0].message}")
        bundle = analysis.bundle()
        if needs_evidence(bundle) and not services.has_evidence:
            raise PlaybookError("set `database` or `[sources]` in playbookc.toml")
        # Taken first, so that a change during the run leaves the figures stale.
        before = stamp(analysis, services)
        summary = backtest(services, bundle, services.settings.cases, listener=replies)
    summary["warnings"][:0] = replies.warnings
    replies.send(summary=summary, stamp=before)


def _interrupt_when_input_closes() -> None:
    os.read(0, 1)  # not through `sys.stdin`, whose lock Python wants at exit
    os.kill(os.getpid(), signal.SIGINT)


def _main() -> None:
    replies = _Replies(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)  # whatever a driver prints goes to the editor's log
    request = json.loads(sys.stdin.readline())
    unsaved = {Path(name): text for name, text in request["unsaved"].items()}
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the editor may have it ignored
    workers.start(_interrupt_when_input_closes)
    try:
        _measure(Path(request["path"]), unsaved, replies)
    except (PlaybookError, OSError) as error:
        replies.send(problem=str(error))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # the server asked for it, or has gone
        _main()
