import gc
import importlib.util
import os
import signal

import pytest

from clickhouse_server import ClickHouseServer, require_chdb
from commands import give_up, require_spark
from fakesnow_server import PYTHON, FakesnowServer
from mariadb_server import MariaDbServer, find_mariadb
from pgbouncer import PgBouncer, find_pgbouncer
from postgres_server import PostgresServer, find_binaries
from sql_engines import EVERY_DIALECT, Database

# The tests' Spark jobs are too small to repay Java's optimizing compiler, which doubles their cost.
os.environ.setdefault(
    "JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
)
# A shell's background job ignores Ctrl-C, and so would each program that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000)  # as the program does


def pytest_collection_finish():
    gc.freeze()  # the tests and their imports live to the end, so none is searched for garbage


@pytest.fixture(scope="session")
def postgres_server():
    """A running server. Each pytest-xdist worker has its own, so a test may restart it."""
    binaries = find_binaries()
    if binaries is None or importlib.util.find_spec("psycopg") is None:
        give_up("needs PostgreSQL's server programs and the `postgres` extra")
    server = PostgresServer(binaries)
    try:
        server.start()
        yield server
    finally:
        server.destroy()


@pytest.fixture(scope="session")
def mariadb_server():
    if (program := find_mariadb()) is None:
        give_up("needs MariaDB's server")
    server = MariaDbServer(program)
    try:
        server.start()
        yield server
    finally:
        server.destroy()


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory):
    require_chdb()
    yield from _running(ClickHouseServer(tmp_path_factory.mktemp("clickhouse")))


@pytest.fixture(scope="session")
def snowflake_server(tmp_path_factory):
    if not PYTHON.exists():
        give_up("needs fakesnow, which `make engines` installs")
    yield from _running(FakesnowServer(tmp_path_factory.mktemp("snowflake")))


def _running(server):
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def pooler(postgres_server):
    """A PgBouncer, which the test starts in front of that server."""
    program = find_pgbouncer()
    if program is None:
        give_up("needs PgBouncer")
    with PgBouncer(program, postgres_server) as pooler:
        yield pooler


@pytest.fixture(scope="session")
def spark():
    """A local session. Each worker that asks starts a JVM, so keep such tests few and large."""
    require_spark()
    from playbookc.engines.spark.session import start_session

    session = start_session("local[2]")
    yield session
    session.stop()


@pytest.fixture(params=EVERY_DIALECT)
def sql_engine(request):
    return Database(request.param, request)
