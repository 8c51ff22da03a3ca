"""Which failures of a real database `on_failure: skip` covers, and how they are recorded."""

import sqlite3
from contextlib import closing

import pytest

from commands import as_json, json_lines, playbookc
from event_project import PAYMENTS, write
from playbook_compiler import compile_playbook
from playbook_runtime import RecordedEvidence, Runner, open_audit, open_evidence

UUID = "123e4567-e89b-12d3-a456-426614174000"
HIDING = PAYMENTS + "never_store: [input.card]\n"


def project(folder, where, kind="string", text=PAYMENTS):
    path = write(folder, text.replace("card}", f"card, field_type: {kind}}}"))
    query = folder / "catalog" / "blocked.sql"
    query.write_text(query.read_text().replace("card = :card", where))
    return path


def sqlite_file(folder, script):
    with closing(sqlite3.connect(folder / "e.db")) as connection:
        connection.executescript(script)
    return folder / "e.db"


def routes(path, location, *keys, audit=None):
    with open_evidence(location, time_zone="UTC") as evidence:
        runner = Runner(compile_playbook(path), evidence, audit=audit)
        results = [runner.run({"card": key}) for key in keys]
    return [(each.route, bool(each.assumed_rules)) for each in results]


DECIDED, TO_A_PERSON, SKIPPED = ("auto", False), ("review", False), ("auto", True)


@pytest.mark.slow
def test_postgres_refusing_a_key_does_not_switch_a_rule_off(tmp_path, postgres_server):
    url = postgres_server.create_database("CREATE TABLE blocked (card text, id uuid, n int)")
    for where, kind, good, bad in [
        ("card = :card", "string", "c", "c\0"),
        ("id = :card", "string", UUID, "c"),
        ("n = :card", "string", "7", "99999999999"),
        ("n = :card", "string", "7", "007"),
        ("n = CAST(:card AS int)", "integer", 7, 2**40),
    ]:
        path = project(tmp_path, where, kind)
        assert routes(path, url, bad, good) == [TO_A_PERSON, DECIDED], where
    assert routes(project(tmp_path, "gone = :card"), url, "c") == [SKIPPED]


@pytest.mark.parametrize(
    ("where", "kind", "good", "bad"),
    [
        ("n = :card", "string", "7", "007"),
        ("n = abs(:card - 9223372036854775807)", "integer", 7, -1),
        ("n = abs(:card - 9223372036854775807) LIMIT :card", "integer", 7, -1),
    ],
)
def test_replay_knows_that_a_value_caused_a_failure(tmp_path, where, kind, good, bad):
    path = project(tmp_path, where, kind, PAYMENTS + "never_store: [blocked.card]\n")
    file = sqlite_file(
        tmp_path, "CREATE TABLE blocked (card TEXT, n INT); INSERT INTO blocked VALUES ('c', 1)"
    )
    with open_audit(tmp_path / "a.db") as audit:
        assert routes(path, file, bad, good, audit=audit) == [TO_A_PERSON, DECIDED]
        sqlite_file(tmp_path, "DROP TABLE blocked")
        assert routes(path, file, good, audit=audit) == [SKIPPED]
    assert "3 sessions: 3 same" in playbookc("audit", "replay", "--audit", tmp_path / "a.db").stdout


def test_a_record_keeps_the_kind_of_a_failure_and_no_value(tmp_path):
    kinds = {
        "cannot connect to `hush`: Connection refused": "could not reach the database",
        "no such table: hush": "the database lacks a table, column or right",
        "`t.at` has `hush` which is not a time": "a stored value cannot be read",
        "fails for this case's values: hush": "fails for this case's values",
        "hush": "failed",
    }
    bundle, file = compile_playbook(write(tmp_path, HIDING)), tmp_path / "a.db"
    with open_audit(file) as audit:
        for error in kinds:
            evidence = RecordedEvidence({"blocked": {"error": error}})
            Runner(bundle, evidence, audit=audit).run({"card": "secret-card"})
        stored = [str(record.body) for record in audit.records()]
    for body, kind in zip(stored, kinds.values(), strict=True):
        assert f'"{kind}: [not stored]"' in body and "hush" not in body

    replayed = playbookc("audit", "replay", "--audit", file).stdout
    assert "5 same" in replayed and "note, for 5 sessions" in replayed
    assert replayed.count("never stored") == 2
    erase = ("audit", "erase", "--audit", file, "--reason", "asked", "--by", "me")
    assert "never stored: " in playbookc(*erase, "--containing", "secret-card").stderr


def test_check_makes_the_checks_on_stored_values_that_a_run_makes(tmp_path):
    history = "history: {blocked: {of: blocked@1.0.0, same: card, within: 1d}}"
    path = write(tmp_path, PAYMENTS.replace("baseline_catalog_refs: [blocked@1.0.0]", history))
    (tmp_path / "catalog" / "blocked.sql").write_text(
        "-- catalog_id: blocked\n-- version: 1.0.0\n-- rows: history\n-- time: at\n"
        "-- columns: card string, at datetime\nSELECT card, at FROM blocked"
    )
    file = sqlite_file(
        tmp_path,
        "CREATE TABLE blocked (card TEXT, at TEXT); CREATE INDEX i ON blocked (card, at);"
        "INSERT INTO blocked VALUES ('c', '2026-01-31 09:30:00')",
    )
    playbookc("check", path, "--db", file)
    sqlite_file(tmp_path, "UPDATE blocked SET at = at || '+02:00'")
    assert "would fail in every run" in playbookc("check", path, "--db", file, status=1).output
    assert as_json("run", path, "--db", file, "-i", "card=c")["assumed_rules"]


def test_a_folder_that_cannot_cast_a_key_does_not_switch_a_rule_off(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "blocked.csv").write_text("card,day\nc,2026-01-31\n")
    path = project(tmp_path, "day = CAST(:card AS DATE)")
    assert routes(path, tmp_path / "data", "soon", "2026-01-31") == [TO_A_PERSON, DECIDED]
    (tmp_path / "c.csv").write_text("card\nsoon\n2026-01-31\n")
    options = ("--db", tmp_path / "data", "--cases", tmp_path / "c.csv")
    assert [x["route"] for x in json_lines("run", path, *options)] == ["review", "auto"]
