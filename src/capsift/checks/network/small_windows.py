"""Transfers that a small receive window made slow, although nothing was lost and the receiver kept up."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.framing.tcp_flags import FIN, RST, SYN
from capsift.packets.index.query_steps import with_tables

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import SLOW_S, severity_of_delay
from .time_split import create_time_split

_MIN_WINDOWS = 10
_MIN_SHARE_OF_TIME = 0.6

# `create_time_split` makes two tables that these queries read. `steps` has a row for each TCP packet, and `time_split`
# has one for each connection.

# The slow transfers. Each is one turn: a run of data in one direction.
_TRANSFERS = f"""
SELECT stream, from_client,
    sum(payload_bytes)::BIGINT AS sent,
    max(time) - min(time) AS seconds,
    earliest(frame) AS frames,  -- a list of the first few, as evidence
    min(time) AS time
FROM steps WHERE is_data GROUP BY stream, turn, from_client HAVING seconds >= {SLOW_S}
"""

# The window that each sender was offered. It is in the receiver's packets, so `from_client` is turned round.
_WINDOWS = f"""
SELECT stream,
    NOT from_client AS from_client,
    -- The 90th percentile ignores larger windows from before a buffer was set.
    quantile_disc(window_size, 0.9) AS window_bytes
FROM packets SEMI JOIN transfers USING (stream)
-- Packets that open or close the connection do not show the window of the transfer.
WHERE transport = 'tcp' AND tcp_flags & {SYN | FIN | RST} = 0
GROUP BY stream, packets.from_client
"""

# The transfers whose limit was the window.
_LIMITED_TRANSFERS = f"""
SELECT client, server, server_name, from_client, sent, seconds, window_bytes, rtt, stream, frames, time
FROM transfers JOIN windows USING (stream, from_client) JOIN time_split USING (stream)
-- A window's true size is known only with the handshake, which has the scale factor.
WHERE saw_syn AND window_bytes > 0 AND sent >= {_MIN_WINDOWS} * window_bytes
    -- At most one window of data can travel in each round trip. That alone must account for most of the time.
    AND sent / window_bytes * rtt >= seconds * {_MIN_SHARE_OF_TIME}
"""

_SLOWEST_OF_EACH_DIRECTION = """
FROM limited_transfers QUALIFY row_number() OVER (PARTITION BY client, server, from_client ORDER BY seconds DESC) = 1
ORDER BY seconds DESC
"""

_WINDOW_LIMITED = with_tables(
    transfers=_TRANSFERS, windows=_WINDOWS, limited_transfers=_LIMITED_TRANSFERS, select=_SLOWEST_OF_EACH_DIRECTION
)


@dataclass(frozen=True, kw_only=True)
class _Transfer(PairRow):
    stream: int
    from_client: bool
    sent: int
    seconds: float
    window_bytes: int
    rtt: float


@check(NETWORK_CHECKS, "window_limited", order=44, kinds=["window_limited"])
def small_windows(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_Transfer, _WINDOW_LIMITED):
        sender, receiver = packets.describe_direction(row, row.from_client)
        summary = (
            f"{row.sent:,} bytes from {sender} took {row.seconds:.1f} s, because {receiver} offered a window of only "
            f"{row.window_bytes:,} bytes for each round trip of {row.rtt * 1000:.0f} ms. Raise its receive buffer."
        )
        numbers = {"total_s": row.seconds, "window_bytes": row.window_bytes, "rtt_s": row.rtt, "streams": [row.stream]}
        evidence = frames_as_evidence(row.frames, display_filters.between(row.client, row.server, "tcp"), **numbers)
        severity = severity_of_delay(row.seconds)
        yield Finding("window_limited", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
