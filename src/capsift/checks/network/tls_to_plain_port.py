"""TLS Client Hellos that were answered in another protocol, because the port does not speak TLS."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow

_HANDSHAKE_RECORD = b"\x16\x03"
_ALERT_RECORD = b"\x15\x03"
_HTTP_RESPONSE = b"HTTP/"
_DATA_OFFSET_AT = 12
"""The byte of a TCP header whose high four bits are the header's length, in words of four bytes."""

# The first bytes from each end of the connections that look like TLS and have no Server Hello. Wireshark picks its
# dissector by the port, so it is no judge here, and the bytes themselves are read.
_FIRST_SEGMENTS = """
WITH suspects AS (
    FROM connections ANTI JOIN (FROM tls WHERE version NOT NULL OR alert NOT NULL) USING (transport, stream)
    WHERE transport = 'tcp' AND encrypted AND protocol != 'ssh' AND saw_syn AND lost_segments = 0
        AND client_payload > 0 AND server_payload > 0
)
SELECT stream, frame, time, from_client, src_port, dst_port, seq, client, server, server_name
FROM packets JOIN suspects USING (transport, stream) WHERE payload_bytes > 0
QUALIFY row_number() OVER (PARTITION BY stream, from_client ORDER BY frame) = 1 ORDER BY frame
"""


class _Segment(NamedTuple):
    """The first data segment that one end of a connection sent."""

    stream: int
    frame: int
    time: float
    from_client: bool
    src_port: int
    dst_port: int
    seq: int
    client: str
    server: str
    server_name: str | None

    def first_bytes(self, frame_bytes: bytes) -> bytes:
        """Return the start of the payload in the frame's bytes, or nothing if the frame is cut short.

        The TCP header is found by searching for its ports and sequence number, which works on any link layer.
        """
        header_at = frame_bytes.find(struct.pack("!HHI", self.src_port, self.dst_port, self.seq))
        if header_at < 0 or header_at + _DATA_OFFSET_AT >= len(frame_bytes):
            return b""
        header_words = frame_bytes[header_at + _DATA_OFFSET_AT] >> 4
        payload_at = header_at + 4 * header_words
        return frame_bytes[payload_at : payload_at + len(_HTTP_RESPONSE)]


@dataclass(frozen=True, kw_only=True)
class _PlainPort(PairRow):
    port: int
    count: int
    is_http: bool


@check(NETWORK_CHECKS, "tls_to_plain_port", order=89, kinds=["tls_failure"])
def tls_to_plain_ports(packets: NetworkContext) -> Iterator[Finding]:
    for row in _plain_ports(packets):
        client, server = packets.describe_ends(row)
        answered_in = "plain HTTP" if row.is_http else "another protocol"
        summary = (
            f"{client} spoke TLS to {server} on port {row.port} in {counted(row.count, '[connection|connections]')}, "
            f"and was answered in {answered_in}. What answers there does not "
            "speak TLS: check the scheme and the port."
        )
        confidence: Confidence = "confirmed" if row.is_http else "likely"
        display_filter = display_filters.between(row.client, row.server, display_filters.among("tcp.port", [row.port]))
        evidence = frames_as_evidence(row.frames, display_filter, port=row.port, count=row.count)
        yield Finding("tls_failure", "high", confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _plain_ports(packets: NetworkContext) -> Iterator[_PlainPort]:
    """Yield a row for each client and service where a Client Hello was answered with something other than TLS."""
    segments = {segment.frame: segment for segment in packets.select(_Segment, _FIRST_SEGMENTS)}
    if not segments:
        return
    start_by_frame = {frame: segments[frame].first_bytes(data) for frame, data in packets.index.frame_bytes(segments)}
    from_clients = [segment for segment in segments.values() if segment.from_client]
    from_servers = [segment for segment in segments.values() if not segment.from_client]

    hello_by_stream = {}
    for segment in from_clients:
        if start_by_frame[segment.frame].startswith(_HANDSHAKE_RECORD):
            hello_by_stream[segment.stream] = segment
    plain_answers_by_service: defaultdict[tuple[str, str, int], list[_Segment]] = defaultdict(list)
    for segment in from_servers:
        if segment.stream in hello_by_stream and _is_not_tls(start_by_frame[segment.frame]):
            plain_answers_by_service[segment.client, segment.server, segment.src_port].append(segment)
    for (client, server, port), answers in plain_answers_by_service.items():
        first_hello = hello_by_stream[answers[0].stream]
        yield _PlainPort(
            client=client,
            server=server,
            server_name=first_hello.server_name,
            port=port,
            count=len(answers),
            is_http=all(start_by_frame[answer.frame] == _HTTP_RESPONSE for answer in answers),
            frames=[first_hello.frame, *(answer.frame for answer in answers)],
            time=first_hello.time,
        )


def _is_not_tls(start: bytes) -> bool:
    """Return whether these bytes cannot begin a server's first record. Too few bytes prove nothing."""
    type_and_version = start[: len(_HANDSHAKE_RECORD)]
    may_be_tls = _HANDSHAKE_RECORD.startswith(type_and_version) or _ALERT_RECORD.startswith(type_and_version)
    return not may_be_tls
