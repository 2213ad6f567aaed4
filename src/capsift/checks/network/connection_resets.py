"""TCP connections that a reset broke off.

Some resets are only a quick way to close: one after a FIN, one on an idle connection, or one from a client that already
has its answer. Those are not reported.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted

from .broken_paths_table import create_broken_paths
from .context import NetworkContext
from .failure_groups import FailureGroup, describe_group_ends, group_finding, select_failure_groups

_SHORTEST_SILENCE_S = 3
"""A reset this long or longer after the last data ends a wait or an idle connection, rather than a transfer."""
_TLS_CONTROL_BYTES = 50
"""A TLS record up to this size is taken for an alert or an acknowledgement, rather than data."""

# The connections in which a RST came before any FIN.
_ABORTED = f"""
SELECT stream,
    min(frame) FILTER (tcp_flags & {RST} > 0) AS reset_frame
FROM packets WHERE transport = 'tcp' AND tcp_flags & {FIN | RST} > 0
GROUP BY stream HAVING reset_frame = min(frame)
"""

# The first RST of each of those connections, with the connection's details. The test of `state` leaves out the
# connections whose handshake failed, such as the refused ones.
_RESETS = f"""
SELECT stream, reset_frame, client, server, server_port, server_name, saw_syn,
    packets.time AS reset_at,
    packets.ttl AS reset_ttl,
    packets.from_client AS is_by_client,
    -- A payload of up to this size does not count as data. A TCP keep-alive may carry one byte.
    if(connections.encrypted, {_TLS_CONTROL_BYTES}, 1) AS control_bytes
FROM aborted
JOIN connections USING (stream)
JOIN packets USING (transport, stream)
WHERE transport = 'tcp' AND frame = reset_frame AND state IN ('reset', 'closed')
"""

# What each connection had carried before that RST.
_BEFORE_RESET = """
SELECT stream,
    arg_max(from_client, frame) FILTER (payload_bytes > control_bytes) AS client_sent_last,
    max(time) FILTER (payload_bytes > control_bytes) AS last_data_at,
    count(*) FILTER (payload_bytes > 0 AND NOT from_client) AS server_payloads,
    mode(ttl) FILTER (from_client = is_by_client) AS usual_ttl
FROM resets JOIN packets USING (stream)
WHERE transport = 'tcp' AND frame < reset_frame
GROUP BY stream
"""

# Each reset, with the signs of what it interrupted. `broken_paths` holds the streams that an MTU black hole or an idle
# time-out explains, which other checks report.
_SIGNS = f"""
SELECT *,
    reset_at - last_data_at < {_SHORTEST_SILENCE_S} AS follows_data_closely,
    client_sent_last AND server_payloads = 0 AND NOT follows_data_closely AS client_waited_in_vain,
    -- Without the SYN, there may have been data before the capture began.
    last_data_at IS NULL AND saw_syn AS carried_no_data
FROM resets JOIN before_reset USING (stream) ANTI JOIN broken_paths USING (stream)
"""

# Each reset with its `reason`, which is NULL for one that is only a quick way to close.
_JUDGED = """
SELECT client, server, server_name,
    server_port AS port,
    reset_frame AS frame,
    reset_at AS time,
    coalesce(abs(reset_ttl - usual_ttl) > 1, false) AS has_odd_ttl,
    CASE WHEN is_by_client THEN if(client_waited_in_vain, 'gave_up', NULL)
        WHEN client_sent_last THEN 'after_request'
        WHEN carried_no_data THEN 'before_data'
        WHEN follows_data_closely THEN 'during_response' END AS reason
FROM signs
"""

_FAILURES = with_tables(
    aborted=_ABORTED,
    resets=_RESETS,
    before_reset=_BEFORE_RESET,
    signs=_SIGNS,
    judged=_JUDGED,
    select="FROM judged WHERE reason NOT NULL",
)

_WHEN_THE_SERVER_RESET = {
    "after_request": "while a request awaited its answer",
    "before_data": "before any data",
    "during_response": "during or just after its answer",
}


@dataclass(frozen=True, kw_only=True)
class _Resets(FailureGroup):
    has_odd_ttl: bool
    """The reset's TTL differs from that of its sender's other packets."""

    @property
    def may_be_normal_close(self) -> bool:
        return self.reason == "during_response" and not self.has_odd_ttl and not self.is_repeated


@check(NETWORK_CHECKS, "connection_reset", order=130, kinds=["connection_reset"])
def reset_connections(packets: NetworkContext) -> Iterator[Finding]:
    create_broken_paths(packets)
    for row in select_failure_groups(packets, _Resets, _FAILURES, extra_column="has_odd_ttl"):
        severity: Severity = "low" if row.may_be_normal_close else "medium"
        yield group_finding(packets, row, "connection_reset", severity, _summary(packets, row), "tcp.flags.reset == 1")


def _summary(packets: NetworkContext, row: _Resets) -> str:
    client, server = describe_group_ends(packets, row)
    connections = counted(row.count, "[connection|connections]")
    if row.reason == "gave_up":
        summary = f"{client} gave up and reset {connections} to {server}, which had not answered."
    else:
        summary = f"{server} reset {connections} of {client} {_WHEN_THE_SERVER_RESET[row.reason]}."
    if row.has_odd_ttl:
        summary += " The reset's TTL is not its sender's usual one, so a device in between may have sent it."
    return summary
