import asyncio
import hashlib
import json
import subprocess
import sys

import pytest

from audit_stores import stored_result
from commands import as_json, playbookc
from playbook_runtime import (
    AuditError,
    AuditRecord,
    InputError,
    RecordedEvidence,
    Runner,
    ScriptedModel,
    SessionConflictError,
    open_audit,
)
from playbookc.operate.trail.verify import verify
from postgres_server import PASSWORD
from projects import compile_project, rules

CASE = {"account_id": "a1"}
NOTHING = RecordedEvidence({})


@pytest.mark.slow
def test_a_repeat_gives_the_stored_result_and_asks_nobody(location, bundle):
    evidence = RecordedEvidence({"logins": [{"failed": 1, "seen": "2026-01-01T00:00:00Z"}]})
    with open_audit(location) as store:
        first = Runner(bundle, evidence, ScriptedModel(["?"]), store).run(CASE, session_id="é '?%")
    model = ScriptedModel([])
    with open_audit(location) as store:
        again = Runner(bundle, NOTHING, model, store).run(CASE | {"ceiling": "10"}, None, "é '?%")
        assert (again, again.exchanges) == (first, first.exchanges)
        assert again.to_dict() == first.to_dict() == stored_result(store, "é '?%")
        assert [stored_result(store, each) for each in ("other", "\0", "\ud800")] == [None] * 3
        assert (len(model.requests), verify(store).records) == (0, 1)


@pytest.mark.slow
def test_a_repeat_with_other_inputs_or_another_bundle_conflicts(location, bundle, fill, tmp_path):
    fill(location, 1)
    other = compile_project(tmp_path, rules("logins.failed > 99"))
    with open_audit(location) as store:
        with pytest.raises(SessionConflictError, match="`s1` is already stored with other inputs"):
            Runner(bundle, NOTHING, audit=store).run({"account_id": "a2"}, session_id="s1")
        with pytest.raises(SessionConflictError, match="another build of this playbook"):
            Runner(other, NOTHING, audit=store).run(CASE, session_id="s1")


@pytest.mark.parametrize("session_id", ["", " ", "x" * 201, "a\nb", "\0", "\ud800", "\u202e", 7])
def test_bad_session_ids(bundle, session_id):
    with pytest.raises(InputError) as caught:
        Runner(bundle, NOTHING).run(CASE, session_id=session_id)
    assert caught.value.field == "session_id"


def test_a_timeout_tightens_the_deadline(bundle):
    runner = Runner(bundle, NOTHING, ScriptedModel([]))
    for result in (runner.run(CASE, timeout=0), asyncio.run(runner.arun(CASE, timeout=0))):
        assert result.review_reasons == ["undecided_rule", "budget_exhausted", "missing_evidence"]


@pytest.mark.slow
def test_the_database_refuses_changes(location, fill, connect):
    fill(location, 2)
    with connect(location) as connection:
        for table in ("playbook_audit_records", "playbook_audit_bundles"):
            replace = f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}"
            own = f"TRUNCATE {table} CASCADE" if "://" in location else replace
            for statement in (f"UPDATE {table} SET body = ''", f"DELETE FROM {table}", own):
                with pytest.raises(Exception, match="insert-only"):
                    connection.execute(statement)


@pytest.mark.slow
def test_records_are_json_and_hashed_as_documented(location, fill, connect):
    fill(location, 2)
    with connect(location) as connection:
        first, second = connection.execute("SELECT * FROM playbook_audit_records ORDER BY 1")
        assert connection.execute("SELECT count(*) FROM playbook_audit_bundles").fetchone() == (1,)
    assert (first[4], second[4]) == ("0" * 64, first[6])
    assert hashlib.sha256("\n".join(map(str, second[:6])).encode()).hexdigest() == second[6]
    assert json.loads(second[5])["result"]["label"] == "REMOVE"


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x", "not an audit store"),
        (b"notes\n" * 1000, "not an audit store"),
        (["CREATE TABLE t (x)"], "not an audit store"),
        (["PRAGMA journal_mode = WAL", "CREATE TABLE t (x)"], "not an audit store"),
        ([f"PRAGMA application_id = {0x50424B41}", "PRAGMA user_version = 2"], "newer"),
    ],
    ids=["byte", "text", "database", "logged database", "newer"],
)
def test_other_files_are_refused_untouched(tmp_path, connect, content, message, create):
    path = tmp_path / "file"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with connect(path) as connection:
            connection.executescript(";".join(content))
    before = path.read_bytes()
    with pytest.raises(AuditError, match=message):
        open_audit(path, create=create)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.slow
def test_foreign_and_newer_postgres_tables_are_refused(postgres_server, connect):
    with pytest.raises(AuditError, match="not an audit store"):
        open_audit(postgres_server.create_database("CREATE TABLE playbook_audit_records (x int)"))
    url = postgres_server.create_database()
    open_audit(url).close()
    with connect(url) as connection:
        connection.execute("INSERT INTO playbook_audit_schema VALUES (2)")
    with pytest.raises(AuditError, match="schema version 2, which is newer"):
        open_audit(url)


@pytest.mark.slow
def test_a_postgres_role_needs_only_select_and_insert(postgres_server, connect, fill):
    url = postgres_server.create_database()
    open_audit(url).close()
    with connect(url) as connection:
        connection.execute(
            f"CREATE ROLE audit_writer LOGIN PASSWORD '{PASSWORD}';"
            "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO audit_writer"
        )
    fill(url.replace("tester", "audit_writer"), 2)
    assert as_json("audit", "verify", "--audit", url)["records"] == 2


@pytest.mark.slow
def test_reading_never_creates_a_store(location, tmp_path):
    for subcommand in (["list"], ["show", "s1"], ["verify"], ["replay"], ["list"]):
        output = playbookc("audit", *subcommand, "--audit", location, status=2).output
        assert "no such file" in output or "holds no audit trail" in output
        assert PASSWORD not in output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "location",
    ["", ":memory:", "sqlite://x", "mysql://u:hunter2@h/d", "postgres:/u:hunter2@h", "no/folder",
     "host=h password=hunter2", "."],
)  # fmt: skip
def test_bad_locations(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AuditError, match="cannot open the audit store") as caught:
        open_audit(location)
    assert "hunter2" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


class ListStore(list):
    def append(self, session_id, bundle, body):
        self.stored = bundle.to_bytes()
        head = (self[-1].sequence, self[-1].hash) if self else None
        self += [AuditRecord.after(head, session_id, bundle.digest, body)]
        return self[-1]

    def find(self, session_id):
        return next((each for each in self if each.session_id == session_id), None)

    def records(self):
        return self

    def bundle(self, digest):
        return self.stored


def test_an_organisations_own_store(bundle):
    store = ListStore()
    runner = Runner(bundle, NOTHING, audit=store)
    assert runner.run(CASE, session_id="s") == runner.run(CASE, session_id="s")
    runner.run(CASE)
    assert (verify(store).records, verify(store).problems) == (2, [])
    store.append = lambda *_: 1 / 0
    with pytest.raises(AuditError, match="cannot store the session: ZeroDivisionError"):
        runner.run(CASE)


def test_drivers_load_only_when_used():
    code = (
        "import sys; from playbook_runtime import Runner, open_audit;"
        "assert not {'sqlite3', 'psycopg'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
