"""Throttles the connections between clients and the proxy.

It works on their bytes, below HTTP and TLS, so it paces streams, WebSockets, mocks and undecrypted tunnels alike.
mitmproxy has no hook for that: `ClientConnection` takes the place of a connection's reader and writer.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from capsift_http2_backpressure import Backlog  # type: ignore[import-not-found]

_SLICE_S = 0.02
"""How long one connection has the link before the next gets its turn."""
_CATCH_UP_S = 0.1
"""A sleep that overran by up to this long is made up for by sending sooner. A longer pause is not."""
_QUEUE_S = 0.5
"""How much data may wait for the link before its sender is slowed. It is longer than any preset's latency."""
_READ_BYTES = 1 << 16
_END = b""
"""Stands in a queue for the end of the stream."""


class Direction:
    """One direction of the link. All connections share its bandwidth."""

    def __init__(self) -> None:
        self.bytes_per_s = 0.0
        """0 while throttling is off."""
        self.latency_s = 0.0
        self._free_at = 0.0
        """When it will have carried all that it has been given, on the monotonic clock."""

    async def carry(self, size: int, ready_at: float) -> None:
        """Wait until the link has carried this many bytes, which have been waiting since `ready_at`."""
        now = time.monotonic()
        # The transfer starts once both the link and the data are ready. That may be slightly in the past.
        start = max(self._free_at, ready_at, now - _CATCH_UP_S)
        self._free_at = start + size / self.bytes_per_s
        await asyncio.sleep(self._free_at - now)


class Link:
    """The simulated network between the clients and the proxy, as control.json describes it."""

    def __init__(self, read_control: Callable[[], dict[str, Any]]) -> None:
        self._read_control = read_control
        self.down = Direction()
        self.up = Direction()
        self.preset = ""
        """Empty while throttling is off."""

    def refresh(self) -> None:
        control = self._read_control()
        down_kbps, up_kbps, round_trip_ms = control.get("link") or (0, 0, 0)
        self.preset = control["preset"] if down_kbps else ""
        for direction, kbps in ((self.down, down_kbps), (self.up, up_kbps)):
            direction.bytes_per_s = kbps * 1000 / 8
            direction.latency_s = round_trip_ms / 2 / 1000


class _Waiting(NamedTuple):
    data: bytes
    ready_at: float
    """When its latency is over."""


class _Queue:
    """The bytes of one connection that wait for one direction of the link."""

    def __init__(self, direction: Direction, deliver: Callable[[bytes], Awaitable[None]]) -> None:
        self._direction = direction
        self._deliver = deliver
        self._waiting: deque[_Waiting] = deque()
        self._progress = asyncio.Event()
        """Set whenever `size` falls."""
        self._task: asyncio.Task[None] | None = None
        self.size = 0
        """How many bytes still wait."""

    @property
    def is_needed(self) -> bool:
        """Whether new data must go through it: the link is throttled, or earlier data still waits."""
        return bool(self._direction.bytes_per_s or self._waiting)

    def put(self, data: bytes) -> None:
        self._waiting.append(_Waiting(data, time.monotonic() + self._direction.latency_s))
        self.size += len(data)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def wait_for_room(self) -> None:
        while self.size > self._capacity():
            self._progress.clear()
            await self._progress.wait()

    def _capacity(self) -> float:
        return max(self._direction.bytes_per_s * _QUEUE_S, _READ_BYTES)

    def discard(self) -> None:
        """Drop all that waits. Nothing may be put afterwards."""
        self.size = 0
        self._progress.set()
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        while self._waiting:
            data, ready_at = self._waiting[0]  # it stays listed until it is sent, so that new data cannot overtake it
            await asyncio.sleep(ready_at - time.monotonic())
            if data == _END:
                await self._deliver(_END)
            sent = 0
            while sent < len(data):
                sent += await self._send_slice(data, sent, ready_at)
            self._waiting.popleft()

    async def _send_slice(self, data: bytes, start: int, ready_at: float) -> int:
        """Deliver as much of `data[start:]` as one turn on the link allows, and return how many bytes that was."""
        size = len(data) - start
        if self._direction.bytes_per_s:
            size = min(size, int(self._direction.bytes_per_s * _SLICE_S))
            await self._direction.carry(size, ready_at)
        self.size -= size
        self._progress.set()
        await self._deliver(data[start : start + size])
        return size


class _Reader:
    """Reads what the client sends, once the link has carried it."""

    def __init__(self, reader: Any, link: Link) -> None:
        self._reader = reader
        self._link = link
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue(maxsize=1)
        self._queue = _Queue(link.up, self._arrived.put)
        self._reading_ahead: asyncio.Task[None] | None = None

    async def read(self, size: int) -> bytes:
        if not self._reading_ahead:
            data: bytes = await self._reader.read(size)
            self._link.refresh()
            if not self._queue.is_needed:
                return data
            # From now on a task reads, so that the latency of each piece starts when the client sent it.
            self._reading_ahead = asyncio.create_task(self._read_ahead(data))
        return await self._arrived.get()

    async def _read_ahead(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                self._queue.put(data)
                await self._queue.wait_for_room()
                data = await self._reader.read(_READ_BYTES)
                self._link.refresh()
        self._queue.put(_END)

    def stop(self) -> None:
        self._queue.discard()
        if self._reading_ahead:
            self._reading_ahead.cancel()


class _Callback(NamedTuple):
    due_at_bytes: int
    """It is called when this many bytes have been delivered in all."""
    call: Callable[[], None]


class _Writer:
    """Writes to the client, once the link has carried the data."""

    def __init__(self, writer: Any, link: Link) -> None:
        self._writer = writer
        self.queue = _Queue(link.down, self._deliver)
        self._delivered = 0
        self._callbacks: deque[_Callback] = deque()
        self._endings: deque[Callable[[], None]] = deque()
        """The calls of `close` and `write_eof` that wait until the data before them is delivered."""
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)

    def write(self, data: bytes) -> None:
        if not self.queue.is_needed:
            self._writer.write(data)
            return
        if data:  # in the queue, empty data would stand for the end of the stream
            self.queue.put(data)

    def write_eof(self) -> None:
        self._end_with(self._writer.write_eof)

    def close(self) -> None:
        self._is_closed = True
        self._end_with(self._writer.close)

    def is_closing(self) -> bool:
        return self._is_closed or self._writer.is_closing()

    def _end_with(self, ending: Callable[[], None]) -> None:
        """Call the real writer's `close` or `write_eof`, once the data that still waits has been delivered."""
        if self.queue.size:
            self._endings.append(ending)
            self.queue.put(_END)
        else:
            ending()

    def call_on_delivery(self, callback: Callable[[], None]) -> None:
        """Call back just before the client gets the last byte that waits now."""
        if self.queue.size:
            self._callbacks.append(_Callback(self._delivered + self.queue.size, callback))
        else:
            callback()

    async def _deliver(self, data: bytes) -> None:
        """Pass what has crossed the link to the real writer, after the callbacks that it makes due."""
        self._delivered += len(data)
        while self._callbacks and self._callbacks[0].due_at_bytes <= self._delivered:
            self._callbacks.popleft().call()
        try:
            if data == _END:
                ending = self._endings.popleft()
                ending()
            else:
                self._writer.write(data)
                await self._writer.drain()
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        """Drop what waits for a client that has gone, so that it takes no bandwidth from the others."""
        self._is_closed = True
        self._writer.close()
        self.queue.discard()
        while self._callbacks:
            self._callbacks.popleft().call()


class _GatedReader:
    """Applies backpressure: it reads only while there is room in each of the buffers that the data will pass."""

    def __init__(self, reader: Any, *buffers: Any) -> None:
        self._reader = reader
        self._buffers = buffers

    async def read(self, size: int) -> bytes:
        for buffer in self._buffers:
            await buffer.wait_for_room()
        data: bytes = await self._reader.read(size)
        return data


class ClientConnection:
    """Puts one client's connection on the link. `handler` is mitmproxy's handler of that connection."""

    def __init__(self, handler: Any, link: Link) -> None:
        self._transports = handler.transports
        self._context: Any = None
        transport = handler.transports[handler.client]
        self._reader = _Reader(transport.reader, link)
        self._writer = _Writer(transport.writer, link)
        transport.reader = _GatedReader(self._reader, self._backlog_of(handler.client))
        transport.writer = self._writer

    def set_context(self, context: Any) -> None:
        """Note mitmproxy's context of the client's innermost protocol so far, which each `Backlog` inspects."""
        self._context = context

    def _backlog_of(self, sender: Any) -> Any:
        return Backlog(sender, lambda: self._context)

    def add_server(self, server: Any) -> None:
        """Read from this server only as fast as the client takes its data."""
        transport = self._transports[server]
        transport.reader = _GatedReader(transport.reader, self._writer.queue, self._backlog_of(server))

    def call_on_delivery(self, callback: Callable[[], None]) -> None:
        """Call back just before the data that mitmproxy is sending reaches the client, or at once if unthrottled."""
        if self._writer.queue.is_needed:
            # mitmproxy writes the data only after the hook that calls this has returned.
            asyncio.get_running_loop().call_soon(self._writer.call_on_delivery, callback)
        else:
            callback()

    def close(self) -> None:
        self._reader.stop()
