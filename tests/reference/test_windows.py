"""Totals over a history as ordered passes, against a run of each case."""

import json
import os
import random
from contextlib import closing
from datetime import date, datetime

import pytest

from commands import as_json, edit
from playbook_compiler import compile_playbook
from playbook_compiler.sqlgen import backtest_sql, values_sql
from playbook_compiler.sqlgen.builder import whole
from playbook_runtime import Runner
from playbook_runtime.expressions.tree import walk
from playbookc.engines.duckdb.engine import DuckDbEngine
from playbookc.measure.backtest import open_engine
from playbookc.measure.backtest.columns import values_for_cases
from playbookc.measure.backtest.running import stage
from playbookc.measure.backtest.scratch import Scratch
from playbookc.reports.null_misses import interpreter_of
from reference.test_histories import (
    COLUMNS,
    HISTORIES,
    NOON,
    SELECTS,
    SERVERS,
    TICK,
    expected,
    in_duckdb,
    project,
    script,
    world,
)
from sql_engines import KINDS, MARKS

AMOUNTS = [0.1, 0.2, 0.3, 1.0, 2.0, 7.0, -3.5, 19.99, 1e9 + 0.01, 1e-7, 0.0, None]
EVERYWHERE = [
    "count(q)",
    "count(q where q.amount > 1 within D)",
    "count(q.amount within D)",
    "sum(q.n)",
    "sum(q.amount within D)",
    "avg(q.amount where q.amount < 9)",
    "max(q.n)",
    "min(q.n where q.amount > 1 within D)",
    "max(q.amount where q.n < 60 within D)",
    "count_distinct(q.amount where q.n < 60)",
    "first(q.T where q.amount > 5)",
    "last(q.T within D)",
    "last(q.card where q.n < 30)",
    "if(any(q.amount > 99 within D), 1, 0)",
    "if(all(q.amount < 99 within D), 1, 0)",
    "if(all(q.n > 3), 1, 0)",
    "if(none(q.n < 4), 1, 0)",
]
WHERE_FRAMES_SLIDE = ["median(q.amount)", "percentile(q.n, 25)", "stddev(q.n within D)"]
JOINED = ["count(q where q.id != input.card)", "count(q where q.n > avg(q.n))"]
SHORTER = {"plain": "30m", "late": "13h", "days": "36h", "known_by_day": "25h"}


class Brute:
    """Serves each history by the brute-force reading of the manual."""

    def __init__(self, rows):
        self.rows = rows

    def fetch(self, request):
        name, plain = request.query.id, [row[:-1] for row in self.rows]
        found = [self.rows[n] for n in expected(name, plain, request.parameters, request.now)]
        rows = [dict(zip([*COLUMNS, "amount"], row, strict=True)) for row in found]
        return sorted(rows, key=lambda row: row[HISTORIES[name][0]])


def plan_with(folder, conditions):
    playbook = project(folder, ["SELECT n, id, card, paid, told, booked, amount FROM payments"])
    for entry in (folder / "catalog").iterdir():
        entry.write_text(entry.read_text().replace("\nSELECT", ", amount float\nSELECT"))
    start, _, rest = playbook.read_text().partition("    - {rule_id: burst")
    tags = [{"tag_id": f"t{at}", "when": each} for at, each in enumerate(conditions)]
    rule = "    - {rule_id: r, condition: input.id == 'no', outcome: STOP}\n"
    playbook.write_text(f"{start}{rule}tags: {json.dumps(tags)}\n{rest[rest.index('history:') :]}")
    return compile_playbook(playbook)


def spelt(values, name):
    time, within = HISTORIES[name][0], SHORTER.get(name, "1d")
    forms = (x.replace(".T", f".{time}").replace(" D", f" {within}") for x in values)
    return [x.replace("(q", f"({name}").replace(" q.", f" {name}.") for x in forms]


def loaded(engine, seed):
    """Many cases have rows with their own id, at earlier times."""
    rows, cases = world(seed, cases=60)
    pick = random.Random(seed).choice
    rows = [(*row, pick(AMOUNTS)) for row in rows]
    cases = [(x | {"id": pick([x["id"], pick(rows)[1]])}, now) for x, now in cases]
    engine.load("payments", COLUMNS | {"amount": "float"}, rows)
    columns = {"pb_key": "integer", "pb_now": "datetime"}
    columns |= {"pb_input_0": "string", "pb_input_1": "string"}
    engine.load("cases", columns, [(at, now, *x.values()) for at, (x, now) in enumerate(cases)])
    return rows, cases


def kinds_of(plan):
    stored = {x: KINDS.get(kind, kind) for x, kind in (COLUMNS | {"amount": "float"}).items()}
    return {query.id: stored for query in plan.queries}


def as_sql_has_it(value):
    if type(value) is date:
        value = datetime.fromisoformat(f"{value}T00:00Z")
    if isinstance(value, datetime):
        return whole(value)
    return pytest.approx(float(value), rel=1e-12, abs=1e-20) if isinstance(value, float) else value


def on(dialect, name):
    marks = {"postgres": [pytest.mark.slow], **MARKS}.get(dialect, ())
    return pytest.param(dialect, name, marks=marks)


@pytest.mark.parametrize(
    ("sql_engine", "name"),
    [
        *(on("duckdb", x) for x in HISTORIES),
        *(on("postgres", x) for x in ("plain", "days", "known_by_day")),
        on("spark", "late"),
    ],
    indirect=["sql_engine"],
)
def test_each_value_is_that_of_a_run(name, sql_engine, tmp_path):
    texts = EVERYWHERE
    if sql_engine.dialect == "duckdb" and HISTORIES[name][1] is None:
        texts = EVERYWHERE + WHERE_FRAMES_SLIDE
    elif sql_engine.dialect == "spark" and not os.environ.get("EVERY_WINDOW"):
        texts = ["sum(q.amount within D)"]  # as it takes a minute to plan them all
    texts = spelt(texts, name)
    bundle = plan_with(tmp_path, [f"{x} == {x}" for x in texts])
    plan, (rows, cases) = bundle.plan, loaded(sql_engine, len(name))
    values = [tag.condition.args[0].args[0] for tag in plan.tags]
    sql = values_sql(plan, values, sql_engine.dialect, "cases", kinds_of(plan))
    assert "pb_rows_" not in sql and " OVER (" in sql
    answers, runner = list(sql_engine.query(sql)), Runner(bundle, Brute(rows))
    if sql_engine.dialect == "duckdb":  # which has other ways for a history with few rows
        some = values[: len(EVERYWHERE) + 1]  # the median too
        short = values_sql(plan, some, "duckdb", "cases", kinds_of(plan), short={name})
        assert ("LIST_UNIQUE" in short) == (HISTORIES[name][1] is None)
        answers += sql_engine.query(short)
    assert {key for key, *_ in answers} == set(range(len(cases)))
    for key, unsure, *cells in answers:
        case = cases[key]
        run = interpreter_of(plan, runner.run(*case))
        assert not unsure
        for text, value, cell in zip(texts, values, cells, strict=False):
            assert cell == as_sql_has_it(run.value(value, {})), (text, case)


@pytest.mark.parametrize(
    ("sql_engine", "name"), [on("duckdb", "plain"), on("postgres", "late")], indirect=["sql_engine"]
)
def test_rules_and_doubts(name, sql_engine, tmp_path):
    conditions = [
        "sum(q.amount where q.amount < 1 and q.n < 40) == 0.3",
        "avg(q.amount where q.amount < 99 within D) > 3",
        "last(q.amount where q.n < 25) > 1",
        *(f"{x} > 8" for x in JOINED),
    ]
    bundle = plan_with(tmp_path, spelt(conditions, name))
    plan, sure = bundle.plan._replace(unmatched="ask"), 0
    for seed in range(2):
        rows, cases = loaded(sql_engine, seed)
        runner, answers = Runner(bundle, Brute(rows)), sql_engine.backtest(plan, kinds_of(plan))
        for key, case in enumerate(cases):
            if answers[key] is not None:
                result, sure = runner.run(*case), sure + 1
                assert [f"t{at - 1}" for at in answers[key]] == result.tags, case
                assert result.route == "auto"
    assert sure > 80

    # With or without a count of the whole history, just the cases with too many rows are unsure.
    sizes = [len(expected(name, [row[:-1] for row in rows], *case)) for case in cases]
    most = sorted(set(sizes))[-2]
    for at, condition in enumerate(spelt(["count(q) > 2", "max(q.n within D) > 2"], name)):
        (folder := tmp_path / str(at)).mkdir()
        plan = plan_with(folder, [condition]).plan._replace(unmatched="ask")
        sql = backtest_sql(plan, sql_engine.dialect, "cases", kinds_of(plan), most)
        unsure = [bool(row[2]) for row in sorted(sql_engine.query(sql))]
        assert unsure == [size > most for size in sizes]


@pytest.mark.parametrize("engine", ["duckdb", SERVERS[0]])
def test_values_for_cases_with_odd_times(engine, tmp_path, request):
    """Nanoseconds on DuckDB, infinite times, and a row that cannot be read."""
    rows = [
        (1, "11:00:00.000000600", "'2026-03-29 11:00:00'"),
        (2, "11:59:59.999999600", "'2026-03-29 12:00:00'"),
        (4, "11:30:00", "'2026-03-29 12:00:00.000001'"),
        (8, "11:30:00", "'infinity'"),
        (16, "11:30:00", "'2026-03-29 12:00:00.000000400'"),
    ]
    listed = [f"({n}, 'p', 'a', '2026-03-29 {paid}', {told}, NULL)" for n, paid, told in rows]
    listed.append("(32, 'p', 'b', '2026-03-29 11:30:00', '-infinity', NULL)")
    text = script([], datetime="TIMESTAMP_NS" if engine == "duckdb" else "TIMESTAMP")
    text += f"INSERT INTO payments VALUES {', '.join(listed)}"
    server = engine == "postgres" and request.getfixturevalue("postgres_server")
    where = server.create_database(text) if server else in_duckdb(tmp_path, text)
    playbook = project(tmp_path, SELECTS[:1])
    sums = "sum(late.n within 1h) > sum(late.n) + avg(late.n)"
    sums += " or first(late.n) < last(late.n) or max(late.paid) < now"
    playbook.write_text(playbook.read_text().replace("count(plain) >= 2", sums))
    bundle = compile_playbook(playbook)
    values = [x for x in walk(bundle.plan.rules[0].condition) if x.is_aggregate]
    clocks = [NOON, NOON + TICK, NOON - TICK]
    lines = [f"a,{x.isoformat()}\n" for x in clocks] + [f"b,{NOON.isoformat()}\n"]
    (file := tmp_path / "cases.csv").write_text("card,now\n" + "".join(lines))
    with open_engine(str(where)) as opened, closing(Scratch()) as scratch:
        [cases] = stage(opened, scratch, file, [bundle.plan], None, None)
        found = scratch.run(f"FROM {values_for_cases(opened, cases, values, 100)} ORDER BY 1")
        runs = [Runner(bundle, opened.store).run({"card": "a"}, now) for now in clocks]
    assert found == [
        (key, *[as_sql_has_it(interpreter_of(bundle.plan, run).value(x, {})) for x in values])
        for key, run in enumerate(runs)
    ]


@pytest.mark.parametrize("sql_engine", ["sqlite"], indirect=True)  # which joins 64 tables at most
def test_many_peaks(sql_engine, tmp_path):
    conditions = [f"peak(count(plain where plain.n > {n}) within 5m) > 3" for n in range(66)]
    bundle = plan_with(tmp_path, conditions)
    rows, cases = loaded(sql_engine, 1)
    answers = sql_engine.backtest(bundle.plan._replace(unmatched="ask"), kinds_of(bundle.plan))
    runner = Runner(bundle, Brute(rows))
    tags = [runner.run(*case).tags for case in cases]
    assert [[f"t{at - 1}" for at in answers[key]] for key in range(len(cases))] == tags
    assert any(0 < len(each) < 66 for each in tags)


def test_a_self_check_fetched_at_once_takes_a_list_of_objects(tmp_path, monkeypatch):
    monkeypatch.setattr(DuckDbEngine, "checked_singly", 0)  # as on Spark
    playbook, (rows, _) = project(tmp_path), world(1)
    edit(playbook, "context: [", "context: [{field_name: links, fields: [{field_name: url}]}, ")
    case = {"id": None, "card": "a", "links": [{"url": "x"}], "now": NOON.isoformat()}
    (file := tmp_path / "cases.jsonl").write_text(json.dumps(case))
    assert len(expected("plain", rows, case, NOON)) >= 2
    summary = as_json(
        "backtest", playbook, "--db", in_duckdb(tmp_path, script(rows)), "--cases", file
    )
    assert [rule["decided"] for rule in summary["rules"]] == [1, 0]
    assert summary["by_runtime"] == 0
