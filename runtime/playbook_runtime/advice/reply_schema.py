"""The shape of a reply, for providers that can enforce one.

It keeps to what they all accept: flat, every property required, and no bounds.
"""

from collections.abc import Sequence
from typing import Any

from playbook_runtime.plan import Offer, Plan

_TEXTS = {"type": "array", "items": {"type": "string"}}
_FIELDS: dict[str, Any] = {
    "rationale": {"type": "string"},
    "confidence_score": {"type": "integer", "enum": [1, 2, 3, 4, 5]},
    "u_llm": {"type": "number"},
    "supporting_evidence": _TEXTS,
    "contradicting_evidence": _TEXTS,
    "critical_evidence_missing": {"type": "boolean"},
    "has_contradictory_signals": {"type": "boolean"},
    "is_edge_case": {"type": "boolean"},
}


def reply_schema(plan: Plan, offers: Sequence[Offer]) -> dict[str, Any] | None:
    """Return the schema, or None if the playbook's contract asks for more than it can say."""
    own = plan.contract.schema or {}
    asked = {*plan.contract.required_fields, *own.get("required", ()), *own.get("properties", ())}
    label = {"type": "string", "enum": [label.id for label in plan.labels]}
    properties = {"verdict": {"anyOf": [label, {"type": "null"}]}, **_FIELDS}
    if "queries_executed" in asked:
        properties["queries_executed"] = _TEXTS
    if asked - properties.keys() or own.get("additionalProperties", True) is not True:
        return None
    if own.keys() & {"$ref", "allOf", "anyOf", "oneOf", "if"}:
        return None
    if offers:
        ids = {"type": "string", "enum": [offer.query for offer in offers]}
        properties["request_evidence"] = {"type": "array", "items": ids}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
