import pytest

from playbook_compiler import check_playbook
from playbook_compiler.catalog.lock import format_lock
from playbook_compiler.catalog.transpile import transpile
from playbook_compiler.pipeline import analyse
from projects import check_project, compile_project, errors, fixture_files, rules, write_project

HEAD = "-- catalog_id: q\n-- version: 1.0.0\n"
SCHEMA = """CREATE TABLE t (
  id text, n integer, x double precision, ok boolean, at timestamp, day date
);"""


def project(sql, *conditions, head=HEAD, schema=None):
    patch = rules(*conditions, baseline_catalog_refs=["q@1.0.0"])
    return patch, {"catalog/q.sql": head + sql, "catalog/schema.sql": schema}


def query(folder, sql, *conditions, **options):
    return compile_project(folder, *project(sql, *conditions, **options)).plan.queries[0]


def marked(sql):
    marks = [f"<{s.name if s.source == 'parameter' else s.source}>" for s in sql.slots]
    return "".join(a + b for a, b in zip(sql.fragments, [*marks, ""], strict=True))


@pytest.mark.parametrize(
    ("head", "code", "words"),
    [
        ("-- catalog_id: q\n", "catalog-header", "no `version`"),
        ("-- catalog_id: q\n-- verison: 1.0.0\n", "catalog-header", "`version`"),
        ("-- catalog_id: q\n-- version: 1.0\n", "invalid-version", "`1.0`"),
        (HEAD + "-- version: 1.0.0\n", "catalog-header", "repeated"),
        (HEAD + "-- dialect: snowflak\n", "catalog-header", "`snowflake`"),
        (HEAD + "-- rows: two\n", "catalog-header", "`many` or `history`"),
        (HEAD + "-- columns: n int\n", "catalog-header", "`integer`"),
        (HEAD + "-- columns: n\n", "catalog-header", "a name and a type"),
        (HEAD + "-- columns: m integer\n", "catalog-header", "no column called `m`"),
        (HEAD + "-- bundle: logins@1.0.0\n", "catalog-header", "has no SQL"),
    ],
)
def test_a_bad_header(head, code, words, tmp_path):
    [found] = check_project(tmp_path, *project("SELECT n FROM t", "q.n > 1", head=head))
    assert (found.code, found.path) == (code, str(tmp_path / "catalog" / "q.sql"))
    assert words in f"{found.message} {found.help}"


def test_headers_may_wrap_and_count_only_above_the_sql(tmp_path):
    sql = "-- owner: me\n-- columns: n integer,\n--   x float\nSELECT n, x\n-- rows: one\nFROM t"
    found = query(tmp_path, sql)
    assert (found.columns, found.one_row) == ((("n", "integer"), ("x", "float")), False)


def test_a_bundle_stands_for_its_members(tmp_path):
    patch, files = project("-- bundle: logins@1.0.0, account@1.0.0\n", "logins.vpn")
    assert [q.id for q in compile_project(tmp_path, patch, files).plan.queries] == [
        "logins",
        "account",
    ]
    assert errors(check_project(tmp_path, *project("-- bundle: q@1.0.0\n"))) == ["catalog-header"]


def test_a_sidecar_serves_only_its_own_playbook(tmp_path):
    text = f"{HEAD}SELECT ';' AS a;\n\n{HEAD.replace(': q', ': p')}SELECT 2 AS b;\n"
    patch = rules("p.b > 1", baseline_catalog_refs=["q@1.0.0", "p@1.0.0"])
    plan = compile_project(tmp_path, patch, {"case.catalog.sql": text}).plan
    assert [marked(each.sql) for each in plan.queries] == ["SELECT ';' AS a", "SELECT 2 AS b"]
    other = (tmp_path / "case.playbook.yaml").rename(tmp_path / "other.playbook.yaml")
    assert errors(check_playbook(other)) == ["unknown-query"] * 2


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (":account_id::text", "<account_id>::text"),
        ("n=:ceiling OR n IN(:ceiling,:ceiling)", "n=<ceiling> OR n IN(<ceiling>,<ceiling>)"),
        ("ARRAY[:ceiling]", "ARRAY[<ceiling>]"),
        ("'🙂' || :account_id", "'🙂' || <account_id>"),
        ("id NOT LIKE :account_id", "id NOT LIKE <account_id>"),
        ("at AT TIME ZONE :account_id", "at AT TIME ZONE <account_id>"),
        ("xs[1 + :ceiling]", "xs[1 + <ceiling>]"),
        ("':nope' /* :nope */ || \":nope\" -- :nope\n", None),
        ("xs[1:n]", None),
        ("xs[:n]", None),
        ("payload:user.name::string", None),
        ("{'a':n}", None),
        ("$$ :nope $$", None),
        (":now", "<now>"),
        ("CURRENT_TIMESTAMP", "<now>"),
        ("current_timestamp(3)", "<now>"),
        ("NOW()", "<now>"),
        ("LOCALTIMESTAMP", "<now>"),
        ("GETDATE()", "<now>"),
        ("SYSDATE()", "<now>"),
        ("CURRENT_DATE", "<today>"),
        ("today()", "<today>"),
        ("CURRENT_TIME", "<time>"),
        ("datetime('now', '-1 day')", "datetime(<now>, '-1 day')"),
        ("strftime('%s', 'NOW')", "strftime('%s', <now>)"),
        ("strftime('%s')", "strftime('%s', <now>)"),
        ("unixepoch()", "unixepoch(<now>)"),
        ("'now'::timestamptz", "<now>::timestamptz"),
        ("id = 'now' OR t.now OR now", None),
    ],
)
def test_parameters_and_the_clock(written, expected, tmp_path):
    sql = query(tmp_path, f"SELECT {written} AS v FROM t").sql
    assert marked(sql) == f"SELECT {expected or written} AS v FROM t"


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("DELETE FROM t", "sql-not-read-only"),
        ("PRAGMA user_version", "sql-not-read-only"),
        ("SELECT n FROM t; DROP TABLE t", "sql-not-read-only"),
        ("WITH d AS (DELETE FROM t RETURNING n) SELECT n FROM d", "sql-not-read-only"),
        ("SELECT n INTO u FROM t", "sql-not-read-only"),
        ("SELECT n FROM t FOR UPDATE", "sql-not-read-only"),
        ("SELECT nextval('s') AS n", "sql-not-read-only"),
        ("SELECT n FROM t WHERE", "sql-syntax"),
        ("SELECT 'n FROM t", "sql-syntax"),
        ("SELEC n", "sql-syntax"),
        ("SELECT n FROM t WHERE id = :acount_id", "unbound-parameter"),
        ("SELECT n FROM t WHERE id = ?", "unbound-parameter"),
        ("SELECT n FROM t WHERE id = $1", "unbound-parameter"),
        ("SELECT n FROM t WHERE id = %(account_id)s", "unbound-parameter"),
        ("SELECT n, x AS N FROM t", "duplicate-id"),
        ("SELECT n FROM t WHERE idd = 'a'", "unknown-column"),
    ],
)
def test_bad_sql(sql, code, tmp_path):
    assert errors(check_project(tmp_path, *project(sql, "q.n > 1", schema=SCHEMA))) == [code]


@pytest.mark.parametrize(
    ("sql", "schema", "types"),
    [
        ("SELECT * FROM t", SCHEMA, "string integer number boolean datetime date"),
        ("SELECT avg(n) AS a, n / 2 AS b, max(at) AS c FROM t", SCHEMA, "number number datetime"),
        (
            "SELECT n, count(*) AS c, n > 1 AS b, 'a' AS s FROM t",
            None,
            "any integer boolean string",
        ),
        ("SELECT 1 AS a UNION SELECT 0.5", None, "any"),
        ("SELECT coalesce(n, 0) AS a, sum(x) AS b FROM t", None, "any any"),
    ],
)
def test_inferred_types(sql, schema, types, tmp_path):
    assert [c.type for c in query(tmp_path, sql, schema=schema).columns] == types.split()


@pytest.mark.parametrize(
    ("sql", "one_row"),
    [
        ("SELECT n FROM t LIMIT 1", True),
        ("SELECT n FROM t FETCH FIRST 1 ROW ONLY", True),
        ("SELECT count(*) + 1 AS n FROM t", True),
        ("SELECT count(*) FILTER (WHERE ok) AS n FROM t", True),
        ("SELECT (SELECT count(*) FROM t) AS n", True),
        ("SELECT n FROM t LIMIT 10", False),
        ("SELECT count(*) AS n FROM t GROUP BY id", False),
        ("SELECT count(*) OVER () AS n FROM t", False),
        ("SELECT (SELECT max(n) FROM t) AS n FROM t", False),
        ("SELECT max(n, 1) AS n FROM t", False),
        ("SELECT unnest([1, 2]) AS n", False),
        ("SELECT count(*) AS n FROM t UNION ALL SELECT 1", False),
    ],
)
def test_one_row(sql, one_row, tmp_path):
    assert query(tmp_path, sql).one_row is one_row


@pytest.mark.parametrize("conditions", [["q.n"], ["q.n == true"], ["q.n", "q.n > 5"]])
def test_an_inferred_integer_may_be_a_boolean(conditions, tmp_path):
    bundle = compile_project(tmp_path, *project("SELECT n FROM t", *conditions, schema=SCHEMA))
    assert [bundle.first_match({"q": [{"n": n}]}) for n in (1, 0, None)] == ["r0", None, None]


def test_a_declared_integer_may_not(tmp_path):
    found = check_project(tmp_path, *project("-- columns: n integer\nSELECT n FROM t", "q.n"))
    assert errors(found) == ["type-mismatch"]


@pytest.mark.parametrize(
    ("schema", "code"), [(None, "unchecked-column"), (SCHEMA, "unknown-column")]
)
def test_select_star(schema, code, tmp_path):
    [found] = check_project(tmp_path, *project("SELECT * FROM t", "q.zz > 1", schema=schema))
    assert found.code == code


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("\n", "\r\n", []),
        ("\n", "\r", []),
        ("-- columns", "-- description: Sign-ins\n-- columns", []),
        ("FROM logins", "FROM sign_ins", ["version-reused"]),
        ("risk float", "risk integer", ["version-reused"]),
    ],
)
def test_the_lock_pins_what_a_version_means(old, new, expected, tmp_path):
    name = "catalog/logins.sql"
    sql = fixture_files()[name].replace(" WHERE", "\nWHERE")
    lock = format_lock(analyse(write_project(tmp_path, files={name: sql})).catalog.digests)
    files = {"playbookc.lock": lock, name: sql.replace(old, new)}
    assert errors(check_project(tmp_path, files=files)) == expected


@pytest.mark.parametrize("lock", ["<<<<<<< ours", "[]", '{"format_version": 2}'])
def test_an_unusable_lock(lock, tmp_path):
    assert errors(check_project(tmp_path, files={"playbookc.lock": lock})) == ["invalid-value"]


def test_transpiling_keeps_the_slots(tmp_path):
    sql = "-- dialect: snowflake\nSELECT IFF(n > :ceiling, 1, 0) AS v FROM t WHERE at < :now"
    [found] = transpile(compile_project(tmp_path, *project(sql)), "postgres").plan.queries
    assert found.sql.dialect == "postgres"
    assert " ".join(marked(found.sql).split()) == (
        "SELECT CASE WHEN n > <ceiling> THEN 1 ELSE 0 END AS v "
        "FROM t WHERE at < CAST(<now> AS TIMESTAMP)"
    )
