"""Reads a request's body within its limits, and names the field that is wrong."""

import asyncio
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from playbook_compiler.diagnostics import listed
from playbook_runtime.errors import shorten
from playbookc.inputs.events import MAX_BYTES, REPEATED, BadJsonError, parse_case
from playbookc.operate.service.answers import RefusalError

BODY_SECONDS = 10
_TOO_LARGE = "the body is over the limit of 1 MiB"

_Body = TypeVar("_Body", bound=BaseModel)


async def read_body(request: Request, model: type[_Body]) -> _Body:
    """Return the body as `model`, or raise RefusalError."""
    return parse_body(await receive_body(request), model)


def parse_body(body: bytearray, model: type[_Body]) -> _Body:
    """Return a body that has arrived as `model`, or raise RefusalError."""
    try:
        data = parse_case(body)
    except BadJsonError as error:
        # Within `inputs` and its like, the field is the caller's own key.
        field = error.path[:2][-1][:200] if error.path and error.problem != REPEATED else "body"
        raise RefusalError("bad_input", error.about("the body"), field) from None
    if not isinstance(data, dict):
        raise RefusalError("bad_input", "the body should be a JSON object", "body")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
    problem = {
        "missing": "is required",
        "extra_forbidden": f"is unknown; use {listed(model.model_fields, 'or')}",
        "dict_type": "should be an object",
        "literal_error": f"should be {first.get('ctx', {}).get('expected')}".replace("'", "`"),
        "bool_type": "should be true or false",
        "int_type": "should be a whole number",
        "string_type": "should be text",
        "string_too_short": "should not be empty",
        "string_unicode": "is not valid Unicode text",
    }.get(first["type"], "is not valid")
    field = str(first["loc"][0]) if first["loc"] else "body"
    if field == "now" and first["type"] == "string_type":
        problem = "should be a time as text, like 2026-01-31T09:30:00Z"
    is_bare = "event" in model.model_fields and data.keys().isdisjoint(("event", "inputs"))
    if is_bare and first["type"] == "extra_forbidden":
        problem += '; to send an event as it came, wrap it as `{"event": ...}`'
    raise bad_field(field, problem)


async def read_form(request: Request) -> dict[str, str]:
    """Return the fields of a form, or raise RefusalError."""
    try:
        text = (await receive_body(request)).decode()
        return dict(parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=20))
    except ValueError:
        raise RefusalError("bad_input", "the form cannot be read", "body") from None


def bad_field(field: str, problem: str) -> RefusalError:
    """Refuse one field, whose name may be anything that a caller sent."""
    return RefusalError("bad_input", f"{shorten(field)} {problem}", field[:200])


async def receive_body(request: Request) -> bytearray:
    """Return the body's bytes, or raise RefusalError."""
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise RefusalError("too_large", _TOO_LARGE)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise RefusalError("too_large", _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise RefusalError("slow_body", f"the body did not arrive in {BODY_SECONDS} s") from None
    return body
