"""Keeps mitmproxy's HTTP/1 from failing on three things that real programs send. No addon hook reaches any of them.

- mitmproxy takes an interim response, such as 103 Early Hints, for the final one. Such responses are dropped.
- mitmproxy stops with an error at trailers. They are dropped too. Clients must be able to do without either.
- mitmproxy refuses a request for a `ws://` URL, which aiohttp sends to a proxy. The scheme is changed to `http://`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import h11
from mitmproxy.proxy.layers.http import _http1  # type: ignore[import-not-found]

# Any 1xx status but 101 Switching Protocols, which is final.
_INTERIM_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (?!101)1\d\d\b")
_WEBSOCKET_TARGET = re.compile(rb"^GET ws://")


def patch_http1() -> None:
    _drop_interim_responses()
    _drop_trailers()
    _accept_websocket_urls()


def _drop_interim_responses() -> None:
    read_headers = _http1.Http1Client.read_headers

    def read_final_headers(client: Any, event: Any) -> Iterator[Any]:
        while _INTERIM_STATUS_LINE.match(bytes(client.buf)):
            dropped_head = client.buf.maybe_extract_lines()
            if not dropped_head:  # it has not arrived in full
                break
        yield from read_headers(client, event)

    _http1.Http1Client.read_headers = read_final_headers


def _drop_trailers() -> None:
    make_body_reader = _http1.make_body_reader
    _http1.make_body_reader = lambda size: _WithoutTrailers(make_body_reader(size))


def _accept_websocket_urls() -> None:
    read_request_head = _http1.http1.read_request_head

    def read_request_with_http_scheme(lines: list[bytes]) -> Any:
        request_line = _WEBSOCKET_TARGET.sub(b"GET http://", lines[0])
        return read_request_head([request_line, *lines[1:]])

    _http1.http1.read_request_head = read_request_with_http_scheme


class _WithoutTrailers:
    """Wraps one of h11's body readers, and empties its EndOfMessage event, which is where h11 puts the trailers."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.read_eof: Callable[[], Any] = reader.read_eof

    def __call__(self, buffer: Any) -> Any:
        event = self._reader(buffer)
        if isinstance(event, h11.EndOfMessage):
            return h11.EndOfMessage()
        return event
