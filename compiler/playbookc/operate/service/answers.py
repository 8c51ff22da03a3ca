"""JSON answers, and the status of each kind of refusal."""

import json
from typing import Any

from fastapi import Response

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
    "busy": 503,
    "timeout": 503,
    "audit_unavailable": 503,
    "not_ready": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def answer(data: Any, status: int = 200) -> Response:
    """Send JSON as ASCII, which can hold a lone surrogate from a database or a model."""
    body = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return Response(body, status, _HEADERS.get(status), "application/json")


class RefusalError(Exception):
    """A request gets an error in place of its answer. `code` is a key of STATUSES.

    `beside` is sent along with the error.
    """

    def __init__(self, code: str, message: str, field: str | None = None, **beside: Any) -> None:
        super().__init__(message)
        self.code = code
        self.field = field
        self.beside = beside

    def response(self) -> Response:
        """Return the error as an answer."""
        problem = {"code": self.code, "message": str(self), "field": self.field}
        return answer({"error": problem, **self.beside}, STATUSES[self.code])
