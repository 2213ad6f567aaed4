"""TLS Client Hellos that were answered in another protocol, because the port does not speak TLS."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_header import tcp_content
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow

_HANDSHAKE_RECORD = b"\x16\x03"
_ALERT_RECORD = b"\x15\x03"
_HTTP_RESPONSE = b"HTTP/"

# The connections with a Server Hello, which settles the `version`, or with an alert.
_TLS_SPEAKERS = "FROM tls WHERE version NOT NULL OR alert NOT NULL"

# The connections that look like TLS, but have no Server Hello and no alert.
_SUSPECTS = """
FROM connections ANTI JOIN tls_speakers USING (transport, stream)
WHERE transport = 'tcp' AND encrypted AND protocol != 'ssh' AND saw_syn AND lost_segments = 0
    AND client_payload > 0 AND server_payload > 0
"""

# The first data segment from each of their ends.
_FIRST_OF_EACH_END = """
SELECT stream, frame, time, from_client, src_port, dst_port, seq, client, server, server_name
FROM packets JOIN suspects USING (transport, stream) WHERE payload_bytes > 0
QUALIFY row_number() OVER (PARTITION BY stream, from_client ORDER BY frame) = 1
ORDER BY frame
"""

_FIRST_SEGMENTS = with_tables(tls_speakers=_TLS_SPEAKERS, suspects=_SUSPECTS, select=_FIRST_OF_EACH_END)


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
    start: bytes = b""
    """The first bytes of its payload, which `_first_segments` fills in. Empty if the frame is cut short."""

    @property
    def is_client_hello(self) -> bool:
        return self.from_client and self.start.startswith(_HANDSHAKE_RECORD)

    @property
    def is_plain_answer(self) -> bool:
        return not self.from_client and _is_not_tls(self.start)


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
            is_http=all(plain.answer.start == _HTTP_RESPONSE for plain in plain_answers),
            frames=[first_hello.frame, *answer_frames],
            time=first_hello.time,
        )


def _plain_answers(packets: NetworkContext) -> Iterator[_PlainAnswer]:
    """Yield the first segments of each connection whose client began with TLS, and whose server did not."""
    segments = list(_first_segments(packets))
    hello_by_stream = {segment.stream: segment for segment in segments if segment.is_client_hello}
    for segment in segments:
        if segment.is_plain_answer and segment.stream in hello_by_stream:
            yield _PlainAnswer(hello_by_stream[segment.stream], segment)


def _first_segments(packets: NetworkContext) -> Iterator[_Segment]:
    """Yield the first segments of the suspect connections, each with its `start`.

    Wireshark picks its dissector by the port, so it is no judge here, and the bytes themselves are read.
    """
    by_frame = {segment.frame: segment for segment in packets.select(_Segment, _FIRST_SEGMENTS)}
    if not by_frame:
        return
    for frame, frame_bytes in packets.index.frame_bytes(by_frame):
        segment = by_frame[frame]
        payload = tcp_content(frame_bytes, segment.src_port, segment.dst_port, segment.seq).payload
        yield segment._replace(start=payload[: len(_HTTP_RESPONSE)])


def _is_not_tls(start: bytes) -> bool:
    """Return whether these bytes cannot begin a server's first record. Too few bytes prove nothing."""
    type_and_version = start[: len(_HANDSHAKE_RECORD)]
    may_be_tls = _HANDSHAKE_RECORD.startswith(type_and_version) or _ALERT_RECORD.startswith(type_and_version)
    return not may_be_tls
