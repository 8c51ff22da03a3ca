"""OpenAI's Chat Completions format, which vLLM, Ollama and llama.cpp also speak."""

from typing import Any

from playbook_runtime.adapters.models import http
from playbook_runtime.adapters.models.keys import OPENAI_KEY
from playbook_runtime.protocols import ModelReply, ModelRequest

_FAULTS = {
    "stop": None,
    "eos": None,  # Together's word for it
    "length": http.CUT_OFF,
    "content_filter": http.FILTERED,
    "tool_calls": http.WANTS_TOOL,
    "function_call": http.WANTS_TOOL,
}


class OpenAIModel(http.HttpModel):
    """A model at OpenAI, or on a compatible server."""

    official_host = "api.openai.com"
    route = "/chat/completions"
    key_variable = OPENAI_KEY

    def _headers(self, key: str | None) -> dict[str, str]:
        if key and self._endpoint.is_azure and not key.startswith("eyJ"):  # not an Entra token
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"} if key else {}

    def _body(self, request: ModelRequest, settings: http.Settings) -> dict[str, Any]:
        official = self._endpoint.official
        system = [{"role": "system", "content": request.system}] if request.system else []
        # OpenAI's reasoning models reject the older field, and Ollama ignores the newer one.
        usual_field = "max_completion_tokens" if official else "max_tokens"
        body: dict[str, Any] = {
            "model": settings.name,
            "messages": system + [message._asdict() for message in request.messages],
            settings.token_limit_field or usual_field: settings.max_tokens or http.USUAL_TOKENS,
        }
        if official:
            body["store"] = False
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if settings.effort is not None:
            body["reasoning_effort"] = settings.effort
        if request.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "verdict", "strict": True, "schema": request.schema},
            }
        return body

    def _read(self, document: dict[str, Any]) -> ModelReply | None:
        match document:
            # OpenRouter reports a provider's failure inside a 200.
            case {"choices": [{"error": {"message": str(cause)}}, *_]}:
                raise self._error("answered with an error", cause)
            case {"choices": [{"error": cause}, *_]} if cause:
                raise self._error("answered with an error", str(cause))
            case {"choices": [{"finish_reason": "error"}, *_]}:
                raise self._error("answered with an error, and did not say which")
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                content = message.get("content")
            case {"choices": [{"finish_reason": "content_filter"} as choice, *_]}:
                message, content = {}, None
            case _:
                return None
        text = http.text_of(content) if isinstance(content, list) else content or ""
        if not isinstance(text, str):
            return None
        fault = http.stop_fault(choice.get("finish_reason"), _FAULTS)
        if message.get("refusal") or _has_refusal_part(content):
            fault = http.REFUSED
        elif message.get("tool_calls") or message.get("function_call"):  # some still say `stop`
            fault = fault or http.WANTS_TOOL
        elif str(choice.get("native_finish_reason")).lower() in ("max_tokens", "length"):
            fault = fault or http.CUT_OFF  # OpenRouter passes on the provider's own reason
        usage = document.get("usage")
        output_tokens = http.count_tokens(usage, "completion_tokens")
        return ModelReply(text, _input_tokens(usage), output_tokens, fault)


def _input_tokens(usage: object) -> int:
    """Count the whole prompt, with the part of it that came from a cache."""
    details = usage.get("prompt_tokens_details") if isinstance(usage, dict) else None
    counted = http.count_tokens(usage, "prompt_tokens")
    cached = max(
        http.count_tokens(details, "cached_tokens", "cache_write_tokens"),
        http.count_tokens(usage, "prompt_cache_hit_tokens"),
        http.count_tokens(usage, *http.CACHE_FIELDS),
    )
    # OpenAI's count includes the cached part. A gateway's that is less than that part does not.
    return counted + cached if cached > counted else counted


def _has_refusal_part(content: object) -> bool:
    return isinstance(content, list) and any(part.get("type") == "refusal" for part in content)
