"""The replies of list_packets, get_packet and follow_stream. The library has masked their text already."""

from typing import Any

from capsift.errors import InvalidParameter
from capsift.library.packets import PacketDetails, PacketList
from capsift.packets.views.dialogue_model import Dialogue, DialogueRow
from capsift.redaction.reply_types import OwnText, Record, own_texts

from .paging import page, table
from .reply_context import ReplyContext

_NEIGHBOURS_EACH_WAY = 5
_DEFAULT_LINES = 2000


def list_packets(
    context: ReplyContext, result: PacketList, *, around: int | None = None, limit: int | None = None, offset: int = 0
) -> Record:
    """Present a page of packets. `around` centres the page on a frame."""
    if around is not None:
        if offset:
            raise InvalidParameter("around and offset both say where to start. Give one of them.")
        limit = limit or 2 * _NEIGHBOURS_EACH_WAY + 1
        offset = max(result.position_of(around) - limit // 2, 0)
    return table(["frame", *result.columns], result.rows, limit, offset, lambda row: [row.frame, *row.cells])


def get_packet(context: ReplyContext, result: PacketDetails, *, limit: int | None = None, offset: int = 0) -> Record:
    lines = page(result.hex_dump + result.tree, limit or _DEFAULT_LINES, offset)
    return Record(frame=result.frame, layers=own_texts(result.layers), lines=lines)


def follow_stream(context: ReplyContext, result: Dialogue, *, limit: int | None = None, offset: int = 0) -> Record:
    has_substreams = any(row.substream is not None for row in result.rows)
    columns = ["frame", "sender", "substream", "bytes", "text"]
    if not has_substreams:
        columns.remove("substream")

    def cells(row: DialogueRow) -> list[Any]:
        if has_substreams:
            return [row.frame, OwnText(row.sender), row.substream, row.size, row.text]
        return [row.frame, OwnText(row.sender), row.size, row.text]

    reply = Record(client=str(result.client), server=str(result.server))
    reply.update(table(columns, result.rows, limit, offset, cells))
    return reply
