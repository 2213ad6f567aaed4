"""Slows a sender whose data piles up for an HTTP/2 receiver. mitmproxy would keep any amount of it in memory.

An HTTP/1 sender has one stream, so `Backlog` pauses the reading of its connection. An HTTP/2 sender's other streams
must go on, since the receiver may be waiting for one of them. So `patch_http2` uses flow control instead: it withholds
the WINDOW_UPDATE of the one stream until the receiver has caught up.

In mitmproxy, `Http2Server` is the layer that talks to a client, and `Http2Client` the one that talks to a server.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import h2.events
import h2.exceptions
from mitmproxy.proxy import commands, events  # type: ignore[import-not-found]
from mitmproxy.proxy.layers.http import HttpLayer, _http2, _http_h2  # type: ignore[import-not-found]

# A stream is full when more than this waits to be sent to its receiver.
_MAX_FRAMES = 256
_MAX_BYTES = 4 << 20
_WINDOW_BYTES = 6 << 20
"""How much more an HTTP/2 sender may send on a full stream. It is Chrome's window; mitmproxy's own is 2 GB."""
_POLL_S = 0.01

Handler = Callable[[Any, Any], Iterator[Any]]


class Backlog:
    """Tells when to stop reading an HTTP/1 connection, because too much of its data waits for an HTTP/2 receiver."""

    def __init__(self, sender: Any, get_context: Callable[[], Any]) -> None:
        """`get_context` gives mitmproxy's context of the client's innermost protocol, once there is one."""
        self._sender = sender
        self._get_context = get_context

    async def wait_for_room(self) -> None:
        while self._is_full():
            await asyncio.sleep(_POLL_S)

    def _is_full(self) -> bool:
        context = self._get_context()
        if context is None:
            return False
        if self._sender.alpn == b"h2":  # it is slowed by flow control instead
            return False
        http_layer = context.layers[-1]
        streams = getattr(http_layer, "streams", {})  # none if the connection does not carry HTTP
        for stream_id, stream in streams.items():
            sends_on_stream = self._sender is context.client or self._sender is stream.context.server
            if sends_on_stream and _is_stream_full(http_layer, stream_id, self._sender):
                return True
        return False


def _is_stream_full(http_layer: Any, client_stream_id: int, sender: Any) -> bool:
    """Return whether too much of what the sender has sent on a stream still waits for an HTTP/2 receiver."""
    receiving_layer = _receiving_layer(http_layer, client_stream_id, sender)
    if isinstance(receiving_layer, _http2.Http2Server):  # the receiver is the client
        return _is_send_buffer_full(receiving_layer, client_stream_id)
    if isinstance(receiving_layer, _http2.Http2Client):  # the receiver is the server, which has its own stream ids
        if client_stream_id in receiving_layer.stream_queue:  # the server allows no more streams yet
            return len(receiving_layer.stream_queue[client_stream_id]) > _MAX_FRAMES
        server_stream_id = receiving_layer.our_stream_id.get(client_stream_id)
        return _is_send_buffer_full(receiving_layer, server_stream_id)
    return False


def _receiving_layer(http_layer: Any, client_stream_id: int, sender: Any) -> Any:
    """Return mitmproxy's layer that talks to the other end of the stream, or None if that end is not connected."""
    stream = http_layer.streams.get(client_stream_id)
    if stream is None:
        return None
    client = http_layer.context.client
    receiver = stream.context.server if sender is client else client
    if not receiver.connected or receiver not in http_layer.connections:
        return None
    return http_layer.connections[receiver].context.layers[-1]


def _is_send_buffer_full(layer: Any, stream_id: int | None) -> bool:
    frames = layer.h2_conn.stream_buffers.get(stream_id, ())
    return len(frames) > _MAX_FRAMES or sum(len(frame.data) for frame in frames) > _MAX_BYTES


class _CheckWindows(commands.RequestWakeup):  # type: ignore[misc]
    """Asks mitmproxy to call an HTTP/2 layer again, so that it can open the windows that it has kept shut."""


def patch_http2() -> None:
    """Make mitmproxy open a stream's window only while its receiver keeps up. It has no hook for that."""
    original_init = _http_h2.BufferedH2Connection.__init__
    handle_h2_event = _http2.Http2Connection.handle_h2_event

    def init_with_small_windows(connection: Any, *arguments: Any) -> None:
        original_init(connection, *arguments)
        connection.local_settings.initial_window_size = _WINDOW_BYTES
        connection.local_settings.acknowledge()  # else h2 announces the earlier value
        connection.capsift_withheld = {}  # the received bytes that are not acknowledged yet, by stream

    def handle_with_flow_control(layer: Any, event: Any) -> Any:
        is_data = isinstance(event, h2.events.DataReceived) and event.flow_controlled_length
        if is_data and _has_full_receiver(layer, event.stream_id):
            yield from _withhold_window(layer, event)
        return (yield from handle_h2_event(layer, event))

    _http_h2.BufferedH2Connection.__init__ = init_with_small_windows
    _http2.Http2Connection.handle_h2_event = handle_with_flow_control
    for layer_class in (_http2.Http2Client, _http2.Http2Server):
        layer_class._handle_event = _with_window_checks(layer_class._handle_event)


def _has_full_receiver(layer: Any, stream_id: int) -> bool:
    """Return whether the stream that this HTTP/2 layer reads has too much data waiting at its other end."""
    http_layers = [outer for outer in layer.context.layers if isinstance(outer, HttpLayer)]
    client_stream_id = stream_id
    if isinstance(layer, _http2.Http2Client):  # it reads from a server, which has its own stream ids
        client_stream_id = layer.their_stream_id.get(stream_id)
    return _is_stream_full(http_layers[-1], client_stream_id, sender=layer.conn)


def _withhold_window(layer: Any, event: Any) -> Iterator[Any]:
    """Acknowledge the data for the connection, but not for its stream."""
    withheld = layer.h2_conn.capsift_withheld
    if not withheld:  # otherwise a check is scheduled already
        yield _CheckWindows(_POLL_S)
    withheld[event.stream_id] = withheld.get(event.stream_id, 0) + event.flow_controlled_length
    with suppress(h2.exceptions.ProtocolError):  # the connection has ended
        layer.h2_conn.increment_flow_control_window(event.flow_controlled_length)
    event.flow_controlled_length = 0  # so that mitmproxy, which handles the event next, acknowledges nothing


def _with_window_checks(handle_event: Handler) -> Handler:
    """Wrap a layer's event handler, so that it also handles the wake-up that `_CheckWindows` asks for."""

    def handle(layer: Any, event: Any) -> Iterator[Any]:
        if isinstance(event, events.Wakeup) and isinstance(event.command, _CheckWindows):
            yield from _open_windows(layer)
        else:
            yield from handle_event(layer, event)

    return handle


def _open_windows(layer: Any) -> Iterator[Any]:
    """Acknowledge the withheld data of each stream whose receiver has caught up, and check the others again later."""
    withheld = layer.h2_conn.capsift_withheld
    for stream_id in list(withheld):
        if not _has_full_receiver(layer, stream_id):
            with suppress(h2.exceptions.ProtocolError, KeyError):  # the stream has ended
                layer.h2_conn.increment_flow_control_window(withheld.pop(stream_id), stream_id)
    data = layer.h2_conn.data_to_send()
    if data:
        yield commands.SendData(layer.conn, data)
    if withheld:
        yield _CheckWindows(_POLL_S)
