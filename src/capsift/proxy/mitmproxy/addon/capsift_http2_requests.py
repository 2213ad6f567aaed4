"""Fills gaps in mitmproxy's handling of HTTP/2: cleartext connections, and streamed requests to HTTP/1 servers."""

from collections import defaultdict
from typing import Any

_HTTP2 = b"h2"
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"


def is_grpc(request: Any) -> bool:
    """Return whether the request is a call of gRPC or gRPC-Web."""
    content_type: str = request.headers.get("content-type", "")
    return content_type.startswith("application/grpc")


def _needs_http2(request: Any) -> bool:
    """Return whether the request works only over HTTP/2, as gRPC does.

    gRPC-Web does not need HTTP/2: it is made for browsers, which speak only HTTP/1 to a server without TLS.
    """
    return is_grpc(request) and not request.headers["content-type"].startswith("application/grpc-web")


def detect_cleartext_http2(next_layer: Any) -> None:
    """Have mitmproxy speak HTTP/2 in a tunnel that starts with its preface, as if TLS had negotiated that."""
    client = next_layer.context.client
    is_in_tunnel = next_layer.context.server.address is not None
    if is_in_tunnel and next_layer.data_client().startswith(_HTTP2_PREFACE):
        client.alpn = _HTTP2
        client.alpn_offers = [_HTTP2]


def decline_http2_upgrade(request: Any) -> None:
    """Remove a request's offer to switch to HTTP/2, which mitmproxy cannot follow.

    mitmproxy removes the offer itself, but only after the head of a streamed request has been sent.
    """
    if request.headers.get("upgrade") == "h2c":
        for name in ("upgrade", "connection", "http2-settings"):
            request.headers.pop(name, None)


class Http2Requests:
    """Gets HTTP/2 requests through to their servers.

    A cleartext server cannot negotiate HTTP/2, so it is chosen here. And an HTTP/1 server needs a Content-Length or
    chunked encoding, which an HTTP/2 request may lack.
    """

    def __init__(self) -> None:
        self._cleartext_servers: dict[str, set[tuple[str, int]]] = defaultdict(set)
        """The servers that must be spoken to in HTTP/2 without TLS, by the id of their client."""
        self._without_length: dict[str, dict[str, Any]] = defaultdict(dict)
        """The unfinished requests that declare no length, by the ids of their client and their flow."""

    def on_request_head(self, flow: Any) -> None:
        """Note what the request will need of its server's connection. Call this once it has its final address."""
        request = flow.request
        if not request.is_http2:
            return
        # A client that speaks HTTP/2 without TLS knows that its server does.
        server_speaks_http2 = _needs_http2(request) or not flow.client_conn.tls
        if request.scheme == "http" and server_speaks_http2:
            self._cleartext_servers[flow.client_conn.id].add((request.host, request.port))
        if "content-length" not in request.headers:
            self._without_length[flow.client_conn.id][flow.id] = request

    def on_request_end(self, flow: Any) -> None:
        unfinished_requests = self._without_length.get(flow.client_conn.id, {})
        request = unfinished_requests.pop(flow.id, None)
        if request and request.raw_content:  # it was buffered, so its length is known before it is sent
            request.headers["content-length"] = str(len(request.raw_content))

    def before_connecting(self, client: Any, server: Any) -> None:
        if not server.tls and server.address in self._cleartext_servers.get(client.id, ()):
            server.alpn = _HTTP2

    def on_protocol_known(self, client: Any, server: Any) -> None:
        """Mark each body without a length as chunked if its server speaks HTTP/1, so that the server finds its end."""
        if server.alpn == _HTTP2:
            return
        for request in self._without_length.get(client.id, {}).values():
            if (request.host, request.port) == server.address:
                request.headers["transfer-encoding"] = "chunked"

    def forget(self, client: Any) -> None:
        self._cleartext_servers.pop(client.id, None)
        self._without_length.pop(client.id, None)
