"""What is read from schema.sql, and what becomes of SQL that cannot be parsed."""

import subprocess

import pytest

from commands import playbookc
from playbook_compiler.pipeline import analyse
from playbookc.project.schema_types import types_for_files
from postgres_server import find_binaries
from projects import rules, write_project

PAY = "CREATE TABLE pay (a text, n integer);\n"
ENUM = "CREATE TYPE st AS ENUM ('x', 'y');"
CHECKED = "CREATE TABLE pay (a text CONSTRAINT c CHECK (a IN ('x', 'y')), n int);"


def checked(folder, schema, sql, *conditions):
    query = f"-- catalog_id: q\n-- version: 1.0.0\n{sql}"
    files = {"catalog/q.sql": query, "catalog/schema.sql": schema}
    return analyse(
        write_project(folder, rules(*conditions, baseline_catalog_refs=["q@1.0.0"]), files)
    )


def columns(folder, schema, table="pay", *conditions):
    found = checked(folder, schema, f"SELECT * FROM {table}", *conditions)
    assert found.diagnostics == []
    [query] = found.bundle().plan.queries
    values = {name: "=" + "|".join(map(str, each)) for name, each in query.allowed}
    return " ".join(f"{c.name}:{c.type}{values.get(c.name, '')}" for c in query.columns)


@pytest.mark.parametrize(
    "schema",
    [
        f"\\restrict abc\n\n{PAY}\n\\unrestrict abc\n",
        f"{PAY}CREATE FUNCTION f(int) RETURNS date AS $_$ SELECT $1; DROP TABLE pay; $_$;",
        f"{PAY}CREATE INDEX i ON ONLY public.pay USING btree (a);",
        f"COPY t (a) FROM stdin;\nit's; /*\n\\.\n{PAY}",
        f"{PAY}CREATE PROCEDURE p() BEGIN SELECT CASE WHEN 1 THEN 2 END; DROP TABLE pay; END;",
        f"DELIMITER $$\nCREATE PROCEDURE p() BEGIN SELECT 1; END$$\nDELIMITER ;\n{PAY}",
        f"COMMENT ON TABLE t IS 'C:\\';\n{PAY}COMMENT ON TABLE u IS E'\\'; DROP TABLE pay;';",
        "CREATE TABLE t (b int)\n" + PAY.replace("\n", "\r\n"),
        "CREATE UNLOGGED TABLE pay (a text, n int, EXCLUDE USING gist (a WITH &&)) TABLESPACE s;",
        "CREATE TABLE `pay` (`a` longtext COMMENT 'it\\'s', n int(9) unsigned,"
        " KEY k (a)) ENGINE=X;",
        "CREATE TABLE e (a text); CREATE TABLE pay (n int) INHERITS (e);",
        "CREATE TABLE e (a text); CREATE TABLE pay () INHERITS (e); ALTER TABLE e ADD n int;",
        "CREATE TABLE e (a text); CREATE TABLE pay (LIKE e, n int); ALTER TABLE e ADD z int;",
        "CREATE TABLE e (a text, n int); CREATE TABLE pay PARTITION OF e FOR VALUES IN ('a');",
        "CREATE TABLE e (b text CHECK (b IN ('x')), n int);"
        "CREATE TABLE pay AS SELECT b AS a, n FROM e;",
        "CREATE TABLE pay (a text, m int, z int); ALTER TABLE pay RENAME m TO n, DROP COLUMN z;",
        "CREATE TABLE pay (a int, m text); ALTER TABLE pay MODIFY a text, CHANGE m n int FIRST;",
        "CREATE TABLE e (a text, n text); ALTER TABLE e ALTER n TYPE int USING n::int;"
        "CREATE TABLE pay (z int); DROP TABLE pay; ALTER TABLE e RENAME TO pay;",
        "CREATE TABLE public.pay (a text, n int); CREATE TABLE old.pay (a int);",
        "CREATE TABLE e (b text); CREATE VIEW pay (a, n) AS SELECT b, count(*) FROM e GROUP BY 1;",
        "/*M!999999\\- enable the sandbox mode */\nCREATE TABLE e (a text, n int) ENGINE=InnoDB;\n"
        "/*!50001 CREATE VIEW `pay` AS SELECT 1 AS `a` */;\n/*!50001 DROP VIEW IF EXISTS `pay`*/;\n"
        "/*!50001 CREATE ALGORITHM=UNDEFINED */\n/*!50013 DEFINER=`r`@`h` SQL SECURITY DEFINER */\n"
        "/*!50001 VIEW `pay` AS select `d`.`e`.`a` AS `a`,`e`.`n` AS `n` from `d`.`e` */;",
        "CREATE TABLE d.pay ON CLUSTER c (a LowCardinality(Nullable(String)) CODEC(ZSTD), n UInt64,"
        " m Date MATERIALIZED today(), INDEX i a TYPE set(9) GRANULARITY 1) ENGINE = MergeTree;",
        "create or replace TABLE PAY cluster by (A)(A VARCHAR(16777216), N NUMBER(38,0));",
        CHECKED + "ALTER TABLE pay DROP CONSTRAINT c;",
        PAY + "ALTER TABLE pay ADD CONSTRAINT c CHECK (a IN ('x')) NOT VALID;",
    ],
)
def test_ways_to_describe_one_table(schema, tmp_path):
    assert columns(tmp_path, schema) == "a:string n:integer"


@pytest.mark.parametrize(
    "schema",
    [
        CHECKED.replace("(a ", "(b ") + "ALTER TABLE pay RENAME COLUMN b TO a;",
        CHECKED.replace("pay", "e")
        + "CREATE MATERIALIZED VIEW pay AS SELECT * FROM e WITH NO DATA;",
        "CREATE DOMAIN d AS text CHECK (VALUE IN ('x', 'y')); CREATE TABLE pay (a d, n int);",
        "CREATE TABLE pay (a Nullable(Enum8('x' = 1, 'y' = 2)), n Int8);",
        ENUM.replace("y", "z") + "CREATE TABLE pay (a st, n int);"
        "ALTER TYPE st RENAME VALUE 'z' TO 'y';",
        ENUM + "CREATE TABLE pay (a st, n int); ALTER TYPE st RENAME TO was;"
        "CREATE TYPE st AS ENUM ('z');",
    ],
)
def test_declared_values_follow_changes(schema, tmp_path):
    assert columns(tmp_path, schema) == "a:string=x|y n:integer"


def test_schemas_are_kept_apart(tmp_path):
    schema = "USE old; CREATE TABLE pay (a text, n int); USE new; CREATE TABLE pay (a int, n int);"
    found = [columns(tmp_path, schema, name) for name in ("old.pay", "new.pay", "pay")]
    assert found == ["a:string n:integer", "a:integer n:integer", "a:any n:integer"]
    assert types_for_files(tmp_path, None) == {"pay": {"n": "integer"}}


def test_an_array_that_is_read_is_a_list(tmp_path):
    schema = "CREATE TABLE pay (a text[], n Array(UInt8), unread text[]);"
    found = columns(tmp_path, schema, "pay", "'x' in q.a and 1 in q.n")
    assert found == "a:string[] n:integer[] unread:any"


@pytest.mark.parametrize(
    "broken", ["TABLE t (b int;", "TABLE t (b text DEFAULT 'x);", "TABEL t (b int);"]
)
def test_a_broken_table_costs_only_itself(broken, tmp_path):
    found = checked(tmp_path, f"CREATE {broken}\n{CHECKED}", "SELECT z FROM pay")
    assert [each.code for each in found.diagnostics] == ["unknown-column", "unreadable-table"]


@pytest.mark.parametrize(
    ("sql", "condition", "expected"),
    [
        ("SELECT n FROM pya", "q.n > 1", [("unknown-table", "did you mean `pay`?")]),
        ("SELECT n FROM payouts", "q.n > 1", []),
        ("WITH pays AS (SELECT n FROM pay) SELECT n FROM pays", "q.n > 1", []),
    ],
)
def test_slips_in_names_are_warnings(sql, condition, expected, tmp_path):
    found = checked(tmp_path, PAY, sql, condition)
    assert [(d.code, d.help) for d in found.diagnostics if d.code != "unchecked-column"] == expected
    assert not found.report.has_errors


@pytest.mark.slow
def test_what_pg_dump_writes(postgres_server, tmp_path):
    url = postgres_server.create_database(f"""{ENUM} CREATE SCHEMA old;
        CREATE DOMAIN level AS int CHECK (VALUE IN (1, 2));
        CREATE TABLE old.pay (a int);
        CREATE TABLE base (a st, key varchar(9) CHECK (key IN ('k', 'l')));
        CREATE TABLE pay (n level, at timestamptz) INHERITS (base);
        INSERT INTO pay (a) VALUES ('x');
        CREATE VIEW v AS SELECT a, key, n, at FROM pay WHERE key ~ '^k';
        CREATE FUNCTION f() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT 2; END;""")
    dump = subprocess.check_output([find_binaries() / "pg_dump", url], text=True)
    for name in ("pay", "v"):
        assert (
            columns(tmp_path, dump, name) == "a:string=x|y key:string=k|l n:integer=1|2 at:datetime"
        )
    assert columns(tmp_path, dump, "old.pay") == "a:integer"


UNPARSED = "-- columns: n integer\nSELECT n FROM pay WHERE a::INET <<= '203.0.113.0/24'::INET"


def test_sql_that_cannot_be_parsed_is_still_bound(tmp_path):
    found = checked(tmp_path, PAY, f"{UNPARSED} AND a = :account_id AND t < now() LIMIT 1;")
    assert [each.code for each in found.diagnostics] == ["unchecked-sql"]
    [query] = found.bundle().plan.queries
    assert [slot.name for slot in query.sql.slots] == ["account_id", "now"]
    assert (query.one_row, query.sql.fragments[-1]) == (True, " LIMIT 1")


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        *(
            (UNPARSED + end, "sql-not-read-only")
            for end in ("; DROP TABLE pay", " FOR UPDATE", " AND nextval('s') > 1")
        ),
        (UNPARSED.replace("SELECT", "WITH d AS (DELETE FROM pay) SELECT"), "sql-not-read-only"),
        *((UNPARSED + end, "sql-syntax") for end in (" AND (n > 1", " AND a = 'x", " AND a = $1")),
        (UNPARSED.replace("SELECT", "SELEC"), "sql-syntax"),
        (UNPARSED + " AND a = :nope", "unbound-parameter"),
    ],
)
def test_what_is_not_one_query_that_reads_is_an_error(sql, code, tmp_path):
    assert [d.code for d in checked(tmp_path, PAY, sql).diagnostics if d.severity == "error"] == [
        code
    ]


@pytest.mark.parametrize(
    "rest",
    ["n FORM pay", "n FROM pay WHERE AND n", "a AS b n FROM pay", "n FROM pay WHERE n =< 1"],
)
def test_a_slip_is_never_passed_in_silence(rest, tmp_path):
    for header, code in (("", "sql-syntax"), ("-- columns: n integer\n", "unchecked-sql")):
        found = checked(tmp_path, PAY, f"{header}SELECT {rest}")
        assert [each.code for each in found.diagnostics] == [code]


@pytest.mark.parametrize(
    ("schema", "source", "codes"),
    [
        (None, "pay WHERE n::INTEGER ! > 0", ["unchecked-sql"]),
        ("CREATE TABLE old.pay (n text[]); CREATE TABLE app.pay (n int(11));", "app.pay", []),
        ("CREATE TABLE e (m int); CREATE VIEW pay AS SELECT m AS n FROM e;", "pay", []),
    ],
)
def test_tests_can_fill_the_table(schema, source, codes, tmp_path):
    found = checked(tmp_path, schema, f"-- columns: n integer\nSELECT n FROM {source}", "q.n > 1")
    assert [each.code for each in found.diagnostics] == codes
    (tmp_path / "case.tests.yaml").write_text(
        "tests:\n- name: large\n  input: {account_id: a1}\n  tables: {pay: [{n: 3}]}\n"
        "  expect: {label: REMOVE}\n"
    )
    playbookc("test", tmp_path / "case.tests.yaml")
    assert source in playbookc("sql", found.project.playbook).output


@pytest.mark.parametrize(
    ("sql", "condition", "code"),
    [
        ("SELECT totl FROM v", "q.totl > 1", "unknown-column"),
        ("SELECT * FROM v", "q.totl > 1", "unknown-column"),
        ("SELECT code FROM v", "q.code > 5", "type-mismatch"),
        ("SELECT z FROM pay", "q.z > 1", "unknown-column"),
    ],
)
def test_what_views_and_changes_rule_out_is_an_error(sql, condition, code, tmp_path):
    schema = (
        "CREATE TABLE pay (a text, n int, z int); ALTER TABLE pay DROP z;"
        "CREATE VIEW v AS SELECT a AS code, n AS total FROM pay"
    )
    found = checked(tmp_path, schema, sql, condition)
    assert [(each.severity, each.code) for each in found.diagnostics] == [("error", code)]


@pytest.mark.parametrize(
    ("header", "is_ignored"),
    [
        ("time: settled", False),
        ("time: t.settled", True),
        ('time: "settled"', True),
        ("time: settled  -- when it cleared", True),
        ("sources: risk", True),
        ("sources: the risk team's tables", False),
        ("source: risk\n-- source: main", True),
        ("source: risk\n-- source: the risk team", False),
    ],
)
def test_a_header_with_no_effect_is_named(tmp_path, header, is_ignored):
    sql = f"-- {header}\n-- columns: made datetime, settled date\nSELECT made, settled FROM t"
    found = checked(tmp_path, PAY, sql, "peak(count(q) within 1d) >= 2")
    assert [each.code for each in found.diagnostics] == ["ignored-header"] * is_ignored
