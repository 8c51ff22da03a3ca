"""Evidence, audit and backtests through a real PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from accounts import COUNT, FILES, PATCH, failed, script
from commands import NOW, as_json, playbookc
from playbook_runtime import (
    AuditError,
    EvidenceError,
    EvidenceRequest,
    RecordedEvidence,
    Runner,
    open_audit,
    open_evidence,
)
from playbook_runtime.plan import Query, Sql
from playbookc.operate.trail.verify import verify
from projects import write_project

pytestmark = pytest.mark.slow

psycopg = pytest.importorskip("psycopg")
LEFT_BEHIND = """SELECT pg_backend_pid(),
    ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE name !~ '^plpgsql' ORDER BY name),
    ARRAY(SELECT statement FROM pg_prepared_statements),
    ARRAY(SELECT relname::text FROM pg_class WHERE relpersistence = 't'),
    ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory')"""


def fetch(store, text, timeout=30):
    query = Query("q", "1", Sql((text,), (), None), ())
    [row] = store.fetch(EvidenceRequest(query, {}, datetime.now(UTC), timeout))
    return list(row.values())


@pytest.fixture
def database(postgres_server):
    return postgres_server.create_database(script())


@pytest.fixture
def shared(pooler, database):
    """The URL of a pool of one connection, which the test must leave as it was."""
    url = pooler.start(database)
    with psycopg.connect(url, autocommit=True, application_name="neighbour") as neighbour:
        before = neighbour.execute(LEFT_BEHIND).fetchone()
        yield url
        assert neighbour.execute(LEFT_BEHIND).fetchone() == before
        neighbour.execute("DELETE FROM logins")


def test_queries_leave_nothing_behind(shared, bundle):
    with open_evidence(shared) as store:
        runner = Runner(bundle, store)
        assert [failed(runner, number) for number in range(10)] == list(range(10))
        with pytest.raises(EvidenceError, match="division by zero"):
            fetch(store, "SELECT 1 / 0")
        with pytest.raises(EvidenceError, match="read-only"):
            fetch(store, "SELECT 1 FROM logins FOR UPDATE")
        with pytest.raises(EvidenceError, match="timed out"):
            fetch(store, "SELECT pg_sleep(60)", timeout=0.1)
        assert fetch(store, "SELECT set_config('work_mem', '5MB', false)") == ["5MB"]


@pytest.mark.parametrize("size", [1, 3])
def test_stores_that_share_a_pool_get_their_own_results(pooler, database, size):
    url = pooler.start(database, size)

    def ask(number):
        with open_evidence(url) as store:
            return {fetch(store, f"SELECT {number}")[0] for _ in range(20)}

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(ask, range(12))) == [{number} for number in range(12)]


def test_only_a_direct_connection_prepares_statements(pooler, database):
    count = "SELECT count(*) > 0 FROM pg_prepared_statements"
    for url, prepares in ((database, True), (pooler.start(database), False)):
        with open_evidence(url) as store:
            assert [fetch(store, count) for _ in range(3)][-1] == [prepares]


@pytest.mark.parametrize("pooled", [False, True])
def test_values_do_not_depend_on_the_connections_settings(pooler, database, pooled):
    with psycopg.connect(database, autocommit=True) as connection:
        for setting in ("DateStyle = German", "IntervalStyle = iso_8601", "extra_float_digits = 0"):
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")
    text = (
        "SELECT t, t::date AS day, t::timestamp AS plain, INTERVAL '26 hours' AS span, 'é' AS e, "
        "0.1::float8 + 0.2 AS sum FROM (SELECT TIMESTAMPTZ '2026-02-01 23:30Z' AS t) AS one"
    )
    moment = datetime(2026, 2, 1, 23, 30)
    expected = [moment.replace(tzinfo=UTC), date(2026, 2, 1), moment, timedelta(hours=26), "é"]
    with open_evidence(pooler.start(database) if pooled else database) as store:
        for _ in range(3):
            assert fetch(store, text) == [*expected, 0.1 + 0.2]


def test_an_audit_store_leaves_nothing_behind(shared, bundle):
    with open_audit(shared) as audit:
        runner = Runner(bundle, RecordedEvidence({}), audit=audit)
        for number in range(10):
            session = f"it's 100% \\ %s ? é{number}"
            runner.run({"account_id": "a1"}, session_id=session)
            assert audit.find(session).sequence == number + 1


def test_writers_that_share_a_pool_make_one_chain(pooler, database, bundle):
    url = pooler.start(database, 3)

    def write(_):
        with open_audit(url, timeout=60) as audit, open_evidence(url) as evidence:
            runner = Runner(bundle, evidence, audit=audit)
            assert [failed(runner, number) for number in range(15)] == list(range(15))

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(write, range(5)))
    with open_audit(url, create=False) as audit:
        found = verify(audit)
    assert (found.records, found.problems) == (75, [])


def test_an_audit_store_keeps_its_time_limit_in_a_pool(pooler, database, bundle):
    url = pooler.start(database)
    open_audit(url).close()
    with open_audit(url, timeout=1) as audit, psycopg.connect(database) as other:
        other.execute("LOCK TABLE playbook_audit_records")
        with pytest.raises(AuditError, match="stayed locked or busy"):
            audit.find("s")
        other.rollback()
        assert audit.find("s") is None


def backtest(folder, url):
    playbook = write_project(folder, PATCH, FILES)
    return "backtest", playbook, "--db", url, "--cases", "logins", "--now", NOW


def test_a_backtest_leaves_nothing_behind(shared, tmp_path):
    assert as_json(*backtest(tmp_path, shared))["statuses"]["rule"] == COUNT - 10
    query = tmp_path / "catalog" / "logins.sql"
    arguments = backtest(tmp_path, shared)
    query.write_text(query.read_text().replace("SELECT failed", "SELECT 1 / failed AS failed"))
    assert "division by zero" in playbookc(*arguments, status=2).stderr


def test_a_backtest_may_get_another_connection_for_each_step(pooler, database, tmp_path):
    url = pooler.start(database, 2)
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        first.execute("SELECT 1")
        second.execute("SELECT 1")  # so the pool has opened both
    summary = as_json(*backtest(tmp_path, url))
    assert (summary["statuses"]["rule"], summary["by_runtime"]) == (COUNT - 10, 0)
