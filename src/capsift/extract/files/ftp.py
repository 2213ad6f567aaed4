"""Joins FTP's commands with its data connections, in active and passive mode."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.packets.reassembly.half_stream import HalfStream
from capsift.packets.reassembly.segment_store import SegmentStore

from .transfer import Transfer, transfer

_ANNOUNCEMENT = re.compile(
    rb"(?im)^(?:(?:227|PORT) \D*(?:\d+,){4}(\d{1,3}),(\d{1,3})|229 .*?\|\|\|(\d{1,5})\|"
    rb"|EPRT \|\d\|[^|\r\n]*\|(\d{1,5})\|)"
)
_COMMAND = re.compile(rb"(?im)^(?:(RETR|STOR|STOU|APPE) ?([^\r\n]*)|REST (\d+))")


def _announced_ports(*flows: HalfStream) -> list[tuple[int, int]]:
    """Frame and port."""
    return sorted(
        (flow.piece_at(line.start()).frame, int(line[1]) * 256 + int(line[2]) if line[1] else int(line[3] or line[4]))
        for flow in flows
        for line in _ANNOUNCEMENT.finditer(flow.data)
    )


def transfers(
    control: Connection, client: HalfStream, server: HalfStream, store: SegmentStore
) -> Iterator[tuple[Transfer, bytes, Connection]]:
    ports, hosts = _announced_ports(client, server), {end.address for end in control.ends}
    named: dict[tuple[int, int], tuple[bytes, bool]] = {}
    resumes = False
    for line in _COMMAND.finditer(client.data):
        earlier = bisect_right(ports, client.piece_at(line.start()).frame, key=lambda announced: announced[0])
        if line[1] and earlier:
            # A command that was refused leaves its data connection to the next.
            named[ports[earlier - 1]] = line[2], resumes
        resumes = bool(line[3] and line[3].strip(b"0"))
    for (frame, port), (name, is_resumed) in named.items():
        candidates = store.at_port(port, frame)
        if link := next((c for c in candidates if {end.address for end in c.ends} == hosts), None):
            flow = max(link.half_streams(TLS if TLS in link.layers else WIRE), key=len)
            if flow:
                found = transfer(to_text(name), "ftp", link, flow, [(0, len(flow))])
                wire = link.half_streams(WIRE)
                is_whole = any(side.closed for side in wire) and not any(side.gaps for side in wire)
                found.complete = is_whole and not is_resumed
                yield found, flow.data[:], link
