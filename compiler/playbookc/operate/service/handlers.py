"""The work behind the routes that decide. Its calls block, but never beyond the deadline."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from fastapi import Response
from starlette.background import BackgroundTask

from playbook_runtime import Result, Runner
from playbook_runtime.adapters.queues import RUN_SHARE, Failure, Queues
from playbook_runtime.errors import closest
from playbook_runtime.values import convert
from playbookc.operate.service.answers import answer
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.calls import Calls, refusal_of
from playbookc.operate.service.log import Log
from playbookc.operate.service.messages import JobRequest, RunRequest
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.shadow import Shadow
from playbookc.operate.service.telemetry import trace_id


class Handlers:
    """Each method returns an answer or raises RefusalError. Threads may share it."""

    def __init__(
        self,
        runners: Sequence[Runner],
        queues: Mapping[str, str],
        shadow: Shadow | None,
        *,
        timeout: float,
        max_concurrent: int,
        metrics: Metrics,
        log: Log,
    ) -> None:
        self.runners = {runner.bundle.plan.id: runner for runner in runners}
        self.queues = queues
        self.metrics = metrics
        by_queue = {queue: self.runners[playbook] for queue, playbook in queues.items()}
        self._jobs = Queues(by_queue, timeout, max_concurrent)
        self._calls = Calls(max_concurrent, timeout)
        self._shadow, self._log, self._timeout = shadow, log, timeout

    def run(self, playbook_id: str, body: RunRequest) -> Response:
        """Decide a case with a playbook that is served."""
        runner, now, started = self.runners[playbook_id], _clock(body.now), time.monotonic()
        declared = {field.name for field in runner.bundle.plan.inputs}
        for name in body.inputs:
            # A misspelt optional input would otherwise take its default in silence.
            if name not in declared:
                near = closest(name, declared)
                help = f"; did you mean `{near}`?" if near else ""
                raise bad_field(name, f"is not an input of `{playbook_id}`{help}")
        budget = self._timeout * RUN_SHARE
        outcome = self._calls.attempt(
            lambda: runner.run(body.inputs, now, body.session_id, timeout=budget)
        )
        return self._answer(outcome, body.on_conflict, started, body.inputs)

    def job(self, queue_id: str, body: JobRequest) -> Response:
        """Decide a job with its queue's playbook."""
        started = time.monotonic()
        if body.queue_id not in (None, queue_id):
            raise bad_field("queue_id", "should be the queue in the path")
        outcome = self._jobs.try_job(
            body.org_id, queue_id, body.item_id, body.item_type_id, body.item_data,
            now=_clock(body.now), session_id=body.session_id,
        )  # fmt: skip
        job = body.org_id, queue_id, body.item_id, body.item_type_id
        return self._answer(outcome, body.on_conflict, started, body.item_data, job)

    def _answer(
        self,
        outcome: Result | Failure,
        on_conflict: str,
        started: float,
        given: Mapping[str, Any],
        job: tuple[str, str, str, str] | None = None,
    ) -> Response:
        if not isinstance(outcome, Failure):
            result = outcome
        elif on_conflict == "stored" and outcome.result is not None:
            result = outcome.result
        else:
            raise refusal_of(outcome)
        seconds = time.monotonic() - started
        self.metrics.decided(result, seconds)
        self._log.decided(result, seconds, trace_id.get())
        response = answer(result.to_dict())
        if (shadow := self._shadow) is not None:

            async def after_the_answer() -> None:
                shadow.offer(result, given, job)

            response.background = BackgroundTask(after_the_answer)
        return response


def _clock(text: str | None) -> datetime | None:
    try:
        now: datetime | None = convert(text, "datetime")
    except ValueError as error:
        raise bad_field("now", str(error)) from None
    return now
