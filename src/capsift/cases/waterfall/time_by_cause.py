"""Splits a stretch of one TCP connection by where its time went, from the tables of `packets.time_budget`.

The time is cut into *gaps*, each of which ends with a data packet. `data_before`, the number of earlier data packets,
identifies a gap. Loss and a full receive window explain some of a gap's pauses; the others are its *silence*. Silence
that is neither a delayed acknowledgement nor transit through the network is charged to the side that sends next.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from capsift.cases.model import TimePart, TimeUse
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.time_budget.pauses import pause_tables

_IN_STRETCH = "frame > $after AND frame <= $until"

# Each gap, with its pauses by their cause. `steps` has each packet with the pause before it.
_PAUSE_TOTALS = f"""
SELECT data_before,
    coalesce(sum(pause) FILTER (cause IS NULL), 0) AS silence_s,
    sum(pause) FILTER (cause = 'loss') AS loss_s,
    sum(pause) FILTER (cause LIKE '%_full') AS blocked_s
FROM steps WHERE {_IN_STRETCH} GROUP BY data_before
"""

# Each gap with a delayed acknowledgement, and the time that this took.
_ACK_DELAYS = f"SELECT data_before, sum(seconds) AS seconds FROM delayed_acks WHERE {_IN_STRETCH} GROUP BY data_before"

# Each gap, with its silence divided into three. `lead_times` has each gap with its time in transit.
_DIVIDED_GAPS = """
SELECT data_before, loss_s, blocked_s,
    least(coalesce(ack_delays.seconds, 0), silence_s) AS delayed_ack_s,
    least(lead_times.transit, silence_s - delayed_ack_s) AS transit_s,
    silence_s - delayed_ack_s - transit_s AS rest_s
FROM pause_totals JOIN lead_times USING (data_before) LEFT JOIN ack_delays USING (data_before)
"""

# Each data packet, with the use that the rest of the gap before it is charged to. `waits` has the frames in which the
# server answered a request. A turn is a run of data packets in one direction.
_GAP_ENDINGS = """
SELECT data_before, continues_turn,
    CASE WHEN frame IN (SELECT frame FROM waits) THEN 'server'
        WHEN continues_turn THEN 'sender_stall'
        WHEN from_client THEN 'client'
        ELSE 'server' END AS charged_to
FROM steps WHERE is_data
"""

# Each gap, with how it ended. The last one has no data packet to end it.
_CHARGED_GAPS = """
SELECT divided_gaps.*,
    coalesce(gap_endings.continues_turn, false) AS is_within_turn,
    coalesce(gap_endings.charged_to, 'unanswered') AS charged_to
FROM divided_gaps LEFT JOIN gap_endings USING (data_before)
"""

# Each column is named for a `TimeUse`.
_USE_TOTALS = """
SELECT sum(transit_s) FILTER (NOT is_within_turn) AS round_trips,
    sum(rest_s) FILTER (charged_to = 'client') AS client,
    sum(rest_s) FILTER (charged_to = 'server') AS server,
    sum(transit_s) FILTER (is_within_turn) AS transfer,
    sum(delayed_ack_s) AS delayed_ack,
    sum(rest_s) FILTER (charged_to = 'sender_stall') AS sender_stall,
    sum(blocked_s) AS receive_window,
    sum(loss_s) AS loss,
    sum(rest_s) FILTER (charged_to = 'unanswered') AS unanswered
FROM charged_gaps
"""

# One row: the time from frame `$after` to frame `$until`, by what it went to.
_SECONDS_BY_USE = with_tables(
    pause_totals=_PAUSE_TOTALS,
    ack_delays=_ACK_DELAYS,
    divided_gaps=_DIVIDED_GAPS,
    gap_endings=_GAP_ENDINGS,
    charged_gaps=_CHARGED_GAPS,
    select=_USE_TOTALS,
)


class ConnectionTime:
    """The pauses of one connection. A UDP connection has none, and gives no parts."""

    def __init__(self, index: PacketIndex | None) -> None:
        """`index` holds the pause tables of that connection alone. It is None for UDP."""
        self._index = index

    def parts(self, after_frame: int, until_frame: int) -> list[TimePart]:
        """Return the total for each use of the time between two frames."""
        if self._index is None or until_frame <= after_frame:
            return []
        [seconds_by_use] = self._index.records(_SECONDS_BY_USE, {"after": after_frame, "until": until_frame})
        return [TimePart(cast(TimeUse, use), seconds) for use, seconds in seconds_by_use.items() if seconds]


@contextmanager
def connection_time(index: PacketIndex, transport: str, stream: int) -> Iterator[ConnectionTime]:
    """Work out the pauses of this connection alone, in a database that lasts for the block."""
    if transport != "tcp":
        yield ConnectionTime(None)
        return
    scratch = index.without_duplicates()
    try:
        scratch.leave_out("connections", f"transport != 'tcp' OR stream != {stream:d}")
        for name, query in pause_tables(shortest_s=0).items():
            scratch.execute(f"CREATE TABLE {name} AS {query}")
        yield ConnectionTime(scratch)
    finally:
        scratch.db.close()
