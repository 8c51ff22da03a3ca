"""Runs a review queue's playbook for a job, without ever holding up the enqueue."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from playbook_runtime import workers
from playbook_runtime.errors import (
    AuditError,
    ErasedError,
    InputError,
    PlaybookError,
    SessionConflictError,
    describe_exception,
    shorten,
    visible,
)
from playbook_runtime.plan import InputField
from playbook_runtime.run.events import inputs_from_event, is_named_in
from playbook_runtime.run.result import Result
from playbook_runtime.runner import Runner

DEFAULT_JOB_TIMEOUT = 30.0
DEFAULT_MAX_CONCURRENT = 64
# Queries and the model get this share of a deadline. The rest is for deciding and storing.
RUN_SHARE = 0.8

Cause = Literal[
    "not_found", "bad_input", "session_conflict", "erased", "busy", "timeout", "audit_unavailable",
    "internal",
]  # fmt: skip
# The first kind that an error belongs to gives its cause.
_CAUSES: dict[type[PlaybookError], Cause] = {
    ErasedError: "erased",
    SessionConflictError: "session_conflict",
    AuditError: "audit_unavailable",
    workers.BusyError: "busy",
    workers.DeadlineError: "timeout",
}
_log = logging.getLogger(__name__)


class Job(NamedTuple):
    """The ids of one item in a review queue."""

    org_id: str
    queue_id: str
    item_id: str
    item_type_id: str


@dataclass(frozen=True, slots=True)
class Failure:
    """Why there is no result. `message` holds no password; `field` names a bad input.

    `result` is the stored one, if another version of the playbook has already decided the job.
    """

    cause: Cause
    message: str
    field: str | None = None
    result: Result | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """Classify what a run raised."""
        if isinstance(error, InputError):
            return cls("bad_input", str(error), error.field)
        try:
            message = visible(describe_exception(error))
        except Exception:  # its own __str__ is broken
            message = type(error).__name__
        stored = error.result if isinstance(error, SessionConflictError) else None
        for kind, cause in _CAUSES.items():
            if isinstance(error, kind):
                return cls(cause, message, result=stored)
        return cls("internal", message)

    @classmethod
    def no_playbook(cls, queue_id: str) -> "Failure":
        """Say that a queue has no playbook."""
        return cls("not_found", f"the queue {shorten(queue_id)} has no playbook")


class Queues:
    """The runner of each review queue. Threads may share it.

    `max_concurrent` is for each queue, so that one queue's hung jobs leave the others their places.
    """

    def __init__(
        self,
        runners: Mapping[str, Runner],
        timeout: float = DEFAULT_JOB_TIMEOUT,
        max_concurrent: int = DEFAULT_MAX_CONCURRENT,
    ) -> None:
        if not 0 < timeout < math.inf or max_concurrent < 1:
            raise PlaybookError("`timeout` and `max_concurrent` should be finite and above 0")
        self.runners = dict(runners)
        self._timeout = timeout
        self._limits = {queue_id: workers.Limit(max_concurrent) for queue_id in runners}

    def run_for_job(
        self,
        org_id: str,
        queue_id: str,
        item_id: str,
        item_type_id: str,
        item_data: Mapping[str, Any] | None = None,
        *,
        now: datetime | None = None,
        session_id: str | None = None,
    ) -> Result | None:
        """Decide a job, or log why not and return None. It never raises or outlasts `timeout`."""
        outcome = self.try_job(
            org_id, queue_id, item_id, item_type_id, item_data, now=now, session_id=session_id
        )
        return None if isinstance(outcome, Failure) else outcome

    def try_job(
        self,
        org_id: str,
        queue_id: str,
        item_id: str,
        item_type_id: str,
        item_data: Mapping[str, Any] | None = None,
        *,
        now: datetime | None = None,
        session_id: str | None = None,
    ) -> Result | Failure:
        """Like `run_for_job`, but return the cause in place of None."""
        job = Job(org_id, queue_id, item_id, item_type_id)

        def run() -> Result:
            runner = self.runners[queue_id]
            inputs = job_inputs(runner.bundle.plan.inputs, job, item_data)
            return runner.run(inputs, now, session_id, timeout=self._timeout * RUN_SHARE)

        try:
            outcome = self._attempt(queue_id, run)
        except Exception as error:
            outcome = Failure.of(error)
        with suppress(Exception):  # the application's log handlers may raise
            log_job(job, outcome)
        return outcome

    def _attempt(self, queue_id: str, run: Callable[[], Result]) -> Result | Failure:
        if queue_id not in self._limits:
            return Failure.no_playbook(queue_id)
        future = self._limits[queue_id].start(run)
        try:
            error = future.exception(self._timeout)
        except TimeoutError:
            error = workers.DeadlineError(self._timeout)
        return future.result() if error is None else Failure.of(error)


def job_id_of(field: InputField) -> str | None:
    """Return which of a job's ids an input takes, if either of its names is one."""
    names = map(_loosely, (field.name, field.parameter))
    return next((each for name in names for each in Job._fields if name == _loosely(each)), None)


def job_inputs(fields: tuple[InputField, ...], job: Job, item_data: object) -> dict[str, Any]:
    """Fill each input from the job's ids, or else from the item, by name or at its path."""
    if item_data is None:
        item_data = {}
    if not isinstance(item_data, Mapping):
        raise InputError("item_data", "should be a mapping")
    inputs = {}
    for field in fields:
        own = job_id_of(field)
        inputs[field.name] = _from_item(field, item_data) if own is None else getattr(job, own)
        if own is None and inputs[field.name] is None and field.name not in item_data:
            # Otherwise its default would stand in for a value that the item does have.
            for key in item_data.keys() - {each.name for each in fields}:
                if _loosely(str(key)) == _loosely(field.name):
                    raise InputError(field.name, f"is spelt {shorten(key)} in the item's data")
    return inputs


def _from_item(field: InputField, item_data: Mapping[str, Any]) -> Any:
    if not field.path or is_named_in(field, item_data):
        return item_data.get(field.name)
    return inputs_from_event([field], item_data)[field.name]


def _loosely(name: str) -> str:
    return name.casefold().replace("_", "")


def log_job(job: Job, outcome: Result | Failure) -> None:
    """Log why a job has no decision, or which queries and model calls failed on the way to one."""
    name = f"queue {shorten(job.queue_id)}, item {shorten(job.item_id)}"
    if isinstance(outcome, Failure):
        # Many queues have no playbook on purpose.
        level = logging.INFO if outcome.cause == "not_found" else logging.WARNING
        # A refused value is item data, which does not belong in a log.
        message = outcome.message.partition(", but is ")[0]
        _log.log(level, "%s: no decision (%s): %s", name, outcome.cause, message)
        return
    for query, rows in outcome.evidence.items():
        if isinstance(rows, Mapping):
            _log.warning("%s: the query `%s` failed: %s", name, query, visible(rows["error"]))
    if assumed := ", ".join(outcome.assumed_rules):
        _log.warning("%s: not evaluated, and settled by `on_failure`: %s", name, assumed)
    if "model_error" in outcome.review_reasons:
        _log.warning("%s: the model failed: %s", name, visible(outcome.model_problems[-1]))
