"""Finds packets that were too large for the path's MTU, whether reported by ICMP or silently dropped (a black hole)."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import ACK, RST, SYN
from capsift.wording import times

from . import display_filters
from .context import NetworkContext, PairRow
from .time_split import create_retransmitted

_LARGE_SEGMENT_BYTES = 1200
# A single "too big" message is normal path MTU discovery. This many, over this long, show that it is not working.
_PERSISTENT_MESSAGES = 3
_PERSISTENT_S = 1
_MAX_TCP_OPTIONS_BYTES = 40
_DEFAULT_MSS = 1460
_STALL_S = 1
_SEQ_MASK = 2**32 - 1
_TOO_BIG_FILTER = "((icmp.type == 3 && icmp.code == 4) || icmpv6.type == 2)"


def _is_after(later: str, earlier: str) -> str:
    """Return an SQL condition that one TCP sequence number comes after another, allowing for 32-bit wrap-around."""
    return f"({later} - {earlier}) & {_SEQ_MASK} BETWEEN 1 AND {_SEQ_MASK // 2}"


# The sign of a black hole at the sender: the handshake's small packets get through, but a large segment is
# retransmitted again and again. Either it is never acknowledged, or the sender resends its data in smaller segments.
_SEEN_AT_SENDER = f"""
-- The first large segment of each connection that was sent again at least twice.
WITH stuck AS (
    SELECT stream, from_client, seq, max(payload_bytes) AS bytes, count(*) AS tries, earliest(frame) AS frames,
        min(time) AS time, max(frame) AS last_try
    FROM retransmitted WHERE payload_bytes >= {_LARGE_SEGMENT_BYTES} AND NOT spurious
    GROUP BY 1, 2, 3 HAVING tries >= 2
    QUALIFY row_number() OVER (PARTITION BY stream ORDER BY min(frame)) = 1
),
-- Whether that segment was acknowledged, was resent smaller, or followed one at least as large.
outcomes AS (
    SELECT stream,
        bool_or(p.from_client != s.from_client AND tcp_flags & {ACK} > 0 AND {_is_after("ack", "s.seq")}) AS arrived,
        -- A segment of one byte is only a keep-alive probe.
        bool_or(p.from_client = s.from_client AND p.seq = s.seq AND frame > last_try
            AND payload_bytes BETWEEN 2 AND bytes - 1) AS shrank,
        bool_or(p.from_client = s.from_client AND payload_bytes >= bytes
            AND {_is_after("s.seq", "p.seq")}) AS large_passed_earlier
    FROM stuck s JOIN (FROM packets WHERE transport = 'tcp') p USING (stream) GROUP BY ALL
)
SELECT stream, client, server, server_name, from_client, stuck.bytes, tries, shrank, frames, time
FROM stuck JOIN outcomes USING (stream) JOIN (FROM connections WHERE transport = 'tcp') USING (stream)
WHERE saw_syn AND NOT large_passed_earlier AND (shrank OR (NOT arrived AND tries >= 3))
"""

# The sign of a black hole at the receiver: a small packet's sequence number shows that much was sent before it. Those
# bytes never arrive, nor does any full segment. Had only the recorder missed them, they would have been acknowledged.
_SEEN_AT_RECEIVER = f"""
-- The connections with a hole in their sequence numbers.
WITH gapped AS (
    FROM connections WHERE transport = 'tcp' AND saw_syn AND lost_segments > 0
), segments AS (
    FROM packets SEMI JOIN gapped USING (transport, stream)
),
-- For each direction, the sequence number that its receiver `awaited` last.
receivers AS (
    SELECT stream, NOT from_client AS from_client, arg_max(ack, frame) AS awaited, max(time) AS last_ack_at
    FROM segments WHERE tcp_flags & {ACK | SYN | RST} = {ACK} GROUP BY ALL
),
-- Whether the awaited byte ever arrived, and the first packet after it. `missing` is the size of the hole between.
senders AS (
    SELECT stream, from_client, last_ack_at, max(payload_bytes) AS largest,
        bool_or(payload_bytes > 0 AND NOT {_is_after("seq", "awaited")}
            AND {_is_after("seq + payload_bytes", "awaited")}) AS arrived,
        arg_min({{frame: frame, time: time, has_data: payload_bytes > 0, missing: (seq - awaited) & {_SEQ_MASK}}}, seq)
            FILTER ({_is_after("seq", "awaited")} AND tcp_flags & {RST} = 0) AS after_hole
    FROM segments JOIN receivers USING (stream, from_client) GROUP BY ALL
),
-- Each connection's segment size, and when it last carried any packet and any data.
progress AS (
    SELECT stream, coalesce(min(mss), {_DEFAULT_MSS}) AS mss, max(time) AS last_at,
        max(time) FILTER (payload_bytes > 0 OR tcp_flags & {SYN} > 0) AS last_data_at
    FROM segments GROUP BY ALL
)
SELECT stream, client, server, server_name, from_client, after_hole.missing AS bytes, 0 AS tries, false AS shrank,
    [after_hole.frame] AS frames, after_hole.time AS time
FROM senders JOIN progress USING (stream) JOIN gapped USING (stream)
WHERE NOT arrived AND after_hole.missing >= {_LARGE_SEGMENT_BYTES} AND largest < mss - {_MAX_TCP_OPTIONS_BYTES}
    -- The receiver still awaited the missing bytes when the hole showed. A packet without data may draw no ACK, so
    -- then an ACK from shortly before it will do.
    AND last_ack_at > after_hole.time - if(after_hole.has_data, 0, {_STALL_S})
    -- The connection lasted long enough for a retransmission: after the packet that showed the hole or, if that has
    -- no data, after the last data.
    AND last_at - if(after_hole.has_data, after_hole.time, last_data_at) >= {_STALL_S}
"""

# One row for each connection, preferably as seen at the sender. `bytes` is the size of the stuck segment if there are
# `tries`, and otherwise the size of the hole.
_BLACK_HOLES = f"""
FROM (FROM ({_SEEN_AT_SENDER}) UNION ALL BY NAME FROM ({_SEEN_AT_RECEIVER}))
QUALIFY row_number() OVER (PARTITION BY stream ORDER BY tries DESC, time) = 1
"""

# Those seen at the sender (`tries > 0`) and at the receiver stay apart, since their `bytes` mean different things.
_BLACK_HOLES_BY_PAIR = """
SELECT client, server, from_client, mode(server_name) AS server_name, min(bytes) AS bytes, sum(tries)::BIGINT AS tries,
    bool_and(shrank) AS shrank, flatten(list(frames)) AS frames, min(time) AS time, lowest_distinct(stream) AS streams
FROM black_holes GROUP BY client, server, from_client, black_holes.tries > 0 ORDER BY time
"""

# ICMP's "fragmentation needed" and ICMPv6's "packet too big". The `quoted_` columns describe the oversized packet.
_TOO_BIG = """
SELECT quoted_src AS client, quoted_dst AS server, mode(src) AS router, min(icmp_mtu) AS mtu, count(*) AS messages,
    max(time) - min(time) AS span_s, earliest(frame) AS frames, min(time) AS time
FROM packets WHERE quoted_src NOT NULL
    AND ((transport = 'icmp' AND icmp_type = 3 AND icmp_code = 4) OR (transport = 'icmpv6' AND icmp_type = 2))
GROUP BY ALL ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _BlackHole(PairRow):
    from_client: bool
    bytes: int
    """The size of the stuck segment if seen at the sender, and otherwise of all that is missing."""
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


def create_black_holes(packets: NetworkContext) -> None:
    """Create the table `black_holes`, with a row for each connection that shows the signs of one."""
    create_retransmitted(packets)
    packets.create_table("black_holes", _BLACK_HOLES)


@check(NETWORK_CHECKS, "mtu", order=10, kinds=["mtu"])
def mtu_problems(packets: NetworkContext) -> Iterator[Finding]:
    create_black_holes(packets)
    reports = {(row.client, row.server): row for row in packets.select(_TooBig, _TOO_BIG)}
    for row in packets.select(_BlackHole, _BLACK_HOLES_BY_PAIR):
        direction = (row.client, row.server) if row.from_client else (row.server, row.client)
        report = reports.pop(direction, None)  # a report that explains a black hole is no finding of its own
        yield _black_hole_finding(packets, row, report)
    for report in reports.values():
        yield _too_big_finding(packets, report)


def _black_hole_finding(packets: NetworkContext, row: _BlackHole, report: _TooBig | None) -> Finding:
    summary = _describe_black_hole(packets, row)
    severity: Severity = "medium" if row.shrank else "high"
    if row.is_seen_at_sender:
        condition = f"tcp.len >= {_LARGE_SEGMENT_BYTES}"
        size = {"segment_bytes": row.bytes}
    else:
        condition = "tcp"
        size = {"missing_bytes": row.bytes}
    if report:
        confidence: Confidence = "confirmed"
        mtu = report.mtu
        summary += f" {report.router} reported an MTU of {mtu or 'unstated size'}, which the sender did not heed."
    else:
        confidence = "likely"
        mtu = None
        summary += " No ICMP message says why, which points to an MTU black hole. Clamp the MSS, or let ICMP through."
    display_filter = display_filters.between(row.client, row.server, condition)
    evidence = frames_as_evidence(row.frames, display_filter, **size, mtu=mtu, streams=row.streams)
    return Finding("mtu", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _describe_black_hole(packets: NetworkContext, row: _BlackHole) -> str:
    sender, receiver = packets.describe_direction(row, row.from_client)
    if not row.is_seen_at_sender:
        return f"{row.bytes} bytes from {sender} never reached {receiver}, although its small packets did."
    contrast = "and then smaller ones did" if row.shrank else "although the handshake did"
    return (
        f"Segments of {row.bytes} bytes from {sender} did not reach {receiver} in {row.tries} more tries, {contrast}."
    )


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
