"""What the compiler records about a query's SQL."""

import json

import pytest

from playbook_compiler.catalog.facts import facts_of
from playbook_runtime import Bundle, BundleError
from playbook_runtime.plan import Slot, Sql
from projects import compile_project


def facts(text, dialect=None):
    fragments = tuple(text.split(":p"))
    slots = (Slot("parameter", "p", "string"),) * (len(fragments) - 1)
    return facts_of(Sql(fragments, slots, dialect))


def named(uses):
    return " ".join(sorted({f"{x.origin.tables[0].plain}.{x.origin.column.written}" for x in uses}))


@pytest.mark.parametrize(
    ("sql", "ordered"),
    [
        ("SELECT a x FROM t ORDER BY x DESC LIMIT 1", "t.a"),
        ("SELECT b AS a FROM t ORDER BY a LIMIT 1", "t.b"),
        ("SELECT b AS a FROM t ORDER BY t.a LIMIT 1", "t.a"),
        ("SELECT a, b FROM t ORDER BY 2 FETCH FIRST 1 ROW ONLY", "t.b"),
        ("SELECT a, b FROM t ORDER BY ALL LIMIT 1", "t.a t.b"),
        ("SELECT DISTINCT ON (k) b FROM t ORDER BY k, a", "t.a t.k"),
        ("SELECT a FROM t ORDER BY a", ""),
        ("SELECT a::int AS a FROM t ORDER BY a LIMIT 1", ""),
        ("SELECT a FROM t UNION ALL SELECT b FROM u ORDER BY a LIMIT 1", "t.a u.b"),
        ("(SELECT a x FROM t) ORDER BY x LIMIT 1", "t.a"),
        ("WITH w(x) AS (SELECT a FROM t) SELECT max(x) FROM w", "t.a"),
        ('WITH W AS (SELECT * FROM S."T") SELECT max(Amount) FROM w', "t.Amount"),
        ("WITH t AS (SELECT b + 1 AS a FROM t) SELECT max(a) FROM t", ""),
        (
            "WITH RECURSIVE r(i) AS (SELECT a FROM t UNION SELECT i + 1 FROM r WHERE i < 9) FROM r",
            "t.a",
        ),
        ("SELECT max(x) FROM (SELECT * RENAME (a AS x) FROM t)", "t.a"),
        ("SELECT max(a) FROM (SELECT * REPLACE (a::int AS a) FROM t)", ""),
        ("SELECT max(x) FROM t, LATERAL (SELECT b AS x FROM u WHERE u.k = t.k) l", "u.b"),
        ("SELECT 1 FROM t WHERE EXISTS (SELECT 1 FROM u WHERE c > t.b)", "t.b u.c"),
        ("SELECT k FROM t QUALIFY row_number() OVER w = 1 WINDOW w AS (ORDER BY a)", "t.a"),
        ("SELECT first(k ORDER BY a), max_by(k, b), max(DISTINCT c) FROM t", "t.a t.b t.c"),
        ("SELECT k FROM t GROUP BY k HAVING any_value(a) NOT BETWEEN :p AND '9'", "t.a"),
        ("SELECT max(CASE WHEN k THEN a ELSE coalesce(b, '0') END) FROM t", "t.a t.b"),
        ("SELECT max(doc->'x'->>'c'), min(t.doc->>'b') FROM t", "t.doc->'x'->>'c' t.doc->>'b'"),
        ("SELECT max(`My Col`) FROM t -- max(a)", "t.`My Col`"),
    ],
)
def test_the_columns_that_are_put_in_order(sql, ordered):
    assert named(use for use in facts(sql).uses if use.kind in ("order", "tie")) == ordered


@pytest.mark.parametrize(
    "dialect", ["duckdb", "postgres", "sqlite", "mysql", "clickhouse", "snowflake"]
)
def test_each_dialect_gives_the_same_facts(dialect):
    found = facts("SELECT max(a) AS top, min(b) FROM s.t WHERE k = trim(:p)", dialect)
    assert [table.written for table in found.tables] == ["s.t"]
    assert named(use for use in found.uses if use.kind == "order") == "t.a t.b"
    assert named(use for use in found.uses if use.parameters == ("p",)) == "t.k"
    assert found.extremes[0] == "top"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 FROM t WHERE (k, j) = (:p, 1)",
        "SELECT 1 FROM t WHERE k = ANY(ARRAY[:p])",
        "SELECT 1 FROM t WHERE k IS NOT DISTINCT FROM :p",
        "SELECT 1 FROM u WHERE :p IN (SELECT k FROM t)",
        "SELECT CASE k WHEN :p THEN 1 END FROM t",
        "WITH c AS (SELECT :p AS k) SELECT 1 FROM t JOIN c USING (k)",
    ],
)
def test_the_column_that_a_parameter_meets(sql):
    assert named(use for use in facts(sql).uses if use.parameters) == "t.k"


def test_large_statements_give_few_facts():
    listed = ", ".join(f"'2026-01-{n}'" for n in range(2000))
    assert len(facts(f"SELECT 1 FROM t WHERE k IN ({listed})").uses) == 1
    steps = (f"c{n + 1} AS (SELECT * FROM c{n} UNION ALL SELECT * FROM c{n})" for n in range(40))
    doubled = f"WITH c0 AS (SELECT * FROM t), {', '.join(steps)} SELECT max(a) FROM c40"
    assert named(facts(doubled).uses) == "t.a"
    assert facts(f"SELECT 1 FROM t WHERE :p = {' + '.join('a' * 600)}").numeric_parameters == ("p",)


def test_sql_that_cannot_be_parsed_has_none():
    assert facts("SELECT 1 FROM t WHERE ip <<= :p") is None


def test_a_bundle_keeps_them_and_refuses_one_that_does_not_fit(tmp_path):
    plan = compile_project(tmp_path).plan
    assert Bundle.from_bytes(Bundle(plan).to_bytes()).plan.queries == plan.queries
    assert json.loads(Bundle(plan).to_bytes())["playbook"]["queries"][0]["facts"]["tables"]
    strange = facts("SELECT 1 FROM t WHERE k = :p")  # `p` is no slot of that query
    queries = (plan.queries[0]._replace(facts=strange), *plan.queries[1:])
    with pytest.raises(BundleError, match="a fact about"):
        Bundle.from_bytes(Bundle(plan._replace(queries=queries)).to_bytes())
