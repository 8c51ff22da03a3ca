"""Each route against each scope, and the routes for sessions."""

import json
import re
import signal
import socket

import pytest

from commands import NOW, as_json, copy_playbooks, edit, playbookc

pytestmark = pytest.mark.slow

SCOPES = ["decide", "read", "review", "metrics", "set-the-clock"]
CASE = {"inputs": {"upload_id": "up_critical"}}
JOB = {
    "org_id": "o",
    "item_id": "c",
    "item_type_id": "t",
    "item_data": {"comment_id": "c_subscribe"},
}
ROUTES = {
    ("GET", "/health", None): SCOPES,
    ("GET", "/ready", None): SCOPES,
    ("GET", "/openapi.json", None): SCOPES,
    ("GET", "/metrics", None): ["metrics"],
    ("GET", "/v1/playbooks", None): ["decide", "read"],
    ("POST", "/v1/playbooks/known_hash_match/runs", json.dumps(CASE)): ["decide"],
    ("POST", "/v1/queues/reported_comments/jobs", json.dumps(JOB)): ["decide"],
    ("GET", "/v1/sessions", None): ["read"],
    ("GET", "/v1/outcomes", None): ["read"],
    ("GET", "/v1/sessions/first", None): ["read"],
    ("POST", "/v1/sessions/first/outcome", '{"label": "NO_ACTION", "seen": SEEN}'): ["review"],
    ("GET", "/review", None): ["review"],
    ("GET", "/review/cases/1", None): ["review"],
    ("GET", "/review/cases/1/next", None): ["review"],
    ("POST", "/review/cases/1", "key=KEY&label=NO_ACTION&seen=SEEN&by=kim"): ["review"],
}


def add_token(folder, name, *scopes):
    made = as_json("token", name, *[f"--scope={scope}" for scope in scopes])
    with open(folder / "playbookc.toml", "a") as settings:
        settings.write(made["toml"])
    return {"Authorization": f"Bearer {made['token']}"}


def test_each_route_against_each_scope(start, tmp_path):
    folder, audit = copy_playbooks(tmp_path), tmp_path / "audit.db"
    tokens = {scope: add_token(folder, scope, scope) for scope in SCOPES}
    both = add_token(folder, "backfill", "decide", "set-the-clock")
    shared = {"Authorization": "Bearer s3cret"}
    server = start("--audit", audit, path=folder, token="s3cret")
    run = "/v1/playbooks/known_hash_match/runs"
    assert server.post(
        run, json=CASE | {"session_id": "first", "now": NOW}, headers=both
    ).is_success
    assert as_json("audit", "show", "first", "--audit", audit)["caller"] == "backfill"
    # The decision was automatic, so a reviewer may see it only once it has an answer.
    assert server.get("/review/cases/1", headers=tokens["review"]).status_code == 404
    server.post("/v1/sessions/first/outcome", json={"label": "NO_ACTION"}, headers=shared)
    key = re.search('name="key" value="(\\w+)"', server.get("/review").text)[1]

    def status(method, path, body, headers):
        seen = len(as_json("audit", "show", "first", "--audit", audit)["outcomes"])
        body = body and body.replace("KEY", key).replace("SEEN", str(seen))
        code = server.request(method, path, content=body, headers=headers).status_code
        return 200 if code == 303 else code

    for route, allowed in ROUTES.items():
        found = {scope: status(*route, tokens[scope]) for scope in SCOPES}
        assert found == {scope: 200 if scope in allowed else 403 for scope in SCOPES}, route
        assert status(*route, shared) == 200
        for wrong in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer pbk_x"}):
            assert status(*route, wrong) == (200 if route[1] in ("/health", "/ready") else 401)
    for path, methods in server.get("/openapi.json", headers=shared).json()["paths"].items():
        pattern = re.sub(r"{\w+}|(?<=playbooks/)\w+", r"\\w+", path)
        assert any(x[0].lower() in methods and re.fullmatch(pattern, x[1]) for x in ROUTES), path
    for path, body in ((run, CASE), ("/v1/queues/reported_comments/jobs", JOB)):
        refused = server.post(path, json=body | {"now": NOW}, headers=tokens["decide"])
        assert refused.status_code == 403 and "set-the-clock" in refused.text
    as_another = {"label": "NO_ACTION", "by": "kim"}
    posted = server.post("/v1/sessions/first/outcome", json=as_another, headers=tokens["review"])
    assert posted.status_code == 403


def test_a_withdrawn_token_stops_at_once_and_the_door_stays_shut(start, tmp_path):
    folder = copy_playbooks(tmp_path)
    plain = (folder / "playbookc.toml").read_text()
    token = add_token(folder, "app", "decide")
    server = start(path=folder)
    assert server.get("/v1/playbooks", headers=token).status_code == 200
    (folder / "playbookc.toml").write_text(plain)
    edit(folder / "known_hash_match.playbook.yaml", "labels:", "lables:")
    assert "not reloaded" in server.reload()
    assert [server.get("/v1/playbooks", headers=x).status_code for x in (token, {})] == [401, 401]


@pytest.mark.parametrize("workers", [1, 2])
def test_no_fault_in_the_settings_keeps_a_withdrawn_token(start, tmp_path, workers):
    folder = copy_playbooks(tmp_path)
    settings, tokens, entries = folder / "playbookc.toml", {}, {}
    plain = settings.read_text()
    for name in ("ana", "bo", "cy", "di", "ed"):
        made = as_json("token", name, "--scope=read")
        tokens[name], entries[name] = {"Authorization": f"Bearer {made['token']}"}, made["toml"]
    settings.write_text(plain + "".join(entries.values()))
    server = start(f"--workers={workers}", path=folder)
    faults = {"ed": '[tokens.new]\nsha256 = "x"\nscope = []\n', "di": '[tokens.new\nsha256 = "\n'}
    for done, (withdrawn, fault) in enumerate(faults.items(), 1):
        entries[withdrawn] = re.sub("(?m)^", "# ", entries[withdrawn]) + "\n"
        entries["cy"] = entries["cy"].replace('"read"', '"metrics"')
        settings.write_text(plain + fault + "".join(entries.values()))
        server.process.send_signal(signal.SIGHUP)
        server.logged("not reloaded", done * workers)
        found = {x: server.get("/v1/playbooks", headers=tokens[x]).status_code for x in tokens}
        di = 200 if withdrawn == "ed" else 401
        assert found == {"ana": 200, "bo": 200, "cy": 403, "di": di, "ed": 401}


def test_with_no_token_a_proxy_is_refused(start):
    server, guarded = start(), start(token="s3cret")
    assert "there is no token" in server.log.read_text()
    assert "there is no token" not in guarded.log.read_text()
    for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"):
        for path in ("/v1/playbooks", "/review", "/metrics"):
            refused = server.get(path, headers={name: "x"})
            assert refused.status_code == 403 and "PLAYBOOKC_TOKEN" in refused.text
        assert server.get("/ready", headers={name: "x"}).status_code == 200
        headers = {name: "x", "Authorization": "Bearer s3cret"}
        assert guarded.get("/v1/playbooks", headers=headers).status_code == 200
    for version, status in ((b"1.0", b"403"), (b"1.1", b"200")):
        with socket.create_connection(("127.0.0.1", server.base_url.port)) as raw:
            raw.sendall(b"GET /v1/playbooks HTTP/%s\r\nHost: 127.0.0.1\r\n\r\n" % version)
            assert raw.recv(100).split()[1] == status


@pytest.mark.parametrize(
    "entry",
    ['sha256 = "pbk_secret"\nscopes = []', f'sha256 = "{"a" * 64}"\nscopes = ["pbk_secret"]'],
)
def test_a_bad_token_in_the_settings_is_not_repeated(tmp_path, entry):
    (tmp_path / "playbookc.toml").write_text(f"[tokens.app]\n{entry}\n")
    said = playbookc("serve", tmp_path, status=2).stderr
    assert "tokens.app" in said and "pbk_secret" not in said


def test_finding_and_answering(start, tmp_path):
    server = start("--audit", audit := tmp_path / "audit.db")
    for name in ("a/1", "b", "c"):
        server.run("up_critical" if name == "b" else "up_critical_near", session_id=name)

    def listed(query):
        page = server.get(f"/v1/sessions?{query}").json()
        return [each["session_id"] for each in page["sessions"]], page["next"]

    assert listed("pending=true&limit=1") == (["a/1"], 1)
    assert listed("pending&limit=1&after=1") == (["c"], None)
    assert listed("input=upload_id=up_critical&since=2026-06-01T13:00:00+01:00") == (["b"], None)
    for wrong in ("rul=x", "limit=0", "since=May", "input=x", "route=x", "label=a&label=b"):
        assert server.get(f"/v1/sessions?{wrong}").json()["error"]["field"] == wrong.split("=")[0]

    def answer(session="a/1", **body):
        return server.post(f"/v1/sessions/{session}/outcome", json={"label": "NO_ACTION"} | body)

    assert answer(by="kim", seen=0).json()["supersedes"] is None
    late = answer(by="lee", seen=0)
    assert (late.status_code, late.json()["outcome"]["by"]) == (409, "kim")
    assert answer(by="lee").json()["supersedes"]["by"] == "kim"
    assert (answer(label="BAN").status_code, answer("none").status_code) == (422, 404)
    assert listed("pending=true") == (["c"], None)
    assert server.get("/v1/sessions").json() == as_json("audit", "list", "--audit", audit)
    playbookc("audit", "erase", "b", "--reason=asked", "--by=dpo", "--audit", audit)
    gone = [server.get("/v1/sessions/b"), answer("b"), server.run(session_id="b")]
    assert [each.status_code for each in gone] == [410] * 3
