"""The replies of capture_packets and list_interfaces."""

from typing import Any

from capsift.packets.tshark.dumpcap import Interface, Recording
from capsift.redaction.reply_types import OwnText, Record

from .paging import table
from .reply_context import ReplyContext

_MAX_LISTED = 100


def capture_packets(context: ReplyContext, recording: Recording, *, ring_buffer: str = "") -> Record:
    if ring_buffer:
        return Record(packets=recording.packets, files=recording.files[-_MAX_LISTED:])
    return Record(packets=recording.packets, path=recording.files[0])


def list_interfaces(context: ReplyContext, interfaces: list[Interface]) -> Record:
    return table(["number", "name", "description"], interfaces, _MAX_LISTED, 0, _interface_row)


def _interface_row(interface: Interface) -> list[Any]:
    # Windows names an interface by a GUID, which would be masked as random text.
    return [interface.number, OwnText(interface.name), OwnText(interface.description)]
