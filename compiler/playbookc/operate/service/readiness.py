"""Asks whether the databases that playbooks depend on answer, and a decision can be stored."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial

from playbook_runtime import EvidenceError, Store, workers
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.queues import Failure
from playbook_runtime.plan import Query, Sql
from playbook_runtime.run.fetching import Fetcher
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.trail.upkeep import upkeep_of

_SECONDS = 3
_AUDIT = "the audit store"
_log = logging.getLogger(__name__)


class Readiness:
    """Anyone may ask, so those who ask at once share one question to each database."""

    def __init__(self, vital: Iterable[Query], evidence: Store, audit: SqlAudit | None) -> None:
        sources = {query.source for query in vital}
        self._checks: dict[str, Callable[[], object]] = {
            f"the source `{source}`" if source else "the database": partial(_ask, evidence, source)
            for source in sorted(sources, key=str)
        }
        if audit is not None:
            self._checks[_AUDIT] = upkeep_of(audit).rehearse
        self._running: dict[str, asyncio.Future[str | None]] = {}
        self._down: set[str] = set()

    async def check(self) -> None:
        """Return if all of them answer in time, or else raise RefusalError."""
        for name, ask in self._checks.items():
            if name not in self._running or self._running[name].done():
                self._running[name] = asyncio.wrap_future(workers.start(partial(_fault_of, ask)))
        running, causes = dict(self._running), {}
        if running:
            await asyncio.wait(running.values(), timeout=_SECONDS)
        for name, future in running.items():
            if not future.done():
                causes[name] = f"no answer in {_SECONDS} s"
            elif (fault := future.result()) is not None:
                causes[name] = fault
        for name in causes.keys() - self._down:  # the cause names hosts, so only the log has it
            _log.warning("not ready: %s: %s", name, causes[name])
        self._down = set(causes)
        if causes:
            said = (
                f"cannot write to {x}" if x == _AUDIT else f"no answer from {x}" for x in causes
            )
            raise RefusalError("not_ready", "; ".join(said))


def _fault_of(ask: Callable[[], object]) -> str | None:
    try:
        ask()
    except Exception as error:
        return Failure.of(error).message
    return None


def _ask(evidence: Store, source: str | None) -> None:
    sql = Sql(("SELECT 1 AS ready",), ())
    query = Query("ready", "1.0.0", sql, all_columns_known=False, source=source)
    fetcher = Fetcher([query], evidence, _SECONDS, max_rows=1)
    [outcome] = fetcher.fetch([query.id], {}, datetime.now(UTC), math.inf)
    if isinstance(outcome, EvidenceError):
        raise outcome
