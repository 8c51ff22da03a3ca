"""An explanation names the window, group or chain of rows that matched."""

import pytest

from playbook_runtime import RecordedEvidence, Runner
from projects import compile_project, rules

# Out of order on purpose: an index is a row's place in the evidence, not in time.
LOGINS = [
    {"seen": "2026-06-01T10:09:00Z", "ip": "a", "vpn": True, "country": "BR"},
    {"seen": "2026-06-01T08:00:00Z", "ip": "a", "vpn": False, "country": "NO"},
    {"seen": None, "ip": "a", "vpn": True, "country": "US"},
    {"seen": "2026-06-01T10:00:00Z", "ip": "b", "vpn": False, "country": "NO"},
]


def explanation(folder, condition):
    runner = Runner(compile_project(folder, rules(condition)), RecordedEvidence({"logins": LOGINS}))
    return runner.run({"account_id": "a1"}, now="2026-06-02T00:00:00Z").explanation


@pytest.mark.parametrize(
    ("condition", "kind", "rows"),
    [
        ("peak(count(logins) within 10m) >= 2", "window", [3, 0]),
        ("peak(count(logins) per logins.ip) >= 3", "group", [0, 1, 2]),
        ("sequence(not logins.vpn then logins.vpn within 1h)", "chain", [3, 0]),
        ("sequence(not logins.vpn then logins.vpn per logins.ip)", "chain", [1, 0]),
        ("sequence(not logins.vpn then no logins.vpn within 1h)", "absence", [1]),
    ],
)
def test_rows_that_were_found(tmp_path, condition, kind, rows):
    [found] = explanation(tmp_path, condition)["found"]
    assert (found["kind"], [each["index"] for each in found["rows"]]) == (kind, rows)


def test_previous_shows_both_rows(tmp_path):
    shown = explanation(tmp_path, "logins.vpn and previous(logins.country) == 'NO'")["rows"]
    assert sorted(each["index"] for each in shown) == [0, 3]


def test_the_entry_of_a_list_is_named(tmp_path):
    [found] = explanation(tmp_path, "has_word(logins.country, ['x', 'br'])")["found"]
    assert (found["kind"], found["text"]) == ("entry", "'br'")
