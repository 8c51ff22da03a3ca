"""Anthropic's Messages format."""

from typing import Any

from playbook_runtime.adapters.models import http
from playbook_runtime.adapters.models.keys import ANTHROPIC_KEY
from playbook_runtime.protocols import ModelReply, ModelRequest

_API_VERSION = "2026-10-21"
_FAULTS = {
    "end_turn": None,
    "max_tokens": http.CUT_OFF,
    "refusal": http.REFUSED,
    "tool_use": http.WANTS_TOOL,
    "model_context_window_exceeded": "the reply was cut off at the end of the context window",
    "stop_sequence": "the reply was cut off at a stop sequence",
    "pause_turn": "the model paused before finishing",
    "schema_enforcement_failed": "the provider could not hold the reply to the schema",
}


class AnthropicModel(http.HttpModel):
    """A model at Anthropic, or behind a compatible gateway."""

    official_host = "api.anthropic.com"
    route = "/messages"
    key_variable = ANTHROPIC_KEY

    def _headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": _API_VERSION}
        if key:
            headers["authorization"] = f"Bearer {key}"  # as Anthropic's own SDK sends it
        if key and not self._endpoint.official:
            headers["x-api-key"] = key  # which older gateways know
        return headers

    def _body(self, request: ModelRequest, settings: http.Settings) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": settings.name,
            "max_tokens": settings.max_tokens or http.USUAL_TOKENS,
            # A blank turn, such as an earlier empty reply, would get the request rejected.
            "messages": [
                {"role": role, "content": content if content.strip() else "(empty)"}
                for role, content in request.messages
            ],
        }
        if request.system:
            body["system"] = request.system
        config: dict[str, Any] = {} if settings.effort is None else {"effort": settings.effort}
        if request.schema is not None:
            config["format"] = {"type": "json_schema", "schema": request.schema}
        return body | ({"output_config": config} if config else {})

    def _read(self, document: dict[str, Any]) -> ModelReply | None:
        blocks = document.get("content")
        text = http.text_of(blocks) if isinstance(blocks, list) else None
        if text is None or not isinstance(blocks, list):
            return None
        fault = http.stop_fault(document.get("stop_reason"), _FAULTS)
        if any(block.get("type") == "tool_use" for block in blocks):  # some still say `end_turn`
            fault = fault or http.WANTS_TOOL
        return ModelReply(
            text,
            http.count_tokens(document.get("usage"), "input_tokens", *http.CACHE_FIELDS),
            http.count_tokens(document.get("usage"), "output_tokens"),
            fault,
        )
