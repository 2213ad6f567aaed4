"""Handles TLS connections that the proxy does not decrypt: those of passthrough hosts, and failed handshakes.

No request can be seen in them, so each is recorded as one CONNECT.
"""

import time
from typing import Any

from capsift_active_rules_and_hits import Rule, RuleBook  # type: ignore[import-not-found]
from capsift_url_matching import matches_server  # type: ignore[import-not-found]
from mitmproxy import http  # type: ignore[import-not-found]


def passthrough_rule(book: RuleBook, hello: Any) -> Rule | None:
    """Return the rule that covers a TLS connection, by the tunnel's address or by the name in its ClientHello."""
    address = hello.context.server.address
    if not address:
        return None
    host, port, *_ = address
    names = [name for name in (host, hello.client_hello.sni) if name]
    for rule in book.group("passthrough_hosts"):
        if any(matches_server(rule.fields, name, port) for name in names):
            return rule
    return None


def tunnel_flow(context: Any) -> Any:
    """Return a flow with a CONNECT request for the context's server."""
    host, port, *_ = context.server.address
    now = time.time()
    flow = http.HTTPFlow(context.client, context.server)
    flow.request = http.Request(
        host=host,
        port=port,
        method=b"CONNECT",
        scheme=b"https",
        authority=b"",
        path=b"",
        http_version=b"HTTP/1.1",
        headers=http.Headers(),
        content=b"",
        trailers=None,
        timestamp_start=now,
        timestamp_end=now,
    )
    return flow
