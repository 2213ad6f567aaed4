"""Creates the table `answer_waits`: each time that a TCP client was waiting for its server's answer.

The table `waits` has every silence before a server's data. Not all of those are delays: a long poll is meant to wait,
and in a protocol that capsift does not read, the server's data may answer nothing.
"""

from capsift.packets.index.query_steps import with_tables

from .context import REQUEST_TEXT, NetworkContext
from .delay_thresholds import SLOW_S
from .time_split import create_time_split

_COMMAND_PROTOCOLS = ("http", "ftp", "smtp", "pop", "tls", "mysql")
"""In these the server only answers, also where the `transactions` table has no row for the request."""

# The streams in which one side sent again after a long silence, with nothing from the other side between.
# `steps` has a row for each packet, and `continues_turn` marks data from the side that also sent the previous data.
# `lead_times` has the `silence` before each data packet, which it identifies by the count of earlier ones,
# `data_before`.
_UNPROMPTED = f"""
SELECT DISTINCT stream FROM steps JOIN lead_times USING (stream, data_before)
WHERE continues_turn AND silence >= {SLOW_S}
"""

# Each frame with a request that capsift reads. One that `may_block`, such as a long poll, is meant to wait.
_REQUESTS = f"""
SELECT request_frame,
    last({REQUEST_TEXT}) AS request,
    bool_or(may_block) AS may_block
FROM transactions GROUP BY request_frame
"""

# The waits in which a client really was waiting for an answer, with what it had asked. `request` is NULL where capsift
# did not read the request. `time_split` has a row for each connection, with its hosts and `saw_syn`.
_WAITS_FOR_ANSWERS = f"""
SELECT client, server, server_port, stream, request_frame, frame, time, answered_at, seconds, request,
    request IS NULL AND waits.protocol NOT IN {_COMMAND_PROTOCOLS} AS is_unknown_protocol
FROM waits JOIN time_split USING (stream) LEFT JOIN requests USING (request_frame)
WHERE CASE WHEN request NOT NULL THEN NOT may_block
    WHEN waits.protocol IN {_COMMAND_PROTOCOLS} THEN true
    -- In an unknown protocol, the server's data is an answer only if neither side ever sends unprompted.
    ELSE saw_syn AND stream NOT IN (FROM unprompted) END
"""

_ANSWER_WAITS = with_tables(requests=_REQUESTS, select=_WAITS_FOR_ANSWERS)


def create_answer_waits(packets: NetworkContext) -> None:
    """Create two tables.

    - `answer_waits`: each wait for a server's answer, with its `request` if known. Long polls are left out.
    - `unprompted`: each `stream` in which one side sends again after a silence, with nothing from the other between.
    """
    create_time_split(packets)
    packets.create_table("unprompted", _UNPROMPTED)
    packets.create_table("answer_waits", _ANSWER_WAITS)
