"""Lets in only the browser that was given the workbench's URL."""

import secrets
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_COOKIE = "playbookc_workbench"
_SIGN_IN = "Open the address that `playbookc workbench` printed when it last started."
_HEADERS = {
    # The widgets compile their templates in the browser. Nothing may be fetched from elsewhere.
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Stands before every route and socket. The token of the URL is kept in a cookie.

    A browser sends a cookie to every port of a host, and another port may be someone else's. So the
    app is under `prefix`, which nobody can guess, and the cookie is only for that path.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._token = secrets.token_urlsafe(32)
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self.prefix = f"/{secrets.token_hex(8)}"
        self.url = f"http://{self._hosts[0]}/?token={self._token}"
        self._once: str | None = None

    def url_for_once(self) -> str:
        """Return a URL to start a browser with. Any user can read that in the list of processes."""
        self._once = secrets.token_urlsafe(32)
        return f"http://{self._hosts[0]}/?token={self._once}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        if answer is not None and scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            await (answer or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """Return a refusal or a sign-in, or None if the request may pass."""
        host = request.headers.get("host")
        # Another name may have been pointed at this machine, and another site may be asking.
        if host not in self._hosts:
            return PlainTextResponse("The workbench answers only at its own address.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The workbench answers only its own pages.", 403)
        if request.scope["path"] == "/" and self._signs_in(request.query_params.get("token")):
            rest = request.url.remove_query_params("token").query  # such as which playbook
            target = f"{self.prefix}/?{rest}".removesuffix("?")
            response = RedirectResponse(target, 303, {"Cache-Control": "no-store"})
            response.set_cookie(_COOKIE, self._token, path=self.prefix, httponly=True)
            return response
        if not _is_same(request.cookies.get(_COOKIE), self._token):
            return PlainTextResponse(_SIGN_IN, 401)
        return None

    def _signs_in(self, given: str | None) -> bool:
        if self._once is not None and _is_same(given, self._once):
            self._once = None
            return True
        return _is_same(given, self._token)


def _is_same(given: str | None, token: str) -> bool:
    return compare_digest((given or "").encode(errors="replace"), token.encode())
