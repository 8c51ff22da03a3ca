"""A password goes only to a server that has proved its name, unless the user says otherwise.

`db.example` stands for a host that is not local. It always leads to the tests' own server.
"""

import os
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from certificates import Authority
from commands import give_up
from mariadb_server import MariaDbServer, find_mariadb
from plain_sql import rows
from playbook_runtime import AuditError, EvidenceError, open_audit, open_evidence
from playbookc.measure.backtest import open_engine
from postgres_server import PASSWORD, PostgresServer, find_binaries

pytestmark = pytest.mark.slow

HOST = "db.example"
CERTIFICATES = ("good", "another name", "another authority", "none")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"), "ours")


@pytest.fixture(autouse=True)
def nothing_is_trusted(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG") or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    resolve = socket.getaddrinfo

    def to_loopback(host, *rest, **more):
        assert host in (HOST, "127.0.0.1")
        return resolve("127.0.0.1", *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)


@pytest.fixture(scope="module", params=["postgres", "mariadb"])
def server(request):
    """One of its own, as these tests restart it."""
    is_postgres = request.param == "postgres"
    if (program := find_binaries() if is_postgres else find_mariadb()) is None:
        give_up(f"needs the server of {request.param}")
    server = PostgresServer(program) if is_postgres else MariaDbServer(program)
    yield server
    server.destroy()


class Remote:
    """A running server, as if it were on another machine."""

    def __init__(self, server, certificate):
        self.is_postgres, self.certificate = isinstance(server, PostgresServer), certificate
        self.local_url = server.create_database()
        self.roots = "sslrootcert" if self.is_postgres else "ssl_ca"

    def url(self, *options):
        options += ("hostaddr=127.0.0.1",) if self.is_postgres else ()
        return f"{self.local_url.replace('127.0.0.1', HOST)}?{'&'.join(options)}"

    def is_encrypted(self, url):
        sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        if not self.is_postgres:
            status = "information_schema.session_status WHERE variable_name = 'ssl_cipher'"
            sql = f"SELECT variable_value <> '' FROM {status}"
        with open_evidence(url) as store:
            return bool(rows(store, sql)[0][0])

    def openers(self):
        return [open_evidence, open_engine, *([open_audit] if self.is_postgres else [])]


@pytest.fixture(scope="module", params=CERTIFICATES)
def remote(request, server, authority):
    signer = authority
    if request.param == "another authority":
        signer = Authority(authority.path.parent, "theirs")
    host = "other.example" if request.param == "another name" else HOST
    server.start(None if request.param == "none" else signer.certify(host))
    yield Remote(server, request.param)
    server.stop()


def require_refusal(remote, url):
    for opener in remote.openers():
        with pytest.raises((EvidenceError, AuditError), match="must prove its name") as refusal:
            opener(url)
        assert f"`{remote.roots}=FILE`" in str(refusal.value)
        assert PASSWORD not in str(refusal.value)


def test_by_default_no_private_certificate_is_believed(remote):
    require_refusal(remote, remote.url())


@pytest.mark.parametrize("trusted_by", ["the URL", "the system"])
def test_only_the_right_certificate_is_accepted(remote, authority, monkeypatch, trusted_by):
    url = remote.url(f"{remote.roots}={authority.path}")
    if trusted_by == "the system":
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
        url = remote.url()
    if remote.certificate != "good":
        return require_refusal(remote, url)
    assert remote.is_encrypted(url)
    for opener in remote.openers():
        opener(url).close()
    return None


def test_a_mode_that_is_named_holds(remote):
    off, on = "sslmode=disable", "sslmode=require"
    if not remote.is_postgres:
        off, on = "ssl_mode=DISABLED", "ssl_mode=required"
    assert not remote.is_encrypted(remote.url(off))
    if remote.certificate == "none":
        with pytest.raises(EvidenceError, match="SSL"):
            remote.is_encrypted(remote.url(on))
    else:
        assert remote.is_encrypted(remote.url(on))


def test_a_local_server_needs_no_proof(remote):
    assert remote.is_encrypted(remote.local_url) == (remote.certificate != "none")


def test_libpqs_own_variables_and_services(postgres_server, monkeypatch, tmp_path):
    service = f"host={HOST}\nhostaddr=127.0.0.1\nport={postgres_server.port}\n"
    (tmp_path / "services").write_text(f"[far]\n{service}[plain]\n{service}sslmode=disable\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    url = f"postgresql://tester:{PASSWORD}@/postgres"
    open_evidence(f"{url}?service=plain").close()
    with pytest.raises(EvidenceError, match="must prove its name"):
        open_evidence(f"{url}?service=far")
    for name, value in {
        "HOST": HOST,
        "HOSTADDR": "127.0.0.1",
        "PORT": postgres_server.port,
    }.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    with pytest.raises(EvidenceError, match="must prove its name"):
        open_evidence(url)
    monkeypatch.setenv("PGSSLMODE", "prefer")
    open_evidence(url).close()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://u@db.example/d?ssl_mode=sure", "use DISABLED, PREFERRED"),
        ("mysql://u@db.example/d?ssl_mode=REQUIRED&ssl_ca=x", "would ignore `ssl_ca`"),
        ("mysql://u@db.example/d?ssl_ca=absent.pem", "cannot read `ssl_ca`"),
        ("clickhouse://u:p@db.example/d?ca_cert=x", "write clickhouses://"),
        ("clickhouse://u:p@db.example/d?client_cert=x", "write clickhouses://"),
    ],
)
def test_options_that_would_not_do_what_they_say(url, cause, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("it must not connect"))
    with pytest.raises(EvidenceError, match=cause):
        open_evidence(url)


@contextmanager
def proxy():
    """Yield a proxy's URL, and the requests that it has had. It passes none on."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.requestline)
            self.send_error(502)

        do_GET = do_CONNECT = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def test_a_proxy_gets_only_clickhouses_tls_to_another_host(clickhouse_server, monkeypatch):
    url = clickhouse_server.create_database()
    with proxy() as (address, seen):
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, address)
        for each in (url, url.replace("127.0.0.1", HOST)):
            with open_evidence(each) as store:
                assert rows(store, "SELECT 1") == [(1,)]
        secure = url.replace("clickhouse:", "clickhouses:")
        with pytest.raises(EvidenceError):  # this server has no TLS
            open_evidence(secure)
        assert seen == []
        with pytest.raises(EvidenceError):
            open_evidence(secure.replace("127.0.0.1", HOST))
        assert {line.partition(":")[0] for line in seen} == {f"CONNECT {HOST}"}


def test_snowflakes_workload_identity_is_passed_on(monkeypatch):
    import snowflake.connector

    given = {}

    def connect(**options):
        given.update(options)
        raise OSError("this test goes no further")

    monkeypatch.setattr(snowflake.connector, "connect", connect)
    with pytest.raises(EvidenceError, match="goes no further"):
        open_evidence("snowflake://account/db/public?workload_identity_provider=AWS")
    assert given["authenticator"] == "WORKLOAD_IDENTITY"
    assert given["workload_identity_provider"] == "AWS"
    assert "password" not in given
