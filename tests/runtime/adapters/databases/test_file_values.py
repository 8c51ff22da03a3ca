"""Values in data files reach a rule as they were meant, or the cell at fault is named."""

import duckdb
import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, open_evidence

pytestmark = pytest.mark.slow

TOP = "SELECT max(amount) AS top FROM pay WHERE id = :id"
RUN = ("run", "p.playbook.yaml", "--db", "data")
STRAY = "id,amount\na,900\n\na,95\nb,pending\n"


def refusal():
    return playbookc(*RUN, "--input", "id=a", status=2).stderr


@pytest.mark.parametrize(
    "sql",
    [
        TOP,
        "SELECT amount AS top FROM pay WHERE id = :id ORDER BY amount DESC LIMIT 1",
        "SELECT amount AS top FROM pay WHERE id = :id ORDER BY 1 DESC LIMIT 1",
        "SELECT amount AS top FROM pay WHERE id = :id ORDER BY top DESC LIMIT 1",
        'SELECT max(p."Amount") AS top FROM pay p WHERE id = :id',
        "SELECT max(coalesce(trim(amount), '0')) AS top FROM pay WHERE id = :id",
        "SELECT max(amount) AS amount, 900 AS top FROM pay WHERE id = :id",
        "WITH w AS (SELECT amount AS a FROM pay WHERE id = :id) SELECT max(a) AS top FROM w",
        "SELECT amount AS top FROM pay WHERE id = :id AND amount > '500'",
        "SELECT amount AS top FROM pay WHERE id = :id AND amount NOT BETWEEN '0' AND '500'",
        "SELECT arg_max(1, amount) AS top FROM pay WHERE id = :id",
        "SELECT row_number() OVER (ORDER BY id, amount) AS top FROM pay WHERE id = :id",
    ],
)
def test_a_stray_word_never_gets_numbers_ordered_as_text(project, sql):
    project.write("data/pay.csv", STRAY)
    project.ask(f"-- columns: top integer\n{sql}", "q.top > 500")
    assert "`pay.csv`, line 5: column `amount` has `pending` among numbers" in project.run()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT amount AS top FROM pay WHERE id = :id ORDER BY amount",
        "SELECT max(TRY_CAST(amount AS INT)) AS top FROM pay WHERE id = :id",
        "SELECT max(amount::INT) AS top FROM pay WHERE id = :id AND amount <> 'pending'",
        "SELECT amount::INT AS amount, 900 AS top FROM pay WHERE id = :id ORDER BY amount LIMIT 1",
        "SELECT max(amount) AS top FROM (SELECT amount::INT AS amount FROM pay WHERE id = :id)",
        "SELECT max(o.amount) AS top FROM pay p JOIN other o USING (id) WHERE id = :id",
        "SELECT 900 AS top, max(id) AS last FROM pay -- max(amount)",
    ],
)
def test_a_query_that_does_not_order_the_text_still_runs(project, sql):
    project.write("data/pay.csv", STRAY)
    project.write("data/other.csv", "id,amount\na,900\n")
    project.ask(f"-- columns: top integer\n{sql}", "q.top > 500")
    assert project.run() is True


def test_a_backtest_is_stopped_too(project):
    project.write("data/pay.csv", STRAY)
    project.write("cases.csv", "id\na\n")
    project.ask(TOP, "q.top > 500")
    failed = playbookc("backtest", *RUN[1:], "--cases", "cases.csv", "--sample", 0, status=2)
    assert "has `pending` among numbers" in failed.stderr


def test_quoted_numbers_need_a_cast_or_a_schema(project):
    project.write("data/pay.jsonl", '{"id":"a","amount":"900"}\n{"id":"a","amount":"95"}\n')
    project.ask(TOP, "q.top > 500")
    assert "CAST(amount AS BIGINT)" in project.run()
    project.write("catalog/schema.sql", "CREATE TABLE pay (id TEXT, amount INTEGER)")
    assert project.run() is True
    assert project.backtest()[1] == ["FLAG"]


def test_text_in_parquet_takes_the_schema_s_type(project):
    (project.folder / "data").mkdir()
    duckdb.sql("COPY (FROM (VALUES ('a', '900'), ('a', '95')) t(id, amount)) TO 'data/pay.parquet'")
    project.ask(TOP, "q.top > 500")
    assert "`pay.parquet`, row 1" in project.run()
    project.write("catalog/schema.sql", "CREATE TABLE pay (id TEXT, amount INTEGER)")
    assert project.run() is True


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("INTEGER", "900", "pending"),
        ("INTEGER", "900.0", "9.5"),
        ("INTEGER", "900", "3.000"),
        ("NUMERIC(9, 2)", "900", "5%"),
        ("BOOLEAN", "yes", "maybe"),
        ("TIMESTAMP", "2026-01-31", "soon"),
        ("DATE", "2026-01-31", "2026-02-30"),
    ],
)
def test_a_cell_that_breaks_the_schema_is_named(project, kind, good, bad):
    project.write("catalog/schema.sql", f"CREATE TABLE pay (id TEXT, amount {kind})")
    project.ask(TOP, "q.top is not null")
    project.write("data/pay.csv", f"id,amount\na,{good}\na,NULL\n")
    assert project.run() is True
    project.write("data/pay.csv", f"id,amount\na,{good}\na,NULL\nb,{bad}\n")
    assert f"column `amount` has `{bad}`" in refusal()
    assert "(line 4)" in refusal()


def test_a_declared_decimal_is_summed_exactly_and_declared_text_stays_text(project):
    project.write("data/pay.csv", "id,amount,zip\na,19.99,1234\na,32.99,NULL\n")
    project.write("catalog/schema.sql", "CREATE TABLE pay (id TEXT, amount NUMERIC, zip TEXT)")
    sql = "SELECT sum(amount) AS total, max(zip || '') AS zip, count(zip) AS n FROM pay"
    project.ask(sql, "q.total == 52.98 and q.zip == '1234' and q.n == 1")
    assert project.run() is True


def test_python_can_give_the_types(project):
    project.write("data/pay.csv", STRAY)
    project.ask(TOP, "q.top > 500")
    queries = compile_playbook("p.playbook.yaml").plan.queries
    with pytest.raises(EvidenceError, match="line 5"):
        open_evidence("data", column_types={"Pay": {"Amount": "integer"}}).preload(queries)
    with pytest.raises(EvidenceError, match="`int` is not a column type"):
        open_evidence("data", column_types={"pay": {"amount": "int"}})


@pytest.mark.parametrize("missing", ["<null>", "(null)", "[NULL]", "<NA>", r"\N"])
def test_exported_nulls_among_numbers(project, missing):
    project.write("data/pay.csv", f"id,amount\na,900.00\na,95.00\nb,{missing}\n")
    project.ask(TOP, "q.top > 500")
    assert project.run() is True


@pytest.mark.parametrize(("cell", "other"), [(r"\N", "+15550100"), (r"\N", "x"), ("NULL", "007")])
def test_an_exported_null_in_a_text_column(project, cell, other):
    project.write("data/pay.csv", f"id,phone\na,{cell}\nb,{other}\n")
    project.ask("SELECT phone FROM pay WHERE id = :id", "q.phone is null")
    assert (project.run(), project.run(key="b")) == (True, False)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", ["1.41421E+18", "1.73205E+18"]),
        ("buyer", ["12345", "1.41421E+11"]),
        ("user_id", ["abc", "2E+15"]),
        ("userId", ["1.414213562373095e+18"]),
        ("id", ["1414213562373090000", "1732050807568870000"]),
        ("id", ["1414210000000000000", "1732050000000000000"]),
    ],
)
def test_ids_that_lost_their_digits_are_refused(project, name, cells):
    project.write("data/pay.csv", "\n".join([name, *cells]))
    project.ask(f"SELECT count({name}) AS n FROM pay", "count(q) > 0")
    assert "lost its last digits" in refusal()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("bytes_per_user", ["1.5E+12", "0.25"]),
        ("day_ns", ["1769040000000000000", "1769126400000000000"]),
        ("mass", ["1.5e+20", "3.5"]),
        ("at_ns", ["1769860800123000000", "1769860800456000000"]),
        ("id", ["1000000000000000000", "2000000000000000000"]),
    ],
)
def test_large_numbers_that_are_no_mangled_ids(project, name, cells):
    project.write("data/pay.csv", "\n".join([name, *cells]))
    project.ask(f"SELECT count({name}) AS n FROM pay", "q.n == 2")
    assert project.run() is True


@pytest.mark.parametrize("cell", ["'{}", '="{}"', '"=""{}"""'])
def test_guarded_ids_find_their_rows(project, cell):
    key = "012345678901234567"
    project.write("data/pay.csv", f"id,note\n{cell.format(key)},'90s\n7,x\n")
    project.ask("SELECT note FROM pay WHERE id = :id", """q.note == "'90s" """)
    assert project.run(key=key) is True
    assert project.backtest(keys=[cell.format(key), "7"])[1] == ["FLAG", "ALLOW"]


def test_a_shortened_id_among_the_cases_is_refused(project):
    project.write("data/pay.csv", "id\na\n")
    project.write("cases.csv", "id\na\n1.41421E+18\n")
    project.ask("SELECT 1 AS n FROM pay WHERE id = :id", "count(q) > 0")
    assert "lost its last digits" in playbookc(*RUN, "--cases", "cases.csv", status=1).output
    summary = as_json("backtest", *RUN[1:], "--cases", "cases.csv", status=1)
    assert summary["statuses"]["refused"] == 1


@pytest.mark.parametrize("above", ["", "\n"])
@pytest.mark.parametrize("cell", [' "US"', '   "US"', '"US" ', ' "US" '])
def test_spaces_around_quotes_are_no_part_of_the_value(project, above, cell):
    project.write("data/pay.csv", f'{above}id,country,note\na,{cell}," x\n, ""y"" ,z"\n')
    project.ask(
        "SELECT country, length(note) AS n FROM pay WHERE id = :id",
        "q.country == 'US' and q.n == 11",
    )
    assert project.run() is True


def test_ids_that_a_data_frame_made_floats(project):
    project.write("data/pay.csv", "id,amount\n1042.0,900\n,1\n")
    project.write("catalog/schema.sql", "CREATE TABLE pay (id TEXT, amount INTEGER)")
    project.ask(TOP, "q.top > 500")
    assert 'types = { id = "integer" }' in refusal()
    settings = '[files."{}.csv"]\ntypes = {{ id = "integer" }}\n'.format
    project.write("playbookc.toml", settings("pay"))
    assert project.run(key="1042") is True
    project.write("cases.csv", "id\n1042.0\n")
    assert as_json("backtest", *RUN[1:], "--cases", "cases.csv", status=1)["statuses"]["refused"]
    project.write("playbookc.toml", settings("pay") + settings("cases"))
    assert project.backtest(keys=["1042.0"])[1] == ["FLAG"]


def test_a_column_that_is_null_in_every_row(project):
    project.write("data/pay.csv", "id,banned_at,country\na,NULL,NA\n")
    project.ask("SELECT banned_at, country FROM pay", "q.banned_at is null and q.country == 'NA'")
    assert project.run() is True


def test_nan_in_parquet_is_null_to_sql_too(project):
    (project.folder / "data").mkdir()
    rows = "FROM (VALUES ('a', 'NaN'::FLOAT), ('a', 0.99::FLOAT)) t(id, amount)"
    duckdb.sql(f"COPY ({rows}) TO 'data/pay.parquet'")
    project.ask(TOP, "q.top == 0.99")
    assert project.run() is True
    duckdb.sql("COPY (SELECT 1.4e18::DOUBLE AS id, 1 AS amount) TO 'data/pay.parquet'")
    assert "lost its last digits" in refusal()


def test_a_value_outside_the_schema_s_list_fails_the_query(project):
    project.write("data/pay.csv", "id,status\na,Banned\nb,open\n")
    schema = "CREATE TABLE pay (id TEXT, status TEXT CHECK (status IN ('open', 'banned')))"
    project.write("catalog/schema.sql", schema)
    project.ask("SELECT status FROM pay WHERE id = :id", "q.status != 'banned'")
    assert "not among its declared values" in project.run()
    assert project.run(key="b") is True
