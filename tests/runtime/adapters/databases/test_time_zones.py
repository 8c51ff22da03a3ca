"""A time with no zone is read in the zone that `time_zone` names, and is never guessed at."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pytest

from commands import as_json, playbookc
from plain_sql import rows
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, Runner, open_evidence, open_sources

# The project's clock is midnight in UTC, which is nine in the morning in Tokyo.
CHANGES = "('a', '2026-02-01 08:30:00'), ('b', '2026-01-31 23:30:00'), ('c', '2026-02-01 09:30:00')"
TYPES = {"postgres": "TIMESTAMP", "snowflake": "TIMESTAMP_NTZ"}
SEEN = "-- columns: seen datetime\nSELECT seen FROM changes WHERE id = :id AND seen <= :now"
RECENT = "q.seen > now - 1h"
TOKYO = 'time_zone = "Asia/Tokyo"\n'


@pytest.fixture
def database(request, project):
    """Its own zone is Tokyo's, if it has one. fakesnow's is always UTC."""
    engine = request.param
    script = f"CREATE TABLE changes (id VARCHAR(9), seen {TYPES.get(engine, 'DATETIME')});"
    script += f"INSERT INTO changes VALUES {CHANGES}"
    if engine == "postgres":
        return request.getfixturevalue("postgres_server").create_database(script, "Asia/Tokyo")
    if engine in ("mariadb", "snowflake"):
        return request.getfixturevalue(f"{engine}_server").create_database(script)
    if engine == "sqlite":
        with closing(sqlite3.connect("t.db")) as connection:
            connection.executescript(script)
        return "t.db"
    (project.folder / "data").mkdir()
    with closing(duckdb.connect("t.db")) as connection:
        connection.execute(f"{script}; COPY changes TO 'data/changes.csv'")
    return "data" if engine == "folder" else "t.db"


def on(*engines):
    return pytest.mark.parametrize("database", engines, indirect=True)


@pytest.mark.slow
@on("postgres", "mariadb")
@pytest.mark.parametrize(
    "sql",
    [
        SEEN,
        "SELECT count(*) AS n FROM changes c WHERE id = :id AND c.seen <= :now",
        "SELECT * FROM (SELECT * FROM changes) AS c WHERE id = :id",
    ],
)
def test_it_fails_until_the_setting_says(project, database, sql):
    project.ask(sql, "count(q) > 0")
    assert "`changes.seen` holds times with no zone" in project.run(database)
    project.write("playbookc.toml", 'time_zone = "UTC"')
    assert project.run(database, "b") is True


@pytest.mark.slow
@on("postgres", "mariadb")
def test_a_query_that_reads_no_such_time_runs(project, database):
    project.ask("SELECT id, :now AS at FROM (SELECT * FROM changes) c", "count(q) == 3")
    assert project.run(database) is True


@pytest.mark.slow
@pytest.mark.parametrize("by", ["role", "client"])
@pytest.mark.parametrize(
    ("zone", "said"), [("'Asia/Tokyo'", "is Asia/Tokyo"), ("DEFAULT", "is hidden"), ("'UTC'", "")]
)
def test_a_login_in_utc_does_not_speak_for_the_server(
    project, postgres_server, monkeypatch, by, zone, said
):
    url = postgres_server.create_database(
        f"CREATE TABLE changes (id text, seen timestamp); INSERT INTO changes VALUES {CHANGES}"
    )
    name = url.rpartition("/")[2]
    with pytest.importorskip("psycopg").connect(url) as connection:
        connection.execute(f"ALTER DATABASE {name} SET timezone = {zone}")
        if by == "role":
            connection.execute(f"ALTER ROLE CURRENT_USER IN DATABASE {name} SET timezone = 'UTC'")
        else:
            monkeypatch.setenv("PGTZ", "UTC")
    project.ask(SEEN, RECENT)
    if said:
        assert f"the server's own zone {said}" in project.run(url, "b")
        project.write("playbookc.toml", 'time_zone = "UTC"')
    assert project.run(url, "b") is True


@pytest.mark.slow
def test_a_view_does_not_hide_such_a_time(project, postgres_server):
    script = f"""CREATE TABLE t (id text, at timestamp); INSERT INTO t VALUES {CHANGES};
        CREATE VIEW zoned AS SELECT id, at::timestamptz AS seen FROM t;
        CREATE VIEW changes AS SELECT * FROM zoned; CREATE VIEW ids AS SELECT id FROM t"""
    url = postgres_server.create_database(script, "Asia/Tokyo")
    project.ask("SELECT id FROM ids", "count(q) == 3")
    assert project.run(url) is True
    project.ask(SEEN, RECENT)
    assert "`t.at` holds times with no zone" in project.run(url)
    project.write("playbookc.toml", TOKYO)
    assert [project.run(url, key) for key in "abc"] == [True, False, False]


@pytest.mark.slow
@on("postgres")
def test_the_other_commands_refuse_it_too(project, database):
    project.ask(SEEN, RECENT)
    project.write("cases.csv", "id\na\n")
    assert "`time_zone`" in playbookc("check", "--db", database, status=1).output
    backtest = ("backtest", "p.playbook.yaml", "--db", database, "--sample", 0, "--cases")
    for cases in ("cases.csv", "changes", "SELECT id, seen AS now FROM changes"):
        assert "`time_zone`" in playbookc(*backtest, cases, status=2).stderr


@pytest.mark.slow
@on("postgres", "mariadb", "snowflake", "duckdb", "sqlite", "folder")
def test_runs_and_backtests_read_the_zone_that_is_set(project, database):
    project.ask(SEEN, RECENT)
    project.write("playbookc.toml", TOKYO)
    assert [project.run(database, key) for key in "abc"] == [True, False, False]
    assert project.backtest(database, "abc")[1] == ["FLAG", "ALLOW", "ALLOW"]
    # Each case's clock is its own change, so each is recent only if both are read alike.
    cases = ("--cases", "SELECT id, seen AS now FROM changes")
    summary = as_json("backtest", "p.playbook.yaml", "--db", database, *cases)
    assert summary["rules"][0]["decided"] == 3


@pytest.mark.slow
@on("postgres")
def test_each_source_may_have_its_own_zone(project, database):
    project.ask(f"-- source: shop\n{SEEN}", RECENT)
    project.write("data/t.csv", "id\na\n")
    project.write(
        "playbookc.toml", f'[sources]\nshop = "{database}"\n[time_zone]\nshop = "Asia/Tokyo"'
    )
    assert [project.run(key=key) for key in "ab"] == [True, False]
    assert project.backtest(keys="ab")[1] == ["FLAG", "ALLOW"]
    with open_sources({"shop": database}, time_zone="Asia/Tokyo") as evidence:
        runner = Runner(compile_playbook("p.playbook.yaml"), evidence)
        assert runner.run({"id": "a"}, project.now).label == "FLAG"


def test_what_cannot_keep_to_a_zone_refuses_it(project):
    project.ask(SEEN, RECENT)
    project.write("playbookc.toml", TOKYO)
    project.write("data/changes.csv", "id,seen\n")
    spark = ("backtest", "--db", "data", "--cases", "changes", "--engine", "spark")
    for command in (("sql", "--backtest"), spark):
        assert "`time_zone`" in playbookc(*command, "p.playbook.yaml", status=2).stderr


@pytest.mark.slow
def test_summer_time_in_postgres(postgres_server):
    script = (
        "CREATE TABLE t AS SELECT unnest('{2026-01-15 12:00, 2026-07-15 12:00}'::timestamp[]) v"
    )
    with open_evidence(postgres_server.create_database(script), time_zone="Europe/Berlin") as store:
        assert [v.astimezone(UTC).hour for (v,) in rows(store, "SELECT v FROM t")] == [11, 10]


@pytest.mark.slow
def test_a_zone_that_mariadb_lacks_is_not_taken_for_an_offset(mariadb_server):
    with pytest.raises(EvidenceError, match="does not know the zone Europe/Berlin"):
        open_evidence(mariadb_server.create_database(), time_zone="Europe/Berlin")


def test_a_files_times_that_have_a_zone_keep_their_moment(project):
    project.write(
        "data/t.csv", "v,n\n2026-02-01T00:00:00Z,1769904000\n2026-02-01 09:00,1769904000\n"
    )
    files = {"t.csv": {"types": {"n": "epoch"}}}
    with open_evidence("data", files=files, time_zone="Asia/Tokyo") as store:
        found = {cell for row in rows(store, "SELECT v, n FROM t") for cell in row}
    assert found == {datetime(2026, 2, 1, tzinfo=UTC)}


def test_sqlite_does_not_mix_utc_with_another_zone(project):
    with closing(sqlite3.connect("t.db")) as connection:
        connection.executescript("CREATE TABLE t AS SELECT 'a' AS id, 1769904000 AS seen")
    project.write("playbookc.toml", TOKYO)
    project.ask("SELECT id FROM t WHERE seen <= unixepoch(:now)", "count(q) > 0")
    assert "cannot be used with this `time_zone`" in project.run("t.db")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('time_zone = "EST"', "like `Asia/Tokyo`"),
        ('time_zone = "Asia/Tokio"', "like `Asia/Tokyo`"),
        ("time_zone = 9", "like `Asia/Tokyo`"),
        ('[time_zone]\nshop = "UTC"', "`shop`, which is no source"),
    ],
)
def test_a_bad_setting(project, settings, cause):
    project.ask(SEEN, RECENT)
    project.write("playbookc.toml", settings)
    assert cause in playbookc("run", "p.playbook.yaml", "--db", ".", "-i", "id=a", status=2).stderr


@pytest.mark.slow
def test_a_query_cannot_change_the_settings_that_a_connection_keeps(postgres_server):
    shown = "SELECT current_setting('TimeZone'), current_setting('statement_timeout')"
    with open_evidence(postgres_server.create_database(zone="Asia/Tokyo")) as store:
        for seconds in (5, 5, 5, 5, 7, 5, 7, 7, 7):
            assert store.run_sql(shown, [], seconds, 1)[1] == [("UTC", f"{seconds}s")]
            store.run_sql("SELECT set_config('TimeZone', 'Europe/Oslo', false)", [], seconds, 1)
