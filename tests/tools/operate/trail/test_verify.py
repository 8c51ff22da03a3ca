import pytest

from audit_stores import stored_result
from commands import as_json, playbookc
from playbook_runtime import AuditError, AuditRecord, open_audit
from playbookc.operate.trail import erasure
from playbookc.operate.trail import verify as verifying

pytestmark = pytest.mark.slow

RECORDS, BUNDLES = "playbook_audit_records", "playbook_audit_bundles"


@pytest.fixture
def alter(location, fill, connect):
    """Changes a store of five sessions, as its owner can after dropping the triggers."""
    fill(location)

    def alter(*statements):
        with connect(location) as connection:
            if "://" in location:
                drops = [f"ALTER TABLE {each} DISABLE TRIGGER ALL" for each in (RECORDS, BUNDLES)]
            else:
                names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
                drops = [f"DROP TRIGGER {name}" for (name,) in names]
            for statement in [*drops, *statements]:
                connection.execute(statement)

    return alter


def problems(location, *options):
    found = as_json("audit", "verify", "--audit", location, *options, status=1)
    return [(each["kind"], each["sequence"], each["session_id"]) for each in found["problems"]]


@pytest.mark.parametrize("column", AuditRecord._fields[1:])
def test_an_edit_to_any_column_is_named(location, alter, column):
    alter(f"UPDATE {RECORDS} SET {column} = {column} || ' ' WHERE sequence = 3")
    assert problems(location) == [("edited", 3, "s3 " if column == "session_id" else "s3")]


def test_an_edited_record_is_never_served(location, alter):
    alter(f"UPDATE {RECORDS} SET body = replace(body, 'REMOVE', 'ALLOW') WHERE sequence = 3")
    report = as_json("audit", "replay", "--audit", location, status=1)
    assert (report["same"], report["refused"], report["sessions"][2]["outcome"]) == (
        4,
        1,
        "refused",
    )
    assert "its hash" in playbookc("audit", "show", "s3", "--audit", location, status=2).output
    assert as_json("audit", "list", "--audit", location, status=1)["damaged"] == 1
    with open_audit(location) as store, pytest.raises(AuditError, match="its hash"):
        stored_result(store, "s3")


def test_an_edit_with_a_new_hash_is_named(location, alter):
    with open_audit(location) as store:
        old = store.find("s3")
    new = AuditRecord.after((2, old.previous_hash), "s3", old.bundle_digest, old.body)
    changes = f"stored_at = '{new.stored_at}', hash = '{new.hash}'"
    alter(f"UPDATE {RECORDS} SET {changes} WHERE sequence = 3")
    assert problems(location) == [("edited", 3, "s3")]


def test_removed_records_are_named(location, alter):
    alter(f"DELETE FROM {RECORDS} WHERE sequence IN (1, 3, 4)")
    assert playbookc("audit", "verify", "--audit", location, status=1).output.splitlines()[:3] == [
        "record 1 was removed from before session `s2`",
        "records 3 to 4 were removed from before session `s5`",
        "2 records, 2 problems",
    ]


@pytest.mark.parametrize("other", [3, 4])
def test_reordered_records_are_named(location, alter, other):
    moves = [(2, 99), (other, 2), (99, other)]
    alter(*[f"UPDATE {RECORDS} SET sequence = {to} WHERE sequence = {at}" for at, to in moves])
    assert problems(location) == [("reordered", 2, f"s{other}"), ("reordered", other, "s2")]


@pytest.mark.parametrize(
    "change",
    [
        f"UPDATE {BUNDLES} SET body = replace(body, 'REMOVE', 'ALLOW')",
        f"UPDATE {BUNDLES} SET body = body || ' '",
        f"DELETE FROM {BUNDLES}",
    ],
)
def test_the_bundle_is_covered(location, alter, change):
    alter(change)
    assert problems(location) == [("bundle", number, f"s{number}") for number in range(1, 6)]
    assert as_json("audit", "replay", "--audit", location, status=1)["refused"] == 5


def test_a_head_accepts_growth_and_detects_a_cut(location, alter, fill):
    head = as_json("audit", "verify", "--audit", location)["head"]
    fill(location, 105)
    assert as_json("audit", "verify", "--audit", location, "--head", head)["records"] == 105
    alter(f"DELETE FROM {RECORDS} WHERE sequence >= 5")
    assert problems(location) == [("index", None, None)]
    playbookc("audit", "index", "--rebuild", "--audit", location)
    assert as_json("audit", "verify", "--audit", location)["ok"]
    assert problems(location, "--head", head) == [("head", None, None)]
    playbookc("audit", "verify", "--audit", location, "--head", head[:9], status=2)


INDEX, KEYS = "playbook_audit_index", "playbook_audit_keys"


@pytest.mark.parametrize(
    ("change", "session"),
    [
        (f"UPDATE {INDEX} SET clock = NULL, facts = NULL WHERE sequence = 3", "s3"),
        (f"UPDATE {INDEX} SET clock = clock - 1 WHERE sequence = 3", "s3"),
        (f"UPDATE {INDEX} SET facts = replace(facts, 'REMOVE', 'ALLOW') WHERE sequence = 3", "s3"),
        (f"DELETE FROM {INDEX} WHERE sequence = 3", "s3"),
        (f"DELETE FROM {KEYS} WHERE sequence = 3", "s3"),
        (f"INSERT INTO {KEYS} VALUES (7, 3)", None),
        (f"INSERT INTO {INDEX} VALUES (900, NULL, NULL)", None),
        (f"DELETE FROM {INDEX} WHERE sequence = 5", None),
    ],
)
def test_an_index_that_disagrees_with_the_records(location, fill, connect, change, session):
    fill(location)
    playbookc("audit", "index", "--audit", location)
    with connect(location) as connection:
        connection.execute(change)
    assert problems(location) == [("index", session and 3, session)]
    playbookc("audit", "index", "--rebuild", "--audit", location)
    assert as_json("audit", "verify", "--audit", location)["ok"]


def test_an_erasure_during_the_check_of_the_index_is_no_fault(location, fill, monkeypatch):
    fill(location)
    playbookc("audit", "index", "--audit", location)
    compare = verifying._compare

    def erase_first(store, page):
        with open_audit(location) as writer:
            erasure.blank_sessions(writer, [3], "dpo", "a request")
        return compare(store, page)

    monkeypatch.setattr(verifying, "_compare", erase_first)
    assert as_json("audit", "verify", "--audit", location)["ok"]
