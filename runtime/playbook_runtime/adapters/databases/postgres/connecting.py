"""The one way to connect to PostgreSQL, for evidence, backtests and the audit trail."""

import configparser
import os
import re
import ssl
from contextlib import suppress
from typing import Any, TypeVar

from playbook_runtime.adapters.databases.server import is_local
from playbook_runtime.errors import EvidenceError, needs_extra
from playbook_runtime.secrets import redact
from playbook_runtime.sql.results import one_line

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise needs_extra("PostgreSQL needs", "postgres") from None

C = TypeVar("C", bound=psycopg.Connection[Any])

_DEFAULTS = {"connect_timeout": "5", "fallback_application_name": "playbookc"}
_VERIFYING = (
    "a server that is not on this machine must prove its name; add `sslrootcert=FILE` to the URL "
    "for a private authority, or `sslmode=require` or `sslmode=disable` to go without that proof"
)


class Target:
    """A server and the way to reach it. A bad URL raises EvidenceError, without its password."""

    def __init__(self, url: str) -> None:
        given = _read_url(url)
        self._checks = _checks(given)
        self._options: dict[str, Any] = given | self._checks

    def connect(self, kind: type[C]) -> C:
        """Return a connection that prepares nothing by itself, or raise psycopg's error."""
        try:
            return kind.connect(autocommit=True, prepare_threshold=None, **self._options)
        except psycopg.OperationalError as error:
            cause = one_line(str(error).split("\n")[0].rpartition("failed: ")[2])
        if self._checks and re.search("SSL|certificate", cause):
            cause = f"{cause}; {_VERIFYING}"
        raise psycopg.OperationalError(cause)


def _checks(given: dict[str, Any]) -> dict[str, str]:
    """Return the options that verify a server, unless it is local or the user has named a mode."""
    names = ("host", "hostaddr", "sslmode", "sslrootcert", "service")
    variables = {name: os.environ.get(f"PG{name.upper()}") for name in names}
    service = given.get("service") or variables["service"]
    known = variables | (_service(service) if service else {}) | given  # in libpq's own order
    hosts = f"{known['host'] or ''},{known['hostaddr'] or ''}".split(",")
    # A host that is empty or a path is a socket.
    if known["sslmode"] or all(host[:1] in ("", "/", "@") or is_local(host) for host in hosts):
        return {}
    if known["sslrootcert"] or os.path.exists(os.path.expanduser("~/.postgresql/root.crt")):
        return {"sslmode": "verify-full"}
    # The libpq in psycopg's wheels may not know where this system keeps its authorities.
    roots = ssl.get_default_verify_paths().cafile or "system"
    return {"sslmode": "verify-full", "sslrootcert": roots}


def _service(name: str) -> dict[str, str]:
    """Return a service's options. If it is not found here, its host counts as unknown."""
    own = os.environ.get("PGSERVICEFILE", os.path.expanduser("~/.pg_service.conf"))
    shared = os.path.join(
        os.environ.get("PGSYSCONFDIR", "/etc/postgresql-common"), "pg_service.conf"
    )
    for path in (own, shared):
        file = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error, UnicodeError):
            if file.read(path, encoding="utf-8") and name in file:
                return dict(file[name])
    return {"host": "unknown"}


def _read_url(url: str) -> dict[str, Any]:
    # libpq quotes what it cannot parse, and takes the tail of an unescaped password for a host.
    (scheme, _, rest), unknown = url.partition("://"), None
    authority, _, tail = rest.partition("/")
    clear = (
        authority.count("@") <= 1
        and "@" not in tail.partition("?")[0]
        and not re.search(r"\?\w+=.*@", authority)
    )
    try:
        options = conninfo_to_dict(f"{scheme.lower()}://{rest}") if clear else None
    except (psycopg.Error, ValueError) as error:
        options, found = None, re.search(r'query parameter: "(\w+)"', str(error))
        # After `password=`, what looks like a parameter may be the rest of the password.
        if found and re.search(rf"[?&]{found[1]}=", redact(url)):
            unknown = found[1]
    if unknown:
        instead = ""
        if unknown == "schema":
            instead = "; for a schema, write `options=-csearch_path%3DNAME`"
        raise EvidenceError(
            f"PostgreSQL's URLs have no parameter `{unknown}`, so take it out{instead}"
        )
    if options is None or not re.fullmatch(r"[0-9,]*", str(options.get("port", ""))):
        raise EvidenceError(
            f"`{redact(url)}` is not a valid URL; write postgresql://USER:PASSWORD@HOST:PORT/NAME "
            "and percent-encode any of `@ / % & =` or a space in the password"
        )
    return _DEFAULTS | options | {"client_encoding": "utf8"}
