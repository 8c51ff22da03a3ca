"""Values in real databases mean the same to a run and to a backtest, or the query fails."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from commands import playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import Runner, open_evidence

pytestmark = pytest.mark.slow

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
BY_ID = "SELECT v FROM t WHERE id = :id"
WINDOW = "SELECT id FROM t WHERE id = :id AND {} BETWEEN datetime(:now, '-1 day') AND :now"
NOON = "2026-01-31 12:00:00"


@pytest.fixture
def create(project, request):
    def create(engine, script):
        if engine == "postgres":
            return request.getfixturevalue("postgres_server").create_database(script)
        path = project.folder / "t.db"
        with closing((sqlite3 if engine == "sqlite" else duckdb).connect(path)) as connection:
            (connection.executescript if engine == "sqlite" else connection.execute)(script)
        return path

    return create


def table(kind, *values):
    rows = ", ".join(f"('{key}', {value})" for key, value in zip("abcd", values, strict=False))
    return f"CREATE TABLE t (id TEXT, v {kind}); INSERT INTO t VALUES {rows};"


@pytest.mark.parametrize(
    ("engine", "kind", "values", "condition"),
    [
        ("duckdb", "FLOAT", (0.9, 0.89), "q.v >= 0.9"),
        ("duckdb", "FLOAT", (1, 0.99), "q.v > 0.99"),
        ("postgres", "REAL", (0.9, 0.89), "q.v >= 0.9"),
        ("duckdb", "DOUBLE", (128.2, 128.1), "q.v - 28.20 >= 100"),
        ("postgres", "NUMERIC", ("0.10000000000000000001", 0.1), "q.v > 0.1"),
        ("postgres", "CHAR(5)", ("'BAN'", "'BANS'"), "q.v == 'BAN'"),
        ("duckdb", "JSON", ("""'"NL"'""", """'"US"'"""), "q.v == 'NL'"),
        ("duckdb", "JSON", ("'null'", "'1'"), "q.v is null"),
        ("duckdb", "TEXT COLLATE NOCASE", ("'spam'", "'SPAM'"), "q.v == 'spam'"),
        ("duckdb", "TEXT COLLATE NOCASE", ("'spam'", "'SPAM'"), "q.v in ['spam', 'x']"),
        ("duckdb", "TEXT COLLATE NOACCENT", ("'cafe'", "'café'"), "q.v contains 'cafe'"),
        ("sqlite", "TEXT COLLATE NOCASE", ("'spam'", "'SPAM'"), "q.v == 'spam'"),
        ("sqlite", "TEXT COLLATE RTRIM", ("'spam'", "'spam '"), "q.v in ['spam']"),
        ("postgres", "CITEXT", ("'spam'", "'SPAM'"), "q.v == 'spam'"),
        ("postgres", "TEXT COLLATE loose", ("'spam'", "'SPAM'"), "q.v starts_with 'spam'"),
    ],
)
def test_a_value_is_what_was_written(project, create, engine, kind, values, condition):
    extras = (
        "CREATE EXTENSION citext; CREATE COLLATION loose "
        "(provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
    )
    database = create(engine, extras * (engine == "postgres") + table(kind, *values))
    project.ask(BY_ID, condition)
    assert [project.run(database, key) for key in "ab"] == [True, False]
    assert project.backtest(database, "ab")[1] == ["FLAG", "ALLOW"]


@pytest.mark.parametrize(
    ("engine", "kind", "stored", "found", "absent", "bad"),
    [
        ("postgres", "BIGINT", "7", "7", "8", "x"),
        ("postgres", "INTEGER", "7", "7", "8", "99999999999"),
        ("postgres", "UUID", f"'{UUID}'", UUID.upper(), UUID.replace("a", "b"), "x"),
        ("postgres", "INET", "'192.0.2.1'", "192.0.2.1", "192.0.2.2", "x"),
        ("postgres", "tier", "'free'", "free", "paid", "x"),
        ("postgres", "CITEXT", "'Ann'", "aNN", "bo", None),
        ("postgres", "CHAR(5)", "'ab'", "ab", "a", None),
        ("duckdb", "TEXT COLLATE NOCASE", "'Ann'", "aNN", "bo", None),
        ("duckdb", "UUID", f"'{UUID}'", UUID.upper(), UUID.replace("a", "b"), "x"),
        ("sqlite", "TEXT COLLATE NOCASE", "'Ann'", "aNN", "bo", None),
        ("sqlite", "INTEGER", "7", "7", "x", None),
    ],
)
@pytest.mark.parametrize("test", ["id = :id", ":id = id"])
def test_a_key_of_any_type(project, create, engine, kind, stored, found, absent, bad, test):
    extras = "CREATE EXTENSION citext; CREATE TYPE tier AS ENUM ('free', 'paid');"
    script = f"CREATE TABLE t (id {kind}, v INTEGER); INSERT INTO t VALUES ({stored}, 9);"
    database = create(engine, extras * (engine == "postgres") + script)
    project.ask(f"SELECT v FROM t WHERE {test}", "q.v > 5")
    assert [project.run(database, key) for key in (found, absent)] == [True, False]
    summary, labels = project.backtest(database, filter(None, (found, absent, bad)))
    assert labels == ["FLAG", "ALLOW"] + ["undecided"] * bool(bad)
    assert summary["by_runtime"] == bool(bad)


@pytest.mark.parametrize(
    ("value", "mend"),
    [
        (1769860800, "datetime(v, 'unixepoch')"),
        ("'1769860800'", "datetime(v, 'unixepoch')"),
        (1769860800000, "datetime(v / 1000, 'unixepoch')"),
        ("'1769860800.5'", "datetime(v, 'unixepoch')"),
        (1769860800000000, "datetime(v / 1000000, 'unixepoch')"),
        (1769860800000000000, "datetime(v / 1000000000, 'unixepoch')"),
        (2461072.0, "datetime(v)"),
        ("'2026-01-31T12:00:00'", "datetime(v)"),
        ("'2026-02-01 01:00:00+02:00'", "datetime(v)"),
    ],
)
def test_sqlite_times_of_another_form_fail_with_the_way_to_read_them(project, create, value, mend):
    database = create("sqlite", table("", value))
    project.ask(WINDOW.format("v"), "count(q) > 0")
    assert f"write `{mend}`" in project.run(database)
    project.ask(WINDOW.format(mend), "count(q) > 0")
    assert project.run(database) is True


@pytest.mark.parametrize(
    "fraction", ["", ".000000", ".000", "Z", "+00:00", "+00", " UTC", " +0000 UTC"]
)
def test_a_sqlite_time_at_the_very_end_of_a_window(project, create, fraction):
    late = "'2026-02-01 00:00:00.000001'"
    database = create("sqlite", table("TEXT", f"'2026-02-01 00:00:00{fraction}'", late))
    project.ask(WINDOW.format("v"), "count(q) > 0")
    assert [project.run(database, key) for key in "ab"] == [True, False]
    assert project.backtest(database, "ab")[1] == ["FLAG", "ALLOW"]


@pytest.mark.parametrize(
    ("kind", "values", "sql", "named"),
    [
        ("", (f"'{NOON}'", "'31/01/2026'"), WINDOW.format("v"), "31/01/2026"),
        ("", (1769860800,), WINDOW.format("datetime(v)"), "1769860800"),
        ("", (1769860800000,), WINDOW.format("datetime(v, 'unixepoch')"), "1769860800000"),
        ("", (f"'{NOON}+0200'",), WINDOW.format("datetime(v)"), "+0200"),
        ("", (f"'{NOON}'",), f"{BY_ID} AND v > unixepoch(:now) - 60", NOON),
        ("", (1769860800000,), f"{BY_ID} AND v > strftime('%s', :now) - 60", "1769860800000"),
        ("", (f"'{NOON}'", f"'{NOON}+02:00'"), "SELECT max(v) AS v FROM t", "+02:00"),
        ("INTEGER", (900, 95, "'pending'"), f"{BY_ID} AND v > 500", "pending"),
        ("INTEGER", (900, "''"), f"{BY_ID} AND v > 500", "empty text"),
        ("TEXT", ("'900'", "'95'"), "SELECT max(v) AS v FROM t", "as text"),
        ("TEXT", ("'1000'", "'2000'"), f"{BY_ID} AND v > 500", "as text"),
        ("REAL", ("'$5'", "'$7'", 3), f"{BY_ID} AND v > 100", "$5"),
        ("TEXT", ("'1,250.00'", "'3.00'"), "SELECT sum(v) AS v FROM t", "1,250.00"),
        ("REAL", (0.9, "''"), "SELECT avg(v) AS v FROM t", "empty text"),
        ("TEXT", ("'900.00'",), f"{BY_ID} AND v = 900", "900.00"),
        ("BOOLEAN", ("'t'", "'f'"), f"{BY_ID} AND v = TRUE", "never equals"),
        ("BOOLEAN", ("'True'",), f"{BY_ID} AND v", "never equals"),
        ("", (42,), "SELECT v FROM t WHERE v = :id", "no text equals"),
        ("BLOB", ("x'61'",), "SELECT v FROM t WHERE v = :id", "no text equals"),
        ("", (1,), "SELECT v FROM t GROUP BY v HAVING count(*) >= :id", "field_type"),
        ("", (f"'{NOON}'",), f"{BY_ID} AND v > datetime('now', '-1 week')", "is null"),
        ("", (f"'{NOON}'",), f"{BY_ID} AND CAST(v AS DATE) >= date(:now)", "a year"),
        ("", (f"'{NOON}'",), f"{BY_ID} AND v > :now - 86400", "its year"),
        ("", (f"'{NOON}'",), WINDOW.format("datetime(v, 'unixepoch')"), "is null"),
        ("", (f"'{NOON}'",), f"{BY_ID} AND v > strftime('%Y-%m-%dT%H:%M:%S', :now)", NOON),
        ("", (f"'{NOON}'",), f"{BY_ID} AND strftime('%s', v) > unixepoch(:now) - 9", "is text"),
        ("", (1769860800000,), f"{BY_ID} AND 2 * 1000 > 0 AND v > unixepoch(:now)", "17698"),
    ],
)
def test_sqlite_cells_that_would_compare_wrongly(project, create, kind, values, sql, named):
    project.ask(sql, "count(q) > 0")
    assert named in project.run(create("sqlite", table(kind, *values)))


@pytest.mark.parametrize(
    ("values", "test"),
    [
        ((1769860800,), "v > unixepoch(:now) - 86400"),
        ((1769860800000,), "v > (unixepoch(:now) - 86400) * 1000"),
        ((2461072.0,), "v > julianday(:now) - 1"),
        (("'2026-01-31T12:00:00Z'",), "v > strftime('%Y-%m-%dT%H:%M:%SZ', :now, '-1 day')"),
        (("'2026-01-31T12:00:00Z'",), "v >= date(:now, '-1 day')"),
        (("'2026-01-31'", f"'{NOON}'", "NULL"), "v < :now"),
        (("'ann'", "'bo'", "'7'"), "v < 'b'"),
        (("'10115'", "'20095'"), "v < '20000'"),
        ((900, "''"), "NULLIF(v, '') > 100"),
        ((900, "''"), "v <> '' AND v > 100"),
        ((900, "'x'", "'y'"), "typeof(v) = 'integer' AND v > 100"),
        ((1, 0), "v AND v = TRUE AND v IS NOT NULL AND (v, 1) = (1, 1)"),
        (("'+4915112345'", "'+15550100'"), "v = (SELECT max(v) FROM t)"),
        ((f"'{NOON}'",), "CAST(strftime('%H', v) AS INT) > 5 AND date(v) < date('now')"),
    ],
)
def test_sqlite_comparisons_that_are_sound(project, create, values, test):
    project.ask(f"{BY_ID} AND {test}", "count(q) > 0")
    assert project.run(create("sqlite", table("", *values))) is True


def test_an_odd_time_is_found_anywhere_in_its_column(project, create):
    many = "WITH r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT 3000) "
    fill = f"INSERT INTO t {many} SELECT 'z', iif(i = 1500, 1769860800, '{NOON}') FROM r"
    project.ask(WINDOW.format("v"), "count(q) > 0")
    assert "1769860800" in project.run(create("sqlite", table("", f"'{NOON}'") + fill))


@pytest.mark.parametrize("options", [(), ("--per-case",)])
@pytest.mark.parametrize(
    ("sql", "condition", "keys", "warning"),
    [
        (BY_ID, "none(q.v > 5)", "xy", "`q` was empty for every case"),
        ("SELECT count(*) AS v FROM t WHERE id = :id", "q.v == 0", "xy", "`q` was empty"),
        (BY_ID, "q.v > 5", "xb", "`q.v` was null in every row"),
        (BY_ID, "q.v > 5", "xba", None),
        ("SELECT count(*) AS v FROM t WHERE id = :id", "q.v == 0", "xb", None),
    ],
)
def test_a_backtest_warns_of_what_no_case_had(
    project, create, sql, condition, keys, warning, options
):
    project.ask(sql, condition)
    summary, _ = project.backtest(create("duckdb", table("INTEGER", 1, "NULL")), keys, *options)
    found = [each for each in summary["warnings"] if "not fully tested" not in each]
    assert [each[: len(warning or "")] for each in found] == [warning] * bool(warning)


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"])
def test_required_rows_and_declared_values_in_a_run_and_a_backtest(project, create, engine):
    database = create(engine, table("TEXT", "'open'", "'shut'", "'OPEN'", "NULL"))
    headers = "-- required: true\n-- columns: v string in ('open', 'shut')\n"
    project.ask(headers + BY_ID, "q.v != 'shut'")
    assert "not among its declared values" in project.run(database, "c")
    assert "declared `required`" in project.run(database, "e")
    labels = ["FLAG", "ALLOW", "undecided", "FLAG", "undecided"]
    assert project.backtest(database, "abcde")[1] == labels


def test_a_backtest_against_a_copy_says_that_both_read_the_same_sql(project, create):
    project.ask(BY_ID, "q.v > 0")
    project.write("old.playbook.yaml", (project.folder / "p.playbook.yaml").read_text())
    database = create("duckdb", table("INTEGER", 1))
    summary, _ = project.backtest(database, "a", "--against", "old.playbook.yaml")
    assert any("read the same SQL" in each for each in summary["warnings"])


def test_sqlite_columns_of_two_forms_are_not_compared(project, create):
    script = f"CREATE TABLE t (id, v, w); INSERT INTO t VALUES ('a', '{NOON}', '2026-01-31T09:00')"
    project.ask(f"{BY_ID} AND v > w", "count(q) > 0")
    assert "other forms" in project.run(create("sqlite", script))


def test_a_store_that_stays_open_checks_rows_that_come_later(project, create):
    database = create("sqlite", "PRAGMA journal_mode = wal;" + table("", f"'{NOON}'"))
    project.ask(WINDOW.format("v"), "count(q) > 0")
    with closing(sqlite3.connect(database)) as writer, open_evidence(database) as store:
        runner = Runner(compile_playbook("p.playbook.yaml"), store)
        assert runner.run({"id": "a"}).evidence["q"] == []
        writer.executescript("INSERT INTO t VALUES ('a', 1769860800)")
        assert "1769860800" in runner.run({"id": "a"}).evidence["q"]["error"]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_greatest_text_is_not_read_as_the_greatest_number(project, create, engine):
    database = create(engine, table("TEXT", "'900'", "'95'"))
    project.ask("-- columns: top integer\nSELECT max(v || '') AS top FROM t", "q.top > 500")
    assert "cast them to numbers" in project.run(database)
    assert project.backtest(database)[1] == ["undecided"]


def test_rows_that_row_level_security_hides_are_not_taken_for_none(project, create):
    database = create(
        "postgres",
        table("INTEGER", 9) + "ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
        "CREATE TABLE u AS TABLE t; ALTER TABLE u ENABLE ROW LEVEL SECURITY;"
        "CREATE ROLE limited; GRANT SELECT ON t, u TO limited;"
        "CREATE POLICY everything ON u TO limited USING (true)",
    )
    limited = f"{database}{'&' if '?' in database else '?'}options=-crole%3Dlimited"
    project.ask(BY_ID, "q.v > 5")
    assert project.run(database) is True
    assert "row-level security" in project.run(limited)
    project.ask(BY_ID.replace("FROM t", "FROM u"), "q.v > 5")
    assert "set `row_security = true`" in project.run(limited)
    project.write("cases.csv", "id\na\n")
    backtest = ("backtest", "p.playbook.yaml", "--db", limited, "--cases", "cases.csv")
    assert "set `row_security = true`" in playbookc(*backtest, "--sample", 0, status=2).stderr
    project.write("playbookc.toml", "row_security = true")
    assert project.run(limited) is True
    assert project.backtest(limited)[1] == ["FLAG"]
    project.ask(BY_ID, "q.v > 5")
    assert "hides every row of `t`" in project.run(limited)
