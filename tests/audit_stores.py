"""Fixtures for the tests of audit stores, and of the tools that work on them."""

import sqlite3
from contextlib import closing

import pytest

from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbook_runtime.audit.body import read_body
from playbook_runtime.audit.trail import find_record
from projects import compile_project


def stored_result(store, session_id):
    """A session's `Result.to_dict()`, or None."""
    record = find_record(store, session_id)
    return None if record is None else read_body(record)["result"]


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return compile_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a store of each kind may be made."""
    if request.param == "sqlite":
        return str(tmp_path / "audit.db")
    return request.getfixturevalue("postgres_server").create_database()


@pytest.fixture
def connect():
    """Connects to a store as its administrator would."""

    def connect(location):
        if "://" not in str(location):
            return closing(sqlite3.connect(location, isolation_level=None))
        import psycopg

        return psycopg.connect(location, autocommit=True)

    return connect


@pytest.fixture
def fill(bundle):
    """Stores the sessions s1, s2 and so on."""

    def fill(location, count=5):
        with open_audit(location) as store:
            runner = Runner(bundle, RecordedEvidence({"logins": [{"failed": 12}]}), audit=store)
            for number in range(1, count + 1):
                runner.run({"account_id": f"a{number}"}, session_id=f"s{number}")

    return fill
