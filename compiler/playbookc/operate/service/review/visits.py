"""A browser's visit to the review pages: its cookie, who is signed in, and forged forms."""

import hashlib
import hmac
import re
import secrets
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote, urlsplit

from fastapi import Request, Response

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbookc.operate.service.access import Access, Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.trail import sign_ins

_COOKIE, _NAME = "playbookc_review", "playbookc_reviewer"
_SIGNED_IN_FOR = timedelta(hours=12)
_FORGED = "this form did not come from these pages, or is too old; reload the page and try again"


class Visit:
    """The cookie is random and says nothing. The audit store knows whom it stands for."""

    def __init__(self, request: Request, access: Access) -> None:
        self._request, self._access = request, access
        self._given = request.cookies.get(_COOKIE, "")
        is_ours = re.fullmatch(r"[A-Za-z0-9_-]{43}", self._given)
        self._cookie = self._given if is_ours else secrets.token_urlsafe(32)
        # For a token with no name of its own: what the reviewer last typed.
        self.name = self._given_name = unquote(request.cookies.get(_NAME, ""))
        self.has_signed_in = False

    @property
    def form_key(self) -> str:
        """What each form must send back. Another site can read neither it nor the cookie."""
        return hashlib.sha256(f"form {self._cookie}".encode()).hexdigest()

    def check_form(self, form: dict[str, str]) -> None:
        """Refuse a form that another site may have made the browser send."""
        headers = self._request.headers
        # The key alone would not do, as a site on another port or subdomain can set our cookie.
        if "sec-fetch-site" in headers:
            is_ours = headers["sec-fetch-site"] in ("same-origin", "none")
        else:
            is_ours = "origin" not in headers or _host(headers["origin"]) == headers.get("host")
        if not (
            is_ours and hmac.compare_digest(form.get("key", "").encode(), self.form_key.encode())
        ):
            raise RefusalError("forbidden", _FORGED)

    def caller(self, store: SqlAudit) -> Caller:
        """Return the reviewer, by header or else by cookie, or refuse."""
        caller: Caller | None = self._request.scope["caller"]
        if caller is None and self._cookie == self._given:
            proof = sign_ins.holder_of(store, self._cookie)
            caller = None if proof is None else self._access.of_proof(proof, self._cookie)
            self.has_signed_in = caller is not None
        if caller is None:
            raise RefusalError("unauthorized", "")
        return caller.needs("review")

    def sign_in(self, store: SqlAudit, token: str) -> None:
        """Sign in under a new cookie, as someone else may have planted the old one."""
        if (caller := self._access.of_token(token)) is None:
            raise RefusalError("unauthorized", "that token is not known")
        caller.needs("review")
        cookie, until = secrets.token_urlsafe(32), datetime.now(UTC) + _SIGNED_IN_FOR
        sign_ins.sign_in(store, cookie, self._access.proof(token, cookie), until)
        self._cookie = cookie

    def sign_out(self, store: SqlAudit) -> None:
        """End the sign-in, on every replica."""
        if sign_ins.holder_of(store, self._cookie) is not None:
            sign_ins.sign_out(store, self._cookie)
        self._cookie, self.name = secrets.token_urlsafe(32), ""

    def finish(self, response: Response) -> Response:
        """Set the cookies that have changed."""
        headers = self._request.headers
        is_https = headers.get("x-forwarded-proto", headers.get("origin", "")).startswith("https")
        for name, old, new in [
            (_COOKIE, self._given, self._cookie), (_NAME, self._given_name, self.name),
        ]:  # fmt: skip
            if new != old:
                response.set_cookie(
                    name, quote(new, safe=""), path="/review", secure=is_https, httponly=True,
                    samesite="lax",
                )  # fmt: skip
        return response


def _host(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc
    except ValueError:
        return None
