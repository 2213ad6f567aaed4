"""Finds the waits that another client's message ended, as when a worker waits at a queue for a job.

Where capsift reads the protocol, the request itself says whether it is meant to wait. This is for the other protocols.
"""

from capsift.packets.index.query_steps import with_tables

from .delay_thresholds import SLOW_S

_QUIET_S = 0.25
"""A busy service always has another client's message just before an answer, so the service must have been quiet."""
_RELAY_S = 0.02
"""The longest that a service takes to pass a message on."""

# The slow waits for an answer in a protocol that capsift does not read. A wait's `frame` is the frame of its answer.
_UNEXPLAINED_WAITS = f"FROM answer_waits WHERE seconds >= {SLOW_S} AND is_unknown_protocol"

# Every connection to a service that had such a wait.
_SERVICE_CONNECTIONS = "FROM connections SEMI JOIN unexplained_waits USING (server, server_port)"

# The data packets that those services sent and received, each with the service's silence before it.
_TRAFFIC = """
SELECT server, server_port, stream, client, from_client, frame, time,
    time - lag(time) OVER (PARTITION BY server, server_port ORDER BY frame) AS silence
FROM packets JOIN service_connections USING (transport, stream)
WHERE transport = 'tcp' AND payload_bytes > 0 AND NOT keep_alive
"""

# The packets that broke a service's silence, and so may have prompted an answer.
_PROMPTS = f"FROM traffic WHERE silence >= {_QUIET_S}"

# Each wait, with the last prompt up to its answer.
# ASOF picks that one: of prompts in frames 5, 20 and 40, an answer in frame 22 gets that in frame 20.
_PROMPTED_WAITS = """
SELECT wait.frame, wait.stream,
    prompt.client AS prompted_by,
    prompt.from_client AND prompt.stream != wait.stream AS is_from_other_client,
    wait.answered_at - prompt.time AS relay_s
FROM unexplained_waits AS wait ASOF JOIN prompts AS prompt
    ON prompt.server = wait.server AND prompt.server_port = wait.server_port AND wait.frame >= prompt.frame
"""

# The waits whose answer followed at once on another client's prompt.
# `server_leg` is the round trip from the point of capture to the server.
_RELAYED = f"""
SELECT frame, prompted_by FROM prompted_waits JOIN legs USING (stream)
WHERE is_from_other_client AND relay_s <= {_RELAY_S} + coalesce(server_leg, 0)
"""

RELAYED_ANSWERS = with_tables(
    unexplained_waits=_UNEXPLAINED_WAITS,
    service_connections=_SERVICE_CONNECTIONS,
    traffic=_TRAFFIC,
    prompts=_PROMPTS,
    prompted_waits=_PROMPTED_WAITS,
    select=_RELAYED,
)
"""The slow answers in `answer_waits` that followed at once on another client's message to a quiet service.

A row has the answer's `frame`, and `prompted_by`, which is the other client.
"""
