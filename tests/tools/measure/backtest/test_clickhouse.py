"""Backtests on ClickHouse's own types and habits, against answers worked out by hand."""

import csv
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import duckdb
import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_compiler.sqlgen.dialects import DIALECTS
from playbook_runtime import EvidenceError
from playbookc.measure.backtest import open_engine, run_backtest
from sql_engines import chdb_session

pytestmark = pytest.mark.slow

A, B = "00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-00000000000b"
BIG = 2**64 - 1
# Tokyo is nine hours ahead, so `a` paid at 01:00:00.5, 02:00 and 04:00 UTC.
TABLES = f"""
CREATE TABLE pay (
    name LowCardinality(String), id UUID, number UInt64, small UInt8, ip IPv4, code FixedString(3),
    level Enum8('low' = 1, 'high' = 2, '7' = 3), n Int32, price Decimal(9, 2), rate Float32,
    at DateTime64(3, 'Asia/Tokyo'), day Date, note Nullable(String), tags Array(String), Ok Bool
) ENGINE MergeTree ORDER BY name;
INSERT INTO pay VALUES
    ('a', '{A}', 1, 1, '10.0.0.1', 'US', 'low', 1, 0.10, 0.1, '2026-01-01 10:00:00.5',
        '2026-01-01', 'x', ['t'], true),
    ('a', '{A}', 1, 1, '10.0.0.1', 'US', 'high', 2, 0.20, 0.1, '2026-01-01 11:00:00',
        '2026-01-01', NULL, [], true),
    ('a', '{A}', 1, 1, '10.0.0.1', 'NOR', 'high', 4, 0.70, 0.1, '2026-01-01 13:00:00',
        '2026-01-01', NULL, ['t'], false),
    ('b', '{B}', 2, 2, '10.0.0.2', 'US', '7', 8, 5.00, 2.5, '2025-12-31 09:00:00',
        '2025-12-31', 'y', [], true),
    ('z', '{"f" * 8}{A[8:]}', {BIG}, 44, '10.0.0.9', 'US', 'low', 16, 1, 1, '2025-01-01 00:00:00',
        '2025-01-01', NULL, [], true);
CREATE TABLE flags (name String, points UInt8) ENGINE ReplacingMergeTree ORDER BY name;
INSERT INTO flags VALUES ('a', 5)
"""
PLAYBOOK = """\
use_case_id: small
version: 1.0.0
input_context: [{{field_name: who, field_type: {kind}, required: false}}]
baseline_catalog_refs: [q@1.0.0]
labels: [{{label_id: BAD}}, {{label_id: OK}}]
decision_logic:
  default_label: OK
  hard_rules:
"""
NOW = "2026-01-01T03:00:00Z"
OWN = "FROM pay WHERE name = :who"


@pytest.fixture
def database(tmp_path, monkeypatch):
    with closing(chdb_session(tmp_path / "db")) as session:
        for statement in TABLES.split(";"):
            session.query(statement)
    monkeypatch.chdir(tmp_path)
    return f"chdb://{tmp_path}/db?database=tests"


def write(tmp_path, sql, conditions, people="abc", columns="v integer", kind="string", now=NOW):
    rules = [
        f'    - {{rule_id: r{n}, condition: "{x}", outcome: BAD}}\n'
        for n, x in enumerate(conditions)
    ]
    (tmp_path / "p.playbook.yaml").write_text(PLAYBOOK.format(kind=kind) + "".join(rules))
    (tmp_path / "catalog").mkdir(exist_ok=True)
    header = f"-- catalog_id: q\n-- version: 1.0.0\n-- dialect: clickhouse\n-- columns: {columns}\n"
    (tmp_path / "catalog" / "q.sql").write_text(header + sql)
    with open(tmp_path / "cases.csv", "w", newline="") as file:
        csv.writer(file).writerows([("who", "now"), *((each, now) for each in people)])


def decide(database):
    """Return each case's rule or status, which runs alone must give too, and the summary."""
    bundle, found = compile_playbook("p.playbook.yaml"), []
    with open_engine(database) as engine:
        for per_case in (True, False):
            with run_backtest(bundle, engine, "cases.csv", per_case=per_case, sample=0) as result:
                found.append([each.rule or each.status for each in result.outcomes()])
                summary = result.summary
    assert found[0] == found[1]
    return found[1], summary


def totals_of(database, tmp_path, sql, totals, **options):
    """Check each case's total of `v`, where None is for null and `!` for a failed query."""
    values = [each for each in dict.fromkeys(totals) if each not in (None, "!")]
    conditions = [f"count(q.v) > 0 and sum(q.v) == {each}" for each in values]
    write(tmp_path, sql, conditions, **options)
    found, summary = decide(database)
    names = {None: "model", "!": "undecided"} | {v: f"r{n}" for n, v in enumerate(values)}
    assert found == [names[each] for each in totals]
    return summary


def by_runs(summary):
    return [each for each in summary["warnings"] if "went case by case" in each]


@pytest.mark.parametrize(
    ("sql", "totals"),
    [
        (f"SELECT n AS v {OWN} AND at <= :now", [3, 8, None]),
        (
            f"SELECT n AS v {OWN} AND at > :now - INTERVAL 2 HOUR AND day = CURRENT_DATE",
            [7, None, None],
        ),
        (f"SELECT count() AS v {OWN}", [3, 1, 0]),
        (f"SELECT max(n) AS v {OWN}", [4, 8, None]),
        (f"SELECT avg(n) AS v {OWN} AND n > 1", [3, 8, None]),
        (f"SELECT coalesce(uniqExact(level), 0) + 1 AS v {OWN}", [3, 2, 1]),
        (f"SELECT countIf(at <= :now) AS v {OWN}", [2, 1, 0]),
        (f"SELECT argMax(n, at) AS v {OWN} AND at <= :now", [2, 8, None]),
        (
            f"SELECT intDiv(toUnixTimestamp(:now) - toUnixTimestamp(at), 3600) AS v "
            f"{OWN} AND n > 1 AND n != 4",
            [1, 27, None],
        ),
        (f"SELECT toHour(toStartOfDay(at)) + toHour(at) AS v {OWN}", [34, 9, None]),
        (f"SELECT count() AS v {OWN} GROUP BY level HAVING v > 1", [2, None, None]),
        (f"SELECT n AS v {OWN} AND has(tags, 't')", [5, None, None]),
        (f"SELECT n AS v {OWN} ORDER BY at DESC LIMIT 2", [6, 8, None]),
        (f"SELECT -n AS m, m AS v {OWN} ORDER BY m LIMIT 1", [-4, -8, None]),
        (f"SELECT -n AS m, m AS v {OWN} ORDER BY 1 LIMIT 1", [-4, -8, None]),
        (f"SELECT n AS v {OWN} AND toMonday(day) = toDate('2025-12-29')", [7, 8, None]),
        (f"SELECT level AS v {OWN} AND n = 8", [None, 7, None]),
        ("SELECT * FROM (SELECT name, n AS v FROM pay) WHERE name = :who", [7, 8, None]),
        ("SELECT points AS v FROM flags FINAL WHERE name = :who", [5, None, None]),
        (
            "SELECT f.points AS v FROM pay p LEFT JOIN flags f ON f.name = p.name "
            "WHERE p.name = :who",
            [15, None, None],
        ),
        (
            "SELECT count(f.points) AS v FROM pay p LEFT JOIN flags f ON f.name = :who "
            "AND f.name = p.name WHERE p.name = :who",
            [3, 0, 0],
        ),
    ],
)
def test_plain_selects_are_one_statement(database, tmp_path, sql, totals):
    summary = totals_of(database, tmp_path, sql, totals)
    assert (by_runs(summary), summary["by_runtime"]) == ([], 0)


@pytest.mark.parametrize(
    ("test", "kind", "people", "totals", "alone"),
    [
        ("id = :who", "string", ["junk", A, B.upper(), ""], ["!", 7, 8, None], 1),
        ("number = :who", "string", ["1", BIG, "3", "x"], [7, 16, None, "!"], 2),
        ("number = :who", "integer", ["1", "-1", "2", ""], [7, None, 8, None], 0),
        ("small = :who", "integer", ["44", "300"], [16, None], 0),
        ("ip = :who", "string", ["10.0.0.2", "10.0.0.3"], [8, None], 0),
        ("code = :who", "string", ["US", "NOR", "U"], [27, 4, None], 0),
        ("level >= :who", "string", ["low", "high", "7"], [31, 14, 8], 0),
        ("day = :who", "date", ["0001-01-01", "2025-12-31", "1950-01-01"], ["!", 8, None], 1),
        ("Ok = :who", "boolean", ["true", "false"], [27, 4], 0),
        ("note = :who", "string", ["x", "x'\\\t\n{a:b}"], [1, None], 0),
    ],
)
def test_keys_of_each_type(database, tmp_path, test, kind, people, totals, alone):
    sql = f"SELECT n AS v FROM pay WHERE {test}"
    summary = totals_of(database, tmp_path, sql, totals, people=people, kind=kind)
    assert (by_runs(summary), summary["by_runtime"]) == ([], alone)


def test_columns_of_each_type(database, tmp_path):
    columns = (
        "id string, number integer, ip string, code string, level string, price float, "
        "rate float, at datetime, day date, note string, Ok boolean"
    )
    first = (
        f"q.id == '{A}' and q.number == 1 and q.ip == '10.0.0.1' and q.code == 'US' "
        "and q.level == 'low' and q.price == 0.1 and q.rate == 0.1 and q.day == '2026-01-01' "
        "and q.at == '2026-01-01T01:00:00.5Z' and q.note == 'x' and q.Ok"
    )
    conditions = [first, "hour(q.at) == 0 and max(q.price) == 5", f"q.number > {2**62}"]
    write(tmp_path, f"SELECT * {OWN}", conditions, "abzc", columns)
    found, summary = decide(database)
    assert (found, summary["by_runtime"]) == (["r0", "r1", "r2", "model"], 1)


def test_a_limit_among_tied_rows_is_left_to_a_run(database, tmp_path):
    sql = f"SELECT small AS v {OWN} ORDER BY day LIMIT 2"
    assert totals_of(database, tmp_path, sql, [2, 2, None])["by_runtime"] == 1


@pytest.mark.parametrize(
    ("sql", "totals", "why"),
    [
        (f"SELECT sum(n) AS v {OWN} HAVING count() > 1", [7, None, None], "HAVING"),
        (f"SELECT n AS v {OWN} UNION ALL SELECT 100", [107, 108, 100], "not a single SELECT"),
        (f"WITH own AS (SELECT n {OWN}) SELECT n AS v FROM own", [7, 8, None], "WITH"),
        (f"SELECT n AS v {OWN} ORDER BY n LIMIT 1 BY level", [3, 8, None], "LIMIT"),
        (f"SELECT n AS v {OWN} ORDER BY n LIMIT 1, 1", [2, None, None], "OFFSET"),
        (f"SELECT rowNumberInAllBlocks() AS v {OWN}", [3, 0, None], "other rows"),
        (
            f"SELECT toUnixTimestamp(:now) - toUnixTimestamp(max(at)) AS v {OWN}",
            [-3600, 97200, None],
            "parameter",
        ),
        ("SELECT n AS v FROM pay WHERE name IN (:who, 'b')", [15, 8, 8], "after IN"),
        ("SELECT n AS v FROM pay ARRAY JOIN tags WHERE name = :who", [5, None, None], "join"),
        (
            "SELECT points AS v FROM flags ANY JOIN pay USING (name) WHERE name = :who",
            [5, None, None],
            "join",
        ),
        (
            "SELECT length(splitByChar(:who, 'xay')) AS v FROM flags",
            [2, 1, 1],
            "`:who`",
        ),
        (f"SELECT singleValueOrNull(n) AS v {OWN}", [None, 8, None], "refused the statement"),
    ],
)
def test_other_queries_go_case_by_case_and_say_why(database, tmp_path, sql, totals, why):
    summary = totals_of(database, tmp_path, sql, totals)
    assert why in by_runs(summary)[0]
    assert (summary["statement_seconds"], summary["by_runtime"]) == (None, 3)


def test_a_statement_of_over_256_kib(database, tmp_path):
    conditions = ["q.note == 'y'", *(f"q.note == '{n:060000}'" for n in range(5))]
    write(tmp_path, f"SELECT note {OWN}", conditions, columns="note string")
    found, summary = decide(database)
    assert (found, summary["by_runtime"]) == (["model", "r0", "model"], 0)


def test_the_command_with_a_table_of_cases_leaves_nothing_behind(database, tmp_path):
    write(tmp_path, f"SELECT n AS v {OWN} AND at <= :now", ["sum(q.v) == 3"])
    with closing(chdb_session(tmp_path / "db")) as session:
        session.query(
            "CREATE VIEW past AS SELECT DISTINCT name AS who, "
            "toDateTime('2026-01-01 12:00:00', 'Asia/Tokyo') AS now FROM pay"
        )
    summary = as_json("backtest", "p.playbook.yaml", "--db", database, "--cases", "past")
    assert (summary["statuses"]["rule"], summary["self_checked"], summary["cases"]) == (1, 3, 3)
    printed = playbookc(
        "sql", "p.playbook.yaml", "--backtest", "--dialect", "clickhouse", "--cases", "past"
    ).stdout
    with closing(chdb_session(tmp_path / "db")) as session:
        assert session.query("SHOW TABLES", "TSV").bytes().split() == [b"flags", b"past", b"pay"]
        rows = csv.reader(session.query(printed, "CSV").bytes().decode().splitlines())
        assert {row[0]: row[-1] for row in rows} == {"a": "rule", "b": "model", "z": "model"}


def test_a_reader_of_a_server_in_another_zone(clickhouse_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = clickhouse_server.create_database(TABLES).replace("//tester:", "//reader:")
    sql = f"SELECT n, day {OWN} AND at <= :now"
    conditions = ["sum(q.n) == 3 and max(q.day) == '2026-01-01'", "q.n == 8 and hour(now) == 3"]
    write(tmp_path, sql, conditions, columns="n integer, day date")
    found, summary = decide(url)
    assert (found, summary["by_runtime"]) == (["r0", "r1", "model"], 0)


def test_the_statement_can_be_cancelled(database):
    slow = "SELECT max(sipHash64(number)) FROM numbers(5000000000)"
    duckdb.connect().sql("SELECT 1 AS pb_key").write_parquet("one.parquet")
    cases = SimpleNamespace(
        columns=lambda: {"pb_key": "BIGINT"}, rows=lambda: [(1,)], save=lambda _: "one.parquet"
    )
    with open_engine(database) as engine, engine.holding(cases), ThreadPoolExecutor() as pool:
        running = pool.submit(engine.answer, slow, str)
        while not wait([running], 0.2).done:
            engine.cancel()
        with pytest.raises(EvidenceError, match="cancelled"):
            running.result()


def test_refusals(database, tmp_path):
    write(tmp_path, f"SELECT n AS v {OWN} UNION ALL SELECT 1", ["sum(q.v) == 3"])
    result = playbookc("sql", "p.playbook.yaml", "--backtest", "--dialect", "clickhouse", status=2)
    assert "`q` is not a single SELECT" in result.stderr
    write(tmp_path, "SELECT n AS v FROM missing WHERE name = :who", ["sum(q.v) == 3"])
    result = playbookc(
        "backtest", "p.playbook.yaml", "--db", database, "--cases", "cases.csv", status=2
    )
    assert "`q` failed on clickhouse" in result.stderr and "missing" in result.stderr


def test_the_printed_statement_has_the_settings_of_a_run(database):
    from playbook_runtime.adapters.databases.clickhouse.store import SETTINGS

    printed = DIALECTS["clickhouse"].quirks.settings.replace("'", "").split(", ")
    assert set(printed) == {f"{name} = {value}" for name, value in SETTINGS.items() if value != "0"}
