"""Splits a stretch of one TCP connection by where its time went, from the tables of `packets.time_budget`."""

from collections.abc import Iterator
from contextlib import contextmanager

from capsift.cases.model import TimePart, TimeUse
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.time_budget.pauses import pause_tables

# Sums the time from frame `$after` to frame `$until` by what it went to.
#
# The time is cut into gaps, each of which ends with a data packet. `data_before`, the number of earlier data packets,
# identifies a gap. Loss and a full receive window explain some of a gap's pauses; the others are its silence. Silence
# that is neither a delayed acknowledgement nor transit through the network is charged to the side that sends next.
#
# The tables: `steps` has each packet with the pause before it, `lead_times` has each gap with its time in transit,
# `delayed_acks` has the time lost to each delayed acknowledgement, and `waits` has the frames in which the server
# answered a request. A turn is a run of data packets in one direction.
_SECONDS_BY_USE = """
-- The pauses between the two frames, by cause, summed for each gap.
WITH within AS (
    SELECT data_before, coalesce(sum(pause) FILTER (cause IS NULL), 0) AS silence,
        sum(pause) FILTER (cause = 'loss') AS lost, sum(pause) FILTER (cause LIKE '%_full') AS blocked
    FROM steps WHERE frame > $after AND frame <= $until GROUP BY ALL
),
-- The part of each gap that went to a delayed acknowledgement.
held AS (
    SELECT data_before, sum(seconds) AS seconds FROM delayed_acks WHERE frame > $after AND frame <= $until GROUP BY ALL
),
-- Each gap's silence, divided into delayed acknowledgement, transit and a rest.
-- `ending` is the data packet that ends the gap, if any.
gaps AS (
    SELECT within.lost, within.blocked,
        least(coalesce(held.seconds, 0), within.silence) AS held_s,
        least(lead_times.transit, within.silence - held_s) AS transit_s,
        within.silence - held_s - transit_s AS rest_s,
        coalesce(ending.continues_turn, false) AS continues,
        CASE WHEN ending.frame IS NULL THEN 'unanswered'
            WHEN ending.frame IN (SELECT frame FROM waits) THEN 'server'
            WHEN continues THEN 'sender_stall'
            WHEN ending.from_client THEN 'client'
            ELSE 'server' END AS charged_to
    FROM within JOIN lead_times USING (data_before) LEFT JOIN held USING (data_before)
    LEFT JOIN (FROM steps WHERE is_data) ending USING (data_before)
)
SELECT sum(transit_s) FILTER (NOT continues) AS round_trips, sum(rest_s) FILTER (charged_to = 'client') AS client,
    sum(rest_s) FILTER (charged_to = 'server') AS server, sum(transit_s) FILTER (continues) AS transfer,
    sum(held_s) AS delayed_ack, sum(rest_s) FILTER (charged_to = 'sender_stall') AS sender_stall,
    sum(blocked) AS receive_window, sum(lost) AS loss, sum(rest_s) FILTER (charged_to = 'unanswered') AS unanswered
FROM gaps
"""
_USES: tuple[TimeUse, ...] = (
    "round_trips",
    "client",
    "server",
    "transfer",
    "delayed_ack",
    "sender_stall",
    "receive_window",
    "loss",
    "unanswered",
)
"""The columns of `_SECONDS_BY_USE`."""


class ConnectionTime:
    """The pauses of one connection. A UDP connection has none, and gives no parts."""

    def __init__(self, index: PacketIndex | None) -> None:
        """`index` holds the pause tables of that connection alone. It is None for UDP."""
        self._index = index

    def parts(self, after_frame: int, until_frame: int) -> list[TimePart]:
        """Return the total for each use of the time between two frames."""
        if self._index is None or until_frame <= after_frame:
            return []
        totals = self._index.rows(_SECONDS_BY_USE, {"after": after_frame, "until": until_frame})[0]
        return [TimePart(use, seconds) for use, seconds in zip(_USES, totals, strict=True) if seconds]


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
