"""ClickHouse, MySQL and Snowflake as servers: their URLs, logins, restarts and time-outs."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from accounts import failed, script
from mariadb_server import PASSWORD
from playbook_runtime import EvidenceError, Runner, open_evidence
from playbook_runtime.plan import Query, Slot, Sql
from playbook_runtime.protocols import EvidenceRequest

pytestmark = pytest.mark.slow


def ask(store, *fragments, timeout=10, **parameters):
    sql = Sql(fragments, tuple(Slot("parameter", name, "string") for name in parameters))
    return store.fetch(
        EvidenceRequest(Query("q", "1", sql), parameters, datetime.now(UTC), timeout)
    )


@pytest.mark.parametrize("name", ["clickhouse_server", "mariadb_server", "snowflake_server"])
def test_a_store_outlasts_a_restart(request, bundle, name):
    server = request.getfixturevalue(name)
    url = server.create_database(script())
    with open_evidence(url) as store:
        assert failed(Runner(bundle, store), 7, timeout=60) == 7
        server.stop()
        server.start()
        assert ask(store, "SELECT 8 AS n") == [{"n": 8}]
        server.stop()
        try:
            with pytest.raises(EvidenceError, match=r"cannot connect|timed out") as caught:
                ask(store, "SELECT 8 AS n", timeout=2)
        finally:
            server.start()
        assert PASSWORD not in str(caught.value)
        assert ask(store, "SELECT 9 AS n") == [{"n": 9}]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("clickhouse_server", "Authentication failed"), ("mariadb_server", "Access denied for user")],
)
def test_a_wrong_password_is_not_shown(request, name, cause):
    url = request.getfixturevalue(name).create_database()
    with pytest.raises(EvidenceError, match=rf"cannot connect.*:\*\*\*@.*{cause}") as caught:
        open_evidence(url.replace(PASSWORD, "hunter2"))
    assert "hunter2" not in str(caught.value) and caught.value.__context__ is None


def test_mariadb_takes_any_password_and_needs_only_select(mariadb_server):
    url = mariadb_server.create_database(script())
    mariadb_server.execute("GRANT SELECT ON *.* TO odd@'127.0.0.1' IDENTIFIED BY 'é@/#%'")
    url = url.replace(f"mysql://tester:{PASSWORD}", "mariadb://odd:%C3%A9%40%2F%23%25")
    with open_evidence(url) as store:
        assert ask(store, "SELECT max(failed) AS n FROM logins") == [{"n": 199}]


def test_mariadb_itself_stops_a_slow_query_and_refuses_a_write(mariadb_server):
    url = mariadb_server.create_database(
        "CREATE TABLE t (a INT); "
        "CREATE FUNCTION grow() RETURNS INT BEGIN INSERT INTO t VALUES (1); RETURN 1; END"
    )
    with open_evidence(url) as store:
        with pytest.raises(EvidenceError, match="READ ONLY"):
            ask(store, "SELECT grow()")
        with pytest.raises(EvidenceError, match="timed out"):
            ask(store, "SELECT sum(seq % 7) FROM seq_1_to_100000000000", timeout=0.1)
        running = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT su%'"
        assert mariadb_server.execute(running) == ((0,),)


def test_clickhouse_needs_a_user_who_may_change_settings(clickhouse_server):
    url = clickhouse_server.create_database(script())
    with open_evidence(url.replace("tester", "reader")) as store:
        assert ask(store, "SELECT max(failed) AS n FROM logins WHERE failed < 0") == [{"n": None}]
    with pytest.raises(EvidenceError, match="`readonly = 2`"):
        open_evidence(url.replace("tester", "locked"))


def test_snowflake_is_sent_its_zone_its_time_out_and_values_apart_from_sql(snowflake_server):
    with open_evidence(snowflake_server.create_database()) as store:
        assert ask(store, "SELECT ", " AS a", timeout=20.5, a="it's") == [{"a": "it's"}]
    *_, login, query = snowflake_server.requests()
    assert login["data"]["SESSION_PARAMETERS"]["TIMEZONE"] == "UTC"
    assert int(query["parameters"]["STATEMENT_TIMEOUT_IN_SECONDS"]) == 21
    assert query["bindings"]["1"]["value"] == "it's" and "it's" not in query["sqlText"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://u:hunter2/x@127.0.0.1/d", "percent-encode"),
        ("mysql://u:12#hunter2@127.0.0.1/d", "percent-encode"),
        ("mariadb://u:hunter2@127.0.0.1:x/d", "mariadb://USER:PASSWORD@HOST:PORT/NAME"),
        ("mysql://u:hunter2@127.0.0.1/d?sslmode=require", "unknown option `sslmode`; use ssl_mode"),
        ("clickhouse://u:hunter2@127.0.0.1:9000/d", "give its HTTP port"),
        ("clickhouses://u:hunter2@/d", "not a valid URL"),
        ("snowflake://u:hunter2@/d/s/t", "ACCOUNT/DATABASE/SCHEMA"),
        ("chdb://folder", "chdb:///path"),
        ("chdb:///no/such/folder", "no chdb database"),
    ],
)
def test_a_bad_url_says_what_to_write(url, cause):
    with pytest.raises(EvidenceError, match=cause) as caught:
        open_evidence(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("library", "extra"),
    [("clickhouse_connect", "clickhouse"), ("pymysql", "mysql"), ("snowflake", "snowflake")],
)
def test_a_missing_library_names_its_extra(library, extra):
    program = f"""if True:
        import sys
        sys.modules["{library}"] = None
        import playbook_runtime
        playbook_runtime.open_evidence("{extra}://")
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in done.stderr
