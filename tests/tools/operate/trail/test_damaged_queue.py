"""The queue of a store that is damaged, fails for a moment, or has many versions of a playbook."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import AuditError, Bundle, open_audit
from playbookc.operate.service.review.holding import Holding
from playbookc.operate.trail.backlog import Backlog
from playbookc.operate.trail.erasure import Eraser, blank_sessions
from playbookc.operate.trail.feed import Feed
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import build_index
from tools.operate.trail.test_queue import KIM, PLAYBOOK, START, add, answer, in_line, inbox_of

RECORDS = "playbook_audit_records"
OLD_BUNDLE = "UPDATE playbook_audit_bundles SET body = '' WHERE body LIKE '%Look now%'"


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    path, bundles = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml", []
    for words in ("Look now.", "Soon.", "At once."):
        path.write_text(PLAYBOOK.replace("Look now.", words))
        bundles.append(compile_playbook(path))
    return bundles


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.db"


@pytest.fixture
def store(path):
    with open_audit(path) as store:
        yield store


def alter(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        for (name,) in connection.execute(triggers).fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        connection.execute(statement)


def prune(store):
    Eraser(store, "kim", "old", False, lambda *_: None).before(START + timedelta(1), False)


def left_in(path):
    return [each["sequence"] for each in as_json("audit", "list", "--audit", path)["sessions"]]


def test_a_damaged_playbook_leaves_the_other_cases_to_be_worked(store, path, versions):
    old, new, _ = versions
    waiting, escalated = add(store, old, "severe"), add(store, old, "mild")
    sound, settled = add(store, new, "mild"), add(store, new, "mild")
    answer(store, escalated, "URGENT")
    answer(store, settled, "ALLOW")
    alter(path, OLD_BUNDLE)

    queue = as_json("audit", "queue", "--audit", path)
    assert queue["waiting"] == 2 and {x["playbook_id"] for x in queue["queue"]} == {"posts"}
    assert "1 damaged playbook" in queue["warnings"][0]
    assert next(Holding(inbox_of(store), 60, 1).next_cases(KIM, None, None)) == sound
    export = playbookc("audit", "export", "--out", path.with_name("cases.csv"), "--audit", path)
    assert "left out" in export.stderr and "URGENT" not in path.with_name("cases.csv").read_text()
    prune(store)
    assert left_in(path) == [waiting, escalated, sound]


@pytest.mark.parametrize(
    "damage",
    [
        f"DELETE FROM {RECORDS} WHERE sequence = 1",
        f"UPDATE {RECORDS} SET body = 'x' WHERE sequence = 1",
    ],
)
def test_the_next_case_is_one_that_can_be_shown(store, path, versions, damage):
    _, sound = add(store, versions[0], "severe"), add(store, versions[0], "mild")
    list(build_index(store))
    alter(path, damage)
    assert inbox_of(store).take_next(KIM) == sound


def test_an_escalation_that_is_damaged_still_waits(store, path, versions):
    answer(store, case := add(store, versions[0], "fine"), "URGENT")
    alter(path, f"UPDATE {RECORDS} SET body = replace(body, 'kim', 'lee')")
    assert in_line(Backlog(store, Plans(store))) == [(case, "HIGH")]
    assert inbox_of(store).take_next(KIM) is None
    prune(store)
    assert "erased_by" not in next(store.records()).body


def test_a_store_that_fails_for_a_moment_settles_no_case(store, versions, monkeypatch):
    case, backlog = add(store, versions[0], "fine"), Backlog(store, Plans(store))
    answer(store, case, "URGENT")
    read, failures = store.bundle, [AuditError("the connection was lost")]

    def bundle(digest):
        if failures:
            raise failures.pop()
        return read(digest)

    monkeypatch.setattr(store, "bundle", bundle)
    with pytest.raises(AuditError, match="connection was lost"):
        prune(store)
    assert in_line(backlog) == [(case, "HIGH")]


@pytest.mark.parametrize("is_indexed", [True, False])
def test_the_warning_of_a_damaged_case_lasts_until_it_is_erased(store, path, versions, is_indexed):
    lost, backlog = add(store, versions[0], "mild"), Backlog(store, Plans(store))
    alter(path, f"UPDATE {RECORDS} SET body = 'x'")
    for table in ("index", "keys"):
        alter(path, f"DELETE FROM playbook_audit_{table}")
    if is_indexed:
        list(build_index(store, rebuild=True))
    for _ in range(2):
        add(store, versions[0], "fine")
        assert in_line(backlog) == [] and "1 damaged record" in "".join(backlog.warnings)
    blank_sessions(store, [lost], "kim", "damaged")
    list(build_index(store, rebuild=True))
    assert in_line(backlog) == [] and backlog.warnings == []


def test_old_versions_are_not_opened_again_for_each_answer(store, versions, monkeypatch):
    # As if the store had more versions than are remembered.
    monkeypatch.setattr("playbook_runtime.audit.bundles._REMEMBERED", 1)
    cases = [add(store, bundle, "mild") for bundle in versions]
    plans, opened, from_bytes = Plans(store), [], Bundle.from_bytes
    in_line(backlog := Backlog(store, plans))
    monkeypatch.setattr(Bundle, "from_bytes", lambda data: opened.append(1) or from_bytes(data))
    answer(store, cases[0], "URGENT")
    assert len(in_line(backlog)) == 3 and Feed(store, plans, "posts").page(0)["outcomes"]
    assert len(opened) == 1
