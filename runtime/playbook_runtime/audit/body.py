"""The JSON body of a record: the result, and all else that a replay needs."""

import json
from datetime import datetime
from typing import Any

from playbook_runtime.audit.exact import exact_values, restore_evidence, restore_inputs
from playbook_runtime.audit.markers import erased_by, is_whole
from playbook_runtime.audit.masking import hides_anything, mask_body, mask_inputs
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError, ErasedError, shorten
from playbook_runtime.numbers import has_more_digits
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import Exchange, Message, ModelReply, ModelRequest
from playbook_runtime.run.case import Case
from playbook_runtime.run.confidence import Confidence
from playbook_runtime.run.result import Result
from playbook_runtime.values import to_exact_json, to_json

BODY_VERSION = 1

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=to_json
).encode


def write_body(result: Result, case: Case, model: dict[str, Any] | None, **marks: Any) -> str:
    """Return the body for a finished run. `model` says how the model, if any, was set up."""
    exact = exact_values(case.plan, result.evidence)
    body = {
        "version": BODY_VERSION,
        # The encoder is much faster than `to_dict`, and agrees with it on all but exact values.
        "result": result.to_dict() if exact else result.fields(),
        "exact_values": exact,
        "model": model,
        "exchanges": [_write_exchange(exchange) for exchange in result.exchanges],
        "unserved_queries": [query for query, served in case.served.items() if not served],
        "late_checks": case.late_checks,
        **marks,
    }
    # A list of objects is a query too, so `exact` has any long number of its rows.
    if any(map(has_more_digits, case.inputs.values())) or any(x[0] in case.inputs for x in exact):
        body["exact_inputs"] = to_exact_json(case.inputs)
    if hides_anything(case.plan):
        body = mask_body(to_json(body), case.plan)
    return encode_body(body)


def encode_body(body: dict[str, Any]) -> str:
    """Return a body as the text that is stored."""
    try:
        text = _encode(body)
    except ValueError:  # a number that is not finite
        text = _encode(to_json(body))
    # No database takes a lone surrogate, and Python's escape for one is also JSON's.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def read_body(record: AuditRecord) -> dict[str, Any]:
    """Return a record's body, or raise AuditError if it is not to be trusted."""
    name = f"the record of session {shorten(record.session_id)}"
    if not is_whole(record):
        if (erasure := erased_by(record)) is not None:
            raise ErasedError(
                f"that session was erased (record {erasure} says why), and its id cannot be "
                "used again"
            )
        raise AuditError(f"{name} does not match its hash; run `playbookc audit verify`")
    try:
        body: dict[str, Any] = json.loads(record.body)
        if body["version"] > BODY_VERSION:
            raise AuditError(f"{name} is newer than this release reads; upgrade playbookc")
        if not isinstance(body["result"], dict):
            raise TypeError
    except (ValueError, LookupError, TypeError, RecursionError):
        raise AuditError(f"{name} does not hold a session") from None
    return body


def inputs_of(body: dict[str, Any]) -> dict[str, Any]:
    """Return a session's inputs in JSON form, with every digit. What was never stored is null."""
    return mask_inputs(_stored_inputs(body), body.get("not_stored", ()), None)


def has_inputs(body: dict[str, Any], inputs: dict[str, Any]) -> bool:
    """Say whether a session had these inputs, as far as is known.

    Of a value that is never stored, all that is known is that there was one. Even a hash of it
    would let a reader of the store test a guess.
    """
    stored = _stored_inputs(body)
    given = mask_inputs(to_exact_json(inputs), body.get("not_stored", ()))
    return all(stored[name] == value for name, value in given.items())


def _stored_inputs(body: dict[str, Any]) -> dict[str, Any]:
    return dict(body.get("exact_inputs", body["result"]["inputs"]))


def restore_result(body: dict[str, Any], plan: Plan) -> Result:
    """Return the result that a body was written from."""
    data = body["result"]
    typed = {
        "ran_at": datetime.fromisoformat(data["ran_at"]),
        "inputs": restore_inputs(plan.inputs, _stored_inputs(body)),
        "confidence": Confidence(**data["confidence"]),
        "evidence": restore_evidence(plan, data["evidence"], body["exact_values"]),
        "exchanges": tuple(_read_exchange(each, plan) for each in body["exchanges"]),
    }
    return Result(**data | typed)


def _write_exchange(exchange: Exchange) -> dict[str, Any]:
    # The system prompt is the same for every case, and is in the bundle.
    request, reply, error = exchange
    return {
        "messages": [message._asdict() for message in request.messages],
        "schema": request.schema,
        "timeout": request.timeout,
        "reply": None if reply is None else reply.to_dict(),
        "error": error,
    }


def _read_exchange(data: dict[str, Any], plan: Plan) -> Exchange:
    messages = tuple(Message(**each) for each in data["messages"])
    request = ModelRequest(plan.prompt.system, messages, data["schema"], float(data["timeout"]))
    return Exchange(request, data["reply"] and ModelReply(**data["reply"]), data["error"])
