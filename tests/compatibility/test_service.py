"""The routes, errors and metrics of a real `playbookc serve`."""

import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest

from commands import NOW
from compatibility.surface import BUNDLE, PROJECT, assert_kept, shape

pytestmark = pytest.mark.slow

RUNS, JOBS = "/v1/playbooks/operations/runs", "/v1/queues/alerts/jobs"
INPUTS = {"account_id": "a1", "probe": "ge"}
RUN = {"inputs": INPUTS, "now": NOW}
JOB = {"org_id": "o", "item_id": "i", "item_type_id": "t", "item_data": INPUTS, "now": NOW}


@contextmanager
def serving(*options, token=""):
    command = [sys.executable, "-m", "playbookc", "serve", BUNDLE, "--db", "data", "--port", "0"]
    with subprocess.Popen(
        [*command, *map(str, options)],
        cwd=PROJECT,
        env=os.environ | {"PLAYBOOKC_TOKEN": token},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Listening on http://127.0.0.1:")
            with httpx.Client(base_url=line.split()[-1], trust_env=False, timeout=60) as client:
                yield client
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving("--audit", tmp_path_factory.mktemp("served") / "audit.db") as client:
        yield client


def assert_error(response, status, code):
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert ("retry-after" in response.headers) == (status == 503)
    assert_kept("service", "error", shape(response.json()))


def test_decisions(client):
    run = client.post(RUNS, json=RUN | {"session_id": "run/1"})
    job = client.post(JOBS, json=JOB | {"session_id": "job"})
    for response in (run, job, client.get("/v1/sessions/run/1")):
        assert (response.status_code, response.json()["hard_rule_triggered"]) == (200, "by_ge")
        assert_kept("json", "run by a rule", shape(response.json()))
    assert client.post(RUNS, json={"inputs": INPUTS}).status_code == 200


def test_health_and_the_list_of_playbooks(client):
    assert client.get("/health").json()["status"] == "ok"
    listing = client.get("/v1/playbooks").json()
    assert_kept("service", "/v1/playbooks", shape(listing))
    assert set(listing["playbooks"][0]["inputs"]["properties"]) == {*INPUTS, "ceiling"}


def test_the_description_of_the_routes(client):
    document = client.get("/openapi.json").json()
    assert document["openapi"].startswith("3.1")
    found = {}
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            entry = {"id": route["operationId"], "statuses": sorted(map(int, route["responses"]))}
            if "requestBody" in route:
                body = route["requestBody"]["content"]["application/json"]["schema"]
                entry |= {"body": list(body["properties"]), "!required": body.get("required", [])}
            found[f"{method.upper()} {path}"] = entry
    assert_kept("service", "/openapi.json", found)


def test_metrics(client):
    client.post(RUNS, json=RUN)
    text = client.get("/metrics").text
    found = {name: {"type": kind} for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", text)}
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        series = found.setdefault(name, {})
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            if value not in series.setdefault(label, []):
                series[label].append(value)
    # The `_created` series are the client library's own.
    found = {name: each for name, each in found.items() if not name.endswith("_created")}
    assert_kept("service", "/metrics", found)


def test_refusals(client):
    assert_error(client.get("/health/none"), 404, "not_found")
    assert_error(client.get("/v1/sessions/none"), 404, "not_found")
    assert_error(client.post("/v1/playbooks/none/runs", json=RUN), 404, "not_found")
    assert_error(client.post("/v1/queues/none/jobs", json=JOB), 404, "not_found")
    assert_error(client.get(RUNS), 405, "method_not_allowed")
    assert_error(client.get("/v1/playbooks", headers={"host": "a.example"}), 403, "forbidden_host")
    assert_error(client.post(RUNS, content="{}"), 415, "not_json")
    assert_error(client.post(RUNS, json={"inputs": {"probe": "x" * 2**20}}), 413, "too_large")
    refused = client.post(RUNS, json={"inputs": {"account_id": "nobody"}})
    assert_error(refused, 422, "bad_input")
    assert refused.json()["error"]["field"] == "account_id"
    client.post(RUNS, json=RUN | {"session_id": "taken"})
    other = {"inputs": {"account_id": "a2"}, "session_id": "taken"}
    assert_error(client.post(RUNS, json=other), 409, "session_conflict")


def test_a_token_and_a_full_server(held_model):
    options, asked, released = held_model
    with serving(*options, "--max-concurrent", 1, token="s3cret") as client:
        assert client.get("/health").status_code == 200
        assert_error(client.get("/v1/playbooks"), 401, "unauthorized")
        client.headers["authorization"] = "Bearer s3cret"
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(client.post, RUNS, json={"inputs": {"account_id": "a2"}})
            assert asked.wait(60)
            refused = client.post(RUNS, json=RUN)
            released.set()
        assert_error(refused, 503, "busy")
        assert slow.result().json()["decided_by"] == "model"


def test_an_audit_store_that_refuses(tmp_path):
    path = tmp_path / "audit.db"
    with serving("--audit", path) as client, closing(sqlite3.connect(path)) as store:
        store.execute(
            "CREATE TRIGGER refuse BEFORE INSERT ON playbook_audit_records "
            "BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
        )
        assert_error(client.post(RUNS, json=RUN), 503, "audit_unavailable")


def test_an_audit_store_that_stays_locked(tmp_path):
    path = tmp_path / "audit.db"
    with serving("--audit", path, "--timeout", 0.5) as client, closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert_error(client.post(RUNS, json=RUN), 503, "timeout")
