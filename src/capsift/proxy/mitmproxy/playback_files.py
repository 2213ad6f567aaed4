"""Copies a capture's responses into a folder from which the addon serves them. The addon cannot open captures itself.

index.json   a listing for each exchange: its method, server and path, and the span of its record
data.bin     the records, as JSON, and the bodies that they point to; a span in it is an offset and a size
"""

import hashlib
import re
import time
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any

import msgspec

from capsift import cache, paths, progress
from capsift.content.host_names import is_loopback, site_of
from capsift.errors import InvalidParameter
from capsift.model import REDIRECTS, BodyState, Exchange, Headers, Message, Url
from capsift.proxy.header_syntax import FRAMING_HEADERS, as_header_value, is_header_name
from capsift.proxy.rules import Recording
from capsift.settings import Settings
from capsift.store.endpoint_names import path_template

from . import shared_files

Span = tuple[int, int]

_HTTP_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
_ANY_PORT = 0
_STATUSES = range(200, 1000)
_STATUSES_WITHOUT_CONTENT = (HTTPStatus.SWITCHING_PROTOCOLS, HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED, *REDIRECTS)
# These would stay with a browser after the rule is gone, or send it past the proxy.
_LASTING_HEADERS = ("alt-svc", "strict-transport-security", "nel", "report-to")
# These tell of the client, its cache or its connection, and not of what it asks for. Matching by them would keep a
# client whose state differs from the recorded one at the same response for ever.
_CLIENT_STATE_HEADERS = (
    "accept-encoding",
    "authorization",
    "cache-control",
    "cookie",
    "date",
    "host",
    "origin",
    "pragma",
    "priority",
    "referer",
    "user-agent",
)
_CLIENT_STATE_PREFIXES = ("if-", "proxy-", "sec-")
_CHARSET = re.compile(r"(?P<prefix>charset=[\"']?)(?P<name>[\w.:-]+)", re.IGNORECASE)
_ABANDONED_AFTER_S = 24 * 3600


def save(recording: Recording, exchanges: Iterable[Exchange], settings: Settings) -> Recording:
    """Copy the responses, and return the rule that serves them. Raises InvalidParameter if there are none."""
    folder = paths.private_dir(_parent(settings) / uuid.uuid4().hex)
    try:
        with (folder / "data.bin").open("wb") as stream:
            copy = _Copy(stream)
            for exchange in exchanges:
                progress.checkpoint()
                copy.add(exchange)
        if not copy.listings:
            raise InvalidParameter(f"{recording.capture} holds no HTTP response to serve. See open_capture.")
        (folder / "index.json").write_bytes(msgspec.json.encode(copy.listings))
    except BaseException:
        cache.remove(folder)
        raise
    return msgspec.structs.replace(
        recording,
        folder=folder.name,
        servers=tuple(sorted(copy.servers)),
        sites=tuple(sorted({site_of(host) for host, _ in copy.servers})),
        responses=len(copy.listings),
        without_body=copy.without_body,
    )


def discard(recordings: Iterable[Recording], settings: Settings, *, keep: Collection[Recording]) -> None:
    """Delete the copies of these recordings, and any that a killed call left behind. Those in `keep` stay."""
    named_folders = {recording.folder for recording in recordings}
    kept_folders = {recording.folder for recording in keep}
    for folder in _parent(settings).iterdir():
        if folder.name in kept_folders:
            continue
        with suppress(OSError):
            is_abandoned = time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_S
            if folder.name in named_folders or is_abandoned:
                cache.remove(folder)


def _parent(settings: Settings) -> Path:
    return paths.private_dir(shared_files.home(settings) / "recordings")


class _Copy:
    """Writes exchanges to data.bin, and collects their `listings` for index.json."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._span_by_digest: dict[bytes, Span] = {}
        self.listings: list[dict[str, Any]] = []
        self.servers: set[tuple[str, int]] = set()
        self.without_body = 0

    def add(self, exchange: Exchange) -> None:
        url = exchange.target
        if url.scheme not in _HTTP_SCHEMES or not url.host:
            return
        self.servers.add(_server_of(url))
        is_websocket = exchange.status == HTTPStatus.SWITCHING_PROTOCOLS or bool(exchange.messages)
        has_final_response = exchange.status in _STATUSES and exchange.method != "CONNECT"
        if is_websocket or has_final_response:
            self._add_response(exchange, url, is_websocket)

    def _add_response(self, exchange: Exchange, url: Url, is_websocket: bool) -> None:
        record = self._record(exchange, url, is_websocket)
        if record["lacks_body"]:
            self.without_body += 1
        listing = {
            "method": "GET" if is_websocket else exchange.method,  # over HTTP/2 a WebSocket opens with CONNECT
            "scheme": _HTTP_SCHEMES[url.scheme],
            "host": url.host,
            "port": url.port,
            "path": url.path,
            "template": path_template(url.path),
            "record": self._store(msgspec.json.encode(record)),
        }
        self.listings.append(listing)

    def _record(self, exchange: Exchange, url: Url, is_websocket: bool) -> dict[str, Any]:
        body, content_type = _body_as_sent(exchange.response)
        messages = []
        for message in exchange.messages:
            if message.kind != "close":
                is_from_client = message.side == "request"
                data = self._store(message.data)
                messages.append({"from_client": is_from_client, "is_text": message.kind == "text", "data": data})
        return {
            "index": exchange.index,
            "started": exchange.started,
            "query": url.query,
            "range": exchange.request.header("range"),
            "request_type": exchange.request.content_type,
            "request_headers": _headers_to_match(exchange.request),
            "request_body": self._store(exchange.request.body.data),
            "status": HTTPStatus.SWITCHING_PROTOCOLS if is_websocket else exchange.status,
            "headers": _response_headers(exchange.response, content_type) + _length_header_of_head(exchange),
            "trailers": _sendable(exchange.response.trailers),
            "body": self._store(body),
            "lacks_body": not is_websocket and _lacks_body(exchange),
            "messages": messages,
        }

    def _store(self, data: bytes) -> Span:
        """Write the data, unless the same is there already, and return its span."""
        digest = hashlib.sha256(data).digest()
        if digest not in self._span_by_digest:
            self._span_by_digest[digest] = (self._stream.tell(), len(data))
            self._stream.write(data)
        return self._span_by_digest[digest]


def _server_of(url: Url) -> tuple[str, int]:
    """Return the host and the port on which the URL's responses are served.

    A local host is served only on the recorded port: its others belong to other programs, such as the front end that
    is being worked on. A remote host is served on every port.
    """
    port = url.port if is_loopback(url.host) else _ANY_PORT
    return url.host.removesuffix("."), port


def _headers_to_match(request: Message) -> dict[str, str]:
    """Return the headers that may select a response, by name in lower case. Repeated ones are joined by commas."""
    headers = {}
    for name, _ in _sendable(request.headers):
        key = name.lower()
        if key not in _CLIENT_STATE_HEADERS and not key.startswith(_CLIENT_STATE_PREFIXES):
            headers[key] = as_header_value(", ".join(request.all_headers(key)))
    return headers


def _lacks_body(exchange: Exchange) -> bool:
    """Return whether the response needs a body, and the capture has none or only part of it."""
    if exchange.status in _STATUSES_WITHOUT_CONTENT or exchange.method == "HEAD":
        return False
    response = exchange.response
    if response.body.state is BodyState.CUT:
        return response.mime != "text/event-stream"  # an event stream is of use even without its end
    return response.body.state is BodyState.NOT_CAPTURED


def _body_as_sent(response: Message) -> tuple[bytes, str]:
    """Return the body and a Content-Type that agree on the character set.

    A HAR, for one, stores text as UTF-8 whatever the server declared. Such text is converted back to the declared
    character set. If that fails, the Content-Type is changed to name the stored one.
    """
    body = response.body
    declared = _CHARSET.search(response.content_type)
    if not body.charset or not declared:
        return body.data, response.content_type
    try:
        return body.data.decode(body.charset).encode(declared["name"]), response.content_type
    except (LookupError, ValueError):
        return body.data, _CHARSET.sub(lambda match: match["prefix"] + body.charset, response.content_type)


def _response_headers(response: Message, content_type: str) -> Headers:
    left_out = {*_LASTING_HEADERS, "content-type"}
    is_decompressed = not response.body.undecodable
    if is_decompressed:
        left_out.add("content-encoding")
    headers = [(name, value) for name, value in response.headers if name.lower() not in left_out]
    if content_type:
        headers.append(("Content-Type", content_type))
    return _sendable(headers)


def _length_header_of_head(exchange: Exchange) -> Headers:
    """Return the Content-Length of a response to HEAD, which has no body for the addon to measure.

    The length of a compressed body is left out, since bodies are served decompressed.
    """
    length = exchange.response.header("content-length")
    if exchange.method == "HEAD" and length.isdecimal() and not exchange.response.header("content-encoding"):
        return [("Content-Length", length)]
    return []


def _sendable(headers: Headers) -> Headers:
    """Return the headers in a form that cannot break or split a response, whatever the capture holds."""
    sendable = []
    for name, value in headers:
        if not is_header_name(name) or name.lower() in FRAMING_HEADERS:
            continue
        # Browsers' exports put several cookies into one header, a line for each.
        lines = value.split("\n") if name.lower() == "set-cookie" else [value]
        sendable += [(name, as_header_value(line)) for line in lines]
    return sendable
