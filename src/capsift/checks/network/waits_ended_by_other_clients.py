"""Finds the waits that another client's message ended, as when a worker waits at a queue for a job.

Where capsift reads the protocol, the request itself says whether it is meant to wait. This is for the other protocols.
"""

_QUIET_S = 0.25
"""A busy service always has another client's message just before an answer, so the service must have been quiet."""
_RELAY_S = 0.02
"""The longest that a service takes to pass a message on."""


def relayed_answers_query(slow_waits: str) -> str:
    """Return a query for those waits whose answer followed at once on another client's message to a quiet service.

    `slow_waits` is a query for rows of `answer_waits`. The result has each answer's `frame`, and `prompted_by`, which
    is the other client.
    """
    return f"""
    WITH slow_waits AS ({slow_waits}),
    -- Every connection to a service that had a slow wait.
    service_connections AS (FROM connections SEMI JOIN slow_waits USING (server, server_port)),
    -- The data that those services sent and received, each packet with the service's silence before it.
    traffic AS (
        SELECT server, server_port, stream, client, from_client, frame, time,
            time - lag(time) OVER (PARTITION BY server, server_port ORDER BY frame) AS silence
        FROM packets JOIN service_connections USING (transport, stream)
        WHERE transport = 'tcp' AND payload_bytes > 0 AND NOT keep_alive
    ),
    after_silence AS (FROM traffic WHERE silence >= {_QUIET_S})
    -- `prompt` is the packet that last broke a silence, up to the answer. `server_leg` is the round trip from the
    -- point of capture to the server.
    SELECT w.frame, prompt.client AS prompted_by
    FROM slow_waits w JOIN legs USING (stream) ASOF JOIN after_silence prompt
        ON (prompt.server = w.server AND prompt.server_port = w.server_port AND w.frame >= prompt.frame)
    WHERE prompt.from_client AND prompt.stream != w.stream
        AND w.answered_at - prompt.time <= {_RELAY_S} + coalesce(server_leg, 0)
    """
