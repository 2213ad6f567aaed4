"""Packets and streams as Wireshark shows them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from capsift.errors import InvalidParameter, NotFound
from capsift.extract.credentials.connection_logins import secret_ranges
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly.connections import Transport
from capsift.packets.views.byte_dialogue import byte_rows, layers_for
from capsift.packets.views.dialogue_model import Dialogue
from capsift.packets.views.dissection import dissect
from capsift.packets.views.field_listing import FieldListing, PacketQuery, PacketRow
from capsift.packets.views.http_dialogue import http_rows
from capsift.packets.views.packet_list_cells import SUMMARY_FIELDS, columns_for
from capsift.packets.views.packet_tree import PacketTree
from capsift.packets.views.redaction_factory import CaptureRedaction
from capsift.packets.views.search_pattern import Mode, compile_search
from capsift.redaction.truncated_secrets import Remnants

from .capture_base import CaptureBase
from .lazy_results import LazySequence

StreamProtocol = Literal["tcp", "udp", "tls", "http", "http2", "http3", "quic"]

_TRANSPORTS: dict[StreamProtocol, Transport] = {
    "tcp": "tcp",
    "tls": "tcp",
    "http": "tcp",
    "http2": "tcp",
    "udp": "udp",
    "quic": "quic",
    "http3": "quic",
}


@dataclass(frozen=True)
class PacketList:
    columns: list[str]
    """The names of each row's cells."""
    frames: Sequence[int]
    """The frame of each row."""
    rows: LazySequence[PacketRow]
    _index: PacketIndex = field(repr=False, compare=False)

    def position_of(self, frame: int) -> int:
        """Return the position in `rows` of this frame's row, or else of the next frame's.

        Raises NotFound if there is no such frame.
        """
        self._index.check_frame(frame)
        return bisect_left(self.frames, frame)


@dataclass(frozen=True)
class PacketDetails:
    frame: int
    layers: list[str]
    """All of the frame's protocols, outermost first."""
    tree: list[str]
    """A line for each field, indented by depth, with its filter name in brackets."""
    hex_dump: list[str]
    """The lines of a dump of the frame, and of what was decrypted or reassembled from it. Empty without `bytes`."""


class PacketMethods(CaptureBase):
    def list_packets(
        self, filter: str = "", fields: Sequence[str] | None = None, search: str = "", mode: Mode = "string"
    ) -> PacketList:
        """Return a row for each packet that passes the display filter and, with `search`, in which a match begins.

        The columns are the Wireshark `fields`, or by default those of Wireshark's packet list. Raises InvalidParameter
        for a bad filter, field or search, and UnsupportedFormat if the capture holds no packets.
        """
        resolve = self.workspace.resolve_in_regex if mode == "regex" else self.workspace.resolve
        pattern = compile_search(resolve(search), mode)
        packets = self.source.require_packets()
        chosen_fields = _split_names(fields)
        headings = chosen_fields or list(SUMMARY_FIELDS)
        columns = columns_for(self.settings, chosen_fields or list(SUMMARY_FIELDS.values()))
        query = PacketQuery(filter.strip(), columns, pattern)
        redaction = self._capture_redaction()

        if query.display_filter or query.pattern:
            listing = FieldListing(packets, query)
            frames: Sequence[int] = listing.frames

            def fetch(offset: int, count: int) -> Iterator[PacketRow]:
                return listing.rows(offset, count, redaction)

        else:
            # The frames are known, so tshark need only read as far as the rows asked for.
            frames = range(1, packets.index.summary.packets + 1)

            def fetch(offset: int, count: int) -> Iterator[PacketRow]:
                return FieldListing(packets, query, through=offset + count).rows(offset, count, redaction)

        return PacketList(headings, frames, LazySequence(len(frames), fetch), packets.index)

    def get_packet(self, frame: int, layers: Sequence[str] | None = None, bytes: bool = False) -> PacketDetails:
        """Return one packet's dissection tree, narrowed to these layers if any are named. `bytes` adds hex dumps.

        Raises NotFound if there is no such frame or it has none of the layers, and UnsupportedFormat if the capture
        holds no packets.
        """
        dissection = dissect(self.source.require_packets().index, frame)
        tree = PacketTree(dissection, self._capture_redaction().of_frame(frame))
        wanted = [name.lower() for name in _split_names(layers)]
        if wanted and set(wanted).isdisjoint(tree.layers):
            raise NotFound(f"Frame {frame} has none of these layers. It has: {', '.join(tree.layers)}.")
        hex_dump: list[str] = []
        if bytes:
            hex_dump += tree.hex_dumps()
        return PacketDetails(frame, tree.layers, list(tree.lines(wanted)), hex_dump)

    def follow_stream(
        self,
        protocol: StreamProtocol,
        stream: int,
        substream: int | None = None,
        format: Literal["text", "hex"] = "text",
        search: str = "",
    ) -> Dialogue:
        """Return a connection's reassembled dialogue: as captured (tcp, udp), decrypted (tls, quic) or decoded (http*).

        `stream` is Wireshark's tcp.stream, udp.stream or quic.connection.number, and `substream` an HTTP/2 or QUIC
        stream id. `search` keeps the rows in which a match begins. Raises NotFound if there is no such stream or it
        does not carry the protocol, and UnsupportedFormat if the capture holds no packets.
        """
        if protocol not in _TRANSPORTS:
            raise InvalidParameter(f"protocol is one of {', '.join(_TRANSPORTS)}.")
        is_http = protocol.startswith("http")
        if is_http and format == "hex":
            raise InvalidParameter("Decoded HTTP is text. For its bytes, follow the stream as tcp, tls or quic.")
        pattern = compile_search(self.workspace.resolve(search), "string")
        connection = self.source.require_packets().connection(_TRANSPORTS[protocol], stream)
        if is_http:
            redactor = self.workspace.view_redactor
            rows = http_rows(connection, redactor, substream, pattern, self.settings.max_body_bytes)
        else:
            layers = layers_for(connection, protocol, substream)
            redaction = self._capture_redaction().of_connection(connection)
            rows = byte_rows(redaction, layers, format == "hex", pattern)
        return Dialogue(connection.ends[connection.client], connection.ends[connection.server], list(rows))

    def _capture_redaction(self) -> CaptureRedaction:
        packets = self.source.require_packets()
        return CaptureRedaction(packets, self.workspace.view_redactor, Remnants(self.source.secrets), secret_ranges)


def _split_names(given: Sequence[str] | None) -> list[str]:
    """Split a list of names, in which each item may hold several with commas or spaces. A string is accepted too."""
    if not given:
        return []
    if not isinstance(given, str):
        given = " ".join(given)
    return given.replace(",", " ").split()
