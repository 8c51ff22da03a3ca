"""Locations as other tools write them."""

import sqlite3
from pathlib import PureWindowsPath

import pytest

from playbook_runtime import EvidenceError, open_evidence
from playbook_runtime.adapters.databases.sqlite import uri_of


def test_sqlite_opens_the_uri_of_a_network_path(tmp_path):
    # Outside Windows, the same two slashes lead to the root.
    share = PureWindowsPath(f"/{tmp_path.as_posix()}/a b.db")
    assert share.drive.startswith("\\\\")
    sqlite3.connect(f"{uri_of(share)}?mode=rwc", uri=True).execute("VACUUM").connection.close()
    assert (tmp_path / "a b.db").exists()


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("schema=app", "no parameter `schema`, so take it out; for a schema"),
        ("sslmode=disable&pgbouncer=true", "no parameter `pgbouncer`"),
        ("schema=app&password=secret", "no parameter `schema`"),
        ("password=se&cret=1", "percent-encode"),
        ("password=se&cret", "percent-encode"),
        ("password=se&cret=1=2", "percent-encode"),
        ("sslpassword=se&cret&sslmode=require", "percent-encode"),
        ("PASSWORD=se&cret", "no parameter `PASSWORD`"),
    ],
)
def test_a_parameter_that_libpq_lacks_is_named(query, said):
    pytest.importorskip("psycopg")
    with pytest.raises(EvidenceError, match=said) as caught:
        open_evidence(f"postgresql://me@127.0.0.1:1/db?{query}")
    assert "cret" not in str(caught.value)
