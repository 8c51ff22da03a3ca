"""Reloading, candidates in shadow, readiness, the log and traces."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from commands import NOW, ROOT, SOON_AFTER, as_json, copy_playbooks, edit, eventually
from playbook_runtime import open_audit
from projects import rules, write_project

pytestmark = pytest.mark.long

HASHES = "known_hash_match.playbook.yaml"
TABLES = """
CREATE TABLE accounts (account_id text, home text, age_days int, verified bool, email text);
CREATE TABLE reports (account_id text, reason text, weight int, ip text);
CREATE TABLE logins (
    account_id text, country text, failed int, ip text, risk float, vpn bool, seen timestamptz);
INSERT INTO logins (account_id, failed) VALUES ('a1', 12), ('a2', 7), ('a3', 0);
"""


def triage(server, account, **more):
    body = {"inputs": {"account_id": account}, "now": NOW, **more}
    return server.post("/v1/playbooks/sign_in_triage/runs", json=body)


def stop(server):
    server.process.terminate()
    assert server.process.wait(30) == 0


def wait_for_candidate(server, cases):
    """It runs at the lowest priority, so on a busy machine it may be far behind."""
    counts = re.compile(r"(?m)^playbookc_shadow_cases_total\S+ (\S+)")
    eventually(lambda: sum(map(float, counts.findall(server.get("/metrics").text))) == cases, 300)


def test_no_request_is_lost_to_a_reload(start, tmp_path):
    folder, done = copy_playbooks(tmp_path), threading.Event()
    server = start("--audit", tmp_path / "audit.db", path=folder)
    stored = server.run(session_id="retried").json()

    def keep_asking():
        answers = []
        while not done.is_set():
            answers.append(server.run())
        return answers

    with ThreadPoolExecutor(3) as pool:
        asking = [pool.submit(keep_asking) for _ in range(3)]
        try:
            edit(folder / HASHES, "labels:", "lables:")
            assert "lables" in server.reload()
            assert "playbookc_reload_failed 1" in server.get("/metrics").text
            edit(folder / HASHES, "lables:", "labels:")
            edit(folder / HASHES, "1.0.0", "1.1.0")
            assert "known_hash_match 1.1.0" in server.reload()
            assert server.run().json()["playbook_version"] == "1.1.0"
        finally:
            done.set()
    answers = [answer for each in asking for answer in each.result()]
    assert {(x.status_code, x.json()["label"]) for x in answers} == {(200, "REMOVE_AND_REPORT")}

    refused = server.run(session_id="retried")
    assert (refused.status_code, refused.json()["result"]) == (409, stored)
    assert server.run(session_id="retried", on_conflict="stored").json() == stored
    other = server.run("up_critical_near", session_id="retried", on_conflict="stored")
    assert other.status_code == 409 and "result" not in other.json()
    edit(folder / HASHES, "rule_id: critical_exact_match", "rule_id: renamed")
    assert "its version is still 1.1.0" in server.reload()


def test_a_candidate_is_compared_and_never_stored(start, tmp_path, postgres_server):
    live, audit = write_project(tmp_path), tmp_path / "audit.db"
    # Within the folder that is served, which must not make it live.
    candidate = write_project(tmp_path / "next", rules("logins.failed >= 5", version="1.1.0"))
    database = postgres_server.create_database(TABLES)
    server = start("--audit", audit, "--shadow", candidate, path=live.parent, database=database)
    labels = [triage(server, x, session_id=x).json()["label"] for x in ("a1", "a2", "a3", "a2")]
    assert labels == ["REMOVE", "ALLOW", "ALLOW", "ALLOW"]
    wait_for_candidate(server, 3)
    candidate.write_text("broken: [")
    assert "nothing is in shadow now" in server.reload()
    stop(server)
    [found] = as_json("health", "--audit", audit, "--now", SOON_AFTER)["shadow"]
    assert [found[x] for x in ("version", "agreed", "disagreed", "skipped")] == ["1.1.0", 2, 1, 0]
    [change] = found["disagreements"]
    assert (change["candidate"]["label"], change["sessions"]) == ("REMOVE", ["a2"])
    assert as_json("audit", "verify", "--audit", audit)["records"] == 3


def test_a_candidate_that_would_refuse_callers_fails_and_leaves_shadow_once_live(start, tmp_path):
    live, audit = copy_playbooks(tmp_path / "live") / HASHES, tmp_path / "audit.db"
    candidate = copy_playbooks(tmp_path / "next") / HASHES
    edit(live, "input_context:", "input_context:\n  - {field_name: hint, required: false}")
    server = start("--audit", audit, "--shadow", candidate, path=live)
    body = {"inputs": {"upload_id": "up_critical", "hint": "x"}, "now": NOW}
    server.post("/v1/playbooks/known_hash_match/runs", json=body).raise_for_status()
    assert server.get("/v1/sessions?pending=false").status_code == 422
    wait_for_candidate(server, 1)
    live.write_text(candidate.read_text())
    assert "is live now" in server.reload()
    server.run(now=NOW)
    stop(server)
    [found] = as_json("health", "--audit", audit, "--now", SOON_AFTER)["shadow"]
    assert (found["agreed"], found["failed"]) == (0, 1) and "`hint`" in str(found["causes"])


@pytest.mark.slow
def test_a_stuck_candidate_holds_up_nothing_and_is_counted(start, tmp_path, postgres_server):
    live, audit = write_project(tmp_path / "live"), tmp_path / "audit.db"
    slow = "-- catalog_id: slow\n-- version: 1.0.0\nSELECT 1 AS n FROM slow_view\n"
    patch = rules("count(slow) > 0", version="1.1.0", baseline_catalog_refs=["slow@1.0.0"])
    candidate = write_project(tmp_path / "next", patch, {"catalog/slow.sql": slow})
    database = postgres_server.create_database(
        TABLES + "CREATE VIEW slow_view AS SELECT pg_sleep(60)::text"
    )
    options = {"path": live, "database": database, "env": {"PLAYBOOKC_QUERY_TIMEOUT": "90"}}
    server = start("--audit", audit, "--shadow", candidate, "--timeout", 90, **options)
    assert {triage(server, "a1").json()["label"] for _ in range(1010)} == {"REMOVE"}
    stop(server)
    [found] = as_json("health", "--audit", audit, "--now", SOON_AFTER)["shadow"]
    assert found["skipped"] == 1010
    assert [x["cases"] in (9, 10) for x in found["causes"] if "load was" in x["cause"]] == [True]


def test_ready_follows_the_database_and_the_audit_store(start, tmp_path, postgres_server):
    audit, database = tmp_path / "audit.db", postgres_server.create_database(TABLES)
    server = start("--audit", audit, path=write_project(tmp_path), database=database)
    assert server.get("/ready").status_code == 200
    postgres_server.stop()
    try:
        assert server.get("/ready").json()["error"]["message"] == "no answer from the database"
        triage(server, "a1")
    finally:
        postgres_server.start()
    failures = 'query_failures_total{playbook="sign_in_triage",query="logins",version="1.0.0"} 1.0'
    assert failures in server.get("/metrics").text
    assert server.get("/ready").status_code == 200
    audit.unlink()
    assert (server.get("/ready").status_code, server.get("/health").status_code) == (503, 200)


def test_ready_fails_while_the_role_cannot_insert(start, postgres_server):
    import psycopg

    owner = postgres_server.create_database()
    open_audit(owner).close()
    with psycopg.connect(owner, autocommit=True) as database:
        database.execute("CREATE ROLE ready_writer LOGIN PASSWORD 'p'")
        database.execute("GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO ready_writer")
        server = start("--audit", re.sub("//[^@]*@", "//ready_writer:p@", owner))
        assert server.get("/ready").status_code == 200
        database.execute("REVOKE INSERT ON playbook_audit_records FROM ready_writer")
        assert server.get("/ready").json()["error"]["message"] == "cannot write to the audit store"
        database.execute("GRANT INSERT ON playbook_audit_records TO ready_writer")
        assert (server.get("/ready").status_code, server.run().status_code) == (200, 200)
    assert as_json("audit", "verify", "--audit", owner)["records"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")
def test_ready_fails_while_the_disk_is_full(start, tmp_path):
    import resource

    server = start("--audit", audit := tmp_path / "audit.db")
    assert server.run().status_code == 200
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    full = audit.with_name("audit.db-wal").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (full, usual[1]))
    assert (server.get("/ready").status_code, server.run().status_code) == (503, 503)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
    assert (server.get("/ready").status_code, server.run().status_code) == (200, 200)
    assert as_json("audit", "verify", "--audit", audit)["records"] == 2


@pytest.mark.parametrize(
    ("workers", "variables"),
    [
        (1, {}),
        (2, {"PROTOCOL": "", "TRACES_PROTOCOL": " ", "TIMEOUT": "", "COMPRESSION": ""}),
        (1, {"PROTOCOL": "grpc", "TRACES_PROTOCOL": "http/protobuf"}),
    ],
)
def test_the_log_and_the_spans_follow_the_caller_and_hold_no_evidence(
    start, tmp_path, workers, variables
):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200), self.end_headers()

    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "600000",  # so that they are sent only at the end
            "NO_PROXY": "*",
        }
        env |= {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}
        server = start("--audit", tmp_path / "audit.db", f"--workers={workers}", env=env)
        server.headers["traceparent"] = f"00-{trace}-{parent}-01"
        server.run(session_id="s1")
        server.get("/v1/sessions?input=upload_id=up_critical")
        stop(server)
        collector.shutdown()
    [line] = [json.loads(x) for x in server.log.read_text().splitlines() if x.startswith("{")]
    assert (line["session_id"], line["label"], line["trace_id"]) == (
        "s1",
        "REMOVE_AND_REPORT",
        trace,
    )
    assert b"up_critical" not in b"".join(received) + server.log.read_bytes()
    batches = [
        x for body in received for x in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
    names = {span.span_id.hex(): span.name for span in spans} | {parent: "the caller"}
    assert {span.trace_id.hex() for span in spans} == {trace}
    assert {(names[span.parent_span_id.hex()], span.name) for span in spans} == {
        ("the caller", "POST /v1/playbooks/known_hash_match/runs"),
        ("POST /v1/playbooks/known_hash_match/runs", "playbook.run"),
        ("playbook.run", "playbook.query"),
        ("playbook.run", "playbook.store"),
        ("the caller", "GET /v1/sessions"),
    }


@pytest.mark.slow
def test_the_whole_loop_on_two_replicas(postgres_server):
    script = ROOT / "examples" / "operations" / "tour.py"
    printed = subprocess.check_output([sys.executable, script, postgres_server.create_database()])
    assert printed.decode().splitlines() == [
        "decide: 160 sessions",
        "review: 10 answered, 0 left",
        "act: 10 accounts suspended, and 1 restored after a correction",
        "health: new_and_reported_for_scam stopped",
        "health: reported surged",
        "export: 10 cases",
        "backtest: the fixed rule decides 10 of them",
        "shadow: 2 of 8 go from UNSURE to SUSPEND",
        "reload: SUSPEND, and a retry on the old replica gets SUSPEND",
        "erase: 5 sessions stay, without the reporter",
        "verify: 0 problems, 0 erased",
    ]
