"""Takes one HTTP flow through the proxy. Its bodies are streamed, unless a rule needs one whole.

mitmproxy buffers a body while the message's `stream` is False. It sets that to True itself for a body above the limit
(max_body_mb). We set it to a function, which mitmproxy then calls with each chunk.
"""

import time
from typing import Any, NamedTuple

from capsift_active_rules_and_hits import HitCounts, RuleBook  # type: ignore[import-not-found]
from capsift_flow_annotations import add_change  # type: ignore[import-not-found]
from capsift_flow_editor import FlowEditor  # type: ignore[import-not-found]
from capsift_http2_requests import Http2Requests, decline_http2_upgrade  # type: ignore[import-not-found]
from capsift_local_responses import LocalResponder, Recordings  # type: ignore[import-not-found]
from capsift_spool import Spool  # type: ignore[import-not-found]
from capsift_throttling import ClientConnection, Link  # type: ignore[import-not-found]
from mitmproxy import connection  # type: ignore[import-not-found]

DEAD_END = ("", 0)
"""The upstream proxy of a request that must not leave. The addon refuses every connection to it."""


class Shared(NamedTuple):
    """What all flows share."""

    spool: Spool
    hits: HitCounts
    recordings: Recordings
    link: Link
    http2_requests: Http2Requests


class FlowHandler:
    """One flow on its way through the proxy.

    The public methods follow mitmproxy's hooks. In a stream, the response may begin before the request has ended.
    """

    def __init__(self, flow: Any, book: RuleBook, shared: Shared, client: ClientConnection) -> None:
        self._flow = flow
        self._shared = shared
        self._spool = shared.spool
        self._client = client
        self._responder = LocalResponder(book, flow, shared.hits, shared.recordings)
        self._editor = FlowEditor(book, flow, shared.hits)
        self._real_server: Any = None
        """The server connection that the dead end replaced. None unless the request was held for a rule."""
        self._awaited_bytes: int | None = None
        """How much of a streamed HTTP/1 response with a Content-Length is still to come. None for any other."""
        self._is_finished = False

    @property
    def _is_blocked(self) -> bool:
        """Whether a rule of the block list matches the request."""
        return bool(self._responder.block_rules)

    def on_request_head(self) -> None:
        flow = self._flow
        self._note_throttling()
        flow.request.timestamp_start -= self._shared.link.up.latency_s  # throttling delayed its arrival by this much
        decline_http2_upgrade(flow.request)
        if self._responder.may_answer:
            self._hold_for_rules()
            return
        self._prepare_for_server()
        is_oversized = flow.request.stream
        if is_oversized or not self._editor.needs_whole_body(flow.request):
            flow.request.stream = self._pass_request_chunk

    def _hold_for_rules(self) -> None:
        """Keep the request from its server until it is complete, when a rule may answer it.

        mitmproxy would start sending a body that outgrows the limit, so the request is routed to a dead end meanwhile.
        """
        self._real_server = self._flow.server_conn
        self._flow.server_conn = connection.Server(address=self._real_server.address, via=("http", DEAD_END))

    def _prepare_for_server(self) -> None:
        self._editor.edit_request_head()
        self._shared.http2_requests.on_request_head(self._flow)

    def _pass_request_chunk(self, chunk: bytes) -> list[bytes]:
        self._spool.add_chunk(self._flow, "request", chunk)
        return _unless_empty(chunk)

    async def on_request_end(self) -> None:
        flow = self._flow
        is_held_for_rules = self._real_server is not None
        if is_held_for_rules:
            self._spool.mark_changed(flow)
            is_answered = await self._responder.answer()
            flow.server_conn = self._real_server
            if is_answered:
                return
            self._prepare_for_server()
        has_body = flow.request.raw_content != b""  # true of a streamed body too, which is None here
        if has_body:
            self._editor.edit_body(flow.request)
        self._shared.http2_requests.on_request_end(flow)
        self._spool.write(flow)

    def on_response_head(self) -> None:
        response = self._flow.response
        self._responder.restore_address()  # the request may have been redirected to a recorded WebSocket's player
        self._spool.mark_changed(self._flow)
        if self._is_blocked:  # the block list's response is never edited
            return
        self._editor.edit_response_head()
        is_from_rule = response.raw_content is not None  # a server's body has not arrived yet
        if is_from_rule:
            return
        is_oversized = response.stream
        if is_oversized:
            self._editor.edit_body(response)  # this only comments that the body was too large to rewrite
        if is_oversized or not self._editor.needs_whole_body(response):
            self._stream_response()

    def _stream_response(self) -> None:
        response = self._flow.response
        response.stream = self._pass_response_chunk
        length = response.headers.get("content-length", "")
        if length.isdecimal() and not self._flow.request.is_http2:
            self._awaited_bytes = int(length)

    def _pass_response_chunk(self, chunk: bytes) -> list[bytes]:
        self._spool.add_chunk(self._flow, "response", chunk)
        if self._awaited_bytes is not None:
            self._awaited_bytes -= len(chunk)
            if self._awaited_bytes == 0:
                # This chunk completes the response, and a client that has it must find it complete in the session.
                self._finish_on_delivery()
        return _unless_empty(chunk)

    def on_response_end(self) -> None:
        flow = self._flow
        if flow.websocket is not None:  # the flow goes on, with its messages
            self._spool.write(flow)
            return
        was_buffered = not callable(flow.response.stream)
        if was_buffered and not self._is_blocked and flow.request.method != "HEAD":
            self._editor.edit_body(flow.response)
        self._finish_on_delivery()

    def _finish_on_delivery(self) -> None:
        """Record the flow as finished when its last byte reaches the client, which throttling may delay."""
        if not self._is_finished:
            self._is_finished = True
            self._client.call_on_delivery(self._finish_response)

    def _finish_response(self) -> None:
        self._flow.response.timestamp_end = time.time()
        self.finish()

    def on_error(self) -> None:
        flow = self._flow
        has_client_left = connection.ConnectionState.CAN_READ not in flow.client_conn.state
        if flow.response and has_client_left:
            # That is how a stream usually ends. mitmproxy's own words do not say which side closed the connection.
            flow.error.msg = "Cancelled: the client left during the response"
        self.finish()

    def finish(self) -> None:
        """Record the flow's last state."""
        self._responder.restore_address()
        self._note_throttling()
        self._shared.http2_requests.on_request_end(self._flow)
        self._spool.finish(self._flow)

    def _note_throttling(self) -> None:
        if self._shared.link.preset:
            add_change(self._flow, "throttling", self._shared.link.preset)


def _unless_empty(chunk: bytes) -> list[bytes]:
    """Return the chunks to send on. An empty one is left out, since in HTTP/1 it would end the body."""
    return [chunk] if chunk else []
