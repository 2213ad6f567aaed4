"""Reads a response's trailers, which httpx discards, from a copy of the bytes on its connection."""

from typing import Any

from capsift.errors import LimitExceeded
from capsift.framing.half_stream import HalfStream, Segment
from capsift.model import Headers
from capsift.settings import MB

_NEW_STREAM_EVENTS = (".connect_tcp.complete", ".start_tls.complete")


class TrailerReader:
    """Reads the trailers of one request, which must have its own connection.

    Give the method `trace` to httpx as the request's `trace` extension.
    """

    def __init__(self, max_mb: int) -> None:
        self._max_mb = max_mb
        self._sent = bytearray()
        self._received = bytearray()

    def trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(_NEW_STREAM_EVENTS):
            self._copy_traffic_of(details["return_value"])

    def _copy_traffic_of(self, stream: Any) -> None:
        """Copy the traffic of this stream from now on.

        Only the last stream counts: earlier ones carried a proxy's CONNECT, or now carry ciphertext.
        """
        self._sent.clear()
        self._received.clear()
        read = stream.read
        write = stream.write

        def read_and_copy(max_bytes: int, timeout: float | None = None) -> bytes:
            data: bytes = read(max_bytes, timeout)
            self._received += data
            if len(self._received) > self._max_mb * MB:
                raise LimitExceeded(f"The server sent more than {self._max_mb} MB, and its response was dropped.")
            return data

        def write_and_copy(buffer: bytes, timeout: float | None = None) -> None:
            self._sent += buffer
            write(buffer, timeout)

        stream.read = read_and_copy
        stream.write = write_and_copy

    def trailers(self, http_version: str) -> Headers:
        """Return the response's trailers. Its body must have been read to the end."""
        from capsift.packets.http import http1, http2

        streams = (_half_stream(self._sent), _half_stream(self._received))
        framer = http2 if http_version == "HTTP/2" else http1
        for transaction in framer.transactions(streams, client=0):
            if transaction.response:
                return list(transaction.response.trailers)
        return []


def _half_stream(data: bytearray) -> HalfStream:
    return HalfStream([Segment(frame=0, time=0, offset=0, data=bytes(data))], origin=0)
