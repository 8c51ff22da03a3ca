import importlib.util
import os

import pytest

from postgres_server import PostgresServer, find_binaries


@pytest.fixture(scope="session")
def postgres_server():
    """A running server. Each pytest-xdist worker has its own, so a test may restart it."""
    binaries = find_binaries()
    if binaries is None or importlib.util.find_spec("psycopg") is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_SERVICES") == "1" else pytest.skip
        give_up("needs PostgreSQL's server programs and the `postgres` extra")
    server = PostgresServer(binaries)
    try:
        server.start()
        yield server
    finally:
        server.destroy()
