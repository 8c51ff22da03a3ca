"""A call to a model over HTTP, whatever the provider's format."""

import json
import re
import time
from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

from playbook_runtime.adapters.models.adapter import Adapter
from playbook_runtime.adapters.models.endpoint import find_endpoint
from playbook_runtime.adapters.models.keys import AZURE_KEY, SERVER_KEY, KeyMask, read_key
from playbook_runtime.adapters.models.prompt_size import was_cut
from playbook_runtime.adapters.models.retries import pause_before_retry
from playbook_runtime.adapters.models.transport import TIMED_OUT, NoResponse, Response, Transport
from playbook_runtime.errors import ModelError
from playbook_runtime.protocols import ModelReply, ModelRequest

CUT_OFF = "the reply was cut off at the token limit"
REFUSED = "the model refused to answer"
FILTERED = "the provider's content filter stopped the reply"
WANTS_TOOL = "the model asked for a tool"

CACHE_FIELDS = ("cache_creation_input_tokens", "cache_read_input_tokens")

_ABOUT_SCHEMA = re.compile(
    rb"response.format|output.(?:config|format)|json.schema|structured.output|response.?schema",
    re.IGNORECASE,
)
_ABOUT_LENGTH = re.compile(rb"max_(?:completion_)?tokens|context (?:length|window)", re.IGNORECASE)
# Reasoning counts against the limit, so the usual one is roomy. A small server may refuse it.
USUAL_TOKENS, FEW_TOKENS = 16_384, 2048


class Settings(NamedTuple):
    """What to ask of a model. `open_model` documents the fields."""

    name: str
    max_tokens: int | None
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None
    structured_output: bool
    temperature: float | None
    effort: str | None


class HttpModel(Adapter):
    """Retries, deadlines and errors. A subclass supplies the request and response formats."""

    official_host: ClassVar[str]
    route: ClassVar[str]
    key_variable: ClassVar[str]

    def __init__(self, settings: Settings, base_url: str | None) -> None:
        self._settings = settings
        self._endpoint = find_endpoint(base_url, self.official_host, self.route)
        key = self._key()
        if key and self._endpoint.url.scheme == "http":  # a proxy could read the key
            self._endpoint = self._endpoint._replace(proxy=None)
        self._has_key = key is not None
        self._mask = KeyMask()
        self._transport = Transport(self._endpoint, self._headers(key))
        self._rejected_schema: dict[str, Any] | None = None

    def _key(self) -> str | None:
        """Return the key that belongs to this endpoint. A provider's goes to no other host."""
        if self._endpoint.official:
            if key := read_key(self.key_variable):
                return key
            raise ModelError(
                f"{self.key_variable} is not set; set it, or give the base URL of your own server"
            )
        if self._endpoint.is_at_azure and (key := read_key(AZURE_KEY)):
            return key
        return read_key(SERVER_KEY)

    @abstractmethod
    def _headers(self, key: str | None) -> dict[str, str]:
        """The provider's own headers."""

    @abstractmethod
    def _body(self, request: ModelRequest, settings: Settings) -> dict[str, Any]:
        """The request in the provider's format."""

    @abstractmethod
    def _read(self, document: dict[str, Any]) -> ModelReply | None:
        """The reply in a response, or None if the response has the wrong shape."""

    def complete(self, request: ModelRequest) -> ModelReply:
        deadline = time.monotonic() + request.timeout
        plain = request._replace(schema=None)
        if not self._settings.structured_output or request.schema == self._rejected_schema:
            request = plain
        settings, schema = self._settings, request.schema
        while True:  # each change can be made only once
            outcome = self._send(request, settings, deadline)
            if request.schema is not None and _rejects_schema(outcome):
                request = plain
            elif mended := self._mended(settings, outcome):
                settings = mended
            else:
                break
        # Only success shows that what was changed was at fault.
        if isinstance(outcome, Response) and outcome.status == 200:
            # A lowered limit is not kept: it may have been this prompt that left no room.
            self._settings = settings._replace(max_tokens=self._settings.max_tokens)
            if request.schema != schema:
                self._rejected_schema = schema
        if outcome is TIMED_OUT:
            raise self._error(f"timed out after {request.timeout:.3g} s")
        if isinstance(outcome, NoResponse):
            raise self._error(outcome.problem)
        reply = self._interpret(outcome)
        fault = reply.fault or (None if reply.text.strip() else "the reply is empty")
        if fault == CUT_OFF:
            limit = settings.max_tokens or USUAL_TOKENS
            fault += f" of {limit:,}; raise the setting `max_tokens`, or lower `effort`"
        text = self._mask.hide(reply.text.encode(errors="replace").decode())  # lone surrogates
        # Some servers drop what their context cannot hold, and only their count shows it.
        is_own_server = not (self._endpoint.official or self._endpoint.is_at_azure)
        is_cut = was_cut(request, reply.input_tokens, is_own_server)
        return reply._replace(text=text, fault=fault and self._mask.quote(fault), prompt_cut=is_cut)

    def close(self) -> None:
        self._transport.close()

    def __repr__(self) -> str:
        return self._mask.hide(f"<{type(self).__name__} {self._settings.name} at {self._endpoint}>")

    def _mended(self, settings: Settings, outcome: Response | NoResponse) -> Settings | None:
        """Return other settings to try, if the server refused one that the user did not choose."""
        if not isinstance(outcome, Response) or outcome.status not in (400, 422):
            return None
        asks_for_newer = re.search(rb"(?i)unsupported|not supported|instead", outcome.body) and (
            re.search(rb"max_(?:completion_)?tokens", outcome.body)
        )
        if settings.token_limit_field is None and asks_for_newer:
            return settings._replace(token_limit_field="max_completion_tokens")
        if settings.max_tokens is None and _ABOUT_LENGTH.search(outcome.body):
            return settings._replace(max_tokens=FEW_TOKENS)
        return None

    def _send(
        self, request: ModelRequest, settings: Settings, deadline: float
    ) -> Response | NoResponse:
        body = json.dumps(self._body(request, settings)).encode()
        retries = 0
        while True:
            outcome = self._transport.post(body, deadline)
            pause = pause_before_retry(outcome, retries)
            if pause is None or time.monotonic() + pause >= deadline:
                return outcome
            time.sleep(pause)
            retries += 1

    def _interpret(self, response: Response) -> ModelReply:
        status, document = response.status, _parse(response.body)
        if 300 <= status < 400:
            raise self._error(f"answered HTTP {status}, a redirect, which is never followed")
        match document:
            case {"error": {"code": "content_filter"}} if status == 400:  # Azure, on a prompt
                return ModelReply("", fault=FILTERED)
        if status != 200:
            problem = f"answered HTTP {status}"
            if status in (401, 403) and not self._has_key:
                problem = f"was sent no key (set {SERVER_KEY} to send one), and {problem}"
            raise self._error(problem, _complaint(document, response.body))
        if document.get("error"):
            raise self._error("answered with an error", _complaint(document, response.body))
        reply = self._read(document)
        if reply is None:  # not quoted, since it may hold reasoning or the content under review
            raise self._error(f"sent a malformed response to `{self.route}`")
        return reply

    def _error(self, problem: str, detail: str = "") -> ModelError:
        message = f"the model server at {self._endpoint} {problem}"
        return ModelError(self._mask.quote(f"{message}: {detail}" if detail else message))


def stop_fault(reason: object, faults: dict[str, str | None]) -> str | None:
    """Look up a stop reason. One that is not listed is a fault too."""
    if not isinstance(reason, str):
        return "the reply has no stop reason"
    return faults.get(reason, f"the reply stopped for an unknown reason, `{reason}`")


def text_of(blocks: list[Any]) -> str | None:
    """Join the text blocks, leaving out thinking and tool use. None if a block is malformed."""
    if not all(isinstance(block, dict) for block in blocks):
        return None
    texts = [block.get("text") for block in blocks if block.get("type") == "text"]
    return "".join(texts) if all(isinstance(text, str) for text in texts) else None


def count_tokens(usage: object, *fields: str) -> int:
    """Add up fields of a response's `usage`. Some servers leave it out, or fill it with nulls."""
    counts = map(usage.get, fields) if isinstance(usage, dict) else ()
    return sum(count for count in counts if type(count) is int and 0 < count < 2**32)


def _rejects_schema(outcome: Response | NoResponse) -> bool:
    return (
        isinstance(outcome, Response)
        and outcome.status in (400, 422, 500, 501)
        and _ABOUT_SCHEMA.search(outcome.body) is not None
    )


def _parse(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _complaint(document: dict[str, Any], body: bytes) -> str:
    match document:
        case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)}:
            return text
    return body.decode(errors="replace")
