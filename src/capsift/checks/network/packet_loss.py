"""TCP segments that were lost and sent again, and the time that this cost."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted

from . import display_filters
from .broken_paths_table import create_broken_paths
from .context import NetworkContext
from .delay_thresholds import NOTICEABLE_S, SLOW_S, VERY_SLOW_S
from .duplicate_sacks import are_most_reported_as_duplicates
from .time_split import SPLIT_COLUMNS, SplitRow, create_time_split

MIN_RETRANSMISSIONS = 3
MIN_LOSS = 0.01
HEAVY_RETRANSMISSIONS = 10
HEAVY_LOSS = 0.05
_INITIAL_WINDOW_SEGMENTS = 10
_COSTLY_S = SLOW_S - 0.1
"""One retransmission time-out lasts about a second, and should count as slow even if measured as a little less."""

_RETRANSMISSION_FILTER = display_filters.any_of(
    "tcp.analysis.retransmission",
    "tcp.analysis.fast_retransmission",
    "tcp.analysis.out_of_order",
    "tcp.analysis.spurious_retransmission",
)

# The connections with retransmissions that no other check explains. `time_split` has a row for each connection, in
# which `segments` counts the data packets. `retransmitted` has a row for each resent segment, and `broken_paths` has
# the streams that an MTU black hole or an idle time-out explains.
_LOSSY = f"""
SELECT *,
    -- Without loss, a sender doubles its window in each round trip: 70 segments take three, of 10, 20 and 40.
    coalesce(rtt, 0) * log2(1 + segments / {_INITIAL_WINDOW_SEGMENTS}) AS lossless_transfer_s
FROM time_split SEMI JOIN retransmitted USING (stream) ANTI JOIN broken_paths USING (stream)
"""

# The retransmissions in those connections, for each pair of hosts.
_RESENT_BY_PAIR = """
SELECT client, server,
    count(*) AS resent,
    count(*) FILTER (spurious) AS spurious,
    count(*) FILTER (from_client) AS by_client,
    count(*) FILTER (from_client AND payload_bytes = 0) AS syns,
    earliest(frame) AS frames,
    min(time) AS time
FROM retransmitted JOIN lossy USING (stream) GROUP BY client, server
"""

# The time of those connections, for each pair of hosts. `transfer_s` is the time that a connection spent in the network
# within its requests and responses.
_TIME_BY_PAIR = f"""
SELECT {SPLIT_COLUMNS},
    sum(segments)::BIGINT AS segments,
    sum(loss_s) AS loss_s,
    sum(greatest(transfer_s - lossless_transfer_s, 0)) AS slowed_s
FROM lossy GROUP BY ALL
"""

# The pairs whose loss was costly or frequent.
_NOTABLE_LOSS = f"""
SELECT *,
    resent / (segments + resent) AS share
FROM resent_by_pair JOIN time_by_pair USING (client, server)
WHERE loss_s >= {_COSTLY_S} OR (resent >= {MIN_RETRANSMISSIONS} AND share >= {MIN_LOSS})
ORDER BY loss_s DESC, time
"""

_LOSS_BY_PAIR = with_tables(
    lossy=_LOSSY, resent_by_pair=_RESENT_BY_PAIR, time_by_pair=_TIME_BY_PAIR, select=_NOTABLE_LOSS
)


@dataclass(frozen=True, kw_only=True)
class _Loss(SplitRow):
    resent: int
    spurious: int
    """How many of the resent segments had been acknowledged already."""
    by_client: int
    """How many of the resent segments came from the client."""
    syns: int
    """How many of the segments that the client resent were SYNs."""
    share: float
    """The resent segments as a fraction of all data segments."""
    loss_s: float
    """The time spent waiting for retransmissions."""
    slowed_s: float
    """How much longer the transfers took than they would have without loss."""


@check(NETWORK_CHECKS, "packet_loss", order=20, kinds=["packet_loss"])
def packet_loss(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    create_broken_paths(packets)
    for row in packets.select(_Loss, _LOSS_BY_PAIR):
        confidence, summary = _confidence_and_summary(packets, row)
        evidence = frames_as_evidence(
            row.frames,
            display_filters.between(row.client, row.server, _RETRANSMISSION_FILTER),
            retransmissions=row.resent,
            share=row.share,
            loss_s=row.loss_s,
            cost_s=row.loss_s + row.slowed_s,
            **row.split_numbers(),
        )
        summary += f" {row.split_sentence()}"
        hosts = packets.hosts(row)
        yield Finding("packet_loss", _severity(row), confidence, summary, evidence, hosts=hosts, time=row.time)


def _confidence_and_summary(packets: NetworkContext, row: _Loss) -> tuple[Confidence, str]:
    """Return the confidence and the summary, for needless retransmissions, repeated SYNs or real loss."""
    is_mostly_from_client = row.by_client > row.resent / 2
    sender, receiver = packets.describe_direction(row, is_mostly_from_client)
    if _were_needless(packets, row):
        return "possible", (
            f"{sender} sent {row.resent} segments to {receiver} again ({row.share:.1%}), most of which had "
            "arrived: their acknowledgements were lost or late."
        )
    were_only_syns_resent = row.syns == row.resent
    if were_only_syns_resent and row.syns > 1:
        return "likely", (
            f"{sender} had to send its SYN to {receiver} on port {row.port} again {row.syns} times, which cost "
            f"{row.loss_s:.1f} s. No data was lost, which points to a full accept queue or a limit on new connections."
        )
    summary = (
        f"Packets from {sender} to {receiver} were lost: {counted(row.resent, '[segment was|segments were]')} "
        f"sent again ({row.share:.1%}), which cost {row.loss_s:.1f} s"
    )
    if row.slowed_s >= NOTICEABLE_S:
        summary += f" of waiting, and up to {row.slowed_s:.1f} s more as the sender slowed down"
    return "confirmed", f"{summary}."


def _were_needless(packets: NetworkContext, row: _Loss) -> bool:
    """Return whether most of the resent segments had arrived the first time."""
    return row.spurious > row.resent / 2 or are_most_reported_as_duplicates(packets, row, row.resent)


def _severity(row: _Loss) -> Severity:
    is_heavy = row.share >= HEAVY_LOSS and row.resent >= HEAVY_RETRANSMISSIONS
    if is_heavy and row.loss_s >= VERY_SLOW_S:
        return "high"
    if is_heavy or row.loss_s >= SLOW_S:
        return "medium"
    return "low"
