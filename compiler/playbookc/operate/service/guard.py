"""What every request passes first: who may call, how many at once, and errors as JSON."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from playbook_runtime.adapters.queues import Failure
from playbook_runtime.audit.trail import caller as caller_name
from playbookc.operate.service.access import Access
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.metrics import Metrics

_PUBLIC = ("/health", "/ready")
_log = logging.getLogger(__name__)


class Guard:
    """The outermost application. It runs on the event loop alone, so its count needs no lock.

    `current` lends the application that is serving, for the length of one request.
    """

    def __init__(
        self,
        current: Callable[[], AbstractContextManager[ASGIApp]],
        access: Access,
        limit: int,
        metrics: Metrics,
    ) -> None:
        self._current = current
        self._access = access
        self._limit = limit
        self._metrics = metrics
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] not in _PUBLIC:
                self._identify(scope)
            await self._admit(scope, receive, send)
        except Exception as error:
            await refusal_for(error, self._metrics).response()(scope, receive, send)

    def _identify(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        caller = scope["caller"] = self._access.of_request(headers, scope["http_version"])
        if scope["path"].split("/")[1:2] == ["review"]:  # these take a cookie and forms instead
            return
        if caller is None:
            raise RefusalError("unauthorized", "send `Authorization: Bearer` with the token")
        caller_name.set(caller.name)  # each request is a task, with its own context
        # A browser sends this type to another origin only with a consent that is never given.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if self._access.is_open and scope["method"] == "POST" and kind != "application/json":
            raise RefusalError("not_json", "send `Content-Type: application/json`")

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Health and metrics matter most when the service is full.
        counts = scope["path"].startswith("/v1/")
        if counts and self._in_flight >= self._limit:
            raise RefusalError("busy", f"the limit of {self._limit} requests at a time is reached")
        self._count(counts)
        try:
            with self._current() as app:
                await app(scope, receive, send)
        finally:
            self._count(-counts)

    def _count(self, change: int) -> None:
        if change:
            self._in_flight += change
            self._metrics.in_flight.set(self._in_flight)


def refusal_for(error: Exception, metrics: Metrics) -> RefusalError:
    """Count what a request raised, and return what the caller is told of it."""
    if not isinstance(error, RefusalError):
        _log.error("a request failed: %s", Failure.of(error).message)
        error = RefusalError("internal", "the request failed; the service's log says why")
    metrics.refused(error.code)
    return error


class Refusing:
    """Middleware that answers a route's error, before the framework would with plain text."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            await refusal_for(error, self._metrics).response()(scope, receive, send)
