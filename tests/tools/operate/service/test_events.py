import json
import sqlite3
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator

from commands import eventually, playbookc
from event_project import BAD_EVENTS, EVENT, LIMIT, PAYMENTS, POSTS, write
from postgres_server import PASSWORD

pytestmark = pytest.mark.slow

RUNS = "/v1/playbooks/posts/runs"


def count(server, name, **labels):
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    lines = server.get("/metrics").text.splitlines()
    fitting = [
        x for x in lines if x.startswith(f"playbookc_{name}") and all(w in x for w in wanted)
    ]
    return sum(float(line.split()[-1]) for line in fitting)


def test_events_are_served_with_no_database(start, tmp_path):
    write(tmp_path / "live", POSTS)
    candidate = write(tmp_path / "new", POSTS.replace("record.by.0", "undeclared"))
    server = start("--shadow", candidate, path=tmp_path / "live", database=None)
    assert server.get("/ready").status_code == 200
    whole, brief = (
        server.post(RUNS, json={"event": EVENT, "brief": x}).json() for x in (False, True)
    )
    assert whole["evidence"] == {"links": [{"url": "casino.example"}]}
    assert whole.keys() - brief.keys() == {"evidence"} and brief["label"] == "REMOVE"
    assert count(server, "tag_hits_total", tag="linked") == 2
    eventually(lambda: count(server, "shadow_cases_total", result="agreed") == 2)

    headers = {"content-type": "application/json"}
    for event, said in BAD_EVENTS:
        answer = server.post(RUNS, content=f'{{"event": {event}}}', headers=headers)
        assert answer.status_code in (413, 422) and said in answer.text
        assert "hush" not in answer.text + server.log.read_text()

    post = server.get("/openapi.json").json()["paths"][RUNS]["post"]
    schema = Draft202012Validator(post["requestBody"]["content"]["application/json"]["schema"])
    for body, is_good in [
        ({"event": EVENT}, True),
        ({"event": {"record": {"by": ["a"], "links": None}}}, True),
        ({"inputs": {"author": "a", "at": 60, "links": [{"url": "u"}]}}, True),
        ({"inputs": {"author": "a", "links": [{"url": "u", "more": 1}]}}, False),
        ({"inputs": {"author": "a", "links": [{"target": {"uri": "u"}}]}}, False),
        ({"inputs": {"author": "a"}, "event": EVENT}, False),
        ({"inputs": EVENT}, False),
        ({"event": {"record": {"by": []}}}, False),
    ]:
        assert schema.is_valid(body) == is_good == server.post(RUNS, json=body).is_success, body

    write(tmp_path / "live", LIMIT)
    assert "needs an audit store" in server.reload()
    assert server.post(RUNS, json={"event": EVENT}).is_success


def test_a_database_that_is_down_at_the_start_is_used_once_it_is_back(
    start, tmp_path, postgres_server
):
    write(tmp_path, POSTS)
    payments = write(tmp_path, PAYMENTS)
    url = postgres_server.create_database("CREATE TABLE blocked AS SELECT 'c'::text AS card")
    for mistyped in (url + "x", url.replace(PASSWORD, "wrong")):
        playbookc("run", payments, "--db", mistyped, "-i", "card=c", status=2)

    def pay():
        return server.post("/v1/playbooks/payments/runs", json={"inputs": {"card": "c"}}).json()

    postgres_server.stop()
    try:
        server = start(path=tmp_path, database=url)
        result = pay()
        assert server.get("/ready").status_code == 200
    finally:
        postgres_server.start()
    assert (result["label"], result["route"]) == ("APPROVE", "auto")
    assert count(server, "assumed_rules_total", rule="stolen") == 1
    line = server.logged('"event":"decision"').splitlines()[-1]
    assert json.loads(line)["assumed_rules"] == ["stolen", "listed"]
    result = pay()
    assert (result["label"], result["assumed_rules"]) == ("DECLINE", [])


def test_a_candidate_sees_just_the_decisions_that_the_live_case_saw(start, tmp_path):
    # Each label is a count, and all cases share a clock, so one row more or fewer would disagree.
    rule = "{rule_id: burst, condition: count(earlier) >= 2"
    text = LIMIT.replace(rule, "{rule_id: third, condition: count(earlier) == 2")
    write(tmp_path / "live", text)
    candidate = write(tmp_path / "new", text.replace("1.0.0", "1.1.0"))
    options = ("--shadow", candidate, "--audit", tmp_path / "audit.db")
    server = start(*options, path=tmp_path / "live", database=None)
    body = {"event": {"data": {"card": "c"}}, "now": "2026-01-01T00:00:00Z"}
    labels = [server.post("/v1/playbooks/limit/runs", json=body).json()["label"] for _ in range(4)]
    assert labels == ["APPROVE", "APPROVE", "DECLINE", "APPROVE"]
    eventually(lambda: count(server, "shadow_cases_total") == 4)
    assert count(server, "shadow_cases_total", result="agreed") == 4
    assert len(server.get("/v1/sessions").json()["sessions"]) == 4
    assert "in the 1d before this case" in server.get("/review/cases/3").text


def test_a_query_that_always_fails_is_warned_of_at_the_start_and_on_reload(start, tmp_path):
    write(tmp_path, PAYMENTS)
    with closing(sqlite3.connect(tmp_path / "e.db")) as connection:
        connection.execute("CREATE TABLE other (card TEXT)")
    server = start(path=tmp_path, database=tmp_path / "e.db")
    said = "are decided by `on_failure`: no such table: blocked"
    assert server.log.read_text().count(said) == 1
    server.reload()
    assert server.log.read_text().count(said) == 2

    for body, hint in [({"data": {}}, "wrap it as"), ({"event": {}, "now": 5}, "like 2026-01-31T")]:
        assert hint in server.post("/v1/playbooks/payments/runs", json=body).text
