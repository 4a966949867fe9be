"""Turns requests away before Streamlit or a photo route sees them."""

import secrets
from collections.abc import Collection
from urllib.parse import parse_qs, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_FORM_BYTES = 4096
_HEADERS = [
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]
_SIGN_IN = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Access token</title>
<form method="post" style="font: 16px/2 system-ui; max-width: 20rem; margin: 25vh auto; display: grid; gap: .5rem">
<label for="token">Access token</label><input id="token" name="token" type="password" autofocus style="font: inherit">
<button style="font: inherit">Open</button><small>{}</small></form>"""


class Guard:
    """`hosts` are the names that a request may use, or None for any. With a `token`, every request needs it."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None, token: str | None, port: int) -> None:
        self._app, self._hosts, self._token = app, hosts, token
        self._cookie = f"cbir_{port}"  # cookies do not tell ports apart
        self._session = secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        connection = HTTPConnection(scope)
        answer = self._app
        if not self._is_addressed_rightly(connection):
            answer = PlainTextResponse("This page answers only at its own address.", 403)
        elif self._is_signed_in(connection):
            pass
        elif scope["path"].startswith("/api/"):
            refusal = {"detail": "Send the access token in the header `Authorization: Bearer TOKEN`."}
            answer = JSONResponse(refusal, 401, {"www-authenticate": "Bearer"})
        else:
            answer = await self._sign_in(Request(scope, receive)) if scope["type"] == "http" else WebSocketClose(1008)
        if answer is not self._app and scope["type"] == "websocket":
            answer = WebSocketClose(1008)
        await answer(scope, receive, send_with_headers)

    def _is_signed_in(self, connection: HTTPConnection) -> bool:
        if not self._token or _same(connection.cookies.get(self._cookie, ""), self._session):
            return True
        scheme, _, offered = connection.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(offered.strip(), self._token)

    def _is_addressed_rightly(self, connection: HTTPConnection) -> bool:
        """A foreign Host is DNS rebinding. A foreign Origin would also make Streamlit look up its public address."""
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        try:
            known = self._hosts is None or urlsplit(f"//{host}").hostname in self._hosts
            return known and (origin is None or urlsplit(origin).netloc == host)
        except ValueError:
            return False

    async def _sign_in(self, request: Request) -> Response:
        offered = request.query_params.get("token")
        if request.method == "POST" and 0 < int(request.headers.get("content-length", 0)) <= _FORM_BYTES:
            offered = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0].strip()
        if offered is None or not _same(offered, self._token or ""):
            hint = "<code>cbir serve</code> printed it at its start." if offered is None else "That token is wrong."
            return HTMLResponse(_SIGN_IN.format(hint), 401)
        response = RedirectResponse(f"./?{request.url.remove_query_params('token').query}", 303)
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="lax")
        return response


def _same(offered: str, expected: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), expected.encode(errors="replace"))
