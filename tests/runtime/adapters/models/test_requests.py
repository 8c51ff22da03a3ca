import pytest

from model_servers import ANSWERS, VERDICT, anthropic_answer, error_answer, openai_answer
from playbook_runtime.adapters.models.openai import OpenAIModel
from playbook_runtime.errors import ModelError
from playbook_runtime.protocols import Message, ModelReply, ModelRequest

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
REQUEST = ModelRequest("policy", (Message("user", "case"),), SCHEMA)
SCHEMA_FIELD = {"openai": "response_format", "anthropic": "output_config"}


def test_openai_request(serve, monkeypatch):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", "sk-test-12345")
    model, server = serve("openai", openai_answer(), name="llama3:8b")
    assert model.complete(REQUEST) == ModelReply(VERDICT, 9000, 35)
    [sent] = server.requests
    assert sent.path == "/v1/chat/completions"
    assert sent.headers["authorization"] == "Bearer sk-test-12345"
    assert sent.body == {
        "model": "llama3:8b",
        "messages": [{"role": "system", "content": "policy"}, {"role": "user", "content": "case"}],
        "max_tokens": 16_384,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": SCHEMA},
        },
    }


def test_anthropic_request(serve, monkeypatch):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", "sk-test-12345")
    model, server = serve("anthropic", anthropic_answer())
    assert model.complete(REQUEST) == ModelReply(VERDICT, 9000, 35)
    [sent] = server.requests
    assert sent.path == "/v1/messages"
    assert sent.headers["x-api-key"] == "sk-test-12345"
    assert sent.headers["authorization"] == "Bearer sk-test-12345"
    assert sent.headers["anthropic-version"] == "2026-10-21"
    assert sent.body == {
        "model": "m",
        "system": "policy",
        "messages": [{"role": "user", "content": "case"}],
        "max_tokens": 16_384,
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_anthropic_is_sent_no_blank_turn(serve):
    model, server = serve("anthropic", anthropic_answer())
    turns = (Message("user", "case"), Message("assistant", "\n"), Message("user", "again"))
    model.complete(ModelRequest("policy", turns))
    assert all(turn["content"].strip() for turn in server.requests[0].body["messages"])


def test_openai_itself_is_asked_not_to_store(serve, monkeypatch):
    monkeypatch.setattr(OpenAIModel, "official_host", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-12345")
    model, server = serve("openai", openai_answer())
    model.complete(REQUEST)
    body = server.requests[0].body
    assert (body["store"], body["max_completion_tokens"]) == (False, 16_384)
    assert "max_tokens" not in body


def test_settings(serve, provider):
    settings = {"max_tokens": 7, "structured_output": False}
    model, server = serve(provider, ANSWERS[provider](), **settings)
    model.complete(REQUEST)
    [sent] = server.requests
    assert sent.body["max_tokens"] == 7
    assert SCHEMA_FIELD[provider] not in sent.body
    assert not {"authorization", "x-api-key"} & sent.headers.keys()


def test_token_limit_field(serve):
    model, server = serve("openai", openai_answer(), token_limit_field="max_completion_tokens")
    model.complete(REQUEST)
    assert [key for key in server.requests[0].body if "tokens" in key] == ["max_completion_tokens"]


@pytest.mark.parametrize(
    ("given", "path"),
    [
        *((each, "/v1/chat/completions") for each in ("/", "/v1", "/v1/", "/v1/chat/completions")),
        ("/gateway/chat/completions", "/gateway/chat/completions"),
        ("/gateway", "/gateway/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/a%2Fb/v1?api-version=2", "/a%2Fb/v1/chat/completions?api-version=2"),
    ],
)
def test_base_urls(serve, given, path):
    model, server = serve("openai", openai_answer(), path=given)
    model.complete(REQUEST)
    assert server.requests[0].path == path


def test_a_rejected_schema_is_dropped_and_stays_dropped(serve, provider):
    field = SCHEMA_FIELD[provider]
    model, server = serve(provider, error_answer(400, f"no {field}"), ANSWERS[provider]())
    assert model.complete(REQUEST).text == model.complete(REQUEST).text == VERDICT
    assert [field in sent.body for sent in server.requests] == [True, False, False]


def test_a_schema_that_was_not_at_fault_is_kept(serve, provider):
    field = SCHEMA_FIELD[provider]
    model, server = serve(provider, error_answer(400, f"bad request, which had {field}"))
    for _ in range(2):
        with pytest.raises(ModelError, match="HTTP 400"):
            model.complete(REQUEST)
    assert [field in sent.body for sent in server.requests] == [True, False, True, False]


THINKING = {"type": "thinking", "thinking": "hmm", "text": "hmm"}


@pytest.mark.parametrize(
    ("provider", "answer", "text"),
    [
        ("openai", openai_answer("a", reasoning="hmm", reasoning_content="hmm"), "a"),
        ("openai", openai_answer(None, reasoning_content=VERDICT), ""),
        ("openai", openai_answer([THINKING, {"type": "text", "text": "a"}]), "a"),
        ("anthropic", anthropic_answer([THINKING, *[{"type": "text", "text": "a"}] * 2]), "aa"),
        ("anthropic", anthropic_answer([THINKING]), ""),
    ],
)
def test_reasoning_is_never_text(serve, provider, answer, text):
    assert serve(provider, answer)[0].complete(REQUEST).text == text


@pytest.mark.parametrize("usage", [None, [], {"prompt_tokens": "9", "completion_tokens": -1}])
def test_odd_usage_counts_as_none(serve, usage):
    answer = openai_answer()
    answer.body["usage"] = usage
    assert serve("openai", answer)[0].complete(REQUEST) == ModelReply(VERDICT)
