"""Looking at packets and streams."""

from bisect import bisect_left
from typing import Literal

from capsift.errors import InvalidParameter, NotFound
from capsift.extract.credentials.connection_logins import secret_ranges
from capsift.packets.views import opaque, search_pattern, stream_dialogue
from capsift.packets.views.dissection import dissect
from capsift.packets.views.frame_redaction import FrameRedaction, FrameRedactions
from capsift.packets.views.packet_list import SUMMARY, Listing, Query
from capsift.packets.views.tree import Packet
from capsift.redaction.marks import OwnText
from capsift.replies.paging import DEFAULT_LIMIT, Page, page, table

from .framework.call import Call
from .framework.definition import Reply, tool

_NEIGHBOURS = 5
_MOST_LINES = 2000


@tool("packets")
def list_packets(
    call: Call,
    capture: str,
    filter: str = "",
    fields: list[str] | None = None,
    search: str = "",
    mode: search_pattern.Mode = "string",
    around: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """List packets: summary rows, or any Wireshark fields.

    filter: Display filter
    search: In packet bytes and decrypted streams
    around: A frame and its neighbours
    """
    opened = call.open_source(capture)
    names = [name for given in fields or () for name in given.replace(",", " ").split()]
    query = Query(
        filter.strip(), names or list(SUMMARY.values()), search_pattern.pattern(call.workspace.resolve(search), mode)
    )
    count = limit or (DEFAULT_LIMIT if around is None else 2 * _NEIGHBOURS + 1)
    takes_all = not (query.display_filter or search)
    if around is not None:
        if offset:
            raise InvalidParameter("around and offset both say where to start. Give one of them.")
        opened.require_packets().index.check_frame(around)
    listing = Listing(opened.require_packets(), query, (around or offset) + count if takes_all else None)
    if around is not None:
        offset = max(bisect_left(listing.frames, around) - count // 2, 0)
    rows = listing.rows(
        offset, count, FrameRedactions(opened.require_packets(), call.redactor, opened.secrets, secret_ranges)
    )
    total = opened.require_packets().index.summary.packets if takes_all else len(listing.frames)
    return {"columns": [OwnText(name) for name in ("frame", *(names or SUMMARY))], "rows": Page(rows, total, offset)}


@tool("packets")
def get_packet(
    call: Call,
    capture: str,
    frame: int,
    layers: list[str] | None = None,
    bytes: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """One packet's dissection tree, with field names.

    layers: e.g. tls, http2
    bytes: Add hex dumps
    """
    opened = call.open_source(capture)
    dissected = dissect(opened.require_packets().index, frame)
    if opaque.is_opaque_frame(opened.require_packets().index, frame, dissected.sources) and not dissected.has_extras:
        veil = FrameRedaction(call.redactor, frame, [])
    else:
        veil = FrameRedactions(opened.require_packets(), call.redactor, opened.secrets, secret_ranges).of(frame)
    seen = Packet(dissected.pdml, dissected.dump, veil, dissected.renumber)
    wanted = [name for given in layers or () for name in given.lower().replace(",", " ").split()]
    if wanted and not set(wanted) & set(seen.layers):
        raise NotFound(f"Frame {frame} has none of these layers. It has: {', '.join(seen.layers)}.")
    lines = [*(seen.dump() if bytes else ()), *seen.tree(wanted)]
    return {
        "frame": frame,
        "layers": list(map(OwnText, seen.layers)),
        "lines": page(lines, limit or _MOST_LINES, offset),
    }


@tool("packets")
def follow_stream(
    call: Call,
    capture: str,
    protocol: stream_dialogue.Protocol,
    stream: int,
    substream: int | None = None,
    format: Literal["text", "hex"] = "text",
    search: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """A connection's reassembled dialogue. tls and quic are decrypted; http* is decoded too.

    stream: tcp.stream, udp.stream or quic.connection.number
    substream: HTTP/2 or QUIC stream id
    """
    if format == "hex" and protocol.startswith("http"):
        raise InvalidParameter("Decoded HTTP is text. For its bytes, follow the stream as tcp, tls or quic.")
    opened = call.open_source(capture)
    selection = stream_dialogue.Selection(
        substream, format == "hex", search_pattern.pattern(call.workspace.resolve(search), "string")
    )
    is_opaque = stream_dialogue.is_opaque(opened.require_packets(), protocol, stream)
    connection = stream_dialogue.connection_of(opened.require_packets(), protocol, stream, alone=is_opaque)
    rows = stream_dialogue.follow(
        connection, call.redactor, protocol, selection, call.settings.max_body_bytes, secret_ranges
    )
    has_substreams = any(row.substream is not None for row in rows)
    columns = ["frame", "sender", *(["substream"] if has_substreams else []), "bytes", "text"]

    def cells(row: stream_dialogue.Row) -> list[object]:
        return [row.frame, OwnText(row.sender), *([row.substream] if has_substreams else []), row.size, row.text()]

    return {
        "client": OwnText(connection.ends[connection.client]),
        "server": OwnText(connection.ends[1 - connection.client]),
        **table(columns, rows, limit, offset, cells),
    }
