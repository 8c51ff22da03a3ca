"""`check --db` says when a role may do more than read tables."""

import pytest

from commands import playbookc
from postgres_server import PASSWORD

pytestmark = pytest.mark.slow

WRITES, READS_FILES = "write to tables", "read the server's files"


def rights(project, url):
    project.ask("SELECT n FROM t", "q.n > 0")
    said = playbookc("check", "--db", url).stderr
    assert PASSWORD not in said and "could not be checked" not in said
    return [right for right in (WRITES, READS_FILES) if right in said]


@pytest.mark.parametrize(
    ("role", "grant", "expected"),
    [
        ("only_reads", "SELECT ON t", []),
        ("audits", "INSERT ON playbook_audit_records", []),
        ("updates", "UPDATE (n) ON t", [WRITES]),
        ("reads_files", "pg_read_server_files", [READS_FILES]),
        ("tester", "SELECT ON t", [WRITES, READS_FILES]),
    ],
)
def test_in_postgres(project, postgres_server, role, grant, expected):
    script = "CREATE TABLE t (n int); CREATE TABLE playbook_audit_records ();"
    if role != "tester":
        script += f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';"
    url = postgres_server.create_database(
        f"{script} GRANT SELECT ON t TO {role}; GRANT {grant} TO {role}"
    )
    assert rights(project, url.replace("tester", role)) == expected


@pytest.mark.parametrize(
    ("role", "grant", "expected"),
    [
        ("only_reads", "SELECT, SHOW VIEW ON *.*", []),
        ("updates", "UPDATE (n) ON t", [WRITES]),
        ("owns", "ALL ON t", [WRITES]),
        ("reads_files", "FILE ON *.*", [READS_FILES]),
        ("tester", "SELECT ON t", [WRITES, READS_FILES]),
    ],
)
def test_in_mariadb(project, mariadb_server, role, grant, expected):
    user = f"{role}@'127.0.0.1'"
    url = mariadb_server.create_database(
        f"CREATE TABLE t (n int); CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}';"
        f"GRANT SELECT ON t TO {user}; GRANT {grant} TO {user}"
    )
    assert rights(project, url.replace("tester", role)) == expected


def test_a_read_only_user_of_clickhouse(project, clickhouse_server):
    url = clickhouse_server.create_database("CREATE TABLE t (n Int32)")
    assert rights(project, url.replace("tester", "reader")) == []
    assert rights(project, url) == [WRITES, READS_FILES]
