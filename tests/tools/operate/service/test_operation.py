import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from accounts import FILES, PATCH, write_data
from commands import DATA, ROOT, copy_playbooks, eventually, playbookc
from model_servers import VERDICT, ModelServer, openai_answer
from postgres_server import PASSWORD
from projects import write_project

pytestmark = pytest.mark.slow


@pytest.fixture
def held_model():
    """A model that says when it is asked, and answers when it is released."""
    asked, released = threading.Event(), threading.Event()

    def answer(_):
        asked.set()
        released.wait(60)
        return openai_answer(VERDICT.replace("REVIEW", "SPAM"))

    with ModelServer(answer) as model:
        yield ["--model", "openai:m", "--base-url", model.url], asked, released
        released.set()


def test_a_token_guards_all_but_health_and_bundles_are_served(start, tmp_path):
    playbookc("build", copy_playbooks(tmp_path), "-o", tmp_path / "built")
    server = start(path=tmp_path / "built", token="s3cret")
    assert server.get("/health").json() == {"status": "ok"}
    for path in ("/v1/playbooks", "/v1/sessions/a", "/metrics", "/openapi.json", "/none"):
        assert server.get(path).status_code == 401
    for wrong in (b"Bearer", b"Bearer s3cre", b"Bearer s3crets", b"Basic s3cret", b"Bearer \xff"):
        response = server.get("/v1/playbooks", headers={b"authorization": wrong})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert server.run().status_code == 401
    server.headers.update({"authorization": "bearer s3cret", "host": "playbooks.example"})
    assert server.run(session_id="a").json()["label"] == "REMOVE_AND_REPORT"
    assert "no --audit" in server.get("/v1/sessions/a").json()["error"]["message"]


def test_a_full_server_refuses_and_a_stopped_one_finishes_its_requests(start, held_model, tmp_path):
    options, asked, released = held_model
    server = start(*options, "--max-concurrent", 1, "--audit", tmp_path / "audit.db")

    def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.base_url.port)) != 0

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.job, "c_disguised")
        assert asked.wait(60)
        refused = server.run()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert refused.json()["error"]["code"] == "busy"
        assert "playbookc_in_flight 1.0" in server.get("/metrics").text
        server.process.terminate()
        eventually(closed)
        released.set()
        assert (slow.result().status_code, slow.result().json()["decided_by"]) == (200, "model")
    assert server.process.wait(60) == 0


def test_a_model_that_hangs_sends_the_case_to_review(start, held_model):
    result = start(*held_model[0], "--timeout", 2).job("c_disguised").json()
    assert (result["route"], result["decided_by"]) == ("review", "default")


def test_replicas_share_an_audit_store_that_goes_away_and_comes_back(start, postgres_server):
    url = postgres_server.create_database()
    first, second = start("--audit", url), start("--audit", url)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda s: s.run(session_id="s1").json(), [first, second] * 4))
    assert results == [results[0]] * 8
    assert results[0]["label"] == "REMOVE_AND_REPORT"
    postgres_server.stop()
    try:
        for refused in (first.run(session_id="s2"), first.job(), second.get("/v1/sessions/s1")):
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert refused.json()["error"]["code"] == "audit_unavailable"
        assert first.get("/health").status_code == 200
    finally:
        postgres_server.start()
    later = first.run(session_id="s2").json()
    assert later["label"] == "REMOVE_AND_REPORT"
    assert second.get("/v1/sessions/s2").json() == later | {"outcome": None, "escalated": False}
    assert second.get("/v1/sessions/s1").json() == results[0] | {
        "outcome": None,
        "escalated": False,
    }
    assert "audit_unavailable" in first.log.read_text()
    assert PASSWORD not in first.log.read_text()
    playbookc("audit", "verify", "--audit", url)


def test_evidence_that_goes_away_and_comes_back(start, postgres_server):
    schema = (ROOT / "playbooks" / "catalog" / "schema.sql").read_text()
    upload = (DATA / "uploads.csv").read_text().splitlines()[1].split(",")
    insert = "INSERT INTO uploads (upload_id, account_id, uploaded_at, scanned_at) VALUES"
    server = start(database=postgres_server.create_database(f"{schema};{insert} {tuple(upload)}"))
    assert server.run().json()["label"] == "NO_ACTION"
    postgres_server.stop()
    try:
        response = server.run()
    finally:
        postgres_server.start()
    assert response.json()["route"] == "review"
    assert "missing_evidence" in response.json()["review_reasons"]
    assert PASSWORD not in response.text
    eventually(lambda: server.run().json()["label"] == "NO_ACTION")


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_database_file_that_is_replaced_is_read(start, tmp_path, kind):
    playbook = write_project(tmp_path / "project", PATCH, FILES)
    server = start(path=playbook.parent, database=write_data(kind, tmp_path / "data"))

    def label():
        body = {"inputs": {"account_id": "a1"}}
        return server.post("/v1/playbooks/sign_in_triage/runs", json=body).json()["label"]

    assert label() == "ALLOW"
    write_data(kind, tmp_path / "new", 10).replace(tmp_path / "data")
    assert label() == "REMOVE"
