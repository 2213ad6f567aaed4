"""Why connections were slow: the server, loss, a receiver that did not read, or distance."""

from collections.abc import Iterator

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, times

from . import filters
from .context import NetworkContext, finding
from .mtu import need_black_holes
from .timeline import SPLIT, need_timeline, split_numbers, split_sentence

SLOW_S, VERY_SLOW_S = 1, 3
STALL_S = 0.2
LEAST_REPEATS, LEAST_LOSS, HEAVY_LOSS = 3, 0.01, 0.05
FAR_S = 0.3
_LONG_POLL_S = 10

_SLOW_SERVERS = f"""
WITH slow AS (
    SELECT client, server, stream, asked_frame, frame, time, seconds FROM waits JOIN spent USING (stream)
    WHERE seconds >= {SLOW_S}
), answers AS (
    SELECT client, server, count(*) AS slow_answers, max(seconds) AS longest, min(seconds) AS shortest,
        min(time) AS time, flatten(arg_max([asked_frame, frame], seconds, 5)) AS frames
    FROM slow GROUP BY ALL
), pairs AS (
    SELECT {SPLIT}, bool_and(encrypted OR protocol = 'tcp') AS opaque
    FROM spent SEMI JOIN slow USING (stream) GROUP BY ALL
)
FROM answers JOIN pairs USING (client, server) ORDER BY longest DESC, time
"""

_LOSS = f"""
WITH lost AS (
    SELECT client, server, count(*) AS repeated, count(*) FILTER (needless) AS needless,
        count(*) FILTER (from_client) AS by_client, earliest(frame) AS frames, min(time) AS time
    FROM repeats JOIN spent USING (stream) ANTI JOIN black_holes USING (stream) GROUP BY ALL
), pairs AS (
    SELECT {SPLIT}, sum(loss_s) AS loss_s, sum(segments)::BIGINT AS segments
    FROM spent SEMI JOIN repeats USING (stream) ANTI JOIN black_holes USING (stream) GROUP BY ALL
)
SELECT *, repeated / (segments + repeated) AS share FROM lost JOIN pairs USING (client, server)
WHERE loss_s >= {SLOW_S} - 0.1 OR (repeated >= {LEAST_REPEATS} AND share >= {LEAST_LOSS}) ORDER BY loss_s DESC, time
"""

_STALLS = f"""
WITH closings AS (
    SELECT stream, from_client, frame, time,
        cause IS DISTINCT FROM if(from_client, 'client_full', 'server_full') AS is_new
    FROM steps WHERE is_full
), stalls AS (
    SELECT client, server, from_client, count(*) FILTER (is_new) AS stalls, earliest(frame) AS frames, min(time) AS time
    FROM closings JOIN spent USING (stream) GROUP BY ALL
), pairs AS (
    SELECT {SPLIT}, from_client, sum(if(from_client, client_full_s, server_full_s)) AS stalled_s
    FROM spent JOIN (SELECT DISTINCT stream, from_client FROM closings) USING (stream) GROUP BY ALL
)
FROM stalls JOIN pairs USING (client, server, from_client) WHERE stalled_s >= {STALL_S} ORDER BY stalled_s DESC, time
"""

_FAR = f"""
SELECT client, server, mode(server_name) AS server_name, median(rtt) AS rtt, count(*) AS handshakes,
    earliest(first_frame) AS frames, min(started) AS time
FROM connections WHERE rtt NOT NULL GROUP BY ALL HAVING median(rtt) >= {FAR_S} ORDER BY rtt DESC, time
"""

# What the receiver acknowledged did arrive. A hole that nothing filled was the recorder's loss, not the network's.
_GAPS = """
WITH troubled AS (
    SELECT stream, frame, time, from_client, lost_segment,
        retransmission OR fast_retransmission OR out_of_order AS fills
    FROM packets JOIN connections USING (transport, stream) WHERE transport = 'tcp' AND lost_segments > 0
), holes AS (
    SELECT * FROM troubled QUALIFY lost_segment
        AND frame > coalesce(max(frame) FILTER (fills) OVER (PARTITION BY stream, from_client), 0)
)
SELECT count(*) AS holes, count(DISTINCT stream) AS streams, earliest(frame) AS frames, min(time) AS time
FROM holes HAVING holes > 0
"""


@check(NETWORK_CHECKS, "slow_server", order=30, kinds=["slow_server"])
def slow_servers(packets: NetworkContext) -> Iterator[Finding]:
    need_timeline(packets)
    for row in packets.query(_SLOW_SERVERS):
        client, server = packets.ends(row)
        summary = f"{server} took {row.longest:.1f} s to start answering {client} on port {row.port}"
        if row.slow_answers > 1:
            summary += f", the longest of {row.slow_answers} slow answers"
        summary += f". {split_sentence(row)}"
        severity: Severity = "medium" if row.longest >= VERY_SLOW_S else "low"
        confidence: Confidence = "likely" if row.opaque else "confirmed"
        if row.slow_answers >= 3 and row.shortest >= max(_LONG_POLL_S, 0.95 * row.longest):
            severity, confidence = "info", "possible"
            summary += " The waits are all alike, as with long polling or a time-out."
        shown = filters.between(row.client, row.server, "tcp.len > 0")
        numbers = {"wait_s": row.longest, "slow_answers": row.slow_answers, **split_numbers(row)}
        yield finding("slow_server", (severity, confidence), summary, row, packets.hosts(row), shown, **numbers)


@check(NETWORK_CHECKS, "packet_loss", order=20, kinds=["packet_loss"])
def packet_loss(packets: NetworkContext) -> Iterator[Finding]:
    need_timeline(packets)
    need_black_holes(packets)
    for row in packets.query(_LOSS):
        sender, receiver = packets.sender_first(row, row.by_client > row.repeated / 2)
        summary = (
            f"Packets from {sender} to {receiver} were lost: {counted(row.repeated, '[segment was|segments were]')} "
            f"sent again ({row.share:.1%}), which cost {row.loss_s:.1f} s."
        )
        confidence: Confidence = "confirmed"
        if row.needless > row.repeated / 2:
            confidence = "possible"
            summary = (
                f"{sender} sent {row.repeated} segments to {receiver} again ({row.share:.1%}), most of which had "
                "arrived: their acknowledgements were lost or late."
            )
        is_heavy = row.share >= HEAVY_LOSS and row.repeated >= 10
        severity: Severity = "medium" if is_heavy or row.loss_s >= SLOW_S else "low"
        severity = "high" if is_heavy and row.loss_s >= VERY_SLOW_S else severity
        signs = (f"tcp.analysis.{sign}" for sign in ("retransmission", "fast_retransmission", "out_of_order"))
        shown = filters.between(row.client, row.server, filters.any_of(*signs, "tcp.analysis.spurious_retransmission"))
        numbers = {"retransmissions": row.repeated, "share": row.share, "loss_s": row.loss_s, **split_numbers(row)}
        summary += f" {split_sentence(row)}"
        yield finding("packet_loss", (severity, confidence), summary, row, packets.hosts(row), shown, **numbers)


@check(NETWORK_CHECKS, "zero_window", order=40, kinds=["zero_window"])
def zero_windows(packets: NetworkContext) -> Iterator[Finding]:
    need_timeline(packets)
    for row in packets.query(_STALLS):
        sender, receiver = packets.sender_first(row, not row.from_client)  # a zero window comes from the receiver
        summary = (
            f"{receiver} did not read fast enough: its receive window was zero {times(row.stalls)} "
            f"and held {sender} up for {row.stalled_s:.1f} s. {split_sentence(row)}"
        )
        yield finding(
            "zero_window",
            ("medium" if row.stalled_s >= SLOW_S else "low", "confirmed"),
            summary,
            row,
            [row.client if row.from_client else row.server, *packets.hosts(row)],
            filters.between(row.client, row.server, "tcp.analysis.zero_window"),
            stalls=row.stalls,
            stalled_s=row.stalled_s,
            **split_numbers(row),
        )


@check(NETWORK_CHECKS, "high_latency", order=50, kinds=["high_latency"])
def high_latency(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_FAR):
        client, server = packets.ends(row)
        yield finding(
            "high_latency",
            ("medium" if row.rtt >= 2 * FAR_S else "low", "confirmed" if row.handshakes > 2 else "likely"),
            f"A round trip between {client} and {server} takes {row.rtt * 1000:.0f} ms, by "
            f"{counted(row.handshakes, 'TCP [handshake|handshakes]')}. Every request pays that to the network.",
            row,
            packets.hosts(row),
            filters.between(row.client, row.server, "tcp.flags.syn == 1"),
            rtt_s=row.rtt,
            handshakes=row.handshakes,
        )


@check(NETWORK_CHECKS, "capture_gaps", order=140, kinds=["capture_gaps"])
def capture_gaps(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_GAPS):
        summary = (
            f"{counted(row.holes, '[gap|gaps]')} in {counted(row.streams, 'TCP [connection|connections]')} never got "
            "filled. That is mostly the recorder missing packets, not the network losing them."
        )
        yield finding("capture_gaps", ("info", "likely"), summary, row, [], "tcp.analysis.lost_segment", gaps=row.holes)
