"""TLS Client Hellos that were answered in another protocol, because the port does not speak TLS."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_header import tcp_content
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow

_HANDSHAKE_RECORD = b"\x16\x03"
_ALERT_RECORD = b"\x15\x03"
_HTTP_RESPONSE = b"HTTP/"

# The first data segment from each end of the connections that look like TLS but have no Server Hello and no alert.
# Wireshark picks its dissector by the port, so it is no judge here, and the bytes themselves are read.
_FIRST_SEGMENTS = """
WITH with_server_hello_or_alert AS (
    FROM tls WHERE version NOT NULL OR alert NOT NULL
), suspects AS (
    FROM connections ANTI JOIN with_server_hello_or_alert USING (transport, stream)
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
        """Return the start of the payload in the frame's bytes, or nothing if the frame is cut short."""
        payload = tcp_content(frame_bytes, self.src_port, self.dst_port, self.seq).payload
        return payload[: len(_HTTP_RESPONSE)]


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


class _PlainAnswer(NamedTuple):
    """A Client Hello, and the server's first segment after it, which is not TLS."""

    hello: _Segment
    answer: _Segment
    is_http: bool


def _plain_ports(packets: NetworkContext) -> Iterator[_PlainPort]:
    """Yield a row for each client and service where a Client Hello was answered with something other than TLS."""
    by_service: defaultdict[tuple[str, str, int], list[_PlainAnswer]] = defaultdict(list)
    for plain in _plain_answers(packets):
        by_service[plain.answer.client, plain.answer.server, plain.answer.src_port].append(plain)
    for (client, server, port), plain_answers in by_service.items():
        first_hello = plain_answers[0].hello
        answer_frames = [plain.answer.frame for plain in plain_answers]
        yield _PlainPort(
            client=client,
            server=server,
            server_name=first_hello.server_name,
            port=port,
            count=len(plain_answers),
            is_http=all(plain.is_http for plain in plain_answers),
            frames=[first_hello.frame, *answer_frames],
            time=first_hello.time,
        )


def _plain_answers(packets: NetworkContext) -> Iterator[_PlainAnswer]:
    """Yield one for each connection whose client began with a TLS handshake, and whose server did not."""
    segments = {segment.frame: segment for segment in packets.select(_Segment, _FIRST_SEGMENTS)}
    if not segments:
        return
    first_bytes = {frame: segments[frame].first_bytes(data) for frame, data in packets.index.frame_bytes(segments)}
    hello_by_stream = {}
    for frame, segment in segments.items():
        if segment.from_client and first_bytes[frame].startswith(_HANDSHAKE_RECORD):
            hello_by_stream[segment.stream] = segment
    for frame, segment in segments.items():
        hello = hello_by_stream.get(segment.stream)
        if hello and not segment.from_client and _is_not_tls(first_bytes[frame]):
            yield _PlainAnswer(hello, segment, is_http=first_bytes[frame] == _HTTP_RESPONSE)


def _is_not_tls(start: bytes) -> bool:
    """Return whether these bytes cannot begin a server's first record. Too few bytes prove nothing."""
    type_and_version = start[: len(_HANDSHAKE_RECORD)]
    may_be_tls = _HANDSHAKE_RECORD.startswith(type_and_version) or _ALERT_RECORD.startswith(type_and_version)
    return not may_be_tls
