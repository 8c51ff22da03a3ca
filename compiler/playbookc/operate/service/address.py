"""Where the service listens, and the token that an address needs."""

import ipaddress
import os
import re
import socket
from functools import lru_cache

from playbook_runtime.errors import PlaybookError, shorten

TOKEN_VARIABLE = "PLAYBOOKC_TOKEN"


@lru_cache(maxsize=16)  # every request asks, about the same few
def is_loopback(host: str) -> bool:
    """Say whether only this machine can be meant. DNS is not asked, as its answer can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def take_token() -> str | None:
    """Return the shared bearer token, if there is one."""
    # Removed, so that no process that the service starts inherits it.
    token = os.environ.pop(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise PlaybookError(f"{TOKEN_VARIABLE} should be printable ASCII, without spaces")
    return token or None


def require_loopback(host: str) -> None:
    """Refuse an address that other machines can reach, for a service with no token."""
    if not is_loopback(host):
        raise PlaybookError(
            f"{shorten(host)} is not a loopback address, so it needs a bearer token; "
            f"set {TOKEN_VARIABLE} to a long random text, or name tokens with `playbookc token`"
        )


def listen(host: str, port: int, options: str = "--port or --host") -> socket.socket:
    """Open a listening socket, or say why not, and which `options` to change."""
    address = "127.0.0.1" if host.lower() == "localhost" else host
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except (OSError, TypeError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise PlaybookError(
            f"cannot listen on {shorten(host)}, port {port}: {cause.lower()}; "
            f"choose another {options}"
        ) from None
    # Connections inherit this. Without it, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the URL that a socket answers at."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
