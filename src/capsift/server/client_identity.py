"""Tells the clients of one server apart, so that each has its own `Tail`: the live requests that it has seen.

Over stdio there is one client. Over HTTP, MCP up to 2025 gives each a session id. Later versions have no sessions, so
the server offers a cookie. A client that returns neither is known by its address and the name that it gives itself.
"""

import secrets
from collections import OrderedDict
from typing import Any

from mcp.server.context import ServerRequestContext
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from capsift.sources.live.read_positions import Tail

_COOKIE = "capsift-client"
_MAX_REMEMBERED_CLIENTS = 1000


class ClientTails:
    """The tails of the clients that called most recently."""

    def __init__(self) -> None:
        self._tails: OrderedDict[str, Tail] = OrderedDict()

    def of(self, client: str) -> Tail:
        tail = self._tails.setdefault(client, Tail())
        self._tails.move_to_end(client)
        if len(self._tails) > _MAX_REMEMBERED_CLIENTS:
            self._tails.popitem(last=False)
        return tail


def client_of(context: ServerRequestContext[Any]) -> str:
    """Return a text that is the same for all calls of one client. It grants nothing, and need not be secret."""
    request = context.request
    if not isinstance(request, Request):
        return ""  # stdio, with its one client
    session_id = request.headers.get("mcp-session-id") or request.query_params.get("session_id")  # the latter is SSE's
    if session_id:
        return f"session {session_id}"
    address = request.client.host if request.client else ""
    params = context.session.client_params
    name = params.client_info.name if params else ""
    return f"{address} {request.cookies.get(_COOKIE, '')} {name}"


class ClientCookie:
    """ASGI middleware that offers a cookie to each client that has none."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{_COOKIE}={secrets.token_hex(8)}; HttpOnly; SameSite=Strict"
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        if scope["type"] == "http" and _COOKIE not in Request(scope).cookies:
            await self._app(scope, receive, send_with_cookie)
        else:
            await self._app(scope, receive, send)
