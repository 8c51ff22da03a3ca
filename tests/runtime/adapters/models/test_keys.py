import logging
import shlex
import sys

import pytest

from model_servers import ANSWERS, VERDICT, Answer, ModelServer, error_answer
from playbook_runtime.adapters.models import endpoint, http
from playbook_runtime.adapters.models.opening import open_model
from playbook_runtime.errors import ModelError
from playbook_runtime.protocols import Message, ModelRequest

REQUEST = ModelRequest("policy", (Message("user", "case"),))
KEY = "sk-hunter2/hunter2"


@pytest.fixture(autouse=True)
def _keys_that_are_never_logged(monkeypatch, caplog):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", KEY + "\r\n")
    caplog.set_level(logging.DEBUG)
    yield
    assert not [each for each in caplog.get_records("call") if "hunter" in each.getMessage()]


def assert_hidden(error):
    assert "hunter" not in repr(error)
    assert error.__cause__ is None
    assert error.__context__ is None


@pytest.mark.parametrize(
    "answer",
    [
        error_answer(401, f"bad key {KEY}", {"x-echo": KEY}),
        error_answer(200, f"bad key {KEY}"),
        Answer(rb'{"detail": "sk-hunter2\/hunter2 or sk-hunter2%2Fhunter2"}', 403),
        Answer(KEY.encode() * 500, 500),
        Answer(raw=f"{KEY}\r\n\r\n".encode()),
        Answer(raw=f"HTTP/1.1 401 {KEY}\r\n\r\n".encode()),
    ],
)
def test_an_error_that_echoes_the_key(serve, provider, answer):
    model, server = serve(provider, answer)
    with pytest.raises(ModelError) as caught:
        model.complete(REQUEST)
    assert_hidden(caught.value)
    assert any(value.endswith(KEY) for value in server.requests[0].headers.values())


def test_a_reply_that_echoes_the_key(serve, provider):
    model, _ = serve(provider, ANSWERS[provider](f"it is {KEY}", stop=KEY))
    reply = model.complete(REQUEST)
    assert reply.text == "it is ***"
    assert "hunter" not in repr((reply, model))


def test_a_program_that_prints_the_key(monkeypatch):
    monkeypatch.setenv("AGENT_KEY", KEY)
    script = "import os, sys; key = os.environ['AGENT_KEY']; "
    with open_model("command:" + shlex.join([sys.executable, "-c", script + "print(key)"])) as m:
        assert m.complete(REQUEST).text.strip() == "***"
    model = open_model("command:" + shlex.join([sys.executable, "-c", script + "sys.exit(key)"]))
    with model, pytest.raises(ModelError) as caught:
        model.complete(REQUEST)
    assert_hidden(caught.value)


@pytest.mark.parametrize("key", ["sk-hunter2\nhunter2", "sk-hunter2é"])
def test_a_key_that_cannot_be_sent(monkeypatch, key):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", key)
    with ModelServer() as server, pytest.raises(ModelError, match="MODEL_KEY holds") as caught:
        open_model("openai:m", base_url=server.url)
    assert_hidden(caught.value)


def test_a_placeholder_key_leaves_replies_alone(serve, monkeypatch):
    monkeypatch.setenv("PLAYBOOKC_MODEL_KEY", "e")
    assert serve("openai", ANSWERS["openai"]())[0].complete(REQUEST).text == VERDICT


@pytest.mark.parametrize(
    ("spec", "base_url", "sent"),
    [
        ("openai:m", None, "for-openai"),
        ("openai:m", "https://eu.api.openai.com/v1", "for-openai"),
        ("anthropic:m", None, "for-anthropic"),
        ("openai:m", "https://team.openai.azure.com/openai/deployments/d", "for-azure"),
        ("openai:m", "https://team.services.ai.azure.com/openai/v1", "for-azure"),
        ("openai:m", "http://team.openai.azure.com/openai/deployments/d", KEY),
        ("openai:m", "https://gateway.example/openai/deployments/d", KEY),
        ("openai:m", "https://team.openai.azure.com.example", KEY),
        ("openai:m", "https://api.openai.com.example", KEY),
        ("openai:m", "https://gateway.example/api.openai.com", KEY),
        ("openai:m", "https://api.anthropic.com", KEY),
        ("anthropic:m", "http://localhost:8080", KEY),
    ],
)
def test_each_host_gets_only_its_own_key(monkeypatch, spec, base_url, sent):
    for name in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"for-{name.split('_')[0].lower()}")
    given = {}
    # With no transport, nothing can connect.
    monkeypatch.setattr(http, "Transport", lambda _, headers: given.update(headers))
    open_model(spec, base_url=base_url)
    given.pop("anthropic-version", None)
    assert {value.removeprefix("Bearer ") for value in given.values()} == {sent}


def test_a_server_that_wanted_the_providers_key_is_sent_none(serve, provider, monkeypatch):
    monkeypatch.delenv("PLAYBOOKC_MODEL_KEY")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    model, server = serve(provider, error_answer(401, "who are you?"))
    with pytest.raises(ModelError, match=r"set PLAYBOOKC_MODEL_KEY.*who are you"):
        model.complete(REQUEST)
    assert "hunter" not in str(server.requests)


def test_a_key_never_passes_a_proxy_in_the_clear(serve, monkeypatch):
    monkeypatch.setattr(endpoint, "_is_loopback", lambda _: False)
    with ModelServer(error_answer(502)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert serve("openai", ANSWERS["openai"]())[0].complete(REQUEST).text == VERDICT
        assert not proxy.requests


def test_a_program_gets_none_of_our_secrets(monkeypatch):
    names = (
        "PLAYBOOKC_DATABASE PLAYBOOKC_AUDIT PLAYBOOKC_SOURCES_WAREHOUSE PLAYBOOKC_TOKEN PGPASSWORD "
        "PGPASSFILE MYSQL_PWD CLICKHOUSE_PASSWORD SNOWFLAKE_PASSWORD PRIVATE_KEY_PASSPHRASE "
        "OPENAI_API_KEY ANTHROPIC_API_KEY AZURE_OPENAI_API_KEY OTEL_EXPORTER_OTLP_HEADERS"
    )
    ours = dict.fromkeys(names.split(), "secret")
    ours |= {"OWNER": "postgresql://u:p/w@db/a", "DB": "postgres://db/a?password=x"}
    ours |= {"MY_SPARK": "sc://h:443/;token=abc", "DSN": "host=db password=x"}
    its_own = {"AGENT_KEY": "k", "A_PROXY": "http://u:p@proxy", "TOOLS": "/a:/b:/opt/node@20"}
    for name, value in (ours | its_own).items():
        monkeypatch.setenv(name, value)
    with open_model("command:env") as model:
        names = {line.partition("=")[0] for line in model.complete(REQUEST).text.splitlines()}
    assert names.isdisjoint([*ours, "PLAYBOOKC_MODEL_KEY"]) and names >= {*its_own, "PATH"}
    with open_model("command:false") as model, pytest.raises(ModelError, match="not given OPENAI"):
        model.complete(REQUEST)
