"""The bodies of the API's requests and answers."""

import json
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class StrictJSON(JSONResponse):
    """Bytes of a file's name that are not UTF-8 become question marks, since many parsers refuse their escapes."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class BodyLimit:
    """Refuses by the stated length before anything is read, or else as soon as too much has come."""

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._most = app, most
        self._refusal = f"The request is past the limit of {most // 2**20} MB."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > self._most:
                raise HTTPException(413, self._refusal)
            return message

        if scope["type"] == "http" and int(Headers(scope=scope).get("content-length", 0)) > self._most:
            await StrictJSON({"detail": self._refusal}, 413, {"connection": "close"})(scope, receive, send)
        else:
            await self._app(scope, counted, send)
