"""RTP streams with holes in their sequence numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext, PairRow

_MIN_PACKETS = 20
_MIN_LOST = 5
_MIN_LOSS = 0.01
_AUDIBLE_LOSS = 0.03
_UNUSABLE_LOSS = 0.2
# A sender that changes its source may go on with any number. RFC 3550 gives these limits for telling that from loss.
_MAX_DROPOUT = 3000
_MAX_MISORDER = 100
_SEQ_RANGE = 2**16
_LONG_HOLE_PACKETS = 100
_MIN_PACKET_INTERVAL_S = 0.001
"""A long hole is loss only if it took at least this time for each packet."""

# A pause in speech leaves no hole, since silence is not numbered.
_LOSS = f"""
-- Each packet with its `step`: the signed change of the 16-bit sequence number, so that 65535 to 0 is +1.
-- A jump that cannot be loss or reordering starts a new run of numbers.
WITH steps AS (
    SELECT frame, time, src, dst, dst_port, "rtp.ssrc"[1] AS ssrc, TRY_CAST("rtp.seq"[1] AS INTEGER) AS number,
        (number - lag(number) OVER media + {_SEQ_RANGE + _SEQ_RANGE // 2}) % {_SEQ_RANGE} - {_SEQ_RANGE // 2} AS step,
        time - lag(time) OVER media AS gap_s,
        step IS NULL AS is_first,
        step NOT BETWEEN -{_MAX_MISORDER} AND {_MAX_DROPOUT} AS is_out_of_range,
        step > {_LONG_HOLE_PACKETS} AND gap_s < step * {_MIN_PACKET_INTERVAL_S} AS is_too_quick_for_loss,
        is_first OR is_out_of_range OR is_too_quick_for_loss AS starts_run
    FROM details JOIN packets USING (frame) WHERE "rtp.ssrc" NOT NULL AND "rtp.seq" NOT NULL AND quoted_src IS NULL
    WINDOW media AS (PARTITION BY src, dst, dst_port, "rtp.ssrc"[1] ORDER BY frame)
),
-- Each packet with the number of its `run`, and its `place`: a sequence number that does not wrap around.
places AS (
    SELECT *, count_if(starts_run) OVER media AS run, sum(if(starts_run, 0, step)) OVER media AS place,
        step > 1 AND NOT starts_run AS follows_hole
    FROM steps WINDOW media AS (PARTITION BY src, dst, dst_port, ssrc ORDER BY frame)
),
-- For each run, how many packets its range of numbers implies, and how many arrived.
-- `longest_hole_s` is NULL if the numbers never skipped forward.
runs AS (
    SELECT src, dst, dst_port, ssrc, run, count(DISTINCT place) AS received, max(place) - min(place) + 1 AS expected,
        earliest(if(follows_hole, frame, NULL)) AS frames, min(time) FILTER (follows_hole) AS time,
        max(gap_s) FILTER (follows_hole) AS longest_hole_s
    FROM places GROUP BY ALL
),
-- All runs of the streams that have a lossy one, since the share of loss is that of the whole stream.
of_lossy_streams AS (
    SELECT *, received >= {_MIN_PACKETS} AND longest_hole_s NOT NULL
        AND expected - received >= greatest({_MIN_LOST}, expected * {_MIN_LOSS}) AS is_lossy
    FROM runs QUALIFY bool_or(is_lossy) OVER (PARTITION BY src, dst, dst_port, ssrc)
)
SELECT src AS client, dst AS server, count(DISTINCT (dst_port, ssrc)) AS stream_count,
    sum(expected)::BIGINT AS expected, (sum(expected - received) FILTER (is_lossy))::BIGINT AS lost,
    max(longest_hole_s) FILTER (is_lossy) AS longest_gap_s, flatten(list(frames) FILTER (is_lossy)) AS frames,
    min(time) FILTER (is_lossy) AS time
FROM of_lossy_streams GROUP BY ALL ORDER BY lost DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _MediaLoss(PairRow):
    """The RTP streams from `client` to `server` that lack packets."""

    stream_count: int
    expected: int
    lost: int
    longest_gap_s: float


@check(NETWORK_CHECKS, "rtp_loss", order=22, kinds=["packet_loss"])
def lost_media(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    if "rtp" not in packets.index.summary.protocols:
        return
    for row in packets.select(_MediaLoss, _LOSS):
        sender, receiver = packets.describe_ends(row)
        share = row.lost / row.expected
        streams = "An RTP stream" if row.stream_count == 1 else f"{row.stream_count} RTP streams"
        summary = (
            f"{streams} from {sender} to {receiver} lacked {row.lost} of {row.expected} packets ({share:.0%}). "
            f"The longest gap was {row.longest_gap_s:.1f} s."
        )
        evidence = frames_as_evidence(
            row.frames,
            display_filters.between(row.client, row.server, "rtp"),
            expected=row.expected,
            lost=row.lost,
            share=share,
            longest_gap_s=row.longest_gap_s,
        )
        severity = _severity(share)
        # Nothing acknowledges RTP, so it may also be the recorder that missed them.
        yield Finding("packet_loss", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


def _severity(share: float) -> Severity:
    if share >= _UNUSABLE_LOSS:
        return "high"
    return "medium" if share >= _AUDIBLE_LOSS else "low"
