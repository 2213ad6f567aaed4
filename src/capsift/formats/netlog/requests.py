"""Follows the requests of a NetLog, and starts an `Attempt` each time that one is fetched."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from capsift.content.json_content import as_object
from capsift.formats.http_rules import is_interim
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import http_version, number, status_code, text
from capsift.model import BROWSERS_OWN_REQUEST, SIDES, Exchange, Side

from .browser_cache import BrowserCache
from .connections import Connections
from .events import BEGIN, END, Event, EventLog, whole_number
from .headers_and_urls import header_lines, logged_text, logged_url, message_of
from .request_attempt import ABORTED, Attempt
from .tapped_connection import Connection, Tap

_VERSIONS_BY_EVENT = {
    "HTTP_TRANSACTION_SEND_REQUEST_HEADERS": "HTTP/1.1",
    "HTTP_TRANSACTION_HTTP2_SEND_REQUEST_HEADERS": "HTTP/2",
    "HTTP_TRANSACTION_QUIC_SEND_REQUEST_HEADERS": "HTTP/3",
}
_ONLY_REQUEST: tuple[Side, ...] = ("request",)
_STATUS_LINE = re.compile(r"(?P<version>HTTP/\S+) +(?P<status>\d{3}) *(?P<reason>.*)")
# The first hands a socket over to a WebSocket. The second answers a look into the cache, after which Chrome fetches.
_NOT_FAILURES = ("net::ERR_WS_UPGRADE", "net::ERR_CACHE_MISS")


@dataclass
class _Request:
    attempt: Attempt
    """The latest one."""
    stream_job: int = 0
    """The id of the stream job that found the request a connection, or 0 if the log does not say."""
    is_in_browser: bool = False
    """Whether it came through a browser's loader. An app that only embeds the network stack has none."""


class Requests:
    """All the requests of a log. Each event is to be given to its entry in `handlers`.

    A *source* is the id of what an event belongs to. A *tap* collects an attempt's bytes from its socket. Chrome
    has two kinds of job: a plain *job* fetches one URL, and a *stream job* finds the connection for that.
    """

    def __init__(self, log: EventLog, connections: Connections, context: ReadContext) -> None:
        self.new_attempts: list[Attempt] = []
        """The attempts that the caller has not taken yet, in the order in which they started."""
        self.has_raw_bytes = False
        """Whether a response body's bytes have been seen, whatever `EventLog.has_raw_bytes` says."""
        self._log = log
        self._connections = connections
        self._context = context
        self._by_source: dict[int, _Request] = {}
        """Each running request, under its own source and also under that of its stream job."""
        self._without_stream_job: dict[tuple[str, ...], _Request] = {}
        """HTTP/2 requests that no stream job links to their stream, by their headers."""
        self._page_heads: dict[int, Event] = {}
        """The event with the headers that the page gave, for each request that has not begun yet."""
        self._cache = BrowserCache()
        self._steps: dict[str, Callable[[_Request, Event], None]] = {
            "HTTP_STREAM_REQUEST_BOUND_TO_JOB": self._bound_to_stream_job,
            "UPLOAD_DATA_STREAM_INIT": self._upload,
            "HTTP_TRANSACTION_SEND_REQUEST": self._sending,
            **dict.fromkeys(_VERSIONS_BY_EVENT, self._request_headers),
            "HTTP_TRANSACTION_RESTART_AFTER_ERROR": self._restart,
            "HTTP_TRANSACTION_READ_RESPONSE_HEADERS": self._response_headers,
            "URL_REQUEST_FAKE_RESPONSE_HEADERS_CREATED": self._response_headers,
            "HTTP_CACHE_READ_INFO": self._cache_read,
            "URL_REQUEST_REDIRECTED": self._redirected,
            "URL_REQUEST_JOB_FILTERED_BYTES_READ": self._body_bytes,
            "FAILED": self._note_error,
            "CANCELLED": self._note_error,
        }
        """The handlers of events within a request. `_step` looks the request up, and drops the event if it has none."""
        self.handlers: dict[str, Callable[[Event], None]] = {
            "CORS_REQUEST": self._page_head,
            "REQUEST_ALIVE": self._alive,
            "URL_REQUEST_START_JOB": self._job,
            "HTTP2_SESSION_SEND_HEADERS": self._http2_stream,
            **dict.fromkeys(self._steps, self._step),
        }

    def _step(self, event: Event) -> None:
        request = self._by_source.get(event.source)
        if request:
            self._steps[event.name](request, event)

    def _start_attempt(self, method: str, url: str, time: float) -> Attempt:
        attempt = Attempt(Exchange(method, url), time)
        self.new_attempts.append(attempt)
        return attempt

    def _page_head(self, event: Event) -> None:
        """Keep the headers that the page gave. They are all that the log has of a request that is never sent."""
        if event.phase == BEGIN:
            self._page_heads[event.source] = event
        else:
            self._page_heads.pop(event.source, None)

    def _alive(self, event: Event) -> None:
        if event.phase == BEGIN and "url" in event.params:
            self._begin_request(event)
        elif event.phase == END and event.source in self._by_source:
            request = self._by_source.pop(event.source)
            self._by_source.pop(request.stream_job, None)
            self._note_error(request, event)
            self._end(request.attempt, event.time)

    def _begin_request(self, event: Event) -> None:
        attempt = self._start_attempt(text(event.params.get("method")), logged_url(event.params["url"]), event.time)
        # Only a request that was under way when logging began is described with its state.
        if "load_state" in event.params:
            attempt.predates_log = True
            attempt.has_job = True
            attempt.exchange.parse_error = "the request began before the log did"
        self._by_source[event.source] = _Request(attempt, is_in_browser=event.source in self._page_heads)
        self._add_page_head(attempt.exchange, event.source)

    def _add_page_head(self, exchange: Exchange, source: int) -> None:
        event = self._page_heads.pop(source, None)
        if not event:
            return
        head = as_object(event.params.get("request_headers")) or event.params
        exchange.request = message_of(header_lines(head.get("headers")), self._context)
        exchange.method = text(head.get("method")) or logged_text(head.get("line")).partition(" ")[0]

    def _job(self, event: Event) -> None:
        """Follow a job. A request has one for its first URL, and another for each redirect."""
        if event.phase == BEGIN:
            self._begin_job(event)
            return
        if event.source in self._by_source:
            self._note_error(self._by_source[event.source], event)

    def _begin_job(self, event: Event) -> None:
        """Give the job an attempt: the request's current one if that has no job yet, and otherwise a new one."""
        method = text(event.params["method"])
        url = logged_url(event.params["url"])
        request = self._by_source.get(event.source)
        if not request:
            request = _Request(self._start_attempt(method, url, event.time))
            self._by_source[event.source] = request
        if request.attempt.has_job:
            self._supersede(request, method, url, event.time)
        attempt = request.attempt
        attempt.exchange.method = method
        attempt.exchange.url = url
        attempt.has_job = True
        attempt.has_upload = "upload_id" in event.params
        has_no_page = event.params.get("initiator") == "not an origin" and event.params.get("request_type") == "other"
        if has_no_page and request.is_in_browser:
            attempt.exchange.comment = BROWSERS_OWN_REQUEST

    def _supersede(self, request: _Request, method: str, url: str, time: float) -> None:
        """End the request's current attempt, and start its next."""
        request.attempt.was_superseded = True
        self._end(request.attempt, time)
        request.attempt = self._start_attempt(method, url, time)
        request.attempt.has_job = True

    def _end(self, attempt: Attempt, time: float) -> None:
        attempt.ended = time
        if attempt.was_read_from_cache:
            self._cache.complete(attempt)

    def _bound_to_stream_job(self, request: _Request, event: Event) -> None:
        self._by_source.pop(request.stream_job, None)
        request.stream_job = event.dependency
        self._by_source[request.stream_job] = request

    def _upload(self, request: _Request, event: Event) -> None:
        if event.phase == END and not event.params.get("is_chunked"):
            request.attempt.upload_size = number(event.params.get("total_size"))

    def _sending(self, request: _Request, event: Event) -> None:
        if event.phase == END:
            request.attempt.sent = event.time
            return
        if request.attempt.exchange.status:  # it has been answered and is sent again, as with a password
            self._repeat_attempt(request, event.time)
        request.attempt.sending = event.time

    def _repeat_attempt(self, request: _Request, time: float) -> None:
        earlier = request.attempt
        self._supersede(request, earlier.exchange.method, earlier.exchange.url, time)
        request.attempt.has_upload = earlier.has_upload
        request.attempt.upload_size = earlier.upload_size
        if request.stream_job:
            request.attempt.connection = earlier.connection

    def _request_headers(self, request: _Request, event: Event) -> None:
        """Keep the headers that were sent, and tap the socket that sends them.

        If the log does not say which socket or HTTP/2 stream the request uses, it is the one that later sends the same
        headers.
        """
        attempt = request.attempt
        exchange = attempt.exchange
        exchange.http_version = _VERSIONS_BY_EVENT[event.name]
        lines = header_lines(event.params.get("headers"))
        exchange.request = message_of(lines, self._context)
        attempt.sending = attempt.sending or event.time
        attempt.connection = self._connections.take_given_to(event.source, request.stream_job) or attempt.connection
        if exchange.http_version == "HTTP/1.1":
            self._tap_http1_socket(attempt, event, lines)
        if exchange.http_version == "HTTP/2" and not request.stream_job:
            self._without_stream_job[tuple(lines)] = request

    def _tap_http1_socket(self, attempt: Attempt, event: Event, lines: list[str]) -> None:
        """Tap the attempt's socket: now if it is known, or else once a socket is seen to send these header lines."""
        if attempt.connection:
            self._tap_socket(attempt, attempt.connection)
            return
        if self._log.has_raw_bytes:
            head = logged_text(event.params.get("line")) + "\r\n".join(lines)
            self._connections.expect(head.encode(), partial(self._tap_socket, attempt))

    def _tap_socket(self, attempt: Attempt, connection: Connection) -> None:
        attempt.connection = connection
        connection.tap = self._start_tap(attempt)

    def _http2_stream(self, event: Event) -> None:
        with_same_headers = self._without_stream_job.pop(tuple(header_lines(event.params.get("headers"))), None)
        request = self._by_source.get(event.dependency) or with_same_headers
        if request:
            tap = self._start_tap(request.attempt)
            stream_id = whole_number(event.params["stream_id"])
            request.attempt.connection = self._connections.open_stream(event.source, stream_id, tap)

    def _start_tap(self, attempt: Attempt) -> Tap | None:
        """Start to collect the attempt's bytes, if it has any that only its socket shows."""
        if attempt.has_upload or attempt.is_websocket:
            sides = SIDES if attempt.is_websocket else _ONLY_REQUEST
            room = self._context.settings.max_body_bytes + 1  # the extra byte shows that a body is too large
            attempt.tap = Tap(attempt.exchange.target.secure, sides, room)
        return attempt.tap

    def _restart(self, request: _Request, event: Event) -> None:
        request.attempt.exchange.comment = f"sent again after {self._log.error_name(event.params['net_error'])}"

    def _response_headers(self, request: _Request, event: Event) -> None:
        first_line, *lines = header_lines(event.params["headers"])
        status_line = _STATUS_LINE.match(first_line)
        if not status_line:
            raise ValueError("not a status line")
        status = status_code(status_line["status"])
        if is_interim(status):
            return
        exchange = request.attempt.exchange
        exchange.status = status
        exchange.reason = status_line["reason"]
        exchange.response = message_of(lines, self._context)
        request.attempt.first_byte = event.time
        # Only over HTTP/1 is this the server's own status line. For later versions, Chrome makes one up.
        if exchange.http_version == "HTTP/1.1":
            exchange.http_version = http_version(status_line["version"])
        if event.name == "URL_REQUEST_FAKE_RESPONSE_HEADERS_CREATED":
            exchange.comment = "answered by the browser itself"
        else:
            self._cache.remember_if_cacheable(exchange)

    def _cache_read(self, request: _Request, event: Event) -> None:
        request.attempt.was_read_from_cache = True

    def _redirected(self, request: _Request, event: Event) -> None:
        response = request.attempt.exchange.response
        if not response.headers:
            response.headers = [("Location", logged_url(event.params.get("location")))]

    def _body_bytes(self, request: _Request, event: Event) -> None:
        attempt = request.attempt
        data = event.data()
        if data is None:
            attempt.has_unlogged_bytes = True
        elif data and len(attempt.body) <= self._context.settings.max_body_bytes:
            attempt.body += data
            self.has_raw_bytes = True

    def _note_error(self, request: _Request, event: Event) -> None:
        """Record the event's error or cancellation, unless the attempt already has an error or is an open WebSocket."""
        exchange = request.attempt.exchange
        code = whole_number(event.params.get("net_error", 0))
        if exchange.error or request.attempt.is_open_websocket:
            return
        has_error_code = code < 0
        if not has_error_code:
            if event.name == "CANCELLED":
                exchange.error = ABORTED
            return
        error = self._log.error_name(code)
        if error in _NOT_FAILURES:
            exchange.comment = f"not sent: {error}"
        else:
            exchange.error = error
