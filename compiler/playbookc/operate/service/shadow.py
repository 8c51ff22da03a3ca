"""Hands live cases to candidate playbooks, and counts how the two compare.

Candidates run in another process, as a thread would share the interpreter's lock with live cases.
Nothing here makes a request wait: what the candidates have no time for is counted as skipped.
"""

import logging
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from playbook_runtime import AuditError, Bundle, Result
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.shadow_worker import (
    Given,
    ShadowRequest,
    ShadowResult,
    shadow_result,
)
from playbookc.operate.trail.shadow_counts import (
    Compared,
    Comparison,
    Kind,
    save_comparisons,
)
from playbookc.project.services import Services

_MOST_WAITING = 1000
_SAVE_SECONDS = 2
_RETRY_SECONDS = 10  # before a process that ended is started again
_CLOSE_SECONDS = 5
_MOST_UNSAVED = 2000  # kinds of result, while the audit store is down
_WORKER = "from playbookc.operate.service.shadow_worker import main; main()"
_log = logging.getLogger(__name__)


class _Case(NamedTuple):
    request: ShadowRequest
    live: ShadowResult
    asked_model: bool
    had_no_rule: bool


class _DownError(Exception):
    """The process is not running."""


class Shadow:
    """The candidates of one service, each standing beside the live playbook with its id."""

    def __init__(
        self,
        candidates: Sequence[Bundle],
        services: Services,
        audit: SqlAudit | None,
        audit_location: str | None,
        metrics: Metrics,
        timeout: float,
    ) -> None:
        self._candidates = {bundle.plan.id: bundle for bundle in candidates}
        saved = [bundle.to_bytes() for bundle in candidates]
        flags = services.flags._replace(audit=audit_location)
        self._setup = services.near, flags, services.settings, saved, timeout
        self._audit, self._metrics = audit, metrics
        self._waiting: queue.SimpleQueue[_Case | None] = queue.SimpleQueue()
        self._unsaved: dict[tuple[Comparison, int], Compared] = {}
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0
        self._giving_up, self._ended = False, threading.Event()
        for bundle in candidates:
            for kind in get_args(Kind):
                metrics.shadowed(bundle.plan.id, bundle.plan.version, kind, 0)
        self._feeder = threading.Thread(target=self._feed, name="playbook-shadow", daemon=True)
        self._saver = threading.Thread(target=self._save_often, name="playbook-saver", daemon=True)
        self._feeder.start()
        self._saver.start()

    def offer(self, result: Result, given: Given) -> None:
        """Queue a case that has been answered. This never waits."""
        if result.repeated or result.playbook_id not in self._candidates:
            return
        request = ShadowRequest(result.playbook_id, given, result.ran_at, result.session_id)
        live = shadow_result(result)
        had_no_rule = result.hard_rule_triggered is None
        case = _Case(request, live, result.model_calls > 0, had_no_rule)
        if self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put(case)
        else:
            self._count(case, "skipped", cause="the load was more than it could keep up with")

    def close(self) -> None:
        """Finish the cases that are waiting, if that is quick, and save the counts."""
        self._waiting.put(None)
        self._feeder.join(_CLOSE_SECONDS)
        self._giving_up = True
        if (process := self._process) is not None:
            process.kill()
        self._feeder.join(1)
        self._ended.set()
        self._saver.join()

    def _feed(self) -> None:
        with suppress(_DownError):
            self._start()
        while (case := self._waiting.get()) is not None:
            try:
                self._compare(case, self._ask(self._process or self._start(), case.request))
            except _DownError:
                cause = "the service was stopping or reloading"
                if not self._giving_up:
                    cause = "its process was not running; the service's log says why"
                self._count(case, "skipped", cause=cause)
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._giving_up or time.monotonic() < self._next_start:
            raise _DownError
        try:
            pipe = subprocess.PIPE
            # -P keeps a file in the working folder from standing in for a module.
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER], stdin=pipe, stdout=pipe
            )
        except OSError as error:
            raise self._down(f"it could not be started: {error.strerror}") from None
        self._process = process
        if (problem := self._ask(process, self._setup)) is not None:
            raise self._down(problem)
        return process

    def _ask(self, process: subprocess.Popen[bytes], message: object) -> Any:
        assert process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._down("it ended") from None

    def _down(self, cause: str) -> _DownError:
        if not self._giving_up:
            _log.warning("the process for candidates is not running: %s", cause)
        self._stop()
        self._next_start = time.monotonic() + _RETRY_SECONDS
        return _DownError()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(timeout=2)  # closing its input ends it
            process.kill()
            process.wait()

    def _compare(self, case: _Case, result: ShadowResult | str) -> None:
        live, new = case.live.side, None if isinstance(result, str) else result.side
        if isinstance(result, str) or new is None:
            self._count(case, "failed", cause=str(result))
        elif failed := [query for query in result.failed if query not in case.live.failed]:
            self._count(case, "failed", cause=f"its query `{failed[0]}` failed")
        elif new.label is None and case.had_no_rule and (case.asked_model or live.label is None):
            self._count(case, "agreed")  # both leave it to the model
        elif new._replace(rule=None) == live._replace(rule=None):
            self._count(case, "agreed")
        elif result.waits_for_model and case.asked_model:
            self._count(case, "skipped", cause="a rule reads a query that a model must ask for")
        else:
            self._count(case, "disagreed", live=live, candidate=new)

    def _count(self, case: _Case, kind: Kind, **details: Any) -> None:
        bundle, clock = self._candidates[case.request.playbook], case.request.now
        plan = bundle.plan
        self._metrics.shadowed(plan.id, plan.version, kind)
        comparison = Comparison(plan.id, plan.version, bundle.digest, kind, **details)
        if self._audit is not None:
            self._add(
                Compared(
                    comparison, clock, 1, case.request.session if kind == "disagreed" else None
                )
            )

    def _add(self, more: Compared) -> None:
        # Each disagreement is saved with its session, until there are too many to hold.
        with self._lock:
            minute = int(more.clock.timestamp()) // 60
            is_single = more.session is not None and len(self._unsaved) < 100
            key = more.comparison, hash(more.session) if is_single else minute
            if (earlier := self._unsaved.get(key)) is not None:
                more = earlier._replace(cases=earlier.cases + more.cases)
            if earlier is not None or len(self._unsaved) < _MOST_UNSAVED:
                self._unsaved[key] = more

    def _save_often(self) -> None:
        is_last, was_saved = False, True
        while not is_last:
            is_last = self._ended.wait(_SAVE_SECONDS)
            with self._lock:
                counts, self._unsaved = list(self._unsaved.values()), {}
            if self._audit is None or not counts:
                continue
            try:
                save_comparisons(self._audit, counts)
                was_saved = True
            except AuditError as error:
                if was_saved:
                    _log.warning("the candidates' counts are not being saved: %s", error)
                was_saved = False
                for each in counts:
                    self._add(each)
