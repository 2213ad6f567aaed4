"""Reading, summarising, querying and editing packet captures."""

from typing import Annotated, Literal

from capsift import replies
from capsift.library import packet_editing, packet_recording
from capsift.library.packet_editing import Operation
from capsift.library.packets import StreamProtocol
from capsift.packets.protocols import PROTOCOLS
from capsift.packets.views.search_pattern import Mode
from capsift.redaction.reply_types import Record

from .framework.call_context import Call
from .framework.definition import tool


@tool("packets", writes=True, shows_traffic=False)
def edit_capture(
    call: Call,
    capture: str,
    operation: Operation,
    output: str,
    filter: str = "",
    frames: str = "",
    others: list[str] | None = None,
    start: str = "",
    end: str = "",
    packets: int = 0,
    seconds: float = 0,
    encapsulation: str = "",
    time_format: str = "",
    overwrite: bool = False,
) -> Record:
    """Write a new pcap from a capture, or (import) from a hex dump.

    frames: e.g. 1-9,15
    others: To merge
    start: trim: ISO time, or seconds in
    seconds: shift by, or split by
    encapsulation: import: ethernet, ip, tcp:SRC,DST
    """
    if operation == "import":  # `capture` is then the path of a hex dump, which cannot be opened as a capture.
        packet_editing.check_edit_arguments(
            operation,
            filter=filter,
            frames=frames,
            others=others,
            start=start,
            end=end,
            packets=packets,
            seconds=seconds,
        )
        result = packet_editing.import_hex_dump(call.workspace, capture, output, encapsulation, time_format, overwrite)
    else:
        result = call.open(capture).edit_capture(
            operation,
            output,
            filter,
            frames,
            others,
            start,
            end,
            packets,
            seconds,
            encapsulation,
            time_format,
            overwrite,
        )
    return replies.edit_capture(call, result)


@tool("packets", writes=True, shows_traffic=False)
def capture_packets(
    call: Call,
    interface: str = "",
    output: str = "",
    seconds: float = 10,
    packets: int = 0,
    capture_filter: str = "",
    ring_buffer: str = "",
    overwrite: bool = False,
) -> Record:
    """Record packets to a file for seconds or up to packets. With no arguments, list interfaces.

    ring_buffer: e.g. filesize:1000,files:5
    """
    if not interface and not output:
        return replies.list_interfaces(call, packet_recording.list_interfaces(call.workspace))
    recording = packet_recording.capture_packets(
        call.workspace, interface, output, seconds, packets, capture_filter, ring_buffer, overwrite
    )
    return replies.capture_packets(call, recording, ring_buffer=ring_buffer)


@tool("packets")
def analyze_protocol(
    call: Call,
    capture: str,
    protocol: Annotated[str, PROTOCOLS],
    view: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Summarise one protocol of a packet capture: who, what, failures and timing.

    view: One of the reply's views, to page
    """
    summary = call.open(capture).analyze_protocol(protocol, view)
    return replies.analyze_protocol(call, summary, limit=limit, offset=offset)


@tool("packets")
def query_sql(call: Call, capture: str, sql: str, limit: int | None = None, offset: int = 0) -> Record:
    """Run one DuckDB SELECT over the masked tables requests (any capture), packets, connections, transactions, dns
    and tls. DESCRIBE gives a table's columns.
    """
    result = call.open(capture).query_sql(sql)
    return replies.query_sql(call, result, limit=limit, offset=offset)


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
    return replies.list_packets(call, result, around=around, limit=limit, offset=offset)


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
    return replies.get_packet(call, result, limit=limit, offset=offset)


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
    return replies.follow_stream(call, result, limit=limit, offset=offset)
