"""How PyMySQL is to reach a server, and the zone that its session has."""

import os
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

from playbook_runtime.adapters.databases.server import CONNECT_SECONDS, is_local, read_address
from playbook_runtime.errors import EvidenceError, shorten

VERIFYING = (
    "a server that is not on this machine must prove its name; add `ssl_ca=FILE` to the URL for "
    "a private authority, or `ssl_mode=REQUIRED` or `ssl_mode=DISABLED` to go without that proof"
)
_OPTIONS = ("ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_YEARS = 10  # over which two zones must agree to count as one


def read_url(url: str) -> tuple[dict[str, Any], bool]:
    """Return PyMySQL's options, and whether they verify a server without being asked to."""
    address = read_address(url, "HOST:PORT/NAME", _OPTIONS)
    given = address.options
    is_near = "unix_socket" in given or is_local(address.host)
    mode = "VERIFY_IDENTITY"
    if is_near and "ssl_ca" not in given:
        mode = "REQUIRED" if "ssl_cert" in given else "PREFERRED"
    options = {
        **_tls(given.get("ssl_mode", mode).upper(), given),
        "unix_socket": given.get("unix_socket"),
        "host": address.host,
        "port": address.port or 3306,
        "user": address.user,
        # As bytes, because PyMySQL would send text as Latin-1.
        "password": (address.password or os.environ.get("MYSQL_PWD", "")).encode(),
        "database": address.path[0] if address.path else None,
        "charset": "utf8mb4",
        "autocommit": True,  # so that each query sees new rows
        "program_name": "playbookc",
        "connect_timeout": CONNECT_SECONDS,
        "read_timeout": CONNECT_SECONDS,
        "write_timeout": CONNECT_SECONDS,
    }
    return options, not is_near and "ssl_mode" not in given


def _tls(mode: str, given: Mapping[str, str]) -> dict[str, Any]:
    if mode not in _MODES:
        raise EvidenceError(f"`ssl_mode` is {shorten(mode)}; use {', '.join(_MODES)}")
    verifies = mode.startswith("VERIFY")
    if "ssl_ca" in given and not verifies:
        raise EvidenceError(f"`ssl_mode={mode}` would ignore `ssl_ca`; take one of them out")
    if mode in ("DISABLED", "PREFERRED"):
        if "ssl_cert" in given:
            raise EvidenceError(f"`ssl_mode={mode}` would ignore `ssl_cert`; take one of them out")
        return {"ssl_disabled": mode == "DISABLED"}
    try:
        context = ssl.create_default_context(cafile=given.get("ssl_ca"))
        if "ssl_cert" in given:
            context.load_cert_chain(given["ssl_cert"], given.get("ssl_key"))
    except OSError as error:
        raise EvidenceError(f"cannot read `ssl_ca`, `ssl_cert` or `ssl_key`: {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.check_hostname = mode == "VERIFY_IDENTITY"
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    return {"ssl": context}


def is_zone(name: str, zone: tzinfo) -> str:
    """Return SQL that says whether the server's zone `name`, which is SQL too, is this zone."""
    year = datetime.now(UTC).year
    moments = [
        datetime(year - back, month, 15, tzinfo=UTC)
        for back in range(_YEARS)
        for month in range(1, 13)
    ]
    return " AND ".join(
        f"CONVERT_TZ('{each:%F %T}', '+00:00', {name}) <=> '{each.astimezone(zone):%F %T}'"
        for each in moments
    )


def session_zone(zone: tzinfo | None, cursor: Any) -> str:
    """Return the server's name for a zone. Many servers know only their system's, and offsets."""
    if zone is None:
        return "+00:00"
    for name in (str(zone), "SYSTEM", datetime.now(zone).isoformat()[-6:]):
        cursor.execute(f"SELECT {is_zone(repr(name), zone)}")
        if cursor.fetchall()[0][0]:
            return name
    raise EvidenceError(
        f"the server does not know the zone {zone}; load its tables with `mysql_tzinfo_to_sql`"
    )
