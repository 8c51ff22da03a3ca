"""Histories on every engine, against a brute-force reading of docs/catalog.md."""

import csv
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest

from commands import as_json, json_lines, playbookc
from mariadb_server import PASSWORD
from playbook_compiler import compile_playbook
from playbook_compiler.catalog.transpile import transpile
from playbook_compiler.sqlgen import evidence_sql
from playbook_runtime import Runner, open_evidence

NOON = datetime(2026, 3, 29, 12, tzinfo=UTC)  # clocks in Oslo went forward that night
TICK, HOUR, DAY = timedelta(microseconds=1), timedelta(hours=1), timedelta(days=1)
COLUMNS = {
    "n": "integer", "id": "string", "card": "string", "paid": "datetime", "told": "datetime",
    "booked": "date",
}  # fmt: skip
TYPES = {"integer": "INTEGER", "string": "VARCHAR(9)", "datetime": "TIMESTAMP", "date": "DATE"}
# By name: the time, when it was known, the window, and the type that `booked` is said to have.
HISTORIES = {
    "plain": ("paid", None, "1h", "date"),
    "late": ("paid", "told", "2d", "date"),
    "days": ("booked", None, "2d", "date"),
    "known_by_day": ("paid", "booked", "2d", "date"),
    "days_called_times": ("booked", "told", "36h", "datetime"),
}
WINDOWS = {"1h": HOUR, "2d": 2 * DAY, "36h": 36 * HOUR}
PLAYBOOK = """
use_case_id: pay
version: 1.0.0
input_context: [{field_name: id, required: false}, {field_name: card, required: false}]
labels: [{label_id: STOP}, {label_id: HOLD}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: burst, condition: count(plain) >= 2, outcome: STOP}
    - {rule_id: past, condition: count(late) + count(days) >= 9, outcome: HOLD}
history:
"""
SELECTS = [
    "SELECT n, id, card, paid, told, booked FROM payments",
    "WITH p AS (SELECT * FROM payments) SELECT * FROM p -- all of them",
    "SELECT * FROM payments WHERE n % 2 = 0 UNION ALL SELECT * FROM payments WHERE n % 2 = 1;",
    "SELECT p.n, p.id, p.card, p.paid, p.told, p.booked FROM payments AS p ORDER BY n DESC",
]


def project(folder, selects=SELECTS):
    entries, lines = [], []
    for at, (name, (time, known_at, within, booked)) in enumerate(HISTORIES.items()):
        columns = ", ".join(map(" ".join, (COLUMNS | {"booked": booked}).items()))
        entries.append(
            f"-- catalog_id: t{at}\n-- version: 1.0.0\n-- rows: history\n-- time: {time}\n"
            + (f"-- known_at: {known_at}\n" if known_at else "")
            + f"-- id: id\n-- columns: {columns}\n{selects[at % len(selects)]}\n"
        )
        lines.append(f"  {name}: {{of: t{at}@1.0.0, same: card, within: {within}}}\n")
    (folder / "catalog").mkdir()
    for at, entry in enumerate(entries):
        (folder / "catalog" / f"t{at}.sql").write_text(entry)
    (folder / "pay.playbook.yaml").write_text(PLAYBOOK + "".join(lines))
    return folder / "pay.playbook.yaml"


def world(seed, size=150, cases=14):
    """Return rows and cases, which crowd round the edges of windows and of days."""
    pick = random.Random(seed).choice
    steps = [0 * TICK, 0 * TICK, TICK, -TICK, 500_000 * TICK]

    def moment():
        return NOON - pick([0, 0, 1, 1, 12, 13, 24, 36, 37, 48, 49, 60]) * HOUR + pick(steps)

    def card():
        return pick(["a", "a", "a", "a", "A", "a ", None])

    rows = [
        (n, pick([f"p{n}", f"p{n}", "x", "X", None]), card(), pick([moment()] * 9 + [None]),
         pick([moment(), moment(), None]), pick([moment().date()] * 9 + [None]))
        for n in range(size)
    ]  # fmt: skip
    clocks = [NOON + pick([0, 0, -12, 12]) * HOUR + pick(steps) for _ in range(cases)]
    return rows, [({"id": pick(["x", "p3", None]), "card": card()}, now) for now in clocks]


def expected(name, rows, inputs, now):
    time, known_at, within, _ = HISTORIES[name]

    def start(cell):
        return cell if isinstance(cell, datetime) else datetime(*cell.timetuple()[:3], tzinfo=UTC)

    def is_known(cell):
        return cell is not None and (cell if type(cell) is datetime else start(cell) + DAY) <= now

    return [
        row["n"]
        for row in (dict(zip(COLUMNS, each, strict=True)) for each in rows)
        if inputs["card"] is not None
        and row["card"] == inputs["card"]
        and (inputs["id"] is None or row["id"] != inputs["id"])
        and is_known(row[time])
        and now - WINDOWS[within] <= start(row[time]) < now
        and (known_at is None or is_known(row[known_at]))
    ]


def check_runs(bundle, store, rows, cases, names=HISTORIES):
    runner, seen = Runner(bundle, store), set()
    for inputs, now in cases:
        result = runner.run(inputs, now)
        assert result.route == "auto", result.to_dict()
        for name in names:
            found = result.evidence[name]
            assert sorted(x["n"] for x in found) == expected(name, rows, inputs, now), (name, now)
            times = [x[HISTORIES[name][0]] for x in found]
            assert times == sorted(times)
            seen |= {name} if found else set()
    assert seen == set(names)


def plain(time):
    return time.replace(tzinfo=None).isoformat(" ")


def values(rows, spell=plain):
    def literal(cell):
        if cell is None or isinstance(cell, int):
            return "NULL" if cell is None else str(cell)
        return f"'{spell(cell) if isinstance(cell, datetime) else cell}'"

    return ", ".join(f"({', '.join(map(literal, row))})" for row in rows)


def script(rows, spell=plain, form="{}", **types):
    columns = ", ".join(f"{x} {form.format((TYPES | types)[kind])}" for x, kind in COLUMNS.items())
    insert = f"INSERT INTO payments VALUES {values(rows, spell)};" if rows else ""
    return f"CREATE TABLE payments ({columns}); {insert}"


def in_sqlite(folder, text):
    with closing(sqlite3.connect(folder / "data.sqlite")) as connection:
        connection.executescript(text)
    return folder / "data.sqlite"


def in_duckdb(folder, text):
    with duckdb.connect(folder / "data.duckdb") as connection:
        connection.execute(text)
    return folder / "data.duckdb"


def stored(engine, rows, folder, request):
    """Return a location. Where it can, the engine takes `a` for `A`."""
    if engine == "sqlite":
        return in_sqlite(folder, script(rows, string="TEXT COLLATE NOCASE"))
    if engine == "duckdb":
        return in_duckdb(folder, script(rows, string="TEXT COLLATE NOCASE"))
    if engine == "folder":
        (folder / "data").mkdir()
        with duckdb.connect() as connection:
            connection.execute(script(rows))
            connection.table("payments").write_parquet(str(folder / "data/payments.parquet"))
        return folder / "data"
    text = {
        "postgres": "CREATE EXTENSION citext;" + script(rows, string="CITEXT"),
        "mariadb": script(rows, datetime="DATETIME(6)"),
        "clickhouse": script(rows, form="Nullable({})", datetime="DateTime64(6, 'UTC')"),
    }[engine]
    return request.getfixturevalue(f"{engine}_server").create_database(text)


SERVERS = [pytest.param(x, marks=pytest.mark.slow) for x in ("postgres", "mariadb", "clickhouse")]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "folder", *SERVERS])
def test_a_run(engine, tmp_path, request):
    rows, cases = world(1)
    with open_evidence(stored(engine, rows, tmp_path, request), time_zone="UTC") as store:
        check_runs(compile_playbook(project(tmp_path)), store, rows, cases)


@pytest.mark.parametrize("engine", SERVERS[1:])
def test_a_clock_with_decimals_against_whole_seconds(engine, tmp_path, request):
    rows, cases = world(9, cases=8)
    rows = [[x.replace(microsecond=0) if type(x) is datetime else x for x in row] for row in rows]
    if engine == "mariadb":
        text = script(rows, datetime="DATETIME") + "CREATE INDEX i ON payments (card, paid)"
    else:
        keyed = "ENGINE MergeTree ORDER BY (card, paid, booked) SETTINGS allow_nullable_key = 1;"
        text = script(rows, form="Nullable({})", datetime="DateTime('UTC')").replace(";", keyed, 1)
    where = request.getfixturevalue(f"{engine}_server").create_database(text)
    with open_evidence(where, time_zone="UTC") as store:
        check_runs(compile_playbook(project(tmp_path)), store, rows, cases)


@pytest.mark.slow
@pytest.mark.long
def test_a_run_on_snowflake(snowflake_server, tmp_path):
    rows, cases = world(2, 60, 4)
    cells = (
        f"CAST(column{at} AS {TYPES[kind]}) AS {name}"
        for at, (name, kind) in enumerate(COLUMNS.items(), 1)
    )
    select = f"SELECT {', '.join(cells)} FROM (VALUES {values(rows)})"
    place = f"host=127.0.0.1&port={snowflake_server.port}&protocol=http"
    url = f"snowflake://tester:{PASSWORD}@local/histories/public?{place}"
    with open_evidence(url, time_zone="UTC") as store:
        check_runs(compile_playbook(project(tmp_path, [select])), store, rows, cases)


def test_the_statement(sql_engine, tmp_path):
    rows, cases = world(3, cases=40)
    bundle = compile_playbook(project(tmp_path))
    sql_engine.load("payments", COLUMNS, rows)
    columns = {"pb_key": "integer", "pb_now": "datetime"}
    columns |= {"pb_input_0": "string", "pb_input_1": "string"}
    listed = [(key, now, *inputs.values()) for key, (inputs, now) in enumerate(cases)]
    sql_engine.load("cases", columns, listed)
    for query in bundle.plan.queries:
        found = sql_engine.query(evidence_sql(bundle.plan, query, sql_engine.dialect, "cases"))
        wanted = [(at, n) for at, x in enumerate(cases) for n in expected(query.id, rows, *x)]
        assert wanted and sorted((int(row[0]), int(row[1])) for row in found) == wanted, query.id
    if sql_engine.dialect == "spark":
        from playbookc.engines.spark.store import SparkStore

        with_rows = [case for case in cases if expected("plain", rows, *case)]
        check_runs(bundle, SparkStore(sql_engine.connection), rows, with_rows[:2])


SPELLINGS = {
    "T": lambda time: plain(time).replace(" ", "T"),
    "Z, with no zeros at the end": lambda x: (
        f"{x:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z"
    ),
    "+00:00": lambda time: time.isoformat(),
    "nine decimals": lambda time: f"{time:%Y-%m-%d %H:%M:%S.%f}000 UTC",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_as_text_in_sqlite(spelling, tmp_path):
    rows, cases = world(4)
    index = "CREATE INDEX by_card ON payments (card, paid)"
    path = in_sqlite(tmp_path, script(rows, SPELLINGS[spelling]) + index)
    playbook = project(tmp_path)
    with open_evidence(path) as store:
        check_runs(compile_playbook(playbook), store, rows, cases)
    query = as_json("sql", playbook, "--db", path)["queries"][0]
    with closing(sqlite3.connect(path)) as connection:
        plan = connection.execute(
            f"EXPLAIN QUERY PLAN {query['sql']}", [None] * len(query["bindings"])
        )
        assert "by_card (card=? AND paid>? AND paid<?)" in str(plan.fetchall())


def test_sqlite_refuses_times_that_it_would_misread(tmp_path):
    path = in_sqlite(tmp_path, script(world(4)[0], lambda time: int(time.timestamp())))
    with open_evidence(path) as store:
        result = Runner(compile_playbook(project(tmp_path)), store).run({"card": "a"}, NOON)
    assert result.route == "review"
    assert "`datetime(paid, 'unixepoch')` in the history's SELECT" in str(result.to_dict())


@pytest.mark.parametrize("put", [in_sqlite, in_duckdb])
def test_summer_time_inside_the_window(put, tmp_path):
    rows, cases = world(5)
    path = put(tmp_path, script(rows, lambda x: plain(x.astimezone(ZoneInfo("Europe/Oslo")))))
    with open_evidence(path, time_zone="Europe/Oslo") as store:
        check_runs(compile_playbook(project(tmp_path)), store, rows, cases, ["plain", "late"])


def test_a_clock_in_the_year_1(tmp_path):
    with open_evidence(in_sqlite(tmp_path, script(world(5)[0]))) as store:
        runner = Runner(compile_playbook(project(tmp_path)), store)
        result = runner.run({"card": "a"}, datetime(1, 1, 1, tzinfo=UTC))
    assert (result.label, result.route) == ("OK", "auto")


def test_a_custom_store_and_a_translated_bundle(tmp_path):
    rows, cases = world(6)
    path = in_sqlite(tmp_path, script(rows))

    class Own:
        def fetch(self, request):
            text, bound = request.statement()
            with closing(sqlite3.connect(path)) as connection:
                connection.row_factory = sqlite3.Row
                found = connection.execute(text, [x and str(x) for x in bound])
                return [dict(row) for row in found]

    bundle = compile_playbook(project(tmp_path))
    check_runs(bundle, Own(), rows, cases, list(HISTORIES)[:-1])
    check_runs(transpile(bundle, "sqlite"), Own(), rows, cases)


AWKWARD = """\
use_case_id: pay
version: 1.0.0
input_context: [{field_name: sender}]
history: {sent: {of: t@1.0.0, same: {from: sender}, within: 1d}}
labels: [{label_id: STOP}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules: [{rule_id: r, condition: count(sent) == 1, outcome: STOP}]
"""
UUID = "0a1b2c3d-0000-4000-8000-00000000000f"


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", *SERVERS[:2]])
def test_awkward_names_and_a_key_that_is_not_text(engine, tmp_path, request):
    text = (
        'CREATE TABLE t ("from" UUID, "sentAt" TIMESTAMP, extra INT);'
        f"INSERT INTO t VALUES ('{UUID}', '2026-03-29 11:00:00', 1)"
    ).replace('"', "`" if engine == "mariadb" else '"')
    put = {"sqlite": in_sqlite, "duckdb": in_duckdb}.get(engine)
    where = (
        put(tmp_path, text)
        if put
        else request.getfixturevalue(f"{engine}_server").create_database(text)
    )
    (playbook := tmp_path / "pay.playbook.yaml").write_text(AWKWARD)
    (tmp_path / "playbookc.toml").write_text('time_zone = "UTC"')
    (tmp_path / "pay.catalog.sql").write_text(
        "-- catalog_id: t\n-- version: 1.0.0\n-- rows: history\n-- time: sentAt\n"
        "-- columns: from string, sentAt datetime\n"
        + ("SELECT * FROM t" if put else 'SELECT "from", "sentAt" FROM t')
    )
    sender = UUID if engine == "sqlite" else UUID.upper()
    (cases := tmp_path / "cases.csv").write_text(f"sender,now\n{sender},{NOON.isoformat()}\n")
    assert json_lines("run", playbook, "--db", where, "--cases", cases)[0]["label"] == "STOP"
    assert backtested(playbook, where, cases) == ["STOP"]


def backtested(playbook, where, cases):
    playbookc(
        "backtest", playbook, "--db", where, "--cases", cases, "--out", cases.with_stem("out")
    )
    with open(cases.with_stem("out")) as file:
        return [row["label"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("is_stored_first", [False, True])
@pytest.mark.parametrize("engine", ["sqlite", SERVERS[0]])
def test_live_equals_backtest(engine, is_stored_first, tmp_path, request):
    pick, now, rows = random.Random(7).choice, NOON, []
    for n in range(80):
        now += pick([0 * TICK, TICK, HOUR / 2, HOUR, 6 * HOUR])
        told = pick([now, now + HOUR, now + DAY, None])
        rows.append((n, f"p{n}", pick(["a", "a", "a", "A", None]), now, told, now.date()))
    playbook, where = project(tmp_path), stored(engine, [], tmp_path, request)
    if engine == "sqlite":
        writer, spell = sqlite3.connect(where, isolation_level=None), SPELLINGS["T"]
    else:
        writer, spell = pytest.importorskip("psycopg").connect(where, autocommit=True), plain
    live = []
    with closing(writer), open_evidence(where) as store:
        runner = Runner(compile_playbook(playbook), store)
        for row in rows:
            insert = f"INSERT INTO payments VALUES {values([row], spell)}"
            if is_stored_first:
                writer.execute(insert)
            live.append(runner.run({"id": row[1], "card": row[2]}, row[3]).label)
            if not is_stored_first:
                writer.execute(insert)
    lines = [f"{row[1]},{row[2] or ''},{row[3].isoformat()}\n" for row in rows]
    (cases := tmp_path / "cases.csv").write_text("id,card,now\n" + "".join(lines))
    assert set(live) == {"STOP", "HOLD", "OK"}
    assert backtested(playbook, where, cases) == live


def test_batches(tmp_path, monkeypatch):
    from playbookc.engines.duckdb import batches

    rows, cases = world(8, cases=40)
    rows = [(row[0], f"p{row[0]}", *row[2:]) for row in rows]  # rows that tie would run alone
    where, served, split = in_duckdb(tmp_path, script(rows)), [], batches._run_batch
    monkeypatch.setattr(batches, "_run_batch", lambda *x: served.append(split(*x)) or served[-1])
    lines = [f"{x['id'] or ''},{x['card'] or ''},{now.isoformat()}\n" for x, now in cases]
    (file := tmp_path / "cases.csv").write_text("id,card,now\n" + "".join(lines))
    results = json_lines("run", project(tmp_path), "--db", where, "--cases", file)
    assert len(served) == len(HISTORIES) and all(x and None not in x for x in served)
    for result, case in zip(results, cases, strict=True):
        for name, found in result["evidence"].items():
            assert sorted(row["n"] for row in found) == expected(name, rows, *case)


@pytest.mark.parametrize("engine", ["sqlite", *SERVERS[:2]])
def test_the_index_that_check_names_is_enough(engine, tmp_path, request):
    playbook, table = project(tmp_path), script([], string="TEXT")
    (tmp_path / "playbookc.toml").write_text('time_zone = "UTC"')

    def advice(text):
        (tmp_path / "data.sqlite").unlink(missing_ok=True)
        server = engine != "sqlite" and request.getfixturevalue(f"{engine}_server")
        where = server.create_database(text) if server else in_sqlite(tmp_path, text)
        found = as_json("check", playbook, "--db", where)["diagnostics"]
        return {x["help"].split("`")[1] for x in found if x["code"] == "missing-index"}

    card = "card(191)" if engine == "mariadb" else "card"
    wanted = {
        f"CREATE INDEX payments_card_{x} ON payments ({card}, {x})" for x in ("paid", "booked")
    }
    assert advice(f"{table} CREATE INDEX backwards ON payments (paid, {card})") == wanted
    assert not advice(table + ";".join(wanted))


def test_check_blames_only_what_the_author_wrote(tmp_path):
    where = in_duckdb(tmp_path, script([]).replace("paid TIMESTAMP", "paid INTEGER"))
    said = playbookc("check", project(tmp_path), "--db", where, status=1).output
    assert "select `paid` by name as a time" in said and "pb_history" not in said


def test_sql_says_where_rows_come_from(tmp_path):
    playbook = project(tmp_path)
    links = "[{field_name: links, from: post.links, fields: [{field_name: url}]}, {"
    text = playbook.read_text().replace("input_context: [{", f"input_context: {links}")
    playbook.write_text(text + "  earlier: {of: decisions, same: card, within: 1d}\n")
    said = playbookc("sql", playbook, "--now", NOON.isoformat()).stdout
    assert "the rows of `t0` with the same `card`, within 1h" in said
    assert "2026-03-29T11:00:00" in said
    assert "-- links\n-- no SQL: its rows are the items of the event's `post.links`" in said
    assert "-- earlier\n-- no SQL: its rows are this playbook's decisions in the audit" in said


def test_a_case_in_a_batch_sees_the_decisions_above_it(tmp_path):
    playbook, where = project(tmp_path), in_duckdb(tmp_path, script([]))
    text = playbook.read_text().replace("count(plain) >= 2", "count(plain) + count(earlier) >= 5")
    playbook.write_text(text + "  earlier: {of: decisions, same: card, within: 1d}\n")
    lines = [f"p{n},{'ab'[n % 2]},{NOON.isoformat()}\n" for n in range(30)]
    (file := tmp_path / "cases.csv").write_text("id,card,now\n" + "".join(lines))
    flags = ("--db", where, "--audit", tmp_path / "audit.db", "--jobs", 4)
    results = json_lines("run", playbook, "--cases", file, *flags)
    assert [x["label"] for x in results] == ["OK"] * 10 + ["STOP"] * 20
