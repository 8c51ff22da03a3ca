"""JSON answers, and the one place where an error gets its status."""

import json
import logging
from typing import Any

from fastapi import Response

from playbook_runtime import Result
from playbook_runtime.adapters.queues import Failure
from playbook_runtime.values import to_json

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "forbidden_host": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "slow_body": 408,
    "session_conflict": 409,
    "already_answered": 409,
    "erased": 410,
    "too_large": 413,
    "not_json": 415,
    "bad_input": 422,
    "internal": 500,
    "damaged": 500,
    "busy": 503,
    "timeout": 503,
    "audit_unavailable": 503,
    "not_ready": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
# The details of these name the operator's files and hosts, so they go to the log alone.
_PUBLIC_MESSAGES = {
    "audit_unavailable": "the audit store is unavailable; try again with the same session id",
    "internal": "the request failed; the service's log says why",
}
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_log = logging.getLogger(__name__)


def answer(data: Any, status: int = 200) -> Response:
    """Send JSON as ASCII, which can hold a lone surrogate from a database or a model."""
    return Response(_ENCODER.encode(data), status, _HEADERS.get(status), "application/json")


def answer_with_result(result: Result, brief: bool) -> Response:
    """Send what `to_dict` gives, without copying the many fields that are JSON already."""
    fields = result.fields()
    if brief:
        del fields["evidence"]
    for name in fields.keys() & ("ran_at", "inputs", "evidence"):
        fields[name] = to_json(fields[name])
    try:
        return answer(fields)
    except (TypeError, ValueError):  # as for a score that is infinite
        return answer(to_json(fields))


class RefusalError(Exception):
    """A request gets an error in place of its answer. `code` is a key of STATUSES.

    `beside` is sent along with the error.
    """

    def __init__(self, code: str, message: str, field: str | None = None, **beside: Any) -> None:
        super().__init__(message)
        self.code = code
        self.field = field
        self.beside = beside
        self.status = STATUSES[code]
        self.headers: dict[str, str] = {}

    @classmethod
    def of(cls, failure: Failure) -> "RefusalError":
        """Return what a caller may be told of a failure."""
        beside = {} if failure.result is None else {"result": failure.result.to_dict()}
        message = _PUBLIC_MESSAGES.get(failure.cause, failure.message)
        return cls(failure.cause, message, failure.field, **beside)

    def response(self) -> Response:
        """Return the error as an answer."""
        problem = {"code": self.code, "message": str(self), "field": self.field}
        response = answer({"error": problem, **self.beside}, self.status)
        response.headers.update(self.headers)
        return response


def refusal_for(error: Exception) -> RefusalError:
    """Return the refusal for whatever a request raised. A fault of the service's own is logged."""
    if isinstance(error, RefusalError):
        return error
    failure = Failure.of(error)
    if STATUSES[failure.cause] >= 500:
        level = logging.ERROR if failure.cause == "internal" else logging.WARNING
        _log.log(level, "no answer (%s): %s", failure.cause, failure.message)
    return RefusalError.of(failure)
