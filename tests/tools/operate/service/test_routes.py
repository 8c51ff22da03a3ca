import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from commands import ROOT

pytestmark = pytest.mark.slow

RUN = "/v1/playbooks/known_hash_match/runs"
JOB = "/v1/queues/hash_matches/jobs"
JSON = {"content-type": "application/json"}
MIB = 1 << 20
IDS = b'"org_id": "o", "item_id": "i", "item_type_id": "t"'


def problem(response):
    error = response.json()["error"]
    return response.status_code, error["code"], error["field"]


def test_a_run_is_stored_and_can_be_fetched(server):
    result = server.run().json()
    assert (result["label"], result["route"]) == ("REMOVE_AND_REPORT", "auto")
    assert server.get(f"/v1/sessions/{result['session_id']}").json() == result | {
        "outcome": None,
        "escalated": False,
    }


def test_a_job_runs_the_playbook_of_its_queue(server):
    result = server.job().json()
    assert (result["playbook_id"], result["label"]) == ("comment_spam", "SPAM")


def test_repeats_at_once_get_one_answer_and_other_inputs_a_conflict(server):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: server.run(session_id="again").json(), range(8)))
    assert results == [results[0]] * 8
    assert results[0]["session_id"] == "again"
    assert problem(server.run("up_standard", session_id="again")) == (409, "session_conflict", None)
    assert problem(server.job(session_id="again")) == (409, "session_conflict", None)


def test_the_list_of_playbooks(server):
    playbooks = server.get("/v1/playbooks").json()["playbooks"]
    assert [(each["id"], each["queues"], each["inputs"]["required"]) for each in playbooks] == [
        ("account_takeover", ["account_alerts"], ["account_id"]),
        ("card_testing", ["card_payments"], ["payment_id"]),
        ("comment_spam", ["reported_comments"], ["comment_id"]),
        ("known_hash_match", ["hash_matches"], ["upload_id"]),
    ]


def test_what_does_not_exist(server):
    missing = [server.job(queue="none"), server.post("/v1/playbooks/none/runs", json={})]
    paths = ["/v1/sessions/none", "/v1/sessions/%00", "/v1/sessions/%ff", "/docs", "/redoc"]
    for response in [*missing, *map(server.get, paths)]:
        assert problem(response) == (404, "not_found", None)
    assert problem(server.get(RUN)) == (405, "method_not_allowed", None)


BAD_BODIES = [
    (RUN, b"", "body"),
    (RUN, b"[]", "body"),
    (RUN, b"\xff{}", "body"),
    (RUN, b"[" * 100_000, "body"),
    (RUN, b'{"inputs": {}, "inputs": {}}', "body"),
    (RUN, b'{"inputs": {"upload_id": ' + b"9" * 5000 + b"}}", "body"),
    (RUN, b"{}", "upload_id"),
    (RUN, b'{"input": {}}', "input"),
    (RUN, b'{"inputs": 1}', "inputs"),
    (RUN, b'{"inputs": {"upload_id": "a", "uplod": 1}}', "uplod"),
    (RUN, b'{"inputs": {"upload_id": "a b"}}', "upload_id"),
    (RUN, b'{"inputs": {"upload_id": NaN}}', "upload_id"),
    (RUN, b'{"inputs": {"upload_id": 1e999}}', "upload_id"),
    (RUN, b'{"inputs": {"upload_id": "\\ud800"}}', "upload_id"),
    (RUN, b'{"inputs": {"upload_id": ' + b"[" * 200 + b"]" * 200 + b"}}", "upload_id"),
    (RUN, b'{"inputs": {"\\ud800": 1}}', "\ud800"),
    (RUN, b'{"\\ud800": 1}', "body"),
    (RUN, b'{"inputs": {"upload_id": "a"}, "now": "soon"}', "now"),
    (RUN, b'{"inputs": {"upload_id": "a"}, "session_id": ""}', "session_id"),
    (RUN, b'{"inputs": {"upload_id": "a"}, "session_id": "\\ud800"}', "session_id"),
    (JOB, b"{}", "org_id"),
    (JOB, b"{" + IDS + b"}", "upload_id"),
    (JOB, b"{" + IDS + b', "item_data": []}', "item_data"),
]


@pytest.mark.parametrize(("path", "body", "field"), BAD_BODIES, ids=range(len(BAD_BODIES)))
def test_bad_input_names_its_field(server, path, body, field):
    assert problem(server.post(path, content=body, headers=JSON)) == (422, "bad_input", field)


def test_item_data_that_no_input_reads_may_hold_half_an_emoji(server):
    body = b"{" + IDS + b', "item_data": {"upload_id": "up_standard", "text": "\\ud83d"}}'
    assert server.post(JOB, content=body, headers=JSON).json()["label"] == "REMOVE"


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(MIB, 200), (MIB + 1, 413), (4 * MIB, 413)])
def test_the_limit_of_a_body(server, chunked, size, status):
    body = b'{"inputs": {"upload_id": "up_critical"}}'.ljust(size)
    content = iter([body[:1000], body[1000:]]) if chunked else body
    assert server.post(RUN, content=content, headers=JSON).status_code == status


def test_other_web_pages_cannot_call_it(server):
    for host in ("pages.example", "127.0.0.1.pages.example:80", "localhost@pages.example"):
        response = server.get("/v1/playbooks", headers={"host": host})
        assert problem(response) == (403, "forbidden_host", None)
    for host in ("localhost:8080", "[::1]:8080"):
        assert server.get("/v1/playbooks", headers={"host": host}).status_code == 200
    for headers in ({}, {"content-type": "text/plain; application/json"}):
        assert problem(server.post(RUN, content="{}", headers=headers)) == (415, "not_json", None)
    assert "access-control-allow-origin" not in server.options(RUN).headers


def test_openapi_describes_real_requests_and_answers(server):
    document = server.get("/openapi.json").json()

    def fits(value, part):
        schema = part["content"]["application/json"]["schema"]
        validator = jsonschema.Draft202012Validator(schema | {"components": document["components"]})
        return validator.is_valid(value)

    for path, response in [(RUN, server.run()), ("/v1/queues/{queue_id}/jobs", server.job())]:
        route = document["paths"][path]["post"]
        assert fits(json.loads(response.request.content), route["requestBody"])
        assert not fits({"inputs": {"upload_id": "a b"}}, route["requestBody"])
        assert fits(response.json(), route["responses"]["200"])
        assert not fits(response.json() | {"route": "x"}, route["responses"]["200"])
        assert fits(server.run("a b").json(), route["responses"]["422"])


def test_counts_by_label_route_and_reason(server):
    def counts():
        families = text_string_to_metric_families(server.get("/metrics").text)
        samples = [each for family in families for each in family.samples if "_total" in each.name]
        return {tuple(sorted(each.labels.values())): each.value for each in samples}

    before = counts()
    server.run(), server.run(), server.run("up_critical_near"), server.run("a b")
    assert {key: n - before[key] for key, n in counts().items() if n != before[key]} == {
        ("REMOVE_AND_REPORT", "auto", "known_hash_match"): 2,
        ("NEEDS_REVIEW", "known_hash_match", "review"): 1,
        ("known_hash_match", "label_needs_review"): 1,
        ("bad_input",): 1,
        ("1.0.0", "known_hash_match"): 3,
        ("1.0.0", "critical_exact_match", "known_hash_match"): 2,
        ("1.0.0", "critical_near_match", "known_hash_match"): 1,
    }


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("token", ["", "s3cret"])
def test_the_curl_example(server, start, tmp_path, token):
    if token:
        server = start("--audit", tmp_path / "audit.db", token=token)
    command = [ROOT / "examples" / "call_with_curl.sh", server.url]
    output = subprocess.check_output(command, env=os.environ | {"PLAYBOOKC_TOKEN": token})
    run, job, fetched = map(json.loads, output.splitlines())
    assert (run["label"], job["label"]) == ("REMOVE_AND_REPORT", "SPAM")
    assert fetched == run | {"outcome": None, "escalated": False}


def test_the_embedding_example():
    command = [sys.executable, ROOT / "examples" / "embedding.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [
        "up_1: REMOVE_AND_REPORT auto",
        "up_2: NO_ACTION auto",
        "up_3: NEEDS_REVIEW review",
        "not an id: enqueued with no decision",
    ]
    assert "the matcher did not answer" in done.stderr
