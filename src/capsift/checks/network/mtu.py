"""Finds packets that were too large for the path's MTU, whether reported by ICMP or silently dropped (a black hole)."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Evidence, Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import times

from . import display_filters
from .black_holes_table import LARGE_SEGMENT_BYTES, create_black_holes
from .context import NetworkContext, PairRow
from .icmp_errors import IS_TOO_BIG

# A single "too big" message is normal path MTU discovery. This many, over this long, show that it is not working.
_PERSISTENT_MESSAGES = 3
_PERSISTENT_S = 1
_TOO_BIG_FILTER = "((icmp.type == 3 && icmp.code == 4) || icmpv6.type == 2)"

# The black holes in each direction between two hosts. Those seen at the sender (`tries > 0`) and at the receiver stay
# apart, since they measure different things.
_BLACK_HOLES_BY_PAIR = """
SELECT client, server, from_client,
    mode(server_name) AS server_name,
    min(bytes) FILTER (black_holes.tries > 0) AS segment_bytes,
    min(bytes) FILTER (black_holes.tries = 0) AS missing_bytes,
    sum(tries)::BIGINT AS tries,
    bool_and(shrank) AS shrank,
    lowest_distinct(stream) AS streams,
    flatten(list(frames)) AS frames,
    min(time) AS time
FROM black_holes GROUP BY client, server, from_client, black_holes.tries > 0 ORDER BY time
"""

# The ICMP reports of oversized packets, for each sender and destination of such packets.
_TOO_BIG = f"""
SELECT quoted_src AS client, quoted_dst AS server,
    mode(src) AS router,
    min(icmp_mtu) AS mtu,
    count(*) AS messages,
    max(time) - min(time) AS span_s,
    earliest(frame) AS frames,
    min(time) AS time
FROM packets WHERE quoted_src NOT NULL AND {IS_TOO_BIG}
GROUP BY quoted_src, quoted_dst ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _BlackHole(PairRow):
    from_client: bool
    segment_bytes: int | None
    """The size of the segment that the sender kept resending. None if seen at the receiver."""
    missing_bytes: int | None
    """How many bytes never reached the receiver. None if seen at the sender."""
    tries: int
    """How often the segment was sent again. Zero if the capture is from the receiver's side of the hole."""
    shrank: bool
    """The sender went on with smaller segments."""
    streams: list[int]

    @property
    def is_seen_at_sender(self) -> bool:
        return self.tries > 0


@dataclass(frozen=True, kw_only=True)
class _TooBig(PairRow):
    """ICMP reports that packets from `client` to `server` exceeded the path's MTU."""

    router: str
    mtu: int | None
    messages: int
    span_s: float


@check(NETWORK_CHECKS, "mtu", order=10, kinds=["mtu"])
def mtu_problems(packets: NetworkContext) -> Iterator[Finding]:
    create_black_holes(packets)
    reports = {(row.client, row.server): row for row in packets.select(_TooBig, _TOO_BIG)}
    directions_with_black_hole = set()
    for row in packets.select(_BlackHole, _BLACK_HOLES_BY_PAIR):
        direction = (row.client, row.server) if row.from_client else (row.server, row.client)
        directions_with_black_hole.add(direction)
        yield _black_hole_finding(packets, row, reports.get(direction))
    # A report that explains a black hole is no finding of its own.
    for direction, report in reports.items():
        if direction not in directions_with_black_hole:
            yield _too_big_finding(packets, report)


def _black_hole_finding(packets: NetworkContext, row: _BlackHole, report: _TooBig | None) -> Finding:
    summary = f"{_describe_black_hole(packets, row)} {_describe_cause(report)}"
    severity: Severity = "medium" if row.shrank else "high"
    confidence: Confidence = "confirmed" if report else "likely"
    evidence = _black_hole_evidence(row, report.mtu if report else None)
    return Finding("mtu", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _describe_black_hole(packets: NetworkContext, row: _BlackHole) -> str:
    sender, receiver = packets.describe_direction(row, row.from_client)
    if not row.is_seen_at_sender:
        return f"{row.missing_bytes} bytes from {sender} never reached {receiver}, although its small packets did."
    contrast = "and then smaller ones did" if row.shrank else "although the handshake did"
    return (
        f"Segments of {row.segment_bytes} bytes from {sender} did not reach {receiver} in {row.tries} more tries, "
        f"{contrast}."
    )


def _describe_cause(report: _TooBig | None) -> str:
    if report:
        return f"{report.router} reported an MTU of {report.mtu or 'unstated size'}, which the sender did not heed."
    return "No ICMP message says why, which points to an MTU black hole. Clamp the MSS, or let ICMP through."


def _black_hole_evidence(row: _BlackHole, mtu: int | None) -> Evidence:
    if row.is_seen_at_sender:
        display_filter = display_filters.between(row.client, row.server, f"tcp.len >= {LARGE_SEGMENT_BYTES}")
        return frames_as_evidence(
            row.frames, display_filter, segment_bytes=row.segment_bytes, mtu=mtu, streams=row.streams
        )
    display_filter = display_filters.between(row.client, row.server, "tcp")
    return frames_as_evidence(row.frames, display_filter, missing_bytes=row.missing_bytes, mtu=mtu, streams=row.streams)


def _too_big_finding(packets: NetworkContext, row: _TooBig) -> Finding:
    sender, receiver = packets.describe_ends(row)
    summary = (
        f"Packets from {sender} to {receiver} were too large for the path: {row.router} reported an MTU of "
        f"{row.mtu or 'unstated size'}, {times(row.messages)}."
    )
    persists = row.messages >= _PERSISTENT_MESSAGES and row.span_s >= _PERSISTENT_S
    severity: Severity = "medium" if persists else "low"
    display_filter = display_filters.between(row.client, row.server, _TOO_BIG_FILTER)
    evidence = frames_as_evidence(row.frames, display_filter, mtu=row.mtu, messages=row.messages)
    hosts = distinct_texts([*packets.hosts(row), row.router])
    return Finding("mtu", severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
