"""Who is calling, and what they may do."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import NamedTuple

from starlette.datastructures import Headers

from playbook_compiler.diagnostics import listed
from playbookc.operate.service.address import TOKEN_VARIABLE, is_loopback
from playbookc.operate.service.answers import RefusalError
from playbookc.project.tokens import SCOPES, Scope, TokenSettings

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]+)?")
_FROM_A_PROXY = re.compile(r"via|.*forwarded.*|.*(?:real|client|connecting)-ip|x-envoy-.*")


class Caller(NamedTuple):
    """The holder of a token. There is no name if the service has no tokens."""

    name: str | None
    scopes: frozenset[Scope] = frozenset(SCOPES)

    @property
    def is_named(self) -> bool:
        """Say whether the token stands for one person or program."""
        return self.name not in (None, TOKEN_VARIABLE)

    def needs(self, *scopes: Scope) -> "Caller":
        """Return the caller, or refuse one who has none of these scopes."""
        if self.scopes.isdisjoint(scopes):
            message = f"the token `{self.name}` lacks the scope {listed(scopes, 'or')}"
            raise RefusalError("forbidden", message)
        return self


class Access:
    """The tokens of a service. Once it has had any, it never again lets everyone in."""

    def __init__(
        self, shared: str | None, named: Mapping[str, TokenSettings], had_tokens: bool
    ) -> None:
        self._shared = {_digest(shared): Caller(TOKEN_VARIABLE)} if shared else {}
        self.is_open = not had_tokens
        self.replace(named)

    def replace(self, named: Mapping[str, TokenSettings]) -> None:
        """Take these as the named tokens from now on."""
        callers = {
            bytes.fromhex(token.sha256): Caller(name, frozenset(token.scopes))
            for name, token in named.items()
        }
        self._callers = callers | self._shared
        self.is_open = self.is_open and not self._callers

    def of_request(self, headers: Headers, http_version: str) -> Caller | None:
        """Return who sent these headers, or None if they hold no token that is known."""
        if self.is_open:
            # Unless it is told otherwise, nginx adds no header, but it does speak HTTP/1.0.
            if http_version == "1.0" or any(map(_FROM_A_PROXY.fullmatch, headers)):
                raise RefusalError(
                    "forbidden_host",
                    "a service with no token refuses what a proxy forwards, and HTTP/1.0; set "
                    f"{TOKEN_VARIABLE}, or name tokens with `playbookc token`",
                )
            # A web page can point its own name at loopback, but the Host header has that name.
            host = _HOST.fullmatch(headers.get("host", ""))
            if host is None or not is_loopback(host[1] or host[2]):
                message = f"the Host header should be a loopback address, or set {TOKEN_VARIABLE}"
                raise RefusalError("forbidden_host", message)
            return Caller(None)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return self.of_token(given) if scheme.lower() == "bearer" else None

    def of_token(self, token: str) -> Caller | None:
        """Return a token's holder. Digests are compared, so timing reveals nothing of a token."""
        return self._callers.get(_digest(token)) if token.strip() else None

    def proof(self, token: str, cookie: str) -> str:
        """Return what ties a cookie to a token, and is of no use without the cookie."""
        return _proof(_digest(token), cookie)

    def of_proof(self, proof: str, cookie: str) -> Caller | None:
        """Return who signed in with this cookie, if their token is still known."""
        callers = self._callers.items()
        return next((who for digest, who in callers if _proof(digest, cookie) == proof), None)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()


def _proof(digest: bytes, cookie: str) -> str:
    return hmac.new(cookie.encode(), digest, "sha256").hexdigest()
