"""What every SQL store promises, on the real engines."""

import re
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, date, datetime

import duckdb
import pytest

from clickhouse_server import create_folder
from plain_sql import compiled
from playbook_runtime.adapters.databases.drivers import DRIVERS, open_evidence
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Column, Query, Slot, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbookc.engines.opening import driver_for, inspector_of

NOW = datetime(2026, 1, 31, 23, 30, tzinfo=UTC)
UUID = "123e4567-e89b-12d3-a456-426614174000"
SCRIPT = """
CREATE TABLE events (id INTEGER, account TEXT, seen TIMESTAMP);
INSERT INTO events VALUES (1, 'a', '2026-01-31 09:00:00'), (2, 'a', '2026-01-20 09:00:00'),
    (3, 'b', '2026-01-31 23:30:00');
"""
COUNT_UP = "WITH RECURSIVE r(i) AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM r) "
ENDLESS = {
    "duckdb": "SELECT * FROM range(10000000000000)",
    "clickhouse": "SELECT number AS i FROM system.numbers",
    "mysql": "SELECT seq AS i FROM seq_1_to_10000000000000",
}
SLOW = {
    "clickhouse": "SELECT sum(number) FROM system.numbers",
    # fakesnow never stops a query, so this one has an end.
    "snowflake": COUNT_UP.replace("FROM r", "FROM r WHERE i < 500000") + "SELECT count(*) FROM r",
}
TYPES = {"n": "integer", "flag": "boolean", "since": "datetime", "x": "float", "now": "datetime"}
SERVERS = pytest.mark.parametrize("store", ["duckdb", "postgres"], indirect=True)


def bind(sql, dialect, parameters, now):
    return driver_for(dialect)._binder(sql)(parameters, now)


def only(engine):
    return pytest.mark.parametrize("store", [engine], indirect=True)


def cut(text, dialect=None):
    parts = re.split(r"(?<!:):([a-z]+)", text)
    slots = [
        Slot(n if n in ("now", "today", "time") else "parameter", n, TYPES.get(n, "string"))
        for n in parts[1::2]
    ]
    return Sql(tuple(parts[::2]), tuple(slots), dialect)


def fetch(store, text, columns=(), timeout=10.0, max_rows=100, **parameters):
    query = compiled(cut(text), tuple(Column(name, "any") for name in columns))
    return store.fetch(EvidenceRequest(query, parameters, NOW, timeout, max_rows))


def value(store, text, **parameters):
    [row] = fetch(store, text, **parameters)
    return next(iter(row.values()))


KINDS = ["folder", "clickhouse over HTTP", *(d.dialect for d in DRIVERS)]


@pytest.fixture(scope="module", params=KINDS)
def store(request, tmp_path_factory):
    location = tmp_path_factory.mktemp("store") / "odd #name?.db"
    if request.param == "folder":
        location = location.parent
        (location / "events.csv").write_text(
            "id,account,seen\n1,a,2026-01-31 09:00\n2,a,2026-01-20 09:00\n3,b,2026-01-31 23:30\n"
        )
    elif request.param == "duckdb":
        location = location.with_name("events.db")
        with duckdb.connect(location) as connection:
            connection.execute(SCRIPT)
    elif request.param == "sqlite":
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(SCRIPT)
    elif request.param == "clickhouse":
        location = create_folder(location.with_name("chdb"), SCRIPT.replace(":00'", ":00Z'"))
    elif request.param == "clickhouse over HTTP":
        server = request.getfixturevalue("clickhouse_server")
        location = server.create_database(SCRIPT.replace(":00'", ":00Z'"))
    elif request.param == "mysql":
        location = request.getfixturevalue("mariadb_server").create_database(SCRIPT)
    elif request.param == "snowflake":
        location = request.getfixturevalue("snowflake_server").create_database(SCRIPT)
    else:
        assert request.param == "postgres", "teach this fixture to make the new database"
        location = request.getfixturevalue("postgres_server").create_database(
            f"{SCRIPT} CREATE SEQUENCE s; CREATE TYPE tier AS ENUM ('free', 'paid');"
            f"CREATE TABLE users AS SELECT '{UUID}'::uuid AS id, 'paid'::tier AS tier, 7 AS k",
            zone="Asia/Tokyo",
        )
    # Two at once, as when two runners share a file.
    with open_evidence(location), open_evidence(location, time_zone="UTC") as opened:
        yield opened


@pytest.mark.slow
def test_rows_are_dicts(store):
    text = "SELECT id, account FROM events WHERE account = :a AND seen < :now ORDER BY id; -- end"
    assert fetch(store, text, a="a") == [{"id": 1, "account": "a"}, {"id": 2, "account": "a"}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "parameters", "expected"),
    [
        ("SELECT count(*) FROM events WHERE :a IS NULL OR account = :a", {"a": None}, 3),
        ("SELECT count(*) FROM events WHERE :a IS NULL OR account = :a", {"a": "b"}, 1),
        ("SELECT count(*) FROM events WHERE account = :a", {"a": "' OR 1=1 --"}, 0),
        ("SELECT count(*) FROM events WHERE seen = :now", {}, 1),
        ("SELECT count(*) FROM events WHERE seen >= :today", {}, 2),
        ("SELECT count(*) FROM events WHERE seen >= :since", {"since": NOW}, 1),
        ("SELECT count(*) FROM events WHERE :flag", {"flag": False}, 0),
        ("SELECT :n IS NULL", {"n": None}, True),
        ("SELECT :n * :n", {"n": 2_000_000}, 4 * 10**12),
        ("SELECT -:n", {"n": 2**40}, -(2**40)),
        ("SELECT :x / 2", {"x": 1.0}, 0.5),
        ("SELECT id FROM events ORDER BY id DESC LIMIT:n", {"n": 1}, 3),
        ("SELECT '100% ? $1 %s' || :a /* it's $2 ? % */", {"a": "é"}, "100% ? $1 %sé"),
        ("SELECT 7 % :n", {"n": 4}, 3),
        *(("SELECT :a", {"a": a}, a) for a in ("", "\\N", "\\'\"\t\r\n\\n %s {x:y} :1 😀\\")),
    ],
)
def test_parameters(store, text, parameters, expected):
    assert value(store, text, **parameters) == expected


@pytest.mark.slow
@SERVERS
def test_casts_and_date_arithmetic(store):
    recent = "SELECT count(*) FROM events WHERE seen > :now - INTERVAL '1 day' * :n"
    assert value(store, recent, n=2) == 2
    assert value(store, "SELECT :today - :n", n=30) == date(2026, 1, 1)
    assert value(store, "SELECT :n::text || :a::text", n=5, a="x") == "5x"
    assert value(store, "SELECT concat(:a, $$ $1 $$)", a="x") == "x $1 "
    assert value(store, "SELECT :time") == NOW.time()
    assert value(store, "SELECT :n + 1", n=10**30) == 10**30 + 1
    assert value(store, "SELECT TIMESTAMPTZ '2026-01-31 23:30:00Z'::date") == NOW.date()
    grouped = "SELECT count(*), date_trunc(:u, seen) FROM events GROUP BY date_trunc(:u, seen)"
    assert value(store, grouped, u="year") == 3


@pytest.mark.slow
def test_rows_stop_one_past_the_cap(store):
    text = ENDLESS.get(store.dialect, COUNT_UP + "SELECT i FROM r")
    assert len(fetch(store, text, max_rows=5)) == 6


@pytest.mark.slow
def test_a_slow_query_times_out_and_the_next_one_runs(store):
    with pytest.raises(EvidenceError, match=r"^timed out after 0\.1 s$"):
        fetch(store, SLOW.get(store.dialect, COUNT_UP + "SELECT count(*) FROM r"), timeout=0.1)
    assert value(store, "SELECT 1") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "DELETE FROM events",
        "COMMIT; DELETE FROM events",
        "SELECT 1; DELETE FROM events",
        "WITH gone AS (DELETE FROM events RETURNING id) SELECT * FROM gone",
        "CREATE TEMP TABLE events AS SELECT 1",
        "ATTACH 'FOLDER/new.db' AS other",
        "VACUUM INTO 'FOLDER/new.db'",
        "COPY events TO 'FOLDER/new.csv'",
        "SELECT * FROM read_csv('FOLDER/own.csv')",
        "SELECT * FROM events INTO OUTFILE 'FOLDER/new.csv'",
        "SELECT 1 /*! INTO OUTFILE 'FOLDER/new.csv' */ + nothing",
        "SELECT 'a\\'', 1 INTO OUTFILE 'FOLDER/new.csv' -- '",
        "SELECT file('FOLDER/own.csv')",
        "SELECT load_file('FOLDER/own.csv')",
        "DROP TABLE events",
        "PRAGMA query_only = OFF",
        "SET enable_external_access = true",
    ],
)
def test_nothing_but_reading_tables_is_allowed(store, text, tmp_path):
    if store.dialect == "snowflake" and "read_csv" in text:
        pytest.skip("Snowflake has no such function, but fakesnow passes it on to DuckDB")
    (tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(EvidenceError):
        fetch(store, text.replace("FOLDER", str(tmp_path)))
    assert value(store, "SELECT count(*) FROM events") == 3
    assert [path.name for path in tmp_path.iterdir()] == ["own.csv"]


@pytest.mark.slow
def test_columns_are_checked_even_with_no_rows(store):
    assert fetch(store, 'SELECT id AS "ID" FROM events WHERE id < 0', ["id"]) == []
    with pytest.raises(EvidenceError, match="no column `total`; it has `id`"):
        fetch(store, "SELECT id FROM events WHERE id < 0", ["total"])
    with pytest.raises(EvidenceError, match="`id` twice"):
        fetch(store, 'SELECT id, account AS "ID" FROM events', ["id"])


@pytest.mark.slow
def test_a_misspelt_quoted_column_fails_in_one_line(store):
    assert value(store, 'SELECT "account" FROM events WHERE id = 3') == "b"
    with pytest.raises(EvidenceError, match=r"\A.*acount.*\Z"):
        fetch(store, 'SELECT "acount" FROM events')


@pytest.mark.slow
def test_a_stray_placeholder_takes_no_value(store):
    with pytest.raises(EvidenceError):
        fetch(store, "SELECT :1, :a" if store.dialect == "snowflake" else "SELECT $1, :a", a="x")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "cause"), [(None, "no SQL"), (cut("SELECT 1", "oracle"), "--transpile")]
)
def test_queries_it_cannot_serve(store, sql, cause):
    assert store.can_serve(Query("q", "1", cut("SELECT 1", store.dialect)))
    assert not store.can_serve(Query("q", "1", sql))
    with pytest.raises(EvidenceError, match=cause):
        store.fetch(EvidenceRequest(Query("q", "1", sql), {}, NOW))


@pytest.mark.slow
def test_short_lived_threads_share_connections(store):
    answers = {}

    def ask(n):
        answers[n] = value(store, "SELECT :n + count(*) FROM events", n=n)

    for wave in range(15):
        threads = [threading.Thread(target=ask, args=[wave * 4 + i]) for i in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert answers == {n: n + 3 for n in range(60)}
    assert len(store._idle) <= 4


@pytest.mark.slow
def test_tables_are_listed_with_their_columns(store):
    [table] = [table for table in inspector_of(store).tables() if table.name.lower() == "events"]
    assert table.schema is None
    assert [name.lower() for name, _ in table.columns] == ["id", "account", "seen"]
    assert re.search("(?i)time", table.columns[2][1])


@pytest.mark.slow
@pytest.mark.parametrize("store", [kind for kind in KINDS if kind != "sqlite"], indirect=True)
def test_a_query_is_described_with_no_values(store):
    def describe(text):
        nulls = dict.fromkeys(["a", "n", "since"])
        return inspector_of(store).describe(EvidenceRequest(compiled(cut(text)), nulls, NOW))

    text = "SELECT id, account, seen FROM events WHERE account = :a AND seen > :since LIMIT :n"
    assert describe(text) == {"id": "integer", "account": "text", "seen": "timestamp"}
    endless = SLOW.get(store.dialect, COUNT_UP + "SELECT count(*) FROM r")
    assert [*describe(endless).values()] == ["integer"]
    with pytest.raises(EvidenceError, match=r"(?i)acount"):
        describe("SELECT acount FROM events")


def test_a_closed_store_says_so(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    with open_evidence(tmp_path) as store:
        assert value(store, "SELECT a FROM t") == 1
    with pytest.raises(EvidenceError, match="closed"):
        fetch(store, "SELECT 1")


def test_bind_shows_each_engines_form():
    sql = cut("SELECT :now WHERE id = :a OR :a IS NULL")
    assert bind(sql, "sqlite", {"a": "x"}, NOW) == (
        "SELECT ? WHERE id = ? OR ? IS NULL",
        ["2026-01-31 23:30:00", "x", "x"],
    )
    assert bind(sql, "duckdb", {"a": "x"}, NOW) == (
        "SELECT ($1::timestamp) WHERE id = ($2) OR ($2) IS NULL",
        [NOW.replace(tzinfo=None), "x"],
    )
    assert bind(sql, "postgres", {"a": "x"}, NOW) == (
        "SELECT ($1::timestamptz) WHERE id = ($2) OR ($3::text) IS NULL",
        [NOW, "x", "x"],
    )


@only("sqlite")
def test_sqlite_reads_json(store):
    assert value(store, "SELECT sum(value) FROM json_each(:a)", a="[1, 2]") == 3


@only("sqlite")
def test_sqlite_waits_for_a_lock_only_until_its_time_is_up(store):
    with closing(sqlite3.connect(store.name)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(EvidenceError, match=r"timed out after 0\.1 s: the database is locked"):
            fetch(store, "SELECT * FROM events", timeout=0.1)


@pytest.mark.slow
@only("postgres")
@pytest.mark.parametrize(
    "condition",
    [
        "id = :id AND :tier = tier AND k <> :other",
        "id IN (:id, :id) AND tier in ('free', /* ) */ :tier) AND k NOT IN (:other)",
        "(:id IS NULL OR id = :id) AND id = coalesce(:id, id) AND id::text = :id",
        "k BETWEEN :k AND :other AND tier IS NOT DISTINCT FROM :tier",
        """'{"paid": 1}'::jsonb ? :tier""",
    ],
)
def test_postgres_compares_text_with_other_types(store, condition):
    text = f"SELECT count(*) FROM users WHERE {condition}"
    assert value(store, text, id=UUID, tier="paid", k="7", other="8") == 1


@pytest.mark.slow
@only("postgres")
def test_postgres_settings_do_not_outlive_a_query(store):
    fetch(store, "SELECT set_config('default_transaction_read_only', 'off', false)")
    fetch(store, "SELECT set_config('TimeZone', 'Asia/Tokyo', false)")
    assert value(store, "SELECT current_setting('TimeZone')") == "UTC"
    with pytest.raises(EvidenceError, match="read-only"):
        fetch(store, "SELECT nextval('s')")
    with pytest.raises(EvidenceError, match="read-write"):
        fetch(store, "SELECT set_config('transaction_read_only', 'off', true), nextval('s')")


@pytest.mark.slow
def test_postgres_survives_a_changed_table_and_a_restart(postgres_server):
    import psycopg

    url = postgres_server.create_database("CREATE TABLE t AS SELECT 1 AS a")
    with open_evidence(url) as store:
        assert fetch(store, "SELECT * FROM t") == [{"a": 1}]
        with psycopg.connect(url) as connection:
            connection.execute("ALTER TABLE t ADD b int")
        assert fetch(store, "SELECT * FROM t") == [{"a": 1, "b": None}]
        postgres_server.stop()
        postgres_server.start()
        assert value(store, "SELECT a FROM t") == 1
        postgres_server.stop()
        try:
            with pytest.raises(EvidenceError, match="cannot connect"):
                fetch(store, "SELECT a FROM t")
        finally:
            postgres_server.start()
        assert value(store, "SELECT a FROM t") == 1


@pytest.mark.parametrize("test", ["at <= :now", "e.at > datetime(:now, '-1 day')", ":now >= e.at"])
def test_sqlite_refuses_to_compare_times_of_two_forms(tmp_path, test):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.executescript(
            "CREATE TABLE events (at); INSERT INTO events VALUES ('2020-06-01T09:00:00Z')"
        )
    with open_evidence(tmp_path / "t.db") as store:
        with pytest.raises(EvidenceError, match=r"write `datetime\(at\)`"):
            fetch(store, f"SELECT at FROM events e WHERE {test}")
        assert value(store, "SELECT count(*) FROM events WHERE datetime(at) <= :now") == 1


@pytest.mark.parametrize("text", ["007", "6.6", " 7", "+7"])
def test_duckdb_does_not_take_other_text_for_a_number(tmp_path, text):
    (tmp_path / "t.csv").write_text(f"id,code\n7,{text}\n8,x\n")
    with open_evidence(tmp_path) as store:
        assert value(store, "SELECT id FROM t WHERE id = :p", p="7") == 7
        assert value(store, "SELECT id FROM t WHERE code = :p", p=text) == 7
        with pytest.raises(EvidenceError, match="rows of another value"):
            fetch(store, "SELECT id FROM t WHERE id = :p", p=text)


@pytest.mark.parametrize(
    ("kind", "text"), [("decimal", "007"), ("decimal", "6.6"), ("float", "007")]
)
def test_duckdb_does_not_take_other_text_for_a_number_of_any_type(tmp_path, kind, text):
    (tmp_path / "t.csv").write_text("id,share\n7,6.6\n8,1.5\n")
    with open_evidence(tmp_path, column_types={"t": {"id": kind}}) as store:
        assert value(store, "SELECT id FROM t WHERE share = :p", p="6.6") == 7
        with pytest.raises(EvidenceError, match="rows of another value"):
            fetch(store, "SELECT id FROM t WHERE id = :p", p=text)
