"""The work behind the routes that decide."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime

from fastapi import Response
from starlette.background import BackgroundTask

from playbook_runtime import Result, Runner, SessionConflictError
from playbook_runtime.adapters.queues import RUN_SHARE, Failure, Job, log_job
from playbook_runtime.audit.facts import facts_of
from playbook_runtime.errors import closest
from playbook_runtime.values import convert
from playbookc.inputs.events import stray_fields
from playbookc.operate.service.answers import RefusalError, answer_with_result
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.calls import Calls
from playbookc.operate.service.log import Log
from playbookc.operate.service.messages import JobRequest, RunRequest
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.quick import QuickRuns
from playbookc.operate.service.shadow import Shadow
from playbookc.operate.service.shadow_worker import Given
from playbookc.operate.service.telemetry import trace_id


class Decisions:
    """Decides runs and jobs with one set of playbooks."""

    def __init__(
        self,
        runners: Sequence[Runner],
        queues: Mapping[str, str],
        shadow: Shadow | None,
        *,
        has_model_or_audit: bool,
        timeout: float,
        max_concurrent: int,
        metrics: Metrics,
        log: Log,
    ) -> None:
        self.runners = {runner.bundle.plan.id: runner for runner in runners}
        self.queues = queues
        self.metrics = metrics
        self._runs = Calls(max_concurrent, timeout)
        # Each queue has its own limit, so that one's hung jobs leave the others their places.
        self._jobs = {queue: Calls(max_concurrent, timeout) for queue in queues}
        self._quick = {
            name: QuickRuns(runner.bundle.plan, timeout, has_model_or_audit)
            for name, runner in self.runners.items()
        }
        self._shadow, self._log, self._budget = shadow, log, timeout * RUN_SHARE

    async def run(self, playbook_id: str, body: RunRequest, size: int) -> Response:
        """Decide a case with a playbook that is served. `size` is the body's, in bytes."""
        runner, now = self.runners[playbook_id], _clock(body.now)
        calls = self._place(playbook_id, size, self._runs)
        if "event" in body.model_fields_set:
            if "inputs" in body.model_fields_set:
                raise bad_field("event", "cannot be given with `inputs`; send one of them")
            if not isinstance(body.event, dict | list):
                raise bad_field("event", "should be an object")
            return await self._decide(calls, runner, body, now, Given(body.event, is_event=True))
        declared = {field.name for field in runner.bundle.plan.inputs}
        for name in body.inputs:
            # A misspelt optional input would otherwise take its default in silence.
            if name not in declared:
                near = closest(name, declared)
                help = f"; did you mean `{near}`?" if near else ""
                raise bad_field(name, f"is not an input of `{playbook_id}`{help}")
        for error in stray_fields(runner.bundle.plan.inputs, body.inputs):
            raise error
        return await self._decide(calls, runner, body, now, Given(body.inputs))

    async def job(self, queue_id: str, body: JobRequest, size: int) -> Response:
        """Decide a job with its queue's playbook."""
        if body.queue_id not in (None, queue_id):
            raise bad_field("queue_id", "should be the queue in the path")
        job, now = Job(body.org_id, queue_id, body.item_id, body.item_type_id), _clock(body.now)
        if queue_id not in self.queues:
            raise RefusalError.of(Failure.no_playbook(queue_id))
        runner = self.runners[self.queues[queue_id]]
        calls = self._place(self.queues[queue_id], size, self._jobs[queue_id])
        try:
            return await self._decide(calls, runner, body, now, Given(body.item_data, job))
        except Exception as error:
            failure = Failure.of(error)
            log_job(job, failure)  # so that the log names the item that got no decision
            raise RefusalError.of(failure) from None

    def _place(self, playbook_id: str, size: int, threads: Calls) -> Calls | QuickRuns:
        quick = self._quick[playbook_id]
        return quick if quick.takes(size) else threads

    async def _decide(
        self,
        calls: Calls | QuickRuns,
        runner: Runner,
        body: RunRequest | JobRequest,
        now: datetime | None,
        given: Given,
    ) -> Response:
        def work() -> "tuple[Result, Response]":
            inputs = given.inputs_for(runner.bundle.plan)
            try:
                result = runner.run(inputs, now, body.session_id, timeout=self._budget)
            except SessionConflictError as error:
                if body.on_conflict != "stored" or error.result is None:
                    raise
                result = error.result
            return result, answer_with_result(result, body.brief)

        started = time.monotonic()
        result, response = await calls.call(work)
        seconds, facts = time.monotonic() - started, facts_of("", vars(result))
        self.metrics.decided(result, facts, seconds)
        self._log.decided(result, facts, seconds, trace_id.get())
        if given.job is not None:
            log_job(given.job, result)
        if (shadow := self._shadow) is not None:

            async def after_the_answer() -> None:
                shadow.offer(result, given)

            response.background = BackgroundTask(after_the_answer)
        return response


def _clock(text: str | None) -> datetime | None:
    try:
        now: datetime | None = convert(text, "datetime")
    except ValueError as error:
        raise bad_field("now", str(error)) from None
    return now
