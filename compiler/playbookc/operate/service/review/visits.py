"""A browser's visit to the review pages: its cookie, who is signed in, and forged forms."""

import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote, urlsplit

from fastapi import Request, Response

from playbook_runtime import InputError
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbookc.operate.service.access import Access, Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.trail import sign_ins
from playbookc.operate.trail.holds import Reviewer
from playbookc.operate.trail.outcomes import checked_name

_COOKIE, _NAME = "playbookc_review", "playbookc_reviewer"
_SIGNED_IN_FOR = timedelta(hours=12)
_FORGED = "this form did not come from these pages, or is too old; reload the page and try again"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself has the rest
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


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

    @property
    def browser(self) -> Reviewer:
        """The reviewer, where no token has a name."""
        return Reviewer(hashlib.sha256(f"browser {self._cookie}".encode()).hexdigest(), self.name)

    def reviewer(self, caller: Caller) -> Reviewer:
        """Return whom cases are held for: a named token, in any browser, or else this browser."""
        if caller.is_named and caller.name is not None:
            return Reviewer(f"token {caller.name}", caller.name)
        return self.browser

    def remember(self, name: str) -> None:
        """Keep the name that was typed for the next form, if it is one."""
        with suppress(InputError):
            self.name = checked_name(name)

    def check_form(self, form: dict[str, str]) -> None:
        """Refuse a form that another site may have made the browser send.

        One from our own pages may still have an old key, if another tab has signed in since.
        """
        headers = self._request.headers
        # The key alone would not do, as a site on another port or subdomain can set our cookie.
        if "sec-fetch-site" in headers:
            site = headers["sec-fetch-site"]
            is_ours = site == "same-origin" or (site == "none" and self.has_key(form))
        elif "origin" in headers:
            is_ours = _host(headers["origin"]) == headers.get("host")
        else:
            is_ours = self.has_key(form)
        if not is_ours:
            raise RefusalError("forbidden", _FORGED)

    def has_key(self, form: dict[str, str]) -> bool:
        """Say whether a form is from a page that was shown under the present cookie."""
        return hmac.compare_digest(form.get("key", "").encode(), self.form_key.encode())

    def is_signed_in(self, store: SqlAudit) -> bool:
        """Say whether the cookie stands for anyone."""
        return self._holder(store) is not None

    def caller(self, store: SqlAudit) -> Caller:
        """Return the reviewer, by header or else by cookie, or refuse."""
        caller: Caller | None = self._request.scope["caller"]
        if caller is None:
            caller = self._holder(store)
            self.has_signed_in = caller is not None
        if caller is None:
            raise RefusalError("unauthorized", "")
        return caller.needs("review")

    def sign_in(self, store: SqlAudit, token: str) -> None:
        """Sign in under a new cookie, as someone else may have planted the old one."""
        if (caller := self._access.of_token(token)) is None:
            raise RefusalError("unauthorized", "that token is not known")
        if caller.needs("review") == self._holder(store):
            return  # in another tab, whose forms a new cookie would make useless
        cookie, until = secrets.token_urlsafe(32), datetime.now(UTC) + _SIGNED_IN_FOR
        sign_ins.sign_in(store, cookie, self._access.proof(token, cookie), until)
        self._cookie = cookie

    def sign_out(self, store: SqlAudit) -> None:
        """End the sign-in, on every replica."""
        if sign_ins.holder_of(store, self._cookie) is not None:
            sign_ins.sign_out(store, self._cookie)
        self._cookie, self.name = secrets.token_urlsafe(32), ""

    def finish(self, response: Response) -> Response:
        """Set the headers of a page, and the cookies that have changed."""
        response.headers.update(_HEADERS)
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

    def _holder(self, store: SqlAudit) -> Caller | None:
        proof = sign_ins.holder_of(store, self._cookie)
        return None if proof is None else self._access.of_proof(proof, self._cookie)


def _host(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc
    except ValueError:
        return None
