"""Serves MCP over streamable HTTP, or over the older SSE transport."""

import socket
import sys
from contextlib import suppress
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from capsift.errors import ConfigurationError
from capsift.settings import Settings

from .access import Guard, ListenAddress, bearer_token, header_rules, host_for_url, require_confinement
from .app import running_server
from .client_identity import ClientCookie

# Clients hold event streams open, so a stop cannot wait for them.
_SHUTDOWN_GRACE_S = 2


def serve_http(settings: Settings, endpoint: ListenAddress, *, sse: bool) -> None:
    require_confinement(endpoint, settings)
    token, token_source = bearer_token()
    rules = header_rules(endpoint)
    prefix = f"/{endpoint.mount_path.strip('/')}".rstrip("/")  # such as "/capsift", or empty
    path = f"{prefix}/sse" if sse else f"{prefix}/mcp"
    with running_server(settings) as server, _listen(endpoint) as listener, suppress(KeyboardInterrupt):
        if sse:
            app = _sse_app(server, path, f"{prefix}/messages/", rules)
        else:
            app = server.streamable_http_app(streamable_http_path=path, transport_security=rules)
        _announce(endpoint, listener, path, token_source)
        _run(Guard(ClientCookie(app), token, rules), listener)


def _announce(endpoint: ListenAddress, listener: socket.socket, path: str, token_source: str) -> None:
    bound_port = listener.getsockname()[1]
    url = f"http://{host_for_url(endpoint.host)}:{bound_port}{path}"
    print(f"Serving MCP at {url} with the bearer token in {token_source}", file=sys.stderr)
    if not endpoint.is_loopback:
        print("The token and the replies travel unencrypted: put a TLS proxy in front.", file=sys.stderr)


def _run(app: Guard, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=_SHUTDOWN_GRACE_S
    )
    uvicorn.Server(config).run([listener])


def _listen(endpoint: ListenAddress) -> socket.socket:
    # "localhost" was accepted as loopback, so it must not be left to a resolver, which could map it elsewhere.
    host = "127.0.0.1" if endpoint.host.lower() == "localhost" else endpoint.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, endpoint.port), family=family)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None


def _sse_app(server: Server[Any], events_path: str, messages_path: str, rules: TransportSecuritySettings) -> Starlette:
    transport = SseServerTransport(messages_path, rules)

    # This is a class so that Starlette treats it as a raw ASGI app. From a function it would expect a response, but the
    # transport sends its own.
    class Events:
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            async with transport.connect_sse(scope, receive, send) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

    return Starlette(
        routes=[Route(events_path, Events(), methods=["GET"]), Mount(messages_path, transport.handle_post_message)]
    )
