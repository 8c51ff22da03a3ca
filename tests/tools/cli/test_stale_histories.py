"""A history over a table that nobody adds to is named, as its rules would else never match."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, Runner, open_audit, open_evidence
from playbookc.project.services import Flags, Services
from playbookc.project.stale_histories import stale_histories

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context: [{field_name: author}, {field_name: id}]
history:
  hour: {of: posts@1.0.0, same: author, within: 1h}
  week: {of: posts@1.0.0, same: author, within: 7d}
  month: {of: posts@1.0.0, same: author, within: 30d}
labels: [{label_id: BAD}, {label_id: GOOD}]
decision_logic:
  hard_rules:
    - {rule_id: many, condition: count(hour) + count(week) + count(month) > 5, outcome: BAD}
  default_label: GOOD
  unmatched: default
"""
QUERY = """-- catalog_id: posts
-- version: 1.0.0
-- rows: history
-- time: made
-- known_at: known
-- id: id
-- columns: id string, author string, made datetime, known datetime
SELECT id, author, made, known FROM posts
WHERE author <> 'staff'
"""


def ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%d %H:%M:%S}"


# Only the month has a row: the newer two are left out by the query, or not known yet.
ROWS = [("a", "ann", ago(9), ago(8)), ("b", "staff", ago(2), ago(2)), ("c", "bo", ago(2), ago(-2))]
SCRIPT = (
    "CREATE TABLE posts (id VARCHAR(9), author VARCHAR(9), made TIMESTAMP, known TIMESTAMP); "
    f"INSERT INTO posts VALUES {', '.join(map(str, ROWS))}"
)


@pytest.fixture
def playbook(tmp_path):
    (tmp_path / "catalog").mkdir()
    (tmp_path / "catalog" / "posts.sql").write_text(QUERY)
    (tmp_path / "playbookc.toml").write_text('time_zone = "UTC"\n')
    (tmp_path / "posts.playbook.yaml").write_text(PLAYBOOK)
    return tmp_path / "posts.playbook.yaml"


def database(kind, folder, request):
    if kind == "csv":
        (folder / "data").mkdir()
        lines = ["id,author,made,known", *map(",".join, ROWS)]
        (folder / "data" / "posts.csv").write_text("\n".join(lines))
        return str(folder / "data")
    if kind == "sqlite":
        with closing(sqlite3.connect(folder / "e.db")) as connection:
            connection.executescript(SCRIPT)
        return str(folder / "e.db")
    if kind == "duckdb":
        with duckdb.connect(folder / "e.duckdb") as connection:
            connection.execute(SCRIPT)
        return str(folder / "e.duckdb")
    return request.getfixturevalue(f"{kind}_server").create_database(SCRIPT)


SERVERS = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("postgres", "mariadb")]


@pytest.mark.parametrize("kind", ["csv", "sqlite", "duckdb", *SERVERS])
def test_a_start_names_the_histories_with_no_recent_row(playbook, kind, request):
    with Services(playbook, Flags(database(kind, playbook.parent, request))) as services:
        bundle = services.for_database(compile_playbook(playbook))
        warnings = list(services.failing_queries(services.evidence_for(bundle), bundle))
    assert [each.split("`")[1] for each in warnings] == ["hour", "week"]
    assert all("never adds" in each and "`of: decisions`" in each for each in warnings)


def test_check_warns_and_still_passes_strict(playbook, request):
    data = database("csv", playbook.parent, request)
    said = playbookc("check", playbook, "--strict", "--db", data).stderr
    assert "`week` of `posts` is empty" in said and "`month`" not in said


@pytest.mark.parametrize(("fault", "tries"), [("timed out after 2 s", 1), ("no such table", 3)])
def test_a_probe_that_fails_says_nothing(playbook, fault, tries):
    waits = []

    def fetch(request):
        waits.append(request.timeout)
        raise EvidenceError(fault)

    assert not list(stale_histories(fetch, "posts", compile_playbook(playbook).plan.queries, 10))
    assert waits == [2] * tries


def test_health_names_the_rules_that_never_saw_a_row(playbook, request):
    data, audit = database("csv", playbook.parent, request), playbook.parent / "audit.db"
    with open_evidence(data) as evidence, open_audit(audit) as store:
        runner = Runner(compile_playbook(playbook), evidence, audit=store)
        for number in range(3):
            runner.run({"author": "ann", "id": f"n{number}"})
    said = "\n".join(as_json("health", "--audit", audit)["warnings"])
    assert "`week` of `posts` was empty in all 3 runs, so `many` saw no row" in said
    assert "`month`" not in said
