"""Sends the service's spans to an OpenTelemetry collector, if the environment names one."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")

trace_id: ContextVar[str | None] = ContextVar("playbook_trace_id", default=None)


@contextmanager
def sending_spans(warn: Callable[[str], None]) -> Iterator[bool]:
    """Set up the SDK from the standard variables, and yield whether spans will be sent."""
    provider = _provider(warn)
    try:
        yield provider is not None
    finally:
        if provider is not None:  # a forked worker ends without running the SDK's own exit hook
            provider.force_flush()


def _provider(warn: Callable[[str], None]) -> "TracerProvider | None":
    # The specification takes an empty variable for an unset one, but the SDK does not always.
    for name, value in list(os.environ.items()):
        if name.startswith("OTEL_") and not value.strip():
            del os.environ[name]
    exporters = {each.strip() for each in _choice("OTEL_TRACES_EXPORTER").split(",")} - {""}
    if not exporters and any(map(os.environ.get, _ENDPOINTS)):
        exporters = {"otlp"}
    if not exporters or "none" in exporters or _choice("OTEL_SDK_DISABLED") == "true":
        return None
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
    except ImportError:
        warn('spans are not sent without the `otel` extra; in a clone, run `pip install ".[otel]"`')
        return None
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        return provider  # set up by `opentelemetry-instrument`
    protocol = _choice(_PROTOCOLS[0]) or _choice(_PROTOCOLS[1]) or "http/protobuf"
    if exporters - {"otlp", "console"} or ("otlp" in exporters and protocol != "http/protobuf"):
        warn("spans are not sent: the exporter should be `otlp` over http/protobuf, or `console`")
        return None
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = Resource.create({"service.name": "playbookc"})
    provider = TracerProvider(resource=resource)
    for name in exporters:
        sender = ConsoleSpanExporter() if name == "console" else OTLPSpanExporter()
        provider.add_span_processor(BatchSpanProcessor(sender))
    trace.set_tracer_provider(provider)
    return provider


def _choice(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


class Tracing:
    """Middleware that continues the caller's trace. With no spans, its id is still logged."""

    def __init__(self, app: ASGIApp, spans: bool) -> None:
        self._app = app
        self._spans = spans

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/v1/"):
            await self._app(scope, receive, send)
        elif self._spans:
            await self._in_span(scope, receive, send)
        else:
            parent = _TRACEPARENT.match(Headers(scope=scope).get("traceparent", ""))
            trace_id.set(parent[1] if parent else None)
            await self._app(scope, receive, send)

    async def _in_span(self, scope: Scope, receive: Receive, send: Send) -> None:
        from opentelemetry import propagate, trace

        method, parent = scope["method"], propagate.extract(Headers(scope=scope))
        tracer = trace.get_tracer("playbookc")
        with tracer.start_as_current_span(method, parent, trace.SpanKind.SERVER) as span:

            async def noting(message: Message) -> None:
                if (status := message.get("status")) is not None:
                    # The route and not the URL, whose query may hold an input.
                    route: Any = getattr(scope.get("route"), "path", "")
                    span.update_name(f"{method} {route}".strip())
                    span.set_attributes({"http.request.method": method, "http.route": route})
                    span.set_attribute("http.response.status_code", status)
                    if status >= 500:
                        span.set_status(trace.StatusCode.ERROR)
                await send(message)

            trace_id.set(f"{span.get_span_context().trace_id:032x}")
            await self._app(scope, receive, noting)
