"""The command and its summary, on a small project whose answers can be counted by eye."""

import csv
import json
import random
import sqlite3
from contextlib import closing

import duckdb
import pytest

from commands import NOW, as_json, edit, playbookc
from playbook_compiler import compile_playbook
from playbook_compiler.sqlgen import Inexpressible
from playbook_runtime import InputError
from playbook_runtime.numbers import has_more_digits
from playbook_runtime.run.inputs import validate_inputs
from playbookc.engines.duckdb.engine import DuckDbEngine
from playbookc.inputs.cases import read_cases
from playbookc.measure.backtest import open_engine, run_backtest, statement
from playbookc.measure.backtest.given import load_given
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.staging import Cases
from playbookc.reports.figures import share

pytestmark = pytest.mark.slow

PLAYBOOK = """\
use_case_id: small
version: 1.0.0
input_context: [{field_name: id, field_type: string}]
baseline_catalog_refs: [events@1.0.0]
labels: [{label_id: BAD}, {label_id: ODD}, {label_id: OK}]
decision_logic:
  default_label: OK
  hard_rules:
    - {rule_id: high, condition: events.n >= 10, outcome: BAD}
    - {rule_id: some, condition: events.n >= 5, outcome: ODD}
"""
QUERY = """\
-- catalog_id: events
-- version: 1.0.0
-- columns: n integer
SELECT n FROM events WHERE id = :id AND seen <= :now
"""
EVENTS = [("a", 12), ("b", 6), ("c", 1), ("d", 2.5)]
CASES = "id,expected_label\na,BAD\nb,BAD\nc,OK\na,OK\nd,OK\nz,\n"
RUN = ("backtest", "p.playbook.yaml", "--db", "data", "--cases", "cases.csv", "--now", NOW)


@pytest.fixture
def project(tmp_path, monkeypatch):
    for folder in ("catalog", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "p.playbook.yaml").write_text(PLAYBOOK)
    (tmp_path / "catalog" / "events.sql").write_text(QUERY)
    (tmp_path / "cases.csv").write_text(CASES)
    write_events(tmp_path, EVENTS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_events(project, events):
    rows = "".join(f"{id},{n},2026-01-01 00:00:00\n" for id, n in events)
    (project / "data" / "events.csv").write_text("id,n,seen\n" + rows)


def outcomes(database="data", cases="cases.csv", **options):
    bundle = compile_playbook("p.playbook.yaml")
    with open_engine(database) as engine, run_backtest(bundle, engine, cases, **options) as result:
        return [(each.status, each.rule) for each in result.outcomes()]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("more", [(), ("--per-case",)])
def test_summary(project, more):
    summary = as_json(*RUN, *more)
    assert summary["statuses"] == {"rule": 3, "model": 2, "undecided": 1, "refused": 0}
    assert (summary["by_runtime"], summary["self_checked"]) == ((6, 0) if more else (1, 5))
    high, some = summary["rules"]
    assert [(r["hits"], r["decided"], r["lost"]) for r in (high, some)] == [(2, 2, 0), (3, 1, 2)]
    assert summary["overlaps"] == [{"earlier": "high", "later": "some", "cases": 2}]
    assert (high["precision"], high["recall"]) == (share(1, 2), share(1, 2))
    assert (some["precision"], some["recall"]) == (share(0, 1), None)
    assert [(r["alone"], r["hit_precision"], r["alone_precision"]) for r in (high, some)] == [
        (0, share(1, 2), None),
        (1, share(0, 3), share(0, 1)),
    ]
    assert [(x["case"], x["values"]) for x in high["mistakes"]] == [(4, {"events.n": 12})]
    assert summary["left_to_model"]["recall"] == share(1, 3)
    assert "should be a whole number" in summary["examples"]["undecided"][0]["problem"]
    repeat, warning = summary["warnings"]
    assert "come again in 1 row" in repeat
    assert warning.startswith("1 case could not be decided; most often: `events`: column `n`")


def test_wilson_interval():
    interval = share(81, 263)
    assert (round(interval["low"], 4), round(interval["high"], 4)) == (0.2553, 0.3662)


def test_against(project):
    (project / "old.playbook.yaml").write_text(PLAYBOOK.replace(">= 10", ">= 6"))
    [move] = as_json(*RUN, "--against", "old.playbook.yaml")["against"]["moves"]
    assert (move["from"]["label"], move["to"]["label"], move["cases"]) == ("BAD", "ODD", 1)
    text = playbookc(*RUN, "--against", "old.playbook.yaml", "--out", "out.csv").stdout
    header, _, moved, *_ = read_csv("out.csv")
    assert header[-3:] == ["old_rule", "old_label", "old_status"]
    assert moved[2:] == ["some", "ODD", "rule", "", "high", "BAD", "rule"]
    assert text.startswith("Worse: 0 fixed, 1 broken\nAgainst small 1.0.0: 1 case moved, of 6\n")
    assert "1 BAD case now called ODD" in text
    assert "  id=b; events.n=6; expected BAD" in text


def test_output_keeps_order_and_is_safe_in_a_spreadsheet(project):
    (project / "cases.csv").write_text('id,label,=x\nb,007,-5\n,x,@a\n=1+1,,"p\nq"\na,, +1\n')
    playbookc(*RUN, "--out", "out.csv", status=1)
    problems = [row[-1] for row in read_csv("out.csv")]
    assert problems == ["problem", "", "input `id` is required", "", ""]
    assert [row[:-1] for row in read_csv("out.csv")] == [
        ["id", "case_label", "'=x", "hard_rule_triggered", "label", "status"],
        ["b", "007", "-5", "some", "ODD", "rule"],
        ["", "x", "'@a", "", "", "refused"],
        ["'=1+1", "", "p\nq", "", "OK", "model"],
        ["a", "", "' +1", "high", "BAD", "rule"],
    ]
    playbookc(*RUN, "--out", "out.parquet", status=1)
    rows = duckdb.connect().execute("SELECT id, label FROM 'out.parquet'").fetchall()
    assert rows == [("b", "ODD"), (None, None), ("=1+1", "OK"), ("a", "BAD")]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--out", "out.xlsx"), "should end in .csv or .parquet"),
        (("--out", "cases.csv"), "would replace the cases"),
        (("--out", "data/events.csv"), "would replace the table"),
        (("--out", "no/out.csv"), "no such folder"),
        (("--cases", "absent.csv"), "no such file"),
        (("--cases", "absent"), "neither a file nor a table"),
        (("--engine", "sqlite"), "sqlite cannot query"),
    ],
)
def test_refusals(project, more, message):
    assert message in playbookc(*RUN, *more, status=2).stderr


def test_no_cases(project):
    (project / "cases.csv").write_text("id\n")
    assert "0 cases" in playbookc(*RUN, "--out", "out.csv").stdout
    assert len(read_csv("out.csv")) == 1


def test_a_disagreement_writes_nothing(project, monkeypatch):
    real = statement.backtest_sql
    wrong = "SELECT * REPLACE (replace(pb_hits, '0,', '') AS pb_hits) FROM ({})"
    monkeypatch.setattr(statement, "backtest_sql", lambda *given: wrong.format(real(*given)))
    error = playbookc(*RUN, "--out", "out.csv", status=1).stderr
    assert '"id": "a"' in error
    assert "statement matches `some`, but a run matches `high`, `some`" in error
    assert not list(project.glob("*out*"))


def test_the_sample_covers_every_rule_that_fired(project):
    (project / "cases.csv").write_text("id\n" + "c\n" * 500 + "a\nb\n")
    assert as_json(*RUN, "--sample", "1")["self_checked"] == 3
    assert as_json(*RUN)["self_checked"] == 200


def test_failures_offer_the_other_path(project, monkeypatch):
    def refuse(*_):
        raise Inexpressible("`events` cannot be expressed")

    monkeypatch.setattr(statement, "backtest_sql", refuse)
    assert "expressed; add --per-case" in playbookc(*RUN, status=2).stderr
    edit(project / "catalog" / "events.sql", "FROM events", "FROM absent")
    error = playbookc(*RUN, status=2).stderr
    assert "`events` failed on duckdb" in error and "--per-case" not in error
    assert as_json(*RUN, "--per-case")["statuses"]["undecided"] == 6


def test_what_cannot_be_expressed_is_named_with_its_rule(project):
    edit(project / "p.playbook.yaml", "events.n >= 5", f"events.n * {2**60} >= 5")
    assert "in the rule `some`" in playbookc(*RUN, status=2).stderr


def test_sql_for_another_engine_gets_a_hint(project, postgres_server):
    edit(project / "catalog" / "events.sql", "<= :now", "<= DATEADD('day', 0, :now)")
    script = "CREATE TABLE events (id text, n integer, seen timestamp)"
    with closing(sqlite3.connect("h.sqlite")) as connection:
        connection.execute(script)
    for database in ("data", "h.sqlite", postgres_server.create_database(script)):
        assert playbookc(*RUN, "--db", database, status=2).stderr.count("--transpile") == 1
        assert playbookc(*RUN, "--db", database, "--per-case").stderr.count("--transpile") == 1


def test_an_interrupt_cancels_the_statement(project, monkeypatch):
    real, waits = statement.wait, []

    def wait(running, seconds):
        waits.append(running[0])
        if len(waits) == 1:
            raise KeyboardInterrupt
        return real(running, seconds)

    endless = "SELECT count(*) FROM range(1e15::BIGINT) WHERE hash(range) = 0"
    monkeypatch.setattr(statement, "backtest_sql", lambda *_: endless)
    monkeypatch.setattr(statement, "wait", wait)
    playbookc(*RUN, status=130)
    assert isinstance(waits[0].exception(), DuckDbEngine.errors)


def test_text_never_finds_the_rows_of_another_number(project):
    write_events(project, [(7, 12)])
    (project / "cases.csv").write_text("id\n007\n7\n6.9\nx\n8\n")
    statuses = [status for status, _ in outcomes(sample=0)]
    assert statuses == ["undecided", "rule", "undecided", "undecided", "model"]


def test_padded_text_stays_in_the_statement(project):
    write_events(project, [("007", 12), ("7", 6)])
    (project / "cases.csv").write_text("id\n007\n7\n")
    summary = as_json(*RUN)
    assert (summary["by_runtime"], [rule["decided"] for rule in summary["rules"]]) == (0, [1, 1])


def test_warnings(project):
    assert "no `now` column" in playbookc(*RUN[:-2]).stderr
    (project / "cases.csv").write_text("id,now,x\na,2026-06-01,1\nb,,1\nc,,1\n,,1\n")
    edit(
        project / "p.playbook.yaml",
        "string}]",
        "string}, {field_name: sum, field_type: integer, default: 0}]",
    )
    result = playbookc(*RUN[:-2], status=1)
    assert "`now` is empty in 2 cases" in result.stderr
    assert "defaults apply: sum" in result.stderr
    assert "  id=a now=2026-06-01" in result.stdout


def test_cases_in_a_table(project, postgres_server):
    script = (
        "CREATE TABLE events (id text, n numeric, seen timestamp); CREATE TABLE past (id text);"
        "CREATE TABLE nothing_yet (id text); INSERT INTO past VALUES ('b'), (NULL), ('d'), ('c');"
    ) + "".join(f"INSERT INTO events VALUES ('{i}', {n}, '2026-01-01');" for i, n in EVENTS)
    with duckdb.connect("h.duckdb") as connection:
        connection.execute(script)
    connection = sqlite3.connect("h.sqlite")
    connection.executescript(script)
    connection.close()
    for database in ("h.duckdb", "h.sqlite", postgres_server.create_database(script)):
        found = outcomes(database, "past")
        assert found == [("rule", "some"), ("refused", None), ("undecided", None), ("model", None)]
        assert outcomes(database, "nothing_yet") == []


def test_the_statement_for_a_warehouse(project):
    sql = playbookc("sql", "p.playbook.yaml", "--backtest", "--cases", "past").stdout
    connection = duckdb.connect()
    connection.execute("CREATE TABLE events AS FROM 'data/events.csv'")
    connection.execute("CREATE TABLE past AS SELECT 'b' AS id, TIMESTAMP '2026-06-01' AS now")
    [row] = connection.execute(sql).fetchall()
    assert {"some", "ODD"} <= set(row)
    assert "UTC" in sql.splitlines()[0]
    playbookc("sql", "p.playbook.yaml", "--dialect", "spark", status=2)


def test_a_statement_that_plain_sqlite_cannot_run_says_so(project):
    command = ("sql", "p.playbook.yaml", "--backtest", "--dialect", "sqlite")
    assert "calls PLAYBOOK_MATCHES" in playbookc(*command).stderr


CELLS = {
    "string": ["a", " a", "é", "007", "\u00a0", "", " ", 'q"', "x,\ny", "n\0l", "—", 5, True],
    "integer": ["1", "-0", "007", "1e3", "2.0", "2.5", " 4", "", "x", str(2**70), 2**40, 3.0],
    "float": ["0.1", "-0", "1e400", "nan", "3", ".5", "123456789012345.12345678", "", 0.25],
    "boolean": ["true", "F", "t", "0", "FALSE", "yes", "", True, 1],
    "date": ["2026-01-31", "2026-02-30", "2026-01-31T00:00:00Z", "0001-01-01", "20260131", ""],
    "datetime": [
        *(f"2026-03-01{t}" for t in ("", "T01:02:03", " 01:02:03.5Z", "T24:00:00", "t01:02", "Z")),
        *(f"2026-03-01T01:02:03{z}" for z in ("+05:30", "-00:30", "+00", ".1234567", " UTC")),
        "",
    ],
}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("kind", CELLS)
def test_cells_convert_as_in_a_run(project, kind, ending):
    default = {"string": "d", "boolean": True, "integer": 3, "float": 1.5}.get(kind)
    field = {"field_name": "v", "field_type": kind, "default": default}
    field |= {"validation_pattern": "[^7]*"} if kind == "integer" else {}
    edit(project / "p.playbook.yaml", "string}]", f"string}}, {json.dumps(field)}]")
    plan = compile_playbook("p.playbook.yaml").plan
    clocks = random.Random(1).choices(CELLS["datetime"][:3], k=len(CELLS[kind]))
    rows = [["a", cell, now] for cell, now in zip(CELLS[kind], clocks, strict=True)]
    with open("c.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "v", "now"], *rows])
    lines = (json.dumps({"id": id, "v": v, "now": now}) for id, v, now in rows)
    (project / "c.jsonl").write_text("\n".join(lines))
    scratch = Scratch()
    scratch.export("FROM read_csv('c.csv', all_varchar = true)", "c.parquet")
    cases = Cases(scratch, load_given(scratch, f"c.{ending}"), plan, None)
    select = f"SELECT problem, alone, pb_now, pb_input_1 FROM {cases.table} ORDER BY pb_key"
    staged = scratch.run(select)
    scratch.close()
    given = read_cases(f"c.{ending}", plan.inputs)
    for case, (problem, alone, now, value) in zip(given, staged, strict=True):
        if case.problem:
            assert problem == case.problem
            continue
        try:
            expected = validate_inputs(plan.inputs, case.inputs)["v"]
        except InputError as error:
            assert problem == str(error)
            continue
        assert (problem, now) == (None, case.now.replace(tzinfo=None))
        assert alone == (expected in (2**70, "n\0l") or has_more_digits(expected))
        if not alone:
            naive = expected.replace(tzinfo=None) if kind == "datetime" else expected
            assert repr(value) == repr(naive)


@pytest.mark.parametrize(
    "text",
    [
        'id,x\n "a",1\n"b" ,2\nc,3\n',
        "id,x\na,1\n\t,\nid,x\nb\n\nc,3,4\n\x1a",
        "\ufeffid;x\r\na;1\r\n;\r\n#b;2\r\n",
        'id,x\na"b,1\n"",2\n',
        "id\na\n\n b\n",
        "id,x\na,1,\nb,2,\n",
    ],
)
def test_untidy_files_are_read_as_in_a_run(project, text):
    (project / "cases.csv").write_bytes(text.encode())
    plan, scratch = compile_playbook("p.playbook.yaml").plan, Scratch()
    cases = Cases(scratch, load_given(scratch, "cases.csv"), plan, None)
    read = [(c.inputs, bool(c.problem)) for c in cases.read(f"SELECT pb_key FROM {cases.table}")]
    scratch.close()
    assert read == [(c.inputs, bool(c.problem)) for c in read_cases("cases.csv", plan.inputs)]
