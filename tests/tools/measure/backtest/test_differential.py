"""Random conditions and data on five real engines, against the runtime."""

from collections import Counter
from datetime import timedelta
from hashlib import md5
from itertools import cycle

import pytest

from playbook_compiler import compile_playbook
from playbook_compiler.sqlgen import Inexpressible, NotJoinable, backtest_sql, warehouse_sql
from playbook_compiler.sqlgen.builder import Builder
from playbook_compiler.sqlgen.expressions import template_of
from playbook_compiler.sqlgen.patterns import doubtful_texts, portable
from playbook_runtime.expressions.builtins import all_builtins
from playbook_runtime.expressions.builtins.record import NotInSql
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.patterns import matcher
from playbook_runtime.plan import Sql
from playbook_runtime.run.doubts import Doubts
from projects import rules, write_project
from random_playbooks import (
    COLUMNS,
    FILES,
    MANY,
    NOW,
    Generator,
    analyse_conditions,
    sound_conditions,
)
from sql_engines import CASES

pytestmark = [pytest.mark.long, pytest.mark.slow]

HEADER = "-- catalog_id: logins\n-- version: 1.0.0\n"
TABLES = {"logins": "logins", "reports": "reports", "account": "accounts"}
# All that SQL may refuse of the random conditions. Any other refusal fails the test.
REFUSALS = (
    "does not fit in an SQL integer",
    "may overflow",
    "rounds a duration",
    "uses syntax that only RE2 has",
    *(
        sql.why
        for record in all_builtins()
        for sql in (record.sql.values() if isinstance(record.sql, dict) else [record.sql])
        if isinstance(sql, NotInSql)
    ),
)


def random_world(generator, sql_engine, accounts):
    """Load random tables, and return the evidence and inputs of each case. Accounts recur."""
    evidence = [generator.evidence() for _ in range(accounts)]
    for index, rows in enumerate(evidence):
        for row in (row for table in rows.values() for row in table):
            for name, cell in row.items():
                # Most accounts hold only ordinary values, so that SQL decides them.
                ordinary = {2**63: 7, 10**70: 2**62, 1e308: 0.1, "İß": "Éß"}
                if (
                    not isinstance(cell, bool)
                    and cell in ordinary
                    and (index % 8 or isinstance(cell, int))
                ):
                    row[name] = ordinary[cell] if index % 8 == 0 or cell != 10**70 else 500
    for query, columns in COLUMNS.items():
        rows = [(f"a{n}", *row.values()) for n, each in enumerate(evidence) for row in each[query]]
        sql_engine.load(TABLES[query], {"account_id": "string", **columns}, rows)
    cases = [
        generator.inputs() | {"account_id": f"a{n % accounts}"} for n in range(accounts * 3 // 2)
    ]
    sql_engine.load(
        "cases", CASES, [(key, NOW, *inputs.values()) for key, inputs in enumerate(cases)]
    )
    return [(evidence[key % accounts], inputs) for key, inputs in enumerate(cases)]


def plan_of(tmp_path, texts):
    """Many accounts have no row. Saying that this is normal keeps their cases in the statement."""
    plan = analyse_conditions(tmp_path, texts).checked.plan
    return plan._replace(queries=tuple(x._replace(may_be_empty=True) for x in plan.queries))


def expressible(rule, plan, dialect):
    try:
        return bool(backtest_sql(plan._replace(rules=(rule,)), dialect, "cases", {}))
    except Inexpressible as refusal:
        assert any(why in str(refusal) for why in REFUSALS), rule.source
        return False


def test_random_conditions(sql_engine, tmp_path):
    compared = Counter()
    for seed in range(1 if sql_engine.dialect == "spark" else 3):
        if (sql_engine.dialect, seed) == ("clickhouse", 2):  # its zeros must not matter either
            sql_engine.query("SET join_use_nulls = 0, aggregate_functions_null_for_empty = 0")
        generator = Generator(seed)
        cases = random_world(generator, sql_engine, 40)
        texts = [text for text in sound_conditions(tmp_path, generator, 110) if len(text) < 300]
        plan = plan_of(tmp_path, texts)
        kept = [rule for rule in plan.rules if expressible(rule, plan, sql_engine.dialect)]
        # One rule's doubt hides a case from the others, so they get few fellows.
        size = 12 if sql_engine.dialect == "spark" else 2
        for start in range(0, len(kept), size):
            compared += compare(
                sql_engine, plan._replace(rules=tuple(kept[start : start + size])), cases
            )
    assert compared["sure"] > (0.1 if sql_engine.dialect == "spark" else 0.6) * compared.total()


@pytest.mark.parametrize("seed", range(2))
def test_a_query_with_no_parameter_is_read_once_for_all_cases(sql_engine, tmp_path, seed):
    if sql_engine.dialect in ("spark", "clickhouse"):
        pytest.skip("it is read for each case there")
    generator = Generator(seed)
    cases = random_world(generator, sql_engine, 20)
    owner = next(inputs for rows, inputs in cases if (len(rows["reports"]) > 1) == (not seed))
    listed = next(rows["reports"] for rows, inputs in cases if inputs is owner)
    cases = [(rows | {"reports": listed}, inputs) for rows, inputs in cases]
    texts = [
        x for x in sound_conditions(tmp_path, generator, 150) if "reports" in x and len(x) < 300
    ]
    texts += [
        "logins.ip in reports.ip",
        "logins.failed not in (reports.weight where reports.weight > 0)",
    ]
    plan, compared = plan_of(tmp_path, texts), Counter()
    select = f"SELECT {', '.join(COLUMNS['reports'])} FROM reports WHERE account_id = "
    sql = Sql((f"{select}'{owner['account_id']}'",), ())
    queries = tuple(x._replace(sql=sql) if x.id == "reports" else x for x in plan.queries)
    for rule in (x for x in plan.rules if expressible(x, plan, sql_engine.dialect)):
        compared += compare(sql_engine, plan._replace(rules=(rule,), queries=queries), cases)
    assert compared["sure"] > 0.5 * compared.total()
    last = backtest_sql(
        plan._replace(rules=(rule,), queries=queries), sql_engine.dialect, "cases", {}
    )
    assert "IN (SELECT pb_value FROM pb_common_0)" in last


def compare(sql_engine, plan, cases):
    """Hold each answer that SQL is sure of to the interpreter's, and count them."""
    answers, counts = sql_engine.backtest(plan), Counter()
    assert len(answers) == len(cases)
    doubts = Doubts(plan, plan.rules)
    for key, (rows, inputs) in enumerate(cases):
        interpreter = Interpreter(rows, inputs, NOW)
        counts["unsure" if answers[key] is None else "sure"] += 1
        assert answers[key] is None or not list(doubts.about_each(interpreter)), rows
        for at, rule in enumerate(plan.rules if answers[key] is not None else ()):
            expected = interpreter.value(rule.condition, {})
            assert (at in answers[key]) == expected, (rule.source, rows)
    return counts


def test_windows_and_sequences_run_in_the_statement(sql_engine, tmp_path):
    generator = Generator(7)
    evidence = generator.evidence
    generator.evidence = lambda: {
        query: rows + evidence()[query] + evidence()[query] if query in MANY else rows
        for query, rows in evidence().items()
    }
    drawn = generator.evidence

    def mostly_placed():
        """A row with no time or key, or a tie, leaves its case to a run. Most cases have none."""
        rows = drawn()
        if next(turns):
            for at, row in enumerate(rows["logins"]):
                row["seen"] = (row["seen"] or NOW) - timedelta(seconds=at + 1)
                row["vpn"], row["ip"] = bool(row["vpn"]), row["ip"] or "US"
            days = {row["day"]: row for row in rows["reports"] if row["day"] and row["ip"]}
            rows["reports"] = list(days.values())
        return rows

    turns, generator.evidence = cycle(range(8)), mostly_placed
    cases = random_world(generator, sql_engine, 80)
    totals = [
        "count(logins)",
        "count_distinct(logins.risk)",
        "sum(logins.failed where logins.vpn)",
    ]
    clauses = ["per logins.ip", "within 12h", "per [logins.vpn, logins.ip] within 36h"]
    texts = [
        f"peak({total} {clause}) >= {n}" for total in totals for clause in clauses for n in (2, 3)
    ]
    texts += [
        "sequence(logins then reports)",
        "sequence(reports then logins.vpn then logins within 36h)",
        "sequence(reports then logins per [logins.ip, reports.ip] within 24h)",
        "sequence(logins.vpn then no logins.failed > 1 within 12h)",
        "sequence(reports then no logins per [logins.ip, reports.ip] within 1d)",
        "any(logins.failed >= peak(count(reports) within 1d))",
    ]
    plan = analyse_conditions(tmp_path, texts).checked.plan
    counts = compare(sql_engine, plan, cases)
    assert counts["sure"] > 0.8 * len(cases)
    for rule in plan.rules:
        found = {Interpreter(rows, inputs, NOW).value(rule.condition, {}) for rows, inputs in cases}
        assert found == {True, False} or rule.source.endswith(">= 3"), rule.source
    before = (
        "any(logins.failed > previous(logins.failed) and logins.seen - previous(logins.seen) < 13h)"
    )
    counts = compare(sql_engine, analyse_conditions(tmp_path, [before]).checked.plan, cases)
    assert counts["sure"] > 10 and counts["unsure"] > 5  # rows with one time are left to a run


@pytest.mark.parametrize(
    ("sql", "totals"),
    [
        ("SELECT n FROM t WHERE k = :account_id ORDER BY -n LIMIT 2", [7, 5, 0]),
        ("SELECT DISTINCT n FROM t WHERE k = :account_id ORDER BY 1 LIMIT 2", [4, 5, 0]),
        (
            "SELECT COUNT(*) AS n FROM t WHERE k = :account_id GROUP BY t.n "
            "ORDER BY COUNT(*) DESC LIMIT 1",
            [2, 1, 0],
        ),
        ("SELECT COUNT(*) + 10 AS n FROM t WHERE k = :account_id AND t.n < :ceiling", [13, 10, 10]),
        (
            "SELECT COUNT(b.n) + 1 AS n FROM t a LEFT JOIN t b ON b.n = :ceiling "
            "WHERE a.k = :account_id",
            [5, 2, 1],
        ),
        (
            "SELECT COUNT(DISTINCT k) AS unread, COUNT(DISTINCT t.n) AS n FROM t "
            "WHERE k = :account_id",
            [3, 1, 0],
        ),
        ("SELECT SUM(n) AS n FROM t WHERE k = :account_id HAVING COUNT(*) > 1", [9, 0, 0]),
        ("SELECT n * :ceiling AS n FROM t WHERE k = :account_id", [36, 20, 0]),
        (
            "WITH own AS (SELECT n FROM t WHERE k = :account_id) "
            "SELECT n FROM own UNION ALL SELECT 100 AS n",
            [109, 105, 100],
        ),
        ("SELECT n FROM t WHERE n > (SELECT 3)", [9, 9, 9]),
    ],
)
def test_shapes_of_query(sql_engine, tmp_path, sql, totals):
    sql_engine.load(
        "t",
        {"k": "string", "n": "integer"},
        [("a0", 1), ("a0", 1), ("a0", 3), ("a0", 4), ("a1", 5)],
    )
    sql_engine.load("cases", CASES, [(n, NOW, f"a{n}", False, 4) for n in range(3)])
    files = {"catalog/logins.sql": f"{HEADER}-- columns: n integer\n{sql}"}
    patch = rules(*[f"sum(logins.n) == {total}" for total in totals])
    plan = compile_playbook(write_project(tmp_path, patch, files)).plan
    if sql_engine.dialect == "clickhouse" and ("HAVING" in sql or "UNION" in sql):
        with pytest.raises(NotJoinable):  # test_clickhouse.py has these decided by runs
            sql_engine.backtest(plan)
        return
    answers = sql_engine.backtest(plan)
    assert [key in answers[key] for key in range(3)] == [True] * 3


@pytest.mark.parametrize(
    ("total", "answers"),
    [
        ("SUM(n)", [[0, 1], [1], [2]]),
        ("COALESCE(SUM(n), 0)", [[0, 1], [1], []]),
        ("CAST(SUM(n) AS FLOAT)", [[0, 1], [1], [2]]),
        ("UNNEST([SUM(n), 1])", [None, None, None]),
    ],
)
@pytest.mark.parametrize("sql_engine", ["duckdb"], indirect=True)
def test_a_total_is_taken_for_one_row_only_if_it_must_be(sql_engine, tmp_path, total, answers):
    sql_engine.load("t", {"k": "string", "n": "integer"}, [("a0", 999_999), ("a0", 2), ("a1", 5)])
    sql_engine.load("cases", CASES, [(n, NOW, f"a{n}", False, 4) for n in range(3)])
    header = HEADER + "-- rows: one\n-- columns: n integer\n"
    files = {"catalog/logins.sql": f"{header}SELECT {total} AS n FROM t WHERE k = :account_id"}
    patch = rules("logins.n == 1000001", "logins.n > input.ceiling", "logins.n is null")
    plan = compile_playbook(write_project(tmp_path, patch, files)).plan
    assert sql_engine.backtest(plan, {"logins": {"n": "decimal"}}) == dict(enumerate(answers))


def test_what_does_not_convert_and_a_near_tie_are_unsure(sql_engine, tmp_path):
    rows = [("a0", "12", 0.1)] * 10 + [("a1", "many", 1.0), ("a2", "1", 1e-9)]
    sql_engine.load("t", {"k": "string", "n": "string", "x": "float"}, rows)
    sql_engine.load("cases", CASES, [(n, NOW, f"a{n}", False, 4) for n in range(3)])
    header = HEADER + "-- columns: n integer, x float\n"
    files = {"catalog/logins.sql": header + "SELECT n, x FROM t WHERE k = :account_id"}
    patch = rules(
        "logins.n > 9", "sum(logins.x) == 1", "'a\\'${x}\\\\%' ends_with lower(\"'${X}\\\\%\")"
    )
    plan = compile_playbook(write_project(tmp_path, patch, files)).plan
    assert sql_engine.backtest(plan, {"logins": {"n": "text", "x": "float"}}) == {
        0: None,
        1: None,
        2: [2],
    }


def test_patterns_mean_the_same(sql_engine):
    texts = [
        "a\n",
        "a",
        "A b",
        "ab",
        "é",
        "٣",
        "K",
        "\u212a",
        "x.y",
        "x\ny",
        "🙂🙂",
        "a_b",
        "\x0b",
        "[]",
        "",
    ]
    patterns = [
        "a$", r"\d", r"\bb", r"^\w+$", "(?i)k", "x.y", "(?s)x.y", r"x\.y", "^.{2}$", r"^\s$",
        r"[^a-z\d]", r"\W", "a|^$", r"[\]\-]", "(a*)+b", "é|🙂{2}",
    ]  # fmt: skip
    sql = Builder(sql_engine.dialect)
    sql_engine.load("t", {"k": "integer", "x": "string"}, list(enumerate(texts)))

    def found(pattern):
        test = sql(sql.dialect.matches, sql("x"), sql.literal(portable(pattern, sql.dialect)))
        rows = sql_engine.query(f"SELECT k, {test.sql(sql.dialect.name)} FROM t")
        return {texts[key] for key, matched in rows if matched}

    for pattern in patterns:
        doubtful = doubtful_texts(pattern)
        left_to_a_run = found(doubtful) if doubtful and sql.dialect.name != "sqlite" else set()
        expected = set(filter(matcher(pattern), texts))
        assert found(pattern) - left_to_a_run == expected - left_to_a_run, pattern
        assert not left_to_a_run & {"a", "A b", "x.y"}


def test_the_statement_for_a_warehouse(sql_engine, tmp_path):
    random_world(Generator(0), sql_engine, 2)
    login = ("US", 12, "ip", 0.5, True, NOW)
    sql_engine.load("logins", {"account_id": "string", **COLUMNS["logins"]}, [("a1", *login)])
    given = [
        ("a1", None, None, NOW),
        ("a1", None, None, NOW),
        ("a1", True, 20, NOW),
        ("b", None, None, NOW),
    ]
    sql_engine.load(
        "history",
        {"account_id": "string", "strict": "boolean", "ceiling": "integer", "now": "datetime"},
        given,
    )
    patch = rules("logins.failed > input.ceiling and logins.seen > now - 1h")
    plan = compile_playbook(write_project(tmp_path, patch, FILES)).plan
    answers = [
        row[-3:] for row in sql_engine.query(warehouse_sql(plan, sql_engine.dialect, "history"))
    ]
    assert sorted(answers, key=lambda row: row[2]) == [
        (None, "ALLOW", "model"), (None, None, "refused"), *[("r0", "REMOVE", "rule")] * 2
    ]  # fmt: skip


def test_a_roll_out_hashes_as_a_run_does(sql_engine):
    sql = Builder(sql_engine.dialect)
    texts = ["a", "né🙂", "", "account 7"]
    sql_engine.load("t", {"k": "integer", "x": "string"}, list(enumerate(texts)))
    limit = md5(b"rule:a").hexdigest()
    below = sql(
        template_of("in_rollout", sql.dialect), sql("x"), *map(sql.literal, ("rule", limit))
    )
    rows = sql_engine.query(f"SELECT k, {below.sql(sql.dialect.name)} FROM t ORDER BY k")
    expected = [md5(f"rule:{text}".encode()).hexdigest() < limit for text in texts]
    assert [bool(found) for _, found in rows] == expected and len(set(expected)) == 2
