"""What every request passes first: who may call, how many at once, and how errors are sent."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from playbook_runtime.audit.trail import caller as caller_name
from playbookc.operate.service.access import Access
from playbookc.operate.service.answers import RefusalError, refusal_for
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.review.refusals import is_from_a_browser, lost_page

_PUBLIC = ("/health", "/ready")


class Guard:
    """It outlasts reloads, and runs on the event loop alone, so its count needs no lock."""

    def __init__(self, access: Access, limit: int, metrics: Metrics) -> None:
        self.access = access
        self._limit = limit
        self._metrics = metrics
        self._in_flight = 0

    def around(self, app: ASGIApp) -> ASGIApp:
        """Return `app` with this in front of it, as middleware."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                if scope["path"] not in _PUBLIC:
                    self._identify(scope)
                await self._admit(app, scope, receive, send)
            except Exception as error:
                refusal, request = self.refuse(error), Request(scope)
                response = refusal.response()
                if is_from_a_browser(request):
                    response = lost_page(refusal, request, self.access)
                await response(scope, receive, send)

        return guarded

    def refuse(self, error: Exception) -> RefusalError:
        """Count what a request raised, and return what the caller is told of it."""
        refusal = refusal_for(error)
        self._metrics.refused(refusal.code)
        return refusal

    def _identify(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        caller = scope["caller"] = self.access.of_request(headers, scope["http_version"])
        if scope["path"].split("/")[1:2] == ["review"]:  # these take a cookie and forms instead
            return
        if caller is None:
            raise RefusalError("unauthorized", "send `Authorization: Bearer` with the token")
        caller_name.set(caller.name)  # each request is a task, with its own context
        # A browser sends this type to another origin only with a consent that is never given.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if self.access.is_open and scope["method"] == "POST" and kind != "application/json":
            raise RefusalError("not_json", "send `Content-Type: application/json`")

    async def _admit(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        # Health and metrics matter most when the service is full, so they are not counted.
        if not scope["path"].startswith("/v1/"):
            return await app(scope, receive, send)
        if self._in_flight >= self._limit:
            raise RefusalError("busy", f"the limit of {self._limit} requests at a time is reached")
        self._count(1)
        try:
            await app(scope, receive, send)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._in_flight += change
        self._metrics.in_flight.set(self._in_flight)
