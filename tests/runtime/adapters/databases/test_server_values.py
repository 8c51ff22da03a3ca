"""Values that ClickHouse, MySQL and Snowflake would get wrong in silence, if left to themselves."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from clickhouse_server import CARELESS
from commands import as_json
from plain_sql import compiled
from playbook_runtime import EvidenceError, open_evidence
from playbook_runtime.plan import Slot, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.values import convert
from playbookc.engines.opening import inspector_of

pytestmark = pytest.mark.slow

MOMENT = datetime(2026, 1, 31, 23, 30, tzinfo=UTC)
UUID = "123e4567-e89b-12d3-a456-426614174000"
TABLES = {
    "mariadb_server": """
        CREATE TABLE t (id INT PRIMARY KEY, owner INT, code VARCHAR(9), stamp TIMESTAMP,
            never DATETIME, half DATE, single FLOAT, flag BIT(1), bits BIT(16), yes TINYINT(1),
            amount DECIMAL(30, 2), doc JSON, state JSON, KEY (owner), KEY (code));
        INSERT INTO t VALUES
            (7, 7, 'abc', '2026-01-31 23:30:00', '0000-00-00', '2026-00-00', 12345.67, 1, 300, 1,
                12345678901234567890.25, '{"country": "US"}', '"banned"'),
            (0, 0, '7', NULL, NULL, NULL, 0.1, 0, 0, 0, 0, NULL, 'null')""",
    "clickhouse_server": f"""
        CREATE TABLE t (id Int32, stamp DateTime, far DateTime64(3, 'America/Lima'),
            code LowCardinality(FixedString(4)), tier Enum8('free' = 1, 'paid' = 2), big UInt64,
            uid UUID, ip IPv4, single Float32, codes Array(FixedString(3)), amount Decimal(30, 2));
        INSERT INTO t VALUES (7, 1769902200, '2026-01-31 18:30:00', 'ab', 'paid',
            18446744073709551615, '{UUID}', '10.0.0.1', 0.1, ['x'], '12345678901234567890.25');
        CREATE TABLE versions (id Int32, status String, v UInt8) ENGINE ReplacingMergeTree(v)
            ORDER BY id SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1;
        INSERT INTO versions VALUES (1, 'banned', 1);
        INSERT INTO versions VALUES (1, 'cleared', 2)""",
    "snowflake_server": """
        CREATE TABLE t (id NUMBER, ntz TIMESTAMP_NTZ, tz TIMESTAMP_TZ, amount NUMBER(30, 2),
            doc VARIANT, tags ARRAY);
        INSERT INTO t SELECT 7, '2026-01-31 23:30:00', '2026-02-01 08:30:00+09:00',
            12345678901234567890.25, PARSE_JSON('{"country": "US"}'), PARSE_JSON('["a", "b"]')""",
}
MARIADB, CLICKHOUSE, SNOWFLAKE = TABLES


@pytest.fixture(scope="module")
def store(request):
    url = request.getfixturevalue(request.param).create_database(TABLES[request.param])
    with open_evidence(url, time_zone="UTC") as opened:
        yield opened


def request_for(text, given=None, dialect=None):
    fragments = tuple(text.split(":p"))
    slot = Slot("parameter", "p", {int: "integer", datetime: "datetime"}.get(type(given), "string"))
    sql = Sql(fragments, (slot,) * (len(fragments) - 1), dialect)
    return EvidenceRequest(compiled(sql), {"p": given}, MOMENT, 30)


def column(store, *asked):
    return [next(iter(row.values())) for row in store.fetch(request_for(*asked))]


@pytest.mark.parametrize(
    ("store", "expression", "kind", "expected"),
    [
        (MARIADB, "stamp", "datetime", MOMENT),
        (MARIADB, "date(stamp)", "date", date(2026, 1, 31)),
        (MARIADB, "never", "datetime", None),
        (MARIADB, "single", "float", 12345.67),
        (MARIADB, "flag", "boolean", True),
        (MARIADB, "max(flag)", "integer", 1),
        (MARIADB, "bits", "integer", 300),
        (MARIADB, "max(bits)", "integer", 300),
        (MARIADB, "yes", "boolean", True),
        (MARIADB, "amount", "any", Decimal("12345678901234567890.25")),
        (MARIADB, "1 / 40000", "float", 0.000025),
        (MARIADB, "json_extract(doc, '$.country')", "string", "US"),
        (MARIADB, "state", "string", "banned"),
        (MARIADB, "max(state)", "string", "banned"),
        (MARIADB, "(SELECT state FROM t WHERE id = 0)", "string", None),
        (MARIADB, "doc", "string", '{"country": "US"}'),
        (MARIADB, "concat(state, '')", "string", '"banned"'),
        (MARIADB, "code || 'd'", "string", "abcd"),
        (MARIADB, "length(group_concat(repeat(code, 400000)))", "integer", 1_200_000),
        (CLICKHOUSE, "stamp", "datetime", MOMENT),
        (CLICKHOUSE, "far", "datetime", MOMENT),
        (CLICKHOUSE, "toDate(stamp, 'UTC')", "date", date(2026, 1, 31)),
        (CLICKHOUSE, "toHour(toTimeZone(stamp, 'UTC'))", "integer", 23),
        (CLICKHOUSE, "stamp = '2026-01-31 23:30:00'", "boolean", True),
        (CLICKHOUSE, "code", "string", "ab"),
        (CLICKHOUSE, "tier", "string", "paid"),
        (CLICKHOUSE, "big", "integer", 2**64 - 1),
        (CLICKHOUSE, "uid", "string", UUID),
        (CLICKHOUSE, "ip", "string", "10.0.0.1"),
        (CLICKHOUSE, "single", "float", 0.1),
        (CLICKHOUSE, "codes", "string[]", ("x",)),
        (CLICKHOUSE, "amount", "any", Decimal("12345678901234567890.25")),
        (CLICKHOUSE, "0 / 0", "float", None),
        (SNOWFLAKE, "id", "integer", 7),
        (SNOWFLAKE, "ntz", "datetime", MOMENT),
        (SNOWFLAKE, "tz", "datetime", MOMENT),
        (SNOWFLAKE, "amount", "any", Decimal("12345678901234567890.25")),
        (SNOWFLAKE, "doc:country", "string", "US"),
        (SNOWFLAKE, "doc", "any", {"country": "US"}),
        (SNOWFLAKE, "tags", "string[]", ("a", "b")),
    ],
    indirect=["store"],
)
def test_a_value_arrives_as_it_was_stored(store, expression, kind, expected):
    [found] = column(store, f"SELECT {expression} AS v FROM t WHERE id = 7")
    assert convert(found, kind) == expected


@pytest.mark.parametrize(
    ("store", "text", "given", "expected"),
    [
        (MARIADB, "SELECT id FROM t WHERE owner = :p", "7", [7]),
        (MARIADB, "SELECT id FROM t WHERE code = :p", "abc", [7]),
        (MARIADB, "SELECT id FROM t WHERE stamp = :p", MOMENT, [7]),
        (MARIADB, "SELECT single FROM t ORDER BY owner", None, [0.1, 12345.67]),
        (MARIADB, "SELECT single FROM t ORDER BY owner DESC", None, [12345.67, 0.1]),
        (MARIADB, "SELECT seq FROM seq_1_to_9999 LIMIT 5000", None, [*range(1, 1002)]),
        (CLICKHOUSE, "SELECT id FROM t WHERE uid = :p", UUID, [7]),
        (CLICKHOUSE, "SELECT id FROM t WHERE far = :p AND stamp = :p", MOMENT, [7]),
        (CLICKHOUSE, "SELECT b.id FROM t LEFT JOIN t AS b ON b.id = t.id + 1", None, [None]),
        (CLICKHOUSE, "SELECT count(b.id) FROM t LEFT JOIN t AS b ON b.id = t.id + 1", None, [0]),
        (CLICKHOUSE, "SELECT max(stamp) FROM t WHERE id = :p", 8, [None]),
        (CLICKHOUSE, "SELECT sum(amount) FROM t WHERE id = :p", 8, [None]),
        (CLICKHOUSE, "SELECT count(DISTINCT id) FROM t WHERE id = :p", 8, [0]),
        (CLICKHOUSE, "SELECT id * 2 AS id FROM t WHERE t.id = 7", None, [14]),
        (CLICKHOUSE, "SELECT id * 2 AS twice FROM t WHERE twice = 14", None, [14]),
        (CLICKHOUSE, "SELECT status FROM versions", None, ["cleared"]),
        (SNOWFLAKE, "SELECT id FROM t WHERE ntz = :p AND tz = :p", MOMENT, [7]),
    ],
    indirect=["store"],
)
def test_the_right_rows_are_found(store, text, given, expected):
    request = request_for(text, given)._replace(max_rows=1000)
    assert [row[0] for row in store.fetch_tuples(request)[1]] == expected


@pytest.mark.parametrize(
    ("store", "text", "given", "cause"),
    [
        *(
            (MARIADB, f"SELECT id FROM t AS x WHERE {test}", given, "rows of another value")
            for test in ("id = :p", "owner = :p", ":p <=> x.`owner`", "owner IN (trim(:p))")
            for given in ("7x", "abc", "6.6", "")
        ),
        (MARIADB, "SELECT id FROM t WHERE owner > :p", "abc", "rows of another value"),
        (MARIADB, "SELECT id FROM t WHERE code = :p", 0, "had to guess.*'abc'"),
        (MARIADB, "SELECT sum(code) FROM t", None, "had to guess.*'abc'"),
        (MARIADB, "SELECT id FROM t WHERE stamp > :p", "soon", "had to guess.*'soon'"),
        (MARIADB, "SELECT half FROM t", None, "`2026-00-00`, which is no date"),
        (CLICKHOUSE, "SELECT id FROM t WHERE id = :p", "7x", "Cannot convert string '7x'"),
        (CLICKHOUSE, "SELECT toDate(t.stamp) FROM t", None, "server's zone, Asia/Tokyo"),
        (CLICKHOUSE, "SELECT CAST(stamp AS Date) FROM t", None, "server's zone"),
        (CLICKHOUSE, "SELECT stamp::date FROM t", None, "server's zone"),
        (CLICKHOUSE, "SELECT dateDiff('day', stamp, now()) FROM t", None, "server's zone"),
        (CLICKHOUSE, "SELECT dateName('weekday', stamp) FROM t", None, "server's zone"),
        (CLICKHOUSE, "SELECT toHour(max(stamp)) FROM t", None, "server's zone"),
        (CLICKHOUSE, "SELECT id FROM t WHERE stamp >= toDate(:p)", MOMENT, "server's zone"),
        (CLICKHOUSE, "SELECT id / 2 AS id FROM t WHERE id > 5", None, "for the alias"),
        (CLICKHOUSE, "SELECT big AS id FROM t WHERE id = 7", None, "for the alias"),
        (CLICKHOUSE, "SELECT id / 2 AS id, id + 1 AS next FROM t", None, "for the alias"),
        (CLICKHOUSE, "SELECT k * 2 AS k FROM (SELECT id k FROM t) WHERE k = 7", None, "the alias"),
        (CLICKHOUSE, "SELECT `file`('absent')", None, "not files"),
        *(
            (MARIADB, f"SELECT {name}('absent')", None, "not files")
            for name in ("`load_file`", "`LOAD_FILE` /* */ ", '"load_file"', "/*!50000load_file*/")
        ),
        (CLICKHOUSE, "SELECT :p", MOMENT.replace(year=1800), "1900 to 2299"),
        (SNOWFLAKE, "SELECT 1 ->> SELECT 2", None, "read-only"),
        (SNOWFLAKE, "SELECT s.nextval", None, "read-only"),
    ],
    indirect=["store"],
)
def test_a_guess_fails_the_query(store, text, given, cause):
    with pytest.raises(EvidenceError, match=cause):
        column(store, text, given)


def test_a_profile_cannot_make_clickhouse_give_a_partial_or_old_answer(clickhouse_server):
    url = clickhouse_server.create_database().replace("tester", "careless")
    with open_evidence(url) as store:
        assert column(store, "SELECT number FROM numbers(3)") == [0, 1, 2]
        for name in CARELESS:
            assert column(store, f"SELECT toUInt64(getSetting('{name}'))") == [0]


@pytest.mark.parametrize("store", [MARIADB], indirect=True)
def test_sql_that_is_written_for_mysql_keeps_its_meaning(store):
    text = """SELECT "a||b" FROM t WHERE id = 7 || id = 8 # it's the end;"""
    assert column(store, text, None, "mysql") == ["a||b"]


@pytest.mark.parametrize(
    ("store", "kinds"),
    [
        (MARIADB, "integer integer text timestamp timestamp date float boolean integer boolean "
                  "decimal text text"),
        (CLICKHOUSE, "integer timestamp timestamp text text integer uuid text float list decimal"),
        (SNOWFLAKE, "integer timestamp timestamp decimal other"),
    ],
    indirect=["store"],
)  # fmt: skip
def test_each_type_has_its_kind(store, kinds):
    found = inspector_of(store).describe(request_for("SELECT * FROM t"))
    found.pop("tags", None)  # fakesnow calls an ARRAY a VARIANT
    assert " ".join(found.values()) == kinds


@pytest.mark.parametrize("store", [MARIADB], indirect=True)
def test_describing_runs_no_subquery(store):
    request = request_for("SELECT (SELECT max(sleep(999)) FROM t) AS n")
    assert inspector_of(store).describe(request) == {"n": "integer"}


def test_snowflake_writes_an_arrays_nulls_as_no_json_does():
    from playbook_runtime.adapters.databases.snowflake.values import from_variant

    assert from_variant('[\n undefined,\n "undefined",\n Infinity]') == [
        None,
        "undefined",
        math.inf,
    ]


@pytest.mark.parametrize("name", TABLES)
def test_the_commands_work(request, project, name):
    url = request.getfixturevalue(name).create_database(
        "CREATE TABLE logins (id VARCHAR(9), seen DATETIME); CREATE TABLE asked (id VARCHAR(9));"
        "INSERT INTO logins VALUES ('a', '2026-01-30 00:00:00'), ('b', '2026-03-01 00:00:00');"
        "INSERT INTO asked VALUES ('a'), ('b')"
    )
    project.write("playbookc.toml", 'time_zone = "UTC"')
    text = "SELECT count(*) AS n FROM logins WHERE id = :id AND seen < CURRENT_TIMESTAMP"
    project.ask(text, "q.n > 0")
    assert [project.run(url, key) for key in "abc"] == [True, False, False]
    assert project.backtest(url, "abc")[1] == ["FLAG", "ALLOW", "ALLOW"]
    options = ("p.playbook.yaml", "--db", url)
    assert as_json("backtest", *options, "--cases", "asked", "--now", project.now)["cases"] == 2
    project.write("labelled.csv", "id,expected_label\na,FLAG\nb,ALLOW\n")
    as_json("golden", *options, "--cases", "labelled.csv", "--now", project.now, "-o", "g.jsonl")
    assert as_json("eval", *options, "--golden", "g.jsonl")["cases"] == 2
    assert as_json("sql", *options)["queries"][0]["bindings"][0] == {"not_given": "id"}
