"""Answers over HTTP: the feed, a session's outcome, and an answer that is sent twice."""

import sqlite3
from contextlib import closing

import jsonschema
import pytest

from commands import as_json, eventually

pytestmark = pytest.mark.slow


def answer(server, session, label="NO_ACTION", **more):
    return server.post(f"/v1/sessions/{session}/outcome", json={"label": label, **more})


def test_brief_runs_jobs_and_retries(server):
    for send, name in ((server.run, "brief-run"), (server.job, "brief-job")):
        first, retry = (send(session_id=name, brief=True).json() for _ in range(2))
        whole = send(session_id=name).json()
        assert whole.pop("evidence") and first == retry == whole
        assert server.get(f"/v1/sessions/{name}").json()["evidence"]


def test_the_feed_and_its_errors(start, tmp_path):
    server = start("--audit", audit := tmp_path / "audit.db")
    assert server.get("/v1/outcomes").json()["next"] == 0
    for name in "abc":
        server.run(session_id=name)
    answer(server, "a", "REMOVE_AND_REPORT", by="kim")
    standing = answer(server, "a", by="lee").json()
    answer(server, "b")
    assert server.get("/v1/outcomes").json() == as_json("audit", "outcomes", "--audit", audit)
    page = server.get("/v1/outcomes?after=4&limit=1&playbook=known_hash_match").json()
    assert (page["outcomes"][0]["by"], page["next"], page["caught_up"]) == ("lee", 5, False)
    del standing["session_id"], standing["supersedes"], standing["escalated"]
    assert [server.get(f"/v1/sessions/{x}").json()["outcome"] for x in "ac"] == [standing, None]
    for wrong in ("label=X", "after=-1", "after=7", "after=1&after=2", "limit=0", "after="):
        refused = server.get(f"/v1/outcomes?{wrong}")
        assert (refused.status_code, refused.json()["error"]["field"]) == (422, wrong.split("=")[0])

    with closing(sqlite3.connect(audit, isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER playbook_audit_records_no_update")
        connection.execute("UPDATE playbook_audit_records SET body = 'x' WHERE sequence = 6")
    stopped = server.get("/v1/outcomes?after=5")
    assert (stopped.status_code, stopped.json()["record"]) == (500, 6)
    assert "`after=6`" in stopped.json()["error"]["message"]

    document = server.get("/openapi.json").json()
    for route in ("/v1/outcomes", "/v1/sessions", "/v1/sessions/{session_id}"):
        described = document["paths"][route]["get"]["responses"]["200"]["content"]
        schema = described["application/json"]["schema"] | {"components": document["components"]}
        jsonschema.validate(server.get(route.format(session_id="a")).json(), schema)
    models = document["components"]["schemas"]
    assert page["outcomes"][0].keys() == set(models["FeedEntry"]["required"])
    listed = server.get("/v1/sessions").json()["sessions"][0]
    assert listed.keys() == set(models["ListedSession"]["required"])
    assert "outcome" in models["Session"]["required"]


def test_an_answer_that_timed_out_is_safe_to_send_again(start, tmp_path):
    server = start("--audit", audit := tmp_path / "audit.db", "--timeout", 1)
    eventually(lambda: server.run(session_id="a").is_success)
    with closing(sqlite3.connect(audit, isolation_level=None)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        error = answer(server, "a", by="kim").json()["error"]
    assert error["code"] == "timeout" and "may or may not be saved" in error["message"]
    eventually(lambda: server.get("/v1/sessions/a").json().get("outcome"))
    assert answer(server, "a", by="kim").json()["number"] == 1
    assert answer(server, "a", "REMOVE_AND_REPORT", by="lee").json()["number"] == 2
    for seen in ({}, {"seen": 0}):
        late = answer(server, "a", by="kim", **seen)
        assert (late.status_code, late.json()["outcome"]["by"]) == (409, "lee")
        assert "send `seen` as 2" in late.json()["error"]["message"]
    assert answer(server, "a", by="kim", seen=2).json()["number"] == 3
    # A reviewer may go back on their own correction.
    assert answer(server, "a", "REMOVE_AND_REPORT", by="kim").json()["number"] == 4
    assert answer(server, "a", by="kim").json()["number"] == 5
