"""A backtest finds, with the data, what its cases could not have known."""

import csv
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from clickhouse_server import create_folder
from commands import DATA, ROOT, as_json, edit, playbookc
from hindsight_corpus import COLUMNS, LEAKING, MINE, SOUND, VIEWS, count, shop
from playbook_compiler import compile_playbook
from playbook_runtime.adapters.databases.options import Options
from playbookc.measure.backtest import Engine, open_engine
from playbookc.measure.backtest.future import examine
from playbookc.measure.backtest.running import stage
from playbookc.measure.backtest.scratch import Scratch

ROWS = shop()
EVERY = {name: each[0] for name, each in LEAKING.items()} | SOUND
# Enough to try each kind of cut and of time on a server.
FEW = ["late_report", "view_of_totals", "date_of_today", "epoch", "text", "set_with_a_refund"]
FEW += ["itself", "profile", "not_after"]
NOT_ITS_SQL = {
    "sqlite": "date_trunc|epoch_ms|AS TIMESTAMP|WITH logins",
    "postgres": "epoch_ms",
    "mysql": "date_trunc|epoch_ms|AS TIMESTAMP|FILTER",
    "clickhouse": "epoch_ms|WITH logins",
    "snowflake": "epoch_ms|FILTER",
}


def script(dialect="duckdb"):
    statements = []
    for table, columns in COLUMNS.items():
        if dialect == "clickhouse":
            columns = re.sub(r"(\w+ \w+)", r"\1 NULL", columns).replace("DATE ", "Date32 ")
            columns = columns.replace("TIMESTAMP", "DateTime('UTC')")
        if dialect == "mysql":
            columns = columns.replace("TIMESTAMP", "DATETIME")
        engine = " ENGINE Log" if dialect == "clickhouse" else ""
        cells = [
            ["NULL" if x is None else str(x) if type(x) is int else f"'{x}'" for x in row]
            for row in ROWS[table]
        ]
        values = ", ".join(f"({', '.join(row)})" for row in cells)
        statements.append(f"CREATE TABLE {table} ({columns}){engine}")
        statements.append(f"INSERT INTO {table} VALUES {values}")
    return ";\n".join(statements + [f"CREATE VIEW {x} AS {sql}" for x, sql in VIEWS.items()]) + ";"


def write(queries, condition="input.card == 'c0'", inputs="", more="", refs=None):
    Path("catalog").mkdir(exist_ok=True)
    for name, sql in queries.items():
        Path(f"catalog/{name}.sql").write_text(f"-- catalog_id: {name}\n-- version: 1.0.0\n{sql}\n")
    refs = ", ".join(f"{name}@1.0.0" for name in (queries if refs is None else refs))
    Path("p.playbook.yaml").write_text(
        "use_case_id: p\nversion: 1.0.0\n"
        f"input_context: [{{field_name: card}}, {{field_name: shop}}{inputs}]\n"
        + (f"baseline_catalog_refs: [{refs}]\n" if refs else "")
        + f"{more}\nlabels: [{{label_id: FRAUD}}, {{label_id: OK}}]\n"
        "decision_logic:\n  default_label: OK\n  unmatched: default\n"
        f'  hard_rules: [{{rule_id: r, condition: "{condition}", outcome: FRAUD}}]\n'
    )


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(script())
    return path


@pytest.fixture(autouse=True)
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["payment_id", "card", "shop", "now", "refunded_at", "refund_amount", "expected_label"]
    with open("cases.csv", "w", newline="") as file:
        rows = [[*x[:3], x[4], *x[7:9], "FRAUD" if x[9] else "OK"] for x in ROWS["payments"]]
        csv.writer(file).writerows([names, *rows])


def findings(location):
    plan = compile_playbook("p.playbook.yaml").plan
    with (
        open_engine(location, None, Options(time_zone="UTC")) as engine,
        closing(Scratch()) as scratch,
    ):
        [staged] = stage(engine, scratch, "cases.csv", [plan], None, None)
        return examine(engine, staged, plan.queries, 1000, lambda *_: None)


def found(location):
    return [(x.query, x.column, x.tainted and sorted(x.tainted)) for x in findings(location).leaks]


def check_corpus(location, names, dialect="duckdb"):
    queries = {
        x: EVERY[x] for x in names if not re.search(NOT_ITS_SQL.get(dialect, "^$"), EVERY[x])
    }
    if dialect == "sqlite":
        shifted = r":now ([+-]) INTERVAL '(\d+)' DAY", r"datetime(:now, '\1\2 days')"
        queries = {name: re.sub(*shifted, sql) for name, sql in queries.items()}
    write(queries)
    if names is not EVERY:  # and a few cases, to save time
        Path("cases.csv").write_text("\n".join(Path("cases.csv").read_text().split("\n")[:7]))
    leaks, warnings = findings(location)
    assert {x.query: (x.column, x.tainted and list(x.tainted)) for x in reversed(leaks)} == {
        name: LEAKING[name][1:] for name in queries if name in LEAKING
    }, warnings
    assert [x for x in warnings if x.split("`")[1] not in [*LEAKING, "reference"]] == []
    return warnings


def test_the_corpus(database):
    assert min(len(LEAKING), len(SOUND)) >= 25
    assert any("`reference`" in x and "keep no times" in x for x in check_corpus(database, EVERY))


def test_the_corpus_on_sqlite():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(script())
    check_corpus("shop.sqlite", EVERY, "sqlite")


def test_files():
    Path("data").mkdir()
    for table, columns in COLUMNS.items():
        with open(f"data/{table}.csv", "w", newline="") as file:
            csv.writer(file).writerows([[x.split()[0] for x in columns.split(", ")], *ROWS[table]])
    check_corpus("data", [name for name in FEW if "view" not in name])


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["postgres", "mysql", "snowflake"])
def test_servers(dialect, request):
    server = request.getfixturevalue(f"{dialect.replace('mysql', 'mariadb')}_server")
    names = FEW[1:2] if dialect == "snowflake" else FEW  # whose stand-in is slow
    check_corpus(server.create_database(script(dialect)), names, dialect)


@pytest.mark.slow
def test_clickhouse(tmp_path):
    check_corpus(create_folder(tmp_path / "shop", script("clickhouse")), FEW, "clickhouse")


def backtest(database, *more, status=0):
    return as_json("backtest", ".", "--db", database, "--cases", "cases.csv", *more, status=status)


def test_a_leak_fails_every_gate_and_is_named_in_every_format(database):
    write({"bad": EVERY["late_report"]}, "bad.n > 0")
    Path("old.yaml").write_text(Path("p.playbook.yaml").read_text().replace("> 0", "> 5"))
    gates = ["--against", "old.yaml", "--max-broken", 99, "--min-precision", 0]
    summary = backtest(database, *gates, status=1)
    [leak] = summary["leaks"]
    assert (leak["query"], leak["column"], leak["tainted"]) == ("bad", "reported_at", ["n"])
    assert leak["message"] in summary["warnings"]
    assert [gate["passed"] for gate in summary["gates"]] == [False, False]
    given = ["--db", database, "--cases", "cases.csv"]
    more = ["--against", "old.yaml", "--format", "markdown", "--report", "page.html"]
    markdown = playbookc("backtest", ".", *given, *more).stdout
    assert "## Cannot tell: `bad` leaks the future, as `reported_at` shows" in markdown
    assert leak["message"] in markdown
    assert "chargebacks.reported_at" in Path("page.html").read_text()
    assert as_json("try", ".", "bad.n > 1", *given)["leaks"][0]["column"] == "reported_at"


def test_a_leak_that_no_rule_reads_is_only_a_warning(database):
    write({"seen": EVERY["left_joined"]}, "seen.n > 0")
    summary = backtest(database, "--min-precision", 0)
    assert not summary["leaks"] and summary["warnings"][0].startswith("no rule reads it yet")


def test_a_stored_case_may_read_its_own_row(database):
    own = "SELECT amount FROM payments WHERE payment_id = :payment_id AND paid_at <= :now"
    write({"own": own, "so_far": EVERY["itself"]}, inputs=", {field_name: payment_id}")
    assert findings(database) == ([], [])
    write({"so_far": f"-- required: true\nSELECT amount FROM payments {MINE} AND paid_at <= :now"})
    assert findings(database) == ([], [])


def test_a_later_time_among_the_inputs(database):
    inputs = ", {field_name: refunded_at, field_type: datetime, required: false}"
    write(
        {}, "input.refund_amount > 0", inputs + ", {field_name: refund_amount, field_type: float}"
    )
    [leak] = backtest(database)["leaks"]
    assert (leak["query"], leak["tainted"]) == ("input", ["refunded_at", "refund_amount"])
    edit(Path("p.playbook.yaml"), "required: false", "required: false, known_ahead: true")
    assert backtest(database)["leaks"] == []


def test_one_case_in_a_thousand(database):
    write({"bad": EVERY["late_report"]}, "bad.n > 0")
    rows = [f"x{n},s0,2026-01-{1 + n % 28:02} 12:00:00," for n in range(1000)]
    rows.insert(500, "c0,s0,2026-01-06 12:00:00,")
    Path("cases.csv").write_text("\n".join(["card,shop,now,expected_label", *rows]))
    assert [leak["column"] for leak in backtest(database)["leaks"]] == ["reported_at"]


def test_cases_with_no_clock_of_their_own(database):
    write({"n": count(f"logins {MINE}"), "own": f"SELECT created_at FROM cards {MINE}"}, "n.n > 0")
    Path("cases.csv").write_text("card,shop\nc0,s0\nc20,s0\n")
    summary = backtest(database)
    assert not summary["leaks"] and "is not fully tested" in summary["warnings"][0]
    summary = backtest(database, "--now", "2025-10-10T00:00:00Z")
    assert [leak["query"] for leak in summary["leaks"]] == ["n"]
    assert not any("`own`" in each for each in summary["warnings"])


LATE = "paid_at + INTERVAL 7 DAY AS known"


@pytest.mark.parametrize(
    ("known_at", "select", "expected"),
    [
        (None, "amount FROM payments", None),
        ("known", f"is_fraud, {LATE} FROM payments", None),
        ("reported_at", "reported_at FROM chargebacks", None),
        (None, "is_fraud AS flag FROM payments", ("flag", ["flag"])),
        ("known", "is_fraud, paid_at AS known FROM payments", ("is_fraud", ["is_fraud"])),
        (None, "amount FROM payments WHERE is_fraud = 1", ("paid_at", None)),
        (None, "refunded_at, refund_amount FROM payments",
         ("refunded_at", ["refund_amount", "refunded_at"])),
        (None, "refund_amount FROM payments", ("refunded_at", ["refund_amount"])),
        ("known", f"{LATE} FROM chargebacks", ("reported_at", None)),
    ],
)  # fmt: skip
def test_histories(database, known_at, select, expected):
    headers = "-- rows: history\n-- time: paid_at\n" + (
        f"-- known_at: {known_at}\n" * bool(known_at)
    )
    times = "".join(f", {x} datetime" for x in ("known", "reported_at") if x == known_at)
    sql = (
        f"{headers}-- columns: shop string, paid_at datetime{times}\nSELECT shop, paid_at, {select}"
    )
    write({"past": sql}, more="history: {h: {of: past@1.0.0, same: shop, within: 30d}}", refs=[])
    assert found(database) == ([("h", *expected)] if expected else [])


def test_a_window_no_longer_than_the_delay(database):
    sql = "-- rows: history\n-- time: paid_at\n-- known_at: reported_at\n"
    sql += "-- columns: shop string, paid_at datetime, reported_at datetime\n"
    sql += "SELECT shop, paid_at, reported_at FROM chargebacks"
    history = "history: {h: {of: past@1.0.0, same: shop, within: 30d}}"
    write({"past": sql}, "count(h within 10d) > 0", more=history, refs=[])
    [warning] = findings(database).warnings
    assert warning.startswith("`h` within 10d matches nothing")
    write({"past": sql}, "count(h within 11d) > 0", more=history, refs=[])
    assert findings(database) == ([], [])


def test_a_window_that_only_late_rows_of_the_table_are_known_within(database):
    sql = "-- rows: history\n-- time: paid_at\n-- known_at: known\n"
    sql += "-- columns: shop string, paid_at datetime, known datetime\n"
    sql += "SELECT shop, paid_at, paid_at + to_days(CASE WHEN n < 600 THEN 30 ELSE 2 END) AS known "
    sql += "FROM (SELECT shop, paid_at FROM payments LIMIT 1) AS one, range(601) AS r(n) ORDER BY n"
    history = "history: {h: {of: past@1.0.0, same: shop, within: 60d}}"
    write({"past": sql}, "count(h within 14d) > 0", more=history, refs=[])
    assert not any("matches nothing" in x for x in findings(database).warnings)
    write({"past": sql}, "count(h within 2d) > 0", more=history, refs=[])
    assert any("known only 2d or more" in x for x in findings(database).warnings)


@pytest.mark.parametrize("is_history", [False, True])
def test_a_label_is_never_known_ahead(database, is_history):
    sql, more = count(f"payments {MINE} AND is_fraud = 1 AND paid_at < :now"), {}
    if is_history:
        sql = "-- rows: history\n-- time: paid_at\n-- columns: shop string, paid_at datetime\n"
        sql += "SELECT shop, paid_at, is_fraud FROM payments"
        more = {"more": "history: {h: {of: q@1.0.0, same: shop, within: 30d}}", "refs": []}
    for header in ("", "-- known_ahead: is_fraud, refunded_at\n"):
        write({"q": header + sql}, **more)
        [leak] = findings(database).leaks
        assert leak.column == "is_fraud" and "known_ahead" not in leak.message


def test_it_says_where_the_test_cannot_be_made(database):
    hidden = f"-- columns: n integer\nSELECT count(*) AS n FROM query_table('logins') {MINE}"
    write({"hidden": hidden, "by_rowid": f"SELECT max(rowid) AS n FROM logins {MINE}"})
    warnings = findings(database).warnings
    assert [x.split()[0] for x in warnings if "not fully tested" in x] == ["`hidden`", "`by_rowid`"]


def test_an_engine_that_cannot_be_tested_says_so(database, monkeypatch):
    monkeypatch.setattr(Engine, "can_test_for_leaks", False)
    write({"bad": EVERY["late_report"], "seen": EVERY["unbounded"]})
    [warning] = findings(database).warnings
    assert "no query is tested" in warning


def test_several_sources(database):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(script())
    Path("playbookc.toml").write_text('[sources]\nbank = "shop.sqlite"\n')
    queries = {"bad": f"-- source: bank\n{EVERY['late_report']}", "seen": EVERY["unbounded"]}
    write(queries, "bad.n + seen.n > 0")
    assert [leak["column"] for leak in backtest(database)["leaks"]] == ["reported_at", "ts"]


def test_no_example_is_accused():
    rows = "SELECT payment_id, card, shop, country, amount_minor, paid_at AS now FROM payments"
    takeovers = ROOT / "examples/cases/account_takeover.csv"
    for playbook, *given in (
        (ROOT / "examples/events/payments", "--cases", rows),
        (ROOT / "examples/first/cashout.playbook.yaml", "--db", DATA, "--cases", takeovers),
    ):
        summary = as_json("backtest", playbook, *given)
        assert summary["cases"] and not re.search(
            "future|hindsight|itself", str(summary["warnings"])
        )
