"""Plays the server's side of a recorded WebSocket.

mitmproxy relays a WebSocket only to a real connection. So the request is sent to a listener on loopback, which serves
that one request and closes.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError

_LOOPBACK = "127.0.0.1"
_READ_BYTES = 1 << 16
_MAX_WAIT_FOR_REQUEST_S = 30


class SocketPlayback:
    """Sends the server's recorded messages in order. Where the client sent one, it waits for the client's next."""

    def __init__(self, entry: Any, request: Any) -> None:
        """`entry` is the recorded exchange, a `capsift_recording_playback.Entry`. `request` is mitmproxy's live one."""
        self._entry = entry
        self._request = request
        self._address = (request.scheme, request.host, request.port)
        self._unplayed = deque(entry.record["messages"])
        self._socket = WSConnection(ConnectionType.SERVER)

    async def redirect(self) -> None:
        """Start listening, and point the request at the listener."""
        self._listener = await asyncio.start_server(self._serve, _LOOPBACK, 0)
        asyncio.get_running_loop().call_later(_MAX_WAIT_FOR_REQUEST_S, self._listener.close)
        _, port = self._listener.sockets[0].getsockname()
        self._set_address("http", _LOOPBACK, port)

    def restore(self) -> None:
        """Give the request back the address that the client asked for."""
        self._set_address(*self._address)

    def _set_address(self, scheme: str, host: str, port: int) -> None:
        # Through `data`, since the request's own setters would change its Host header too.
        self._request.data.scheme = scheme.encode()
        self._request.data.host = host
        self._request.data.port = port

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ProtocolError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            data = await reader.readuntil(b"\r\n\r\n")
            # The handshake's key is random, so no other program on this machine can ask for the messages.
            if self._request.headers["sec-websocket-key"].encode() in data:
                self._listener.close()
                await self._converse(data, reader, writer)
        writer.close()

    async def _converse(self, data: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data:
            self._socket.receive_data(data)
            for event in self._socket.events():
                for answer in self._answers(event):
                    writer.write(self._socket.send(answer))
            await writer.drain()
            data = await reader.read(_READ_BYTES)

    def _answers(self, event: events.Event) -> list[events.Event]:
        """Return what to send for the client's handshake, ping, close or message."""
        if isinstance(event, events.Request):
            return [events.AcceptConnection(self._subprotocol(event)), *self._next_server_messages()]
        if isinstance(event, events.Ping | events.CloseConnection):
            return [event.response()]
        if isinstance(event, events.Message) and event.message_finished and self._unplayed:
            self._unplayed.popleft()  # the client's recorded message, for which any message will do
            return self._next_server_messages()
        return []

    def _subprotocol(self, request: events.Request) -> str | None:
        for name, value in self._entry.record["headers"]:
            if name.lower() == "sec-websocket-protocol" and value in request.subprotocols:
                return str(value)
        return None

    def _next_server_messages(self) -> list[events.Event]:
        """Take the server's recorded messages, up to the client's next one."""
        messages: list[events.Event] = []
        while self._unplayed and not self._unplayed[0]["from_client"]:
            recorded = self._unplayed.popleft()
            data = self._entry.read(recorded["data"])  # the record holds only the data's offset and size
            if recorded["is_text"]:
                messages.append(events.TextMessage(data.decode(errors="replace")))
            else:
                messages.append(events.BytesMessage(data))
        return messages
