"""One check on every engine: numbers held as text are not ordered, and 007 does not find 7."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pytest

from commands import ROOT, as_json, playbookc, require_spark
from plain_sql import compiled, rows
from playbook_compiler import compile_playbook
from playbook_compiler.catalog.facts import facts_of
from playbook_runtime import Bundle, EvidenceError, Runner, open_evidence
from playbook_runtime.plan import Slot, Sql
from playbook_runtime.protocols import EvidenceRequest

SERVERS = ("postgres", "mariadb", "clickhouse", "snowflake")
ENGINES = ("folder", "duckdb", "sqlite", *SERVERS)
TEXTS = {
    "stray": ("95", "900", "unknown"),
    "plain": ("95", "900", "12"),
    "euros": ("95 EUR", "900 EUR", "12 EUR"),
    "spaced": ("9 500", "12 000", "800"),
    "dollars": ("$1,200", "$95", "$3.50"),
    "weights": ("95 kg", "900 kg", "1 kg"),
    "signed": ("+95", "+900", "+12"),
    "powers": ("9.5e1", "9.0e2", "1.2E+1"),
    "slashed": ("9/1/26", "10/1/26", "11/1/26"),
    "months": ("9 Jan 2026", "10 Jan 2026", "Feb 1, 2026"),
    "unpadded": ("2026/9/1", "2026/10/1", "2026/11/1"),
    "ip": ("10.100.200.250", "192.168.100.200", "9.9.9.9"),
    "phone": ("+4915112345", "+15550100", "+33 1 23 45 67 89"),
    "padded": ("2026/09/01", "2026/10/01", "2026/01/31"),
    "word": ("ann", "bo", "7"),
    "zip": ("10115", "20095", "01067"),
    "code": ("007", "7", "x"),
}
COLUMNS = ["n", *TEXTS]
ROWS = [(n, *cells) for n, *cells in zip((7, 8, 9), *TEXTS.values(), strict=True)]
SCRIPT = (
    f"CREATE TABLE pay (n INTEGER, {', '.join(f'{name} VARCHAR(20)' for name in TEXTS)});"
    f"INSERT INTO pay VALUES {', '.join(map(repr, ROWS))}"
)


@pytest.fixture(scope="module", params=ENGINES)
def location(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pay")
    if request.param in SERVERS:
        return request.getfixturevalue(f"{request.param}_server").create_database(SCRIPT)
    with closing(duckdb.connect(folder / "pay.duckdb")) as connection:
        connection.execute(f"{SCRIPT}; COPY pay TO '{folder}/pay.parquet'")
    with closing(sqlite3.connect(folder / "pay.sqlite")) as connection:
        connection.executescript(SCRIPT)
    return folder if request.param == "folder" else folder / f"pay.{request.param}"


@pytest.fixture(scope="module")
def store(location):
    with open_evidence(location) as opened:
        yield opened


def fetch(store, text, given):
    fragments = tuple(text.split(":p"))
    slot = Slot("parameter", "p", "string" if isinstance(given, str) else "integer")
    query = compiled(Sql(fragments, (slot,) * (len(fragments) - 1)))
    found = store.fetch_tuples(EvidenceRequest(query, {"p": given}, datetime.now(UTC), 60))[1]
    return sorted(row[0] for row in found)


@pytest.mark.slow
@pytest.mark.parametrize("column", list(TEXTS)[: list(TEXTS).index("ip")])
def test_numbers_and_amounts_are_not_ordered_as_text(store, column):
    with pytest.raises(EvidenceError, match=f"{column}` has .* wrong order"):
        rows(store, f"SELECT {column} x FROM pay ORDER BY x DESC LIMIT 1")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM pay ORDER BY zip IS NULL, euros DESC LIMIT 1",
        "SELECT * FROM pay ORDER BY 4 DESC LIMIT 1",
        "WITH w AS (SELECT p.euros AS e FROM pay p) SELECT max(e) AS top FROM w",
        "SELECT row_number() OVER (ORDER BY euros) AS place FROM pay",
        "SELECT max(replace(euros, ' EUR', '')) AS top FROM pay",
        "SELECT max(substr(dollars, 2)) AS top FROM pay",
        "SELECT n FROM pay WHERE stray <> 'unknown' AND stray > '500'",
        "SELECT n FROM pay WHERE zip > '500'",
    ],
)
def test_however_the_column_is_reached(store, sql):
    with pytest.raises(EvidenceError, match="wrong order"):
        rows(store, sql)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT n FROM pay ORDER BY CAST(plain AS INTEGER) DESC LIMIT 1", 8),
        ("SELECT n FROM pay ORDER BY CAST(euros AS CHAR(20)) DESC LIMIT 1", 7),
        ("SELECT n FROM pay ORDER BY word DESC LIMIT 1", 8),
        ("SELECT n FROM pay ORDER BY zip LIMIT 1", 9),
        ("SELECT n FROM pay ORDER BY ip DESC LIMIT 1", 9),
        ("SELECT n FROM pay ORDER BY phone DESC LIMIT 1", 7),
        ("SELECT n FROM pay ORDER BY padded DESC LIMIT 1", 8),
        ("SELECT n FROM pay WHERE n = 7 ORDER BY euros", 7),
        ("SELECT max(euros) AS top FROM (SELECT n AS euros FROM pay) AS renamed", 9),
    ],
)
def test_an_order_that_is_right_or_meant_is_left_alone(store, sql, expected):
    assert [row[0] for row in rows(store, sql)] == [expected]


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM pay WHERE n = :p",
        "SELECT n FROM pay AS x WHERE x.n IN (:p, '1')",
        "SELECT n FROM pay WHERE n = CAST(:p AS INTEGER)",
        "SELECT k FROM (SELECT n k FROM pay) AS renamed WHERE :p = k",
    ],
)
def test_007_never_finds_the_rows_of_7(store, sql):
    assert fetch(store, sql, "7") == [7]
    for text in ("007", "+7", " 7", "7.0"):
        with pytest.raises(EvidenceError, match="rows of another value"):
            fetch(store, sql, text)


@pytest.mark.slow
def test_text_still_finds_text(store):
    assert [fetch(store, "SELECT n FROM pay WHERE code = :p", x) for x in ("007", "7")] == [
        [7],
        [8],
    ]


@pytest.mark.slow
def test_a_join_does_not_take_007_for_7(store):
    with pytest.raises(EvidenceError, match="`007` as text"):
        rows(store, "SELECT a.n FROM pay a JOIN pay b ON a.n = b.code")


@pytest.mark.slow
def test_digits_of_one_length_meet_only_that_length(store):
    assert fetch(store, "SELECT n FROM pay WHERE zip > :p", "15000") == [8]
    with pytest.raises(EvidenceError, match="the 5 digits of `zip`"):
        fetch(store, "SELECT n FROM pay WHERE zip > :p", "500")


@pytest.mark.slow
def test_a_backtest_refuses_what_a_run_refuses(project, location):
    project.ask("SELECT n FROM pay WHERE n = :id", "count(q) > 0")
    assert project.backtest(location, ["7", "007", "1"])[1] == ["FLAG", "undecided", "ALLOW"]
    project.ask("SELECT euros x FROM pay WHERE n = :id ORDER BY x DESC LIMIT 1", "count(q) > 0")
    assert "wrong order" in project.run(location, "7")
    project.write("cases.csv", "id\n7\n")
    if str(location).startswith(("mysql", "snowflake")):  # each case is a run
        assert project.backtest(location, ["7"])[1] == ["undecided"]
    else:
        options = ("--db", location, "--cases", "cases.csv", "--sample", 0)
        assert "wrong order" in playbookc("backtest", "p.playbook.yaml", *options, status=2).stderr


def test_a_schema_that_calls_amounts_text_is_no_excuse(project):
    project.write("data/pay.csv", "id,amount\na,95 EUR\na,900 EUR\n")
    project.write("catalog/schema.sql", "CREATE TABLE pay (id TEXT, amount TEXT)")
    project.ask("SELECT amount FROM pay ORDER BY amount DESC LIMIT 1", "q.amount == '900 EUR'")
    assert "`pay.csv`, line 3: column `amount` has `900 EUR` as text" in project.run()


def test_a_refusal_does_not_store_a_cell_that_is_never_stored(project):
    project.write("data/t.csv", "id,n,phone\na,1,555 0100\nb,2,4441234\nc,3,95\n")
    project.ask("SELECT n FROM t WHERE id = :id ORDER BY phone LIMIT 1", "q.n > 0 and count(z) > 0")
    head = "-- catalog_id: z\n-- version: 1.0.0\n"
    project.write("catalog/z.sql", f"{head}SELECT phone FROM t WHERE id = :id")
    playbook = (project.folder / "p.playbook.yaml").read_text().replace("q@", "z@1.0.0, q@")
    project.write("p.playbook.yaml", f"{playbook}\nnever_store: [z.phone]\n")
    result = as_json("run", "p.playbook.yaml", "--db", "data", "-i", "id=a", "--audit", "a.db")
    [quoted] = [x for x in ("555 0100", "4441234") if x in result["evidence"]["q"]["error"]]
    stored = b"".join(path.read_bytes() for path in project.folder.glob("a.db*"))
    assert b"cannot be read: [not stored]" in stored and quoted.encode() not in stored


@pytest.mark.slow
def test_numbers_in_json_are_text_too_in_postgres(postgres_server):
    documents = ", ".join(f"('{json.dumps({'amount': n})}', {n})" for n in (95, 900))
    script = f"CREATE TABLE t (doc jsonb, price money); INSERT INTO t VALUES {documents}"
    with open_evidence(postgres_server.create_database(script)) as store:
        with pytest.raises(EvidenceError, match="wrong order"):
            rows(store, "SELECT 1 FROM t ORDER BY t.doc->>'amount' DESC LIMIT 1")
        assert rows(store, "SELECT max((doc->>'amount')::int) FROM t") == [(900,)]
        assert rows(store, "SELECT max(price) FROM t") == [("$900.00",)]


@pytest.mark.parametrize("top", ["list_max(list(amount))", "list_sort(array_agg(amount))[-1]"])
def test_the_order_of_a_list_is_an_order_too(project, top):
    project.write("data/pay.csv", "id,amount\na,95 EUR\na,900 EUR\n")
    project.ask(f"SELECT {top} AS top FROM pay", "q.top == '900 EUR'")
    assert "wrong order" in project.run()


@pytest.mark.slow
@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("first", ["'10'", "NULL", "'none'"])
def test_a_server_looks_past_first_rows_that_are_all_alike(request, server, first):
    kind = "Nullable(String)" if server == "clickhouse" else "VARCHAR(9)"
    values = ", ".join([f"({first})"] * 10_000 + ["('95')", "('900')"])
    script = f"CREATE TABLE t (n INTEGER, amount {kind}); INSERT INTO t (amount) VALUES {values}"
    url = request.getfixturevalue(f"{server}_server").create_database(script)
    with open_evidence(url) as store, pytest.raises(EvidenceError, match="wrong order"):
        rows(store, "SELECT max(amount) AS top FROM t")


@pytest.mark.slow
def test_a_table_that_was_empty_is_looked_at_again(postgres_server):
    import psycopg

    url = postgres_server.create_database("CREATE TABLE t (amount text)")
    query = compiled(Sql(("SELECT max(amount) AS top FROM t",), ()))
    request = EvidenceRequest(query, {}, datetime.now(UTC))
    with open_evidence(url) as store:
        assert store.fetch(request) == [{"top": None}]
        with psycopg.connect(url) as connection:
            connection.execute("INSERT INTO t VALUES ('95 EUR'), ('900 EUR')")
        with pytest.raises(EvidenceError, match="wrong order"):
            store.fetch(request)


def test_an_older_bundle_runs_and_says_what_it_lacks(project, caplog):
    project.write("data/My Pay.csv", "id,Order Total\na,9\n")
    project.write("data/other.csv", "id\na\n")
    sql = "SELECT order_total FROM other AS o, my_pay WHERE o.id = :id"
    project.ask(sql, "q.order_total == 9")
    bundle = compile_playbook("p.playbook.yaml")
    older = tuple(query._replace(facts=None) for query in bundle.plan.queries)
    for each, warnings in ((bundle, 0), (Bundle(bundle.plan._replace(queries=older)), 1)):
        with open_evidence("data") as store:
            assert Runner(each, store).run({"id": "a"}).label == "FLAG"
        assert caplog.text.count("`q` is not checked for numbers held as text") == warnings


def test_the_commands_check_an_older_bundle_and_keep_its_digest(project):
    project.write("data/pay.csv", "n,amount\n7,95 EUR\n7,900 EUR\n")
    project.write("cases.csv", "id\n007\n")
    for sql, cause in (
        ("SELECT n FROM pay WHERE n = :id", "rows of another value"),
        ("SELECT max(amount) AS top FROM pay", "wrong order"),
    ):
        project.ask(sql, "count(q) > 0")
        plan = compile_playbook("p.playbook.yaml").plan
        older = Bundle(plan._replace(queries=tuple(q._replace(facts=None) for q in plan.queries)))
        older.save("old.bundle.json")
        given = ("old.bundle.json", "--db", "data")
        result = as_json("run", *given, "-i", "id=007")
        assert result["route"] == "review" and cause in result["evidence"]["q"]["error"]
        assert result["bundle_digest"] == older.digest
    assert "wrong order" in playbookc("backtest", *given, "--cases", "cases.csv", status=2).stderr


def test_every_stored_bundle_lacks_facts_and_can_be_given_them():
    paths = sorted((ROOT / "tests" / "fixtures").rglob("*.bundle.json"))
    assert paths
    assert {q.facts for path in paths for q in Bundle.load(path).plan.queries} == {None}
    for path in paths:
        bundle = Bundle.load(path).with_facts(facts_of)
        assert bundle.to_bytes() == path.read_bytes()
        assert all(query.facts for query in bundle.plan.queries if query.sql)


@pytest.mark.slow
def test_sql_that_cannot_be_parsed_says_so_when_it_runs(project, postgres_server, caplog):
    url = postgres_server.create_database("CREATE TABLE t AS SELECT inet '192.0.2.1' AS ip")
    sql = "SELECT 1 AS n FROM t WHERE ip <<= '192.0.2.0/24' -- playbookc: ignore unchecked-sql"
    project.ask(f"-- columns: n integer\n{sql}", "q.n == 1")
    assert project.run(url) is True
    assert "`q` is not checked" in caplog.text


@pytest.mark.long
@pytest.mark.xdist_group("spark")
@pytest.mark.slow
def test_spark_checks_a_folder_as_duckdb_does(project):
    require_spark()
    project.write("data/pay.csv", "n,amount\n7,95 EUR\n7,900 EUR\n")
    project.ask("SELECT n FROM pay WHERE `n` = :id", "count(q) > 0")
    assert project.backtest("data", ["7", "007"], "--engine", "spark")[1] == ["FLAG", "undecided"]
    project.ask("SELECT `amount` x FROM pay ORDER BY x DESC LIMIT 1", "count(q) > 0")
    options = ("--db", "data", "--cases", "cases.csv", "--engine", "spark")
    assert "wrong order" in playbookc("backtest", "p.playbook.yaml", *options, status=2).stderr
