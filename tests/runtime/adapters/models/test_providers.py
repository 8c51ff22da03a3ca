"""What providers' own docs and SDKs say, played by loopback servers."""

import ssl

import pytest

from model_servers import ANSWERS, VERDICT, Answer, error_answer, openai_answer
from playbook_runtime import ModelError, open_model
from playbook_runtime.protocols import Message, ModelRequest

REQUEST = ModelRequest("policy", (Message("user", "case"),), {"type": "object"})


def test_effort_and_a_reply_that_is_cut_off(serve, provider):
    stop = {"openai": "length", "anthropic": "max_tokens"}[provider]
    model, server = serve(provider, ANSWERS[provider]("{", stop), effort="low")
    assert "16,384; raise the setting `max_tokens`" in model.complete(REQUEST).fault
    body = server.requests[0].body
    assert (body.get("reasoning_effort") or body["output_config"]["effort"]) == "low"


@pytest.mark.parametrize(("chosen", "sent"), [(None, [16_384, 2048, 16_384]), (9000, [9000])])
def test_a_refused_limit_is_lowered_for_that_call_unless_it_was_chosen(serve, chosen, sent):
    refusal = error_answer(400, "This model's maximum context length is 8192 tokens.")
    model, server = serve("openai", refusal, openai_answer(), max_tokens=chosen)
    if chosen:
        with pytest.raises(ModelError):
            model.complete(REQUEST)
    else:
        assert model.complete(REQUEST).text == model.complete(REQUEST).text == VERDICT
    assert [each.body["max_tokens"] for each in server.requests] == sent


def test_the_newer_field_is_tried_once_and_remembered(serve):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    model, server = serve("openai", error_answer(400, message), openai_answer())
    assert model.complete(REQUEST).text == model.complete(REQUEST).text == VERDICT
    assert [x.body.get("max_completion_tokens") for x in server.requests] == [None, 16_384, 16_384]


@pytest.mark.parametrize("route", ["", "/chat/completions"])
def test_azure(serve, monkeypatch, route):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", "key-12345678")
    model, server = serve(
        "openai", openai_answer(), path=f"/openai/deployments/d{route}?api-version=1"
    )
    model.complete(REQUEST)
    [(path, headers, *_)] = server.requests
    assert path == "/openai/deployments/d/chat/completions?api-version=1"
    assert (headers["api-key"], headers.get("authorization")) == ("key-12345678", None)


def test_other_finish_reasons(serve):
    assert serve("openai", openai_answer(stop="eos"))[0].complete(REQUEST).fault is None
    failed = openai_answer(stop="error")
    failed.body["choices"][0]["error"] = {"code": 502, "message": "the provider hung up"}
    with pytest.raises(ModelError, match="the provider hung up"):
        serve("openai", failed)[0].complete(REQUEST)


@pytest.mark.parametrize("error", [{"code": 502}, "code 502"])
def test_an_error_of_any_shape_outweighs_a_normal_stop(serve, error):
    answer = openai_answer()
    answer.body["choices"][0]["error"] = error
    with pytest.raises(ModelError, match="502"):
        serve("openai", answer)[0].complete(REQUEST)


def test_a_normal_stop_does_not_hide_a_tool_call_or_a_cut(serve):
    cut, tool = openai_answer(), ANSWERS["anthropic"]()
    cut.body["choices"][0]["native_finish_reason"] = "MAX_TOKENS"
    tool.body["content"].append({"type": "tool_use", "name": "search", "input": {}})
    older = openai_answer(function_call={"name": "search"})
    assert "max_tokens" in serve("openai", cut)[0].complete(REQUEST).fault
    assert "tool" in serve("anthropic", tool)[0].complete(REQUEST).fault
    assert "tool" in serve("openai", older)[0].complete(REQUEST).fault


def test_anthropic_has_no_temperature():
    with pytest.raises(ModelError, match="no `temperature`"):
        open_model("anthropic:m", base_url="http://127.0.0.1:1", temperature=0)


@pytest.mark.parametrize(
    "answer",
    [error_answer(429, code="insufficient_quota"), Answer(b"", 503, {"x-should-retry": "false"})],
)
def test_a_final_error_is_sent_once(serve, answer):
    model, server = serve("openai", answer)
    with pytest.raises(ModelError):
        model.complete(REQUEST)
    assert len(server.requests) == 1


def test_geminis_name_for_the_schema(serve):
    refusal = error_answer(400, "Unknown name at 'generation_config.response_schema'")
    assert serve("openai", refusal, openai_answer())[0].complete(REQUEST).text == VERDICT


def test_the_systems_authorities_are_trusted_unless_others_are_named(monkeypatch):
    loaded = []
    monkeypatch.setattr(
        ssl.SSLContext, "load_default_certs", lambda context: loaded.append(context)
    )
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with open_model("openai:m", base_url="https://127.0.0.1:1") as model:
        assert loaded == [model._transport._tls] and loaded[0].get_ca_certs()
    monkeypatch.setenv("SSL_CERT_DIR", ".")
    open_model("openai:m", base_url="https://127.0.0.1:1").close()
    assert len(loaded) == 1
