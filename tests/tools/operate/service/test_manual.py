"""Types every command of production.md and then of operations.md, on a real PostgreSQL."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import httpx
import psycopg
import pytest

from commands import ROOT, as_json, edit, eventually, give_up
from following import Terminal, blocks
from ports import free_port
from postgres_server import PASSWORD, find_binaries

pytestmark = [pytest.mark.slow, pytest.mark.long]

LISTENING = "Listening on"


class Operator(Terminal):
    """Takes the pages' blocks in order, with the test's own server and port in them."""

    def __init__(self, folder, server):
        self._server, self._port = server, free_port()
        (passwords := folder / "pgpass").write_text(f"*:*:*:*:{PASSWORD}\n")
        passwords.chmod(0o600)
        path = f"{Path(sys.executable).parent}:{find_binaries()}:{os.environ['PATH']}"
        env = {"PATH": path, "PGPASSFILE": str(passwords), "no_proxy": "127.0.0.1"}
        super().__init__(folder, os.environ | env)
        pages = ("docs/production.md", "docs/operations.md")
        self.left = [body for page in pages for _, _, body in blocks(page)]

    def take(self, word):
        """Return the next block, which must be the one with this word."""
        block = self.left.pop(0)
        assert word in block
        block = block.replace("postgres@db/", "tester@db/").replace("8080", str(self._port))
        return block.replace("@db/", f"@127.0.0.1:{self._server.port}/")

    def follow(self, word, **expected):
        return self.type(self.take(word), **expected)

    def url(self, database, role="tester"):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self._server.port}/{database}"

    def sql(self, database, statement, role="tester"):
        with psycopg.connect(self.url(database, role), autocommit=True) as connection:
            connection.execute(statement)

    def decide(self, account, session):
        token = self.type('echo "<$APP_TOKEN>"').partition("<")[2].partition(">")[0]
        response = httpx.post(
            f"http://127.0.0.1:{self._port}/v1/playbooks/reported/runs",
            json={"inputs": {"account_id": account}, "session_id": session},
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            timeout=60,
        )
        return response.raise_for_status().json()

    def audit(self, database, *arguments):
        return as_json("audit", *arguments, "--audit", self.url(database))

    def sessions(self, database):
        return {each["session_id"] for each in self.audit(database, "list")["sessions"]}


def test_the_operators_pages(tmp_path, monkeypatch, postgres_server):
    if not (shutil.which("curl") and shutil.which("jq")):
        give_up("needs curl and jq")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "operations", tmp_path / "project"))
    with Operator(Path.cwd(), postgres_server) as operator:
        set_up(operator)
        daily = run_and_upgrade(operator)
        back_up_and_restore(operator, daily)
        review_and_mend(operator)
        assert operator.left == []


def set_up(operator):
    operator.follow("CREATE ROLE")
    for role in ("playbookc", "audit_owner"):
        operator.sql("postgres", f"ALTER ROLE {role} PASSWORD '{PASSWORD}'")
    [advice] = re.findall(r"CREATE INDEX .*\)", operator.follow("GRANT SELECT, INSERT"))
    operator.follow(advice)
    for database, table in (("product", "reports"), ("audit", "playbook_audit_index")):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            operator.sql(database, f"DELETE FROM {table}", role="playbookc")


def run_and_upgrade(operator):
    operator.follow("--workers", until=LISTENING)
    assert '"route":"review"' in operator.follow("/ready")
    operator.follow("--follow")

    old = ("--input", "account_id=a2", "--session-id", "old", "--now", "2020-01-01T00:00:00Z")
    stores = ("--db", operator.url("product"), "--audit", operator.url("audit"))
    as_json("run", "reported.playbook.yaml", *old, *stores)
    head = operator.audit("audit", "verify")["head"]
    operator.type(daily := operator.take("prune"))
    assert head in operator.type('echo "$HEAD"')
    assert {"old", "report-981"} & operator.sessions("audit") == {"report-981"}

    edit(Path("reported.playbook.yaml"), "version: 1.0.0", "version: 1.0.1")
    operator.follow("--strict", until="reported 1.0.1")
    numbers = iter(range(1000))
    eventually(lambda: operator.decide("a2", f"n{next(numbers)}")["playbook_version"] == "1.0.1")
    operator.follow("replay")
    assert Path("playbookc.lock").exists()
    return daily


def back_up_and_restore(operator, daily):
    operator.decide("gone@example.org", "to-erase")
    backed_up = operator.sessions("audit")
    operator.follow("pg_dump")

    # All of this is lost, and the reader's cursor and the daily head go past the backup's end.
    operator.decide("a1", "lost")
    operator.audit("audit", "erase", "to-erase", "--reason", "request 16")
    operator.audit("audit", "resolve", "lost", "--label", "ALLOW", "--by", "ana")
    last = operator.audit("audit", "verify")
    cursor = Path("answers.cursor")
    eventually(lambda: cursor.exists() and int(cursor.read_text()) == last["records"])
    assert json.loads(Path("answers.jsonl").read_text())["session_id"] == "lost"

    operator.follow("pg_restore")
    assert operator.sessions("restored") == backed_up
    operator.type(f"HEAD={last['head']}\n{daily.splitlines()[0]}")
    assert [x["kind"] for x in json.loads(Path("verified.json").read_text())["problems"]] == [
        "head"
    ]
    operator.follow("erase")
    assert operator.sessions("restored") == backed_up - {"to-erase"}
    assert json.loads(Path("backup.json").read_text())["head"] in operator.type('echo "$HEAD"')


def review_and_mend(operator):
    assert "report-981" in operator.follow("resolve")
    # This answer has a number that the reader had passed before the restore.
    [answer] = json.loads(operator.follow("outcomes"))["outcomes"]
    assert (answer["session_id"], answer["actions"]) == ("report-981", ["suspend"])
    assert answer["sequence"] < json.loads(Path("answers.jsonl").read_text())["sequence"]
    operator.follow("health")
    assert "new_and_reported_for_scam" in Path("health.html").read_text()

    assert "SUSPEND" in operator.follow("backtest")
    assert "reporter@example.org" in Path("reviewed.golden.jsonl").read_text()
    operator.follow("--shadow", until=LISTENING)
    assert operator.decide("a1", "before")["label"] == "UNSURE"
    operator.follow("-HUP", until="reported 1.1.0")
    assert operator.decide("a1", "after")["label"] == "SUSPEND"

    held = operator.sessions("restored")
    operator.follow("--dry-run")
    # The reporter is only in the histories of another account's cases, which stay.
    assert operator.sessions("restored") == held
    for session in ("report-981", "before", "after"):
        shown = json.dumps(operator.audit("restored", "show", session))
        assert "[not stored]" in shown and "reporter@example.org" not in shown
    assert operator.audit("restored", "verify")["ok"]
    operator.type('kill "$PID"; wait "$PID"')
