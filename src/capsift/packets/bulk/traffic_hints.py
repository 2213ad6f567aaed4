"""Collects what ports and first bytes tell of a file's traffic, for planning its shards and tshark's options."""

import numpy as np

from capsift.packets.index.file_layout import FileFacts, Opening
from capsift.packets.index.link_headers import LINK_HEADERS
from capsift.packets.index.tshark_fields import CALL_PORTS

from . import database_signatures
from .flow_hashes import FlowHashes
from .headers import Headers

_NEVER_MEDIA_PORTS = (53, 123, 443)
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
_LONGEST_FIRST_LINE = 2048
_USUAL_PORT = {"http": 80, "tls": 443, "ssh": 22, "http2": None}


def _protocols_by_first_bytes() -> dict[bytes, str]:
    protocols = {b"PRI ": "http2", b"SSH-": "ssh"}
    for start in (b"GET ", b"POST", b"HEAD", b"PUT ", b"HTTP"):
        protocols[start] = "http"
    # A handshake record of TLS 1.0 or 1.2, with the first byte of a length up to about 2 KB.
    for version in (b"\x03\x01", b"\x03\x03"):
        for length_byte in range(9):
            protocols[b"\x16" + version + bytes([length_byte])] = "tls"
    return protocols


_PROTOCOL_BY_FIRST_BYTES = _protocols_by_first_bytes()
_KNOWN_FIRST_BYTES = list(map(int.from_bytes, [*database_signatures.FIRST_BYTES, *_PROTOCOL_BY_FIRST_BYTES]))


class HintCollector:
    """Adds the hints of one batch after another to a file's facts."""

    def __init__(self, facts: FileFacts) -> None:
        self._facts = facts
        self.http_flows: set[int] = set()
        """The hash of each flow in which a payload starts like an HTTP/1 message."""

    def add(self, headers: Headers, hashes: FlowHashes, first_frame: int) -> None:
        """Note the batch's ports, its HTTP flows, its databases, and the protocols that open on an unusual port."""
        self._add_ports(headers, hashes)
        for position in _positions_with_known_start(headers):
            self._add_payload(headers, hashes, position, frame=first_frame + position)

    def _add_payload(self, headers: Headers, hashes: FlowHashes, position: int, frame: int) -> None:
        """Note what the TCP payload at this position of the batch starts like."""
        transport = headers.transport
        payload = headers.frames.bytes_from(position, int(transport.end[position]), _LONGEST_FIRST_LINE)
        source_port = int(transport.source_port[position])
        destination_port = int(transport.destination_port[position])
        protocol = _PROTOCOL_BY_FIRST_BYTES.get(payload[:4])
        if protocol is None:  # the other known starts are those of databases
            self._note_database(payload, source_port, destination_port)
            return
        if protocol == "http":
            self.http_flows.add(int(hashes.flow[position]))
        on_usual_port = _USUAL_PORT[protocol] in (source_port, destination_port)
        if not on_usual_port and _is_opening(protocol, payload):
            self._facts.openings.append(Opening(frame, protocol, destination_port))

    def _add_ports(self, headers: Headers, hashes: FlowHashes) -> None:
        """Note the ports in use, the buckets that may hold VoIP calls or their media, and any unknown link type.

        A bucket is a short hash of a pair of hosts. The frames of one bucket go to the same shard.
        """
        facts = self._facts
        transport = headers.transport
        carries_data = transport.is_udp | (transport.is_tcp & (transport.payload_size > 0))
        low_port = np.minimum(transport.source_port, transport.destination_port)
        is_call = transport.has_port(CALL_PORTS)
        may_be_media = transport.is_udp & ~np.isin(low_port, _NEVER_MEDIA_PORTS)
        facts.ports.update(np.unique(low_port[carries_data]).tolist())
        facts.call_buckets.update(np.unique(hashes.bucket[carries_data & is_call]).tolist())
        facts.media_buckets.update(np.unique(hashes.bucket[may_be_media]).tolist())
        facts.has_other_links |= not np.isin(headers.frames.link_type, list(LINK_HEADERS)).all()

    def _note_database(self, payload: bytes, source_port: int, destination_port: int) -> None:
        database_ports = self._facts.database_ports
        if source_port in database_ports or destination_port in database_ports:
            return
        signature = database_signatures.recognise(payload)
        if signature:
            server_port = source_port if signature.is_from_server else destination_port
            database_ports[server_port] = signature.dissector


def _positions_with_known_start(headers: Headers) -> list[int]:
    """Return the positions of the TCP payloads whose first four bytes suggest a protocol or a database."""
    first_four_bytes = headers.transport.payload_number(0, size=4)
    has_known_start = headers.transport.is_tcp & np.isin(first_four_bytes, _KNOWN_FIRST_BYTES)
    positions: list[int] = np.flatnonzero(has_known_start).tolist()
    return positions


def _is_opening(protocol: str, payload: bytes) -> bool:
    """Return whether the rest of the payload's first line bears out what its first four bytes suggest.

    For TLS and SSH, those bytes are enough.
    """
    if protocol == "http2":
        return payload.startswith(_HTTP2_PREFACE)
    if protocol == "http":
        first_line, _, _ = payload.partition(b"\n")
        return b"HTTP/1." in first_line
    return True
