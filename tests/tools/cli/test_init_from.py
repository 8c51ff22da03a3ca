"""`init --from`, `introspect` and `check --db`, on files and on real databases."""

import csv
import re
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from clickhouse_server import create_folder, require_chdb
from commands import as_json, edit, playbookc

SCRIPT = """
CREATE TABLE users (id INTEGER, "Order Total" DECIMAL(9, 2), "group" TEXT,
    "at" TIMESTAMP, bad BOOLEAN);
INSERT INTO users VALUES (1, 950.5, 'a', '2026-01-10 09:00:00', TRUE),
    (2, 12, 'b', '2026-01-10 09:00:00', FALSE), (3, 7, 'b', '2026-01-10 09:00:00', FALSE);
CREATE TABLE logins (id INTEGER, user_id TEXT, seen TIMESTAMP, bad BOOLEAN);
INSERT INTO logins VALUES (3, '2', '2026-01-09 09:00:00', TRUE),
    (1, '3', '2026-01-11 09:00:00', TRUE);
CREATE TABLE products (id INTEGER, name TEXT);
INSERT INTO products VALUES (1, 'kazoo');
"""
OPTIONS = ("--table", "users", "--id", "id", "--label", "bad", "--time", "at")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["folder", "duckdb", "sqlite", "postgres"])
def database(request, tmp_path, monkeypatch):
    """A location, and a function that changes it with SQL."""
    path = tmp_path / "my data"
    if request.param == "postgres":
        import psycopg

        url = request.getfixturevalue("postgres_server").create_database(SCRIPT)
        monkeypatch.setenv("PLAYBOOKC_DATABASE", url)

        def change(sql):
            with psycopg.connect(url) as connection:
                connection.execute(sql)

        return url, change

    def change(sql):
        if request.param == "sqlite":
            with closing(sqlite3.connect(path)) as connection:
                return connection.executescript(sql)
        with duckdb.connect(path if request.param == "duckdb" else tmp_path / "all.db") as own:
            own.execute(sql)
            for (table,) in own.sql("SHOW TABLES").fetchall() * (request.param == "folder"):
                path.mkdir(exist_ok=True)
                own.execute(f"COPY {table} TO '{path}/{table}.csv'")
        return None

    change(SCRIPT)
    return path, change


def decided(playbook, *conditions, label):
    """Add a rule for each condition, and return the rule that decides each case."""
    with open(playbook, "a") as file:
        for n, condition in enumerate(conditions):
            file.write(f"  - rule_id: r{n}\n    condition: {condition}\n    outcome: {label!r}\n")
    playbookc("check", "p", "--strict")
    summary = as_json("backtest", playbook, "--out", "out.csv")
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    return summary, [row["hard_rule_triggered"] for row in rows]


@pytest.mark.slow
def test_a_project_from_each_kind_of_database(database):
    started = as_json("init", "p", "--from", database[0], *OPTIONS)
    assert any("`products` is left out" in note for note in started["inferred"])
    assert "Secret" not in Path("p/playbookc.toml").read_text() + str(started)
    for command in (("check", "--strict"), ("test",), ("fmt", "--check")):
        playbookc(*command, "p")
    playbookc("check", "p", "--db", database[0])
    assert as_json("backtest", "p/users.playbook.yaml")["labelled"] == 3
    label = "1" if "sqlite" in Path("p/playbookc.toml").read_text().split("dialect")[-1] else "true"
    conditions = "users.order_total > 900 and users.group == 'a'", "count(logins) > 0"
    summary, rules = decided("p/users.playbook.yaml", *conditions, label=label)
    assert rules == ["r0", "r1", ""]  # the sign-in of user 3 came after the case
    assert summary["warnings"] == []
    assert [each["precision"]["value"] for each in summary["rules"]] == [1, 0]
    assert "bad" not in Path("p/catalog/users.sql").read_text()
    assert "bad" not in Path("p/catalog/logins.sql").read_text()


@pytest.mark.slow
def test_drift_is_shown_at_its_place_and_introspect_follows_it(database):
    location, change = database
    playbookc("init", "p", "--from", location, *OPTIONS)
    assert sorted(as_json("introspect", "p")["tables"]) == ["logins", "products", "users"]
    playbookc("introspect", "p", "--check")
    playbookc("check", "p", "--strict")
    change("ALTER TABLE logins RENAME COLUMN seen TO seen_at")
    [drift] = as_json("check", "p", "--db", location, status=1)["diagnostics"]
    line = Path(drift["path"]).read_text().splitlines()[drift["line"] - 1]
    assert (drift["code"], line[drift["column"] - 1 :][:4]) == ("database-drift", "seen")
    playbookc("introspect", "p", "--check", status=1)
    playbookc("introspect", "p")
    assert "did you mean `seen_at`" in playbookc("check", "p", status=1).output


@pytest.mark.slow
def test_a_changed_type_is_drift(database):
    playbookc("init", "p", "--from", database[0], *OPTIONS)
    edit(Path("p/catalog/users.sql"), "group string", "group integer")
    [drift] = as_json("check", "p", "--db", database[0], status=1)["diagnostics"]
    assert drift["message"] == "`group` should be a whole number, but the database gives text"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mariadb", "clickhouse", "snowflake"])
def test_a_project_from_a_warehouse(engine, request, monkeypatch):
    script = SCRIPT.replace('"', "`") if engine == "mariadb" else SCRIPT
    if engine == "clickhouse":
        script = re.sub(r"(?s)(CREATE TABLE .*?);", r"\1 ENGINE MergeTree ORDER BY id;", script)
    url = request.getfixturevalue(f"{engine}_server").create_database(script)
    monkeypatch.setenv("PLAYBOOKC_DATABASE", url)
    playbookc("init", "p", "--from", url, *OPTIONS)
    playbookc("introspect", "p")
    playbookc("test", "p")
    playbookc("check", "p", "--strict", "--db", url)
    conditions = "users.order_total > 900 and users.group == 'a'", "count(logins) > 0"
    label = "1" if engine == "mariadb" else "true"
    assert decided("p/users.playbook.yaml", *conditions, label=label)[1] == ["r0", "r1", ""]


def test_sql_may_use_the_plain_form_of_a_name_in_the_schema():
    Path("t.csv").write_text("id,Order Total\na,5\n")
    playbookc("init", "p", "--from", "t.csv", "--id", "id")
    edit(Path("p/catalog/t.sql"), '"Order Total" AS ', "")
    assert decided("p/t.playbook.yaml", "t.order_total == 5", label="FLAG")[1] == ["r0"]


def test_rows_that_share_a_time_and_labels_in_two_cases():
    Path("t.csv").write_text(
        "user,day,amount,verdict\nu1,2026-01-01,5,ok\nu1,2026-01-01,900,ok\nu1,2026-01-02,6,OK\n"
        "u2,2026-01-02,700,bad\nu3,,1,bad\nu3,,1,bad\nu3,,1,bad\n"
    )
    playbookc("init", "p", "--from", "t.csv", "--id", "user", "--label", "verdict", "--time", "day")
    summary, rules = decided("p/t.playbook.yaml", "last_t.amount > 500", label="bad")
    assert rules == ["r0", "", "r0"]
    assert {each["id"]: each["expected"] for each in summary["labels"]} == {"ok": 2, "bad": 1}
    assert summary["left_to_model"]["default_label"] == "ok"


def test_a_date_in_another_table_does_not_let_in_the_rest_of_the_day():
    Path("d").mkdir()
    Path("d/orders.csv").write_text("key,placed\na,2026-01-05 09:00\nb,2026-01-06 09:00\n")
    Path("d/disputes.csv").write_text("key,filed\na,2026-01-05\nb,2026-01-05\n")
    playbookc("init", "p", "--from", "d", "--id", "key", "--time", "placed")
    summary, rules = decided("p/orders.playbook.yaml", "count(disputes) > 0", label="FLAG")
    assert (rules, summary["warnings"]) == (["", "r0"], [])


def test_introspect_follows_a_file_whose_type_has_changed():
    Path("t.csv").write_text("id,amount,code\n1,5,7\n")
    playbookc("init", "p", "--from", "t.csv", "--id", "id")
    edit(schema := Path("p/catalog/schema.sql"), "code BIGINT", "code VARCHAR")
    Path("t.csv").write_text("id,amount,code\n1,9.99,7\n")
    playbookc("introspect", "p")
    assert "  amount DOUBLE,\n  code VARCHAR\n" in schema.read_text()


@pytest.mark.slow
def test_a_project_from_a_chdb_folder(tmp_path):
    require_chdb()
    script = "CREATE TABLE t ENGINE Log AS SELECT 'a' AS id, 5 AS n"
    playbookc("init", "p", "--from", create_folder(tmp_path / "clickhouse", script), "--id", "id")
    assert decided("p/t.playbook.yaml", "t.n == 5", label="FLAG")[1] == ["r0"]


def test_a_schema_written_by_hand_is_kept():
    playbookc("init", "p")
    before = Path("p/catalog/schema.sql").read_text()
    assert Path(as_json("introspect", "p")["kept"]).read_text() == before
    playbookc("test", "p")


def test_a_file_of_events_with_awkward_names():
    Path("2026 Sales (EU).csv").write_text(
        "Customer #;When;€ Spent;select;Verdict\n"
        "007;1767261600;5;x;no\n007;1767265200;800;y;it's: bad\n7;1767265200;9;x;no\n",
        encoding="utf-8",
    )
    options = ("--id", "Customer #", "--label", "verdict", "--time", "When")
    written = as_json("init", "p", "--from", "2026 Sales (EU).csv", *options)["written"]
    [playbook] = [each for each in written if ".playbook." in each]
    name = Path(playbook).name.split(".")[0]
    conditions = f"last_{name}.spent > 100", f"count({name}) == 1"
    assert decided(playbook, *conditions, label="no")[1] == ["r1", "r0", "r1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--id", "idd"), "has no column `idd`; did you mean `id`?"),
        (("--id", "id", "--label", "id"), "a column of its own"),
        (("--id", "id", "--label", "text"), "over 20 values"),
        (("--id", "id", "--time", "text"), "holds no times"),
        (("--id", "share"), "cannot be an id"),
        (("--id", "id", "--table", "other"), "there is no table `other`"),
        ((), "--from needs --id"),
    ],
)
def test_a_mistake_writes_nothing(options, message):
    Path("t.csv").write_text("id,text,share\n" + "".join(f"{n},w{n},0.5\n" for n in range(30)))
    assert message in playbookc("init", "p", "--from", "t.csv", *options, status=2).output
    assert not Path("p").exists()


def test_a_whole_id_finds_the_rows_of_an_id_saved_as_a_float():
    Path("d").mkdir()
    Path("d/users.csv").write_text("key,age\n1,5\n2,6\n")
    duckdb.sql("COPY (SELECT 1::DOUBLE AS key, 9 AS amount) TO 'd/orders.parquet'")
    playbookc("init", "p", "--from", "d", "--table", "users", "--id", "key")
    assert decided("p/users.playbook.yaml", "count(orders) > 0", label="FLAG")[1] == ["r0", ""]


def test_a_rare_default_and_rows_with_no_time_are_named():
    Path("d").mkdir()
    Path("d/users.csv").write_text("key,state\na,compliant\nb,compliant\nc,non_compliant\n")
    Path("d/orders.csv").write_text("key,refunded\na,2026-01-05 09:00\na,\nb,\n")
    options = "--table", "users", "--id", "key", "--label", "state"
    said = " ".join(playbookc("init", "p", "--from", "d", *options).stdout.split())
    assert "the default is `non_compliant`" in said
    assert "2 rows with no `refunded`" in said


def test_a_condition_whose_query_failed_is_not_just_a_miss():
    Path("d").mkdir()
    Path("d/users.csv").write_text("key,age\na,5\nb,6\n")
    Path("d/events.csv").write_text("key,n\n" + "a,1\n" * 30 + "b,1\n")
    playbookc("init", "p", "--from", "d", "--table", "users", "--id", "key")
    settings = Path("p/playbookc.toml")
    settings.write_text("max_rows = 20\n" + settings.read_text())
    warnings = as_json("try", "p", "count(events) > 10")["warnings"]
    assert "could not be decided on 1 case" in str(warnings)


@pytest.mark.slow
@pytest.mark.parametrize("database", ["duckdb", "sqlite", "postgres"], indirect=True)
def test_a_number_in_a_table_of_cases_is_not_read_as_thousands(database):
    _, change = database
    change("""CREATE TABLE cases (id INTEGER, w DECIMAL(9, 3), note TEXT);
        INSERT INTO cases VALUES (1, 1.234, '3,50');""")
    playbookc("init", "p", "--from", database[0], "--table", "users", "--id", "id")
    more = "--cases", "cases", "--weight", "w"
    decided("p/users.playbook.yaml", "input.id == 1", label="FLAG")
    assert as_json("backtest", "p", *more)["stakes"]["rules"][0]["given"]["weight"] == 1.234


@pytest.mark.parametrize(
    ("content", "settings", "condition", "matches"),
    [
        ("id,n\na,20\nb,30\nTotal,50\n", {"totals_row": "labelled"}, "t.n > 25", ["", "r0"]),
        ("id,n\na,30\nTotal,30\nGrand total,30\n", {"totals_row": "labelled"}, "t.n > 25", ["r0"]),
        ("id,n\na,20\nTotal,51\n", {"totals_row": False}, "t.n > 25", ["", "r0"]),
        ("id,n\na,1.234\n", {"decimal_mark": "."}, "t.n == 1.234", ["r0"]),
        ('id,n,cost\na,1.234,"12,05"\n', {"decimal_mark": ","}, "t.n == 1234", ["r0"]),
        (
            "id;n;day;last\na;1.234;01/02/2026;13/02/2026\nSumme;1.234;;\n",
            {"totals_row": "labelled", "decimal_mark": ",", "date_order": "day-first"},
            "t.n == 1234 and t.last - t.day == 12d",
            ["r0"],
        ),
    ],
)
def test_a_file_with_two_readings_gets_its_settings(content, settings, condition, matches):
    Path("t.csv").write_text(content)
    started = as_json("init", "p", "--from", "t.csv", "--id", "id")
    assert tomllib.loads(Path("p/playbookc.toml").read_text())["files"] == {"t.csv": settings}
    assert sum("two readings" in note for note in started["inferred"]) == len(settings)
    assert sorted(decided("p/t.playbook.yaml", condition, label="FLAG")[1]) == matches


def test_a_setting_joins_those_that_are_there_and_is_never_a_blind_guess():
    Path("t.csv").write_bytes("id,n,day\né,1.234,01/02/2026\n".encode("cp1252"))
    start = ("init", "p", "--from", "t.csv", "--id", "id")
    assert 'encoding = "NAME"' in playbookc(*start, status=2).stderr
    Path("p").mkdir()
    Path("p/playbookc.toml").write_text('[files."t.csv"]\nencoding = "cp1252"\n')
    assert any("left out" in x and "date_order" in x for x in as_json(*start)["inferred"])
    written = tomllib.loads(Path("p/playbookc.toml").read_text())["files"]
    assert written == {"t.csv": {"encoding": "cp1252", "decimal_mark": "."}}


def test_a_column_that_may_hold_lists_chooses_no_decimal_mark():
    Path("t.csv").write_text('id,n,tags\na,1,"3,7"\n')
    notes = as_json("init", "p", "--from", "t.csv", "--id", "id")["inferred"]
    assert any("left out" in note and "a number or a list" in note for note in notes)
    assert "decimal_mark" not in Path("p/playbookc.toml").read_text()


def test_a_spreadsheet_s_days_are_not_taken_for_seconds_since_1970():
    Path("t.csv").write_text("id,n,seen\na,1,46053.5\n")
    start = ("init", "p", "--from", "t.csv", "--id", "id", "--time", "seen")
    assert '"excel_date"' in playbookc(*start, status=2).stderr
    Path("p").mkdir()
    Path("p/playbookc.toml").write_text('[files."t.csv"]\ntypes = { seen = "excel_date" }\n')
    playbookc(*start)
    assert decided("p/t.playbook.yaml", "hour(t.seen) == 12", label="FLAG")[1] == ["r0"]
