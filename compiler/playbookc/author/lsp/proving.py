"""Runs the solver after typing has paused, on a thread, and drops work that an edit overtakes."""

import asyncio
import threading
from pathlib import Path

from playbook_compiler import Diagnostic
from playbook_compiler.pipeline import Analysis
from playbook_runtime import workers
from playbookc.author.lsp.publishing import Publisher

_PAUSE = 0.3  # seconds


class Prover:
    """At most one proof runs at a time."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._stale: dict[Path, threading.Event] = {}
        self._turn = threading.Lock()

    def cancel(self, path: Path) -> None:
        """Drop the findings and any proof under way for a playbook."""
        if stale := self._stale.pop(path, None):
            stale.set()
        self._publisher.withdraw(("proofs", path))

    def start(self, path: Path, analysis: Analysis) -> None:
        """Prove things about a playbook, unless it is edited first."""
        self.cancel(path)
        stale = self._stale[path] = threading.Event()
        loop = asyncio.get_running_loop()

        def publish(found: list[Diagnostic]) -> None:
            if found and not stale.is_set():
                self._publisher.publish(("proofs", path), path, found)

        def prove() -> None:
            report = analysis.report.sibling()
            with self._turn:
                if not stale.is_set():
                    analysis.prove(report, "all", stale.is_set)
            loop.call_soon_threadsafe(publish, report.sorted())

        loop.call_later(_PAUSE, lambda: stale.is_set() or workers.start(prove))
