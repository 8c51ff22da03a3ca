import sqlite3
import sys
from contextlib import closing

import pytest

from playbook_runtime.adapters.databases.drivers import locate, open_evidence
from playbook_runtime.errors import EvidenceError
from playbook_runtime.secrets import redact


def test_dialects_come_from_content_or_scheme(tmp_path):
    with closing(sqlite3.connect(tmp_path / "misnamed.duckdb")) as connection:
        connection.execute("CREATE TABLE t (a)")
    assert locate(tmp_path).driver.dialect == "duckdb"
    assert locate(tmp_path / "misnamed.duckdb").driver.dialect == "sqlite"
    assert locate("duckdb:///a.db").driver.dialect == "duckdb"
    assert locate("postgres://user@host/name").driver.dialect == "postgres"
    with open_evidence(f"sqlite:///{tmp_path}/misnamed.duckdb") as store:
        assert store.dialect == "sqlite"


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("missing.db", "no such file"),
        ("sqlite:///missing.db", "no such file"),
        ("duckdb:///missing.db", "no such file"),
        ("sqlite://a.db", "sqlite:///relative"),
        ("sqlite:///t.csv", "not a database"),
        ("duckdb:///notes.txt", "not a valid DuckDB"),
        ("t.csv", "give the folder"),
        ("notes.txt", "not a database"),
        ("oracle://u:secret@host/name", r"u:\*\*\*@host.*`oracle` is not supported"),
    ],
)
def test_other_locations_are_refused(location, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("t.csv", "notes.txt"):
        (tmp_path / name).write_text("a,b\n" * 100)
    with pytest.raises(EvidenceError, match=cause):
        open_evidence(location)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://u:secret@h:5432/d", "postgresql://u:***@h:5432/d"),
        ("see postgres://u:s@e/c r#e?t@h/d now", "see postgres://u:***@h/d now"),
        ("postgres://h:5432/d?password=se@c&ret", "postgres://h:***"),
        (
            "postgres://h/d?sslmode=require&password=x",
            "postgres://h/d?sslmode=require&password=***",
        ),
        ("host=h password = 'se cret'", "host=h password = ***"),
        ("postgres:/u:secret@h", "postgres:/u:***@h"),
        ("postgres://me@corp:secret@h", "postgres://me@corp:***@h"),
        ("postgres://u:secret", "postgres://u:***"),
        ("u:secret@h/d", "u:***@h/d"),
        ("postgres://u@h:5432/d", "postgres://u@h:5432/d"),
        ("postgres://h:5432/d", "postgres://h:5432/d"),
        ("data/events.db", "data/events.db"),
    ],
)
def test_redact(text, shown):
    assert redact(text) == shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("tester:hunter2@HOST/postgres", "password authentication failed"),
        ("tester@HOST/postgres?password=hunter2", "password authentication failed"),
        ("tester:hunter%40hunter@HOST/postgres", "password authentication failed"),
        ("tester:hunter@hunter@HOST/postgres", "percent-encode"),
        ("tester:hunter/hunter@HOST/postgres", "percent-encode"),
        ("tester:hunter%zz@HOST/postgres", "percent-encode"),
        ("tester@HOST/postgres?password=hunter&hunter", "percent-encode"),
    ],
)
def test_a_failed_connection_shows_no_password(postgres_server, url, cause):
    with pytest.raises(EvidenceError, match=cause) as caught:
        open_evidence("postgresql://" + url.replace("HOST", f"127.0.0.1:{postgres_server.port}"))
    assert "hunter" not in repr(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.slow
def test_a_store_shows_no_password(postgres_server):
    with open_evidence(postgres_server.url) as store:
        assert "tester:***@" in repr(store)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for module in ("store", "connecting"):
        name = f"playbook_runtime.adapters.databases.postgres.{module}"
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(EvidenceError, match=r'pip install "\.\[postgres\]"'):
        open_evidence("postgresql://")
