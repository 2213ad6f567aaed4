"""Looking at packets and streams."""

from typing import Literal

from capsift.library.packets import StreamProtocol
from capsift.packets.views.search_pattern import Mode
from capsift.redaction.marks import Record
from capsift.replies import packets

from .framework.call import Call
from .framework.definition import tool


@tool("packets")
def list_packets(
    call: Call,
    capture: str,
    filter: str = "",
    fields: list[str] | None = None,
    search: str = "",
    mode: Mode = "string",
    around: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """List packets: summary rows, or any Wireshark fields.

    filter: Display filter
    search: In packet bytes and decrypted streams
    around: A frame and its neighbours
    """
    result = call.open(capture).list_packets(filter, fields, search, mode)
    return packets.list_packets(call, result, around=around, limit=limit, offset=offset)


@tool("packets")
def get_packet(
    call: Call,
    capture: str,
    frame: int,
    layers: list[str] | None = None,
    bytes: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """One packet's dissection tree, with field names.

    layers: e.g. tls, http2
    bytes: Add hex dumps
    """
    result = call.open(capture).get_packet(frame, layers, bytes)
    return packets.get_packet(call, result, limit=limit, offset=offset)


@tool("packets")
def follow_stream(
    call: Call,
    capture: str,
    protocol: StreamProtocol,
    stream: int,
    substream: int | None = None,
    format: Literal["text", "hex"] = "text",
    search: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """A connection's reassembled dialogue. tls and quic are decrypted; http* is decoded too.

    stream: tcp.stream, udp.stream or quic.connection.number
    substream: HTTP/2 or QUIC stream id
    """
    result = call.open(capture).follow_stream(protocol, stream, substream, format, search)
    return packets.follow_stream(call, result, limit=limit, offset=offset)
