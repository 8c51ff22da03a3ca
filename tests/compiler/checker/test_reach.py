"""`window-too-wide`: the windows that can be seen in SQL, and the conditions that pass them."""

from datetime import timedelta

import pytest

from playbook_compiler import check_playbook
from playbook_compiler.catalog.statement import parse_statement
from playbook_compiler.checker.sql_windows import fetched_window
from projects import rules, write_project

# In hours. A bound that starts from a midnight may be a day older.
SEEN = [
    (None, "at >= :now - INTERVAL '2 days'", 48),
    (None, "k = :k AND (t.at BETWEEN :now - INTERVAL '90 minutes' AND :now)", 1.5),
    (None, "now() - INTERVAL 2 DAY < at", 48),
    (None, "now() - at <= INTERVAL '2 days'", 48),
    (None, "at > datetime(:now, '-2 days')", 48),
    (None, "at > DATE_SUB(NOW(), INTERVAL 2 DAY)", 48),
    (None, "at > DATEADD(day, -2, CURRENT_TIMESTAMP)", 48),
    (None, "at > now() - INTERVAL '1 day' OR at > now() - INTERVAL '2 days'", 48),
    ("postgres", "at > now() - '1 day 2 hours'::interval", 26),
    ("postgres", "at > CAST(:now AS timestamptz) - 2 * INTERVAL '1 hour'", 2),
    ("postgres", "at >= CURRENT_DATE - 2", 72),
    ("postgres", "at::date >= :now::date - INTERVAL '2 days'", 72),
    ("postgres", "at >= date_trunc('month', now())", 31 * 24),
    ("duckdb", "at > :now - INTERVAL 1 MONTH", 31 * 24),
    ("duckdb", "at > :now - to_days(2)", 48),
    ("sqlite", "datetime(at) > datetime('now', '-1 day', '-2 hours')", 26),
    ("sqlite", "at > date('now', '-2 days')", 72),
    ("mysql", "at > DATE_SUB(UTC_TIMESTAMP(), INTERVAL 2 HOUR)", 2),
    ("mysql", "at > TIMESTAMPADD(HOUR, -2, NOW())", 2),
    ("snowflake", "at > DATEADD('hour', -2, CURRENT_TIMESTAMP())", 2),
    ("bigquery", "t.at > TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 2 HOUR)", 2),
    ("clickhouse", "at > subtractHours(now(), 2)", 2),
    ("clickhouse", "at > now() - toIntervalDay(2)", 48),
    ("spark", "at > date_sub(current_timestamp(), 2)", 72),
    ("spark", "at > current_timestamp() - INTERVAL 2 HOURS", 2),
    (None, "at > now() - INTERVAL '1 day' OR flagged", None),
    (None, "NOT at > now() - INTERVAL '1 day'", None),
    (None, "at < now() - INTERVAL '1 day'", None),
    (None, "stored > now() - INTERVAL '1 day'", None),
    (None, "at > :since - INTERVAL '1 day' AND at < :now", None),
    (None, "at > now() - :days * INTERVAL '1 day'", None),
    (None, "k IN (SELECT k FROM u WHERE at > now() - INTERVAL '1 day')", None),
    (None, "at > now() - INTERVAL '99999999999 years'", None),
    ("sqlite", "at > datetime('now', '-1 day', 'start of year')", None),
]
RECENT = "WHERE at > now() - INTERVAL '1 day'"
SHAPES = [
    (f"SELECT * FROM t {RECENT}", 24),
    (f"SELECT at FROM (SELECT at FROM t {RECENT}) AS x", 24),
    (f"WITH x AS (SELECT at AS seen FROM t {RECENT}) SELECT seen AS at FROM x", 24),
    (f"SELECT at FROM t {RECENT} UNION ALL SELECT at FROM u {RECENT}", 24),
    (f"SELECT at FROM t {RECENT} UNION ALL SELECT at FROM u", None),
    (f"SELECT opened AS at FROM t {RECENT}", None),
    ("SELECT u.at FROM t JOIN u USING (k) WHERE t.at > now() - INTERVAL '1 day'", None),
]


@pytest.mark.parametrize(
    ("dialect", "sql", "hours"),
    [(dialect, f"SELECT t.at FROM t WHERE {test}", hours) for dialect, test, hours in SEEN]
    + [(None, *each) for each in SHAPES],
)
def test_the_window_of_hand_written_sql(dialect, sql, hours):
    window = fetched_window(sql, parse_statement(sql, dialect), "at")
    assert window == (hours and timedelta(hours=hours))


CATALOG = {
    "catalog/t.sql": "-- catalog_id: t\n-- version: 1.0.0\n-- time: seen\n"
    "-- columns: n integer, seen datetime, opened datetime\n"
    "SELECT n, seen, opened FROM t WHERE k = :account_id AND seen >= :now - INTERVAL '1 day'",
    "catalog/past.sql": "-- catalog_id: past\n-- version: 1.0.0\n-- rows: history\n-- time: seen\n"
    "-- columns: account_id string, n integer, seen datetime, opened datetime\n"
    "SELECT account_id, n, seen, opened FROM past",
}
LOOKING_BACK = [
    "count(Q within D) > 1", "all(Q.n > 1 within D)", "last(Q.n within D) > 1",
    "peak(count(Q) within D) > 1", "sequence(Q.n == 1 then Q.n == 2 within D)",
    "Q.seen > now - D", "now - Q.seen < D", "Q.seen + D >= now", "max(Q.seen) < now - D",
    "(now - Q.seen) / 1h < D / 1h",
]  # fmt: skip


def too_wide(folder, conditions, **more):
    refs = {"baseline_catalog_refs": ["t@1.0.0"], "allowed_catalog_refs": ["t@1.0.0"]}
    history = {"h": {"of": "past@1.0.0", "same": "account_id", "within": "1d"}}
    patch = rules(*conditions, history=history, **refs, **more)
    found = check_playbook(write_project(folder, patch, CATALOG))
    assert {each.code for each in found if each.severity == "error"} <= {"window-too-wide"}
    return [each for each in found if each.code == "window-too-wide"]


@pytest.mark.parametrize("query", ["t", "h"])
def test_each_way_to_look_too_far_back_is_an_error_with_a_fix(tmp_path, query):
    forms = [each.replace("Q", query) for each in LOOKING_BACK]
    found = too_wide(tmp_path, [each.replace("D", "25h") for each in forms])
    assert len(found) == len(forms) and all(each.fix for each in found)
    sound = [each.replace("D", "24h") for each in forms] + [f"{query}.opened > now - 9d"]
    assert too_wide(tmp_path, sound) == []


def test_no_two_rows_of_a_history_are_further_apart_than_its_window(tmp_path):
    forms = [
        "Q.seen - previous(Q.seen) > D", "previous(Q.seen where Q.n > 1) + D > Q.seen",
        "(last(Q.seen) - first(Q.seen)) / 1h > N", "N < (max(Q.seen) - min(Q.seen)) / 1h",
    ]  # fmt: skip

    def found(query, hours):
        texts = [x.replace("Q", query).replace("D", "Nh").replace("N", hours) for x in forms]
        return too_wide(tmp_path, texts)

    assert len(found("h", "25")) == len(forms)
    assert found("h", "24") == found("t", "25") == []  # the SQL of `t` has no upper bound
    assert too_wide(tmp_path, ["h.seen - h.opened > 9d", "h.opened - min(h.opened) > 9d"]) == []


def test_a_definition_hides_nothing(tmp_path):
    definitions = {"week": "7 * 1d", "start": "now - week"}
    assert len(too_wide(tmp_path, ["h.seen > start"], definitions=definitions)) == 1
