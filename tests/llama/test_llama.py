"""A real llama.cpp server. Its tiny model tests plumbing, and says nothing about accuracy."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from playbook_runtime import RecordedEvidence, Runner
from playbook_runtime.adapters.models.opening import open_model
from playbook_runtime.errors import ModelError
from playbook_runtime.protocols import Message, ModelRequest
from projects import compile_project

FOLDER = os.environ.get("PLAYBOOKC_LLAMA")
CONTEXT = 4096

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FOLDER, reason="opt-in: run `make test-llama`"),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [Path(FOLDER, "server/bin/llama-server"), "--model", Path(FOLDER, "model.gguf")]
    command += f"--host 127.0.0.1 --port {port} -t 1 -c {CONTEXT} -np 1 --seed 1 --offline".split()
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(address):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield address
        finally:
            server.kill()


def is_ready(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/health", trust_env=False).status_code == 200
    return False


def ask(url, text, provider="openai", **settings):
    settings = settings | ({"temperature": 0} if provider == "openai" else {})
    with open_model(f"{provider}:smol", base_url=url, **settings) as model:
        return model.complete(ModelRequest("Answer briefly.", (Message("user", text),)))


def decide(url, folder, **settings):
    login = {"country": "FR", "failed": 2, "ip": "x", "risk": 0.5, "vpn": False, "seen": None}
    evidence = RecordedEvidence({"logins": [login], "account": [], "reports": []})
    with open_model("openai:smol", base_url=url, temperature=0, **settings) as model:
        runner = Runner(compile_project(folder), evidence, model=model, model_timeout=300)
        return runner.run({"account_id": "a1"}).to_dict()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_reply_with_its_usage(url, provider):
    reply = ask(url, "What is the capital of France?", provider, max_tokens=100)
    assert "Paris" in reply.text  # shows that the weights were converted correctly
    assert reply.fault is None
    assert reply.input_tokens > 0 and reply.output_tokens > 0


def test_a_prompt_longer_than_the_context(url):
    with pytest.raises(ModelError, match=r"HTTP 400.*context"):
        ask(url, "word " * 2 * CONTEXT)


def test_a_playbook_gets_a_verdict(url, tmp_path):
    result = decide(url, tmp_path, max_tokens=512)
    assert result["decided_by"] == "model", result
    assert result["confidence"]["score"] <= result["confidence"]["c_ground"]


def test_a_reply_that_is_cut_off_goes_to_review(url, tmp_path):
    result = decide(url, tmp_path, max_tokens=5)
    assert (result["route"], result["verdict"]) == ("review", None)
    assert "no_verdict" in result["review_reasons"]
