"""Looking at packets and streams."""

from bisect import bisect_left
from typing import Literal

from capsift.errors import InvalidParameter, NotFound
from capsift.masking.masker import Verbatim
from capsift.packets.viewing import following, opaque, searching
from capsift.packets.viewing.frames import FrameVeil, Veils
from capsift.packets.viewing.listing import SUMMARY, Listing, Query
from capsift.packets.viewing.packet import dissect
from capsift.packets.viewing.tree import Packet

from .kit.call import Call
from .kit.definition import Reply, tool
from .kit.packets import open_packet_capture
from .kit.replies import DEFAULT_LIMIT, Page, page, table

_NEIGHBOURS = 5
_MOST_LINES = 2000


@tool("packets")
def list_packets(
    call: Call,
    capture: str,
    filter: str = "",
    fields: list[str] | None = None,
    search: str = "",
    mode: searching.Mode = "string",
    around: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """List packets: summary rows, or any Wireshark fields.

    filter: Display filter
    search: In packet bytes and decrypted streams
    around: A frame and its neighbours
    """
    opened = open_packet_capture(call, capture)
    opened.shows_payload()
    names = [name for given in fields or () for name in given.replace(",", " ").split()]
    query = Query(filter.strip(), names or list(SUMMARY.values()), searching.pattern(call.value(search), mode))
    count = limit or (DEFAULT_LIMIT if around is None else 2 * _NEIGHBOURS + 1)
    takes_all = not (query.display_filter or search)
    if around is not None:
        if offset:
            raise InvalidParameter("around and offset both say where to start. Give one of them.")
        opened.packets.check_frame(around)
    listing = Listing(opened.content, query, (around or offset) + count if takes_all else None)
    if around is not None:
        offset = max(bisect_left(listing.frames, around) - count // 2, 0)
    rows = listing.rows(offset, count, Veils(opened.content, call.masker, opened.secrets))
    total = opened.packets.summary.packets if takes_all else len(listing.frames)
    return {"columns": [Verbatim(name) for name in ("frame", *(names or SUMMARY))], "rows": Page(rows, total, offset)}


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
    opened = open_packet_capture(call, capture)
    dissected = dissect(opened.packets, frame)
    if opaque.is_opaque_frame(opened.packets, frame, dissected.sources) and not dissected.has_extras:
        veil = FrameVeil(call.masker, frame, [])
    else:
        opened.shows_payload()
        veil = Veils(opened.content, call.masker, opened.secrets).of(frame)
    seen = Packet(dissected.pdml, dissected.dump, veil, dissected.renumber)
    wanted = [name for given in layers or () for name in given.lower().replace(",", " ").split()]
    if wanted and not set(wanted) & set(seen.layers):
        raise NotFound(f"Frame {frame} has none of these layers. It has: {', '.join(seen.layers)}.")
    lines = [*(seen.dump() if bytes else ()), *seen.tree(wanted)]
    return {
        "frame": frame,
        "layers": list(map(Verbatim, seen.layers)),
        "lines": page(lines, limit or _MOST_LINES, offset),
    }


@tool("packets")
def follow_stream(
    call: Call,
    capture: str,
    protocol: following.Protocol,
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
    opened = open_packet_capture(call, capture)
    selection = following.Selection(substream, format == "hex", searching.pattern(call.value(search), "string"))
    is_opaque = following.is_opaque(opened.content, protocol, stream)
    connection = following.connection_of(opened.content, protocol, stream, alone=is_opaque)
    if not is_opaque:
        opened.shows_payload()
    rows = following.follow(connection, call.masker, protocol, selection, call.settings.max_body_bytes)
    has_substreams = any(row.substream is not None for row in rows)
    columns = ["frame", "sender", *(["substream"] if has_substreams else []), "bytes", "text"]

    def cells(row: following.Row) -> list[object]:
        return [row.frame, Verbatim(row.sender), *([row.substream] if has_substreams else []), row.size, row.text()]

    return {
        "client": Verbatim(connection.ends[connection.client]),
        "server": Verbatim(connection.ends[1 - connection.client]),
        **table(columns, rows, limit, offset, cells),
    }
