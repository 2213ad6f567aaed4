"""Creates the redactions of a capture's frames and connections, and shares their work."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.connections import Connection
from capsift.redaction.redactor import Redactor
from capsift.redaction.truncated_secrets import Remnants

from .connection_redaction import ConnectionRedaction, LoginFinder
from .datagram_redaction import DatagramRedaction
from .frame_loader import FrameBytes
from .frame_redaction import FrameRedaction
from .ip_payload_redaction import IpPayloadRedaction


class CaptureRedaction:
    """Gives the redaction of any frame or connection. Many frames share a connection, which is examined once."""

    def __init__(
        self, packets: PacketCapture, redactor: Redactor, remnants: Remnants, find_logins: LoginFinder
    ) -> None:
        """`remnants` finds the parts of secrets that are left at the edges of bytes that were cut."""
        self._packets = packets
        self._redactor = redactor
        self._remnants = remnants
        self._find_logins = find_logins
        self._by_label: dict[str, ConnectionRedaction] = {}
        self._frame_bytes = FrameBytes(packets.index)

    def of_connection(self, connection: Connection) -> ConnectionRedaction:
        if connection.label not in self._by_label:
            self._by_label[connection.label] = ConnectionRedaction(connection, self._redactor, self._find_logins)
        return self._by_label[connection.label]

    @cached_property
    def _datagrams(self) -> DatagramRedaction:
        payloads = IpPayloadRedaction(self._packets, self._redactor, self._remnants, self.of_connection)
        return DatagramRedaction(self._packets, self._frame_bytes, payloads)

    def of_frame(self, frame: int) -> FrameRedaction:
        return next(self.of_frames([frame]))

    def of_frames(self, frames: Sequence[int]) -> Iterator[FrameRedaction]:
        """Yield the redaction of each frame. Their bytes are read together, but each is searched only on demand."""
        if self._redactor.reveal:
            for frame in frames:
                read_bytes = partial(self._frame_bytes.captured, frame, along_with=frames)
                yield FrameRedaction(self._redactor, frame, [], self._remnants, [], read_bytes)
            return
        self._datagrams.load(frames)
        for frame in frames:
            connections = [self.of_connection(connection) for connection in self._packets.payloads.carrying(frame)]
            partial_datagrams = list(self._datagrams.partial_datagrams(frame))
            read_bytes = partial(self._frame_bytes.captured, frame, along_with=frames)
            yield FrameRedaction(self._redactor, frame, connections, self._remnants, partial_datagrams, read_bytes)
