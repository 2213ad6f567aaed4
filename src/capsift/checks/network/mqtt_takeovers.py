"""MQTT clients that share a client id, so that the broker drops one each time that the other connects."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables
from capsift.wording import listed

from . import display_filters
from .context import EvidenceRow, NetworkContext

_MAX_CLOSE_DELAY_S = 0.5
"""How soon after a new CONNECT the broker must close the previous connection for that to be the cause."""
_MIN_TAKEOVERS = 3
"""A single one is routine: a client that lost its connection replaces its own session."""

# Each CONNECT that has a client id. A column of `details` lists all of a field's values in the frame; [1] is the first.
_CONNECTS = """
SELECT frame, time, stream, dst_port,
    src AS client,
    dst AS broker,
    "mqtt.clientid"[1] AS client_id
FROM details JOIN packets USING (frame) WHERE transport = 'tcp' AND client_id != ''
"""

# Each CONNECT, with the previous connection that gave the broker the same client id.
_SUCCESSIONS = """
SELECT *,
    lag(stream) OVER (PARTITION BY broker, dst_port, client_id ORDER BY frame) AS previous_stream
FROM connects
"""

# The first FIN or RST of each connection with a CONNECT.
_CLOSES = f"""
SELECT stream,
    min(time) AS closed_at,
    NOT arg_min(from_client, frame) AS is_by_broker
FROM packets WHERE transport = 'tcp' AND tcp_flags & {FIN | RST} > 0 AND stream IN (SELECT stream FROM connects)
GROUP BY stream
"""

# The CONNECTs just after which the broker closed the previous connection.
_REPLACEMENTS = f"""
SELECT successions.*, closed_at
FROM successions JOIN closes ON closes.stream = previous_stream
WHERE is_by_broker AND closed_at - time BETWEEN 0 AND {_MAX_CLOSE_DELAY_S}
"""

# The replacements in which the previous client still sent a packet on its connection once the broker had closed it.
# This rules out a client that reconnected because its path broke, since it would be silent on the old connection.
_TAKEOVERS = """
FROM replacements
WHERE EXISTS (
    FROM packets WHERE transport = 'tcp' AND packets.stream = previous_stream
        AND from_client AND packets.time >= closed_at
)
"""

# Each client id with repeated takeovers. The macros `lowest_distinct` and `earliest` list a few examples as evidence.
_BY_CLIENT_ID = f"""
SELECT broker,
    lowest_distinct(client) AS clients,
    count(DISTINCT client) AS client_count,
    count(*) AS count,
    earliest(frame) AS frames,
    min(time) AS time
FROM takeovers GROUP BY broker, client_id HAVING count(*) >= {_MIN_TAKEOVERS} ORDER BY count DESC, time
"""

_REPEATED_TAKEOVERS = with_tables(
    connects=_CONNECTS,
    successions=_SUCCESSIONS,
    closes=_CLOSES,
    replacements=_REPLACEMENTS,
    takeovers=_TAKEOVERS,
    select=_BY_CLIENT_ID,
)


@dataclass(frozen=True, kw_only=True)
class _Takeovers(EvidenceRow):
    broker: str
    clients: list[str]
    client_count: int
    count: int


@check(NETWORK_CHECKS, "mqtt_takeovers", order=86, kinds=["protocol_error"])
def mqtt_takeovers(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Takeovers, _REPEATED_TAKEOVERS):
        clients = listed([packets.describe(client) for client in row.clients], row.client_count)
        summary = (
            f"{packets.describe(row.broker)} closed an MQTT connection {row.count} times just as another with the same "
            f"client id was opened, from {clients}. Each client needs an id of its own."
        )
        display_filter = display_filters.all_of(display_filters.host(row.broker), "mqtt.clientid")
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count)
        hosts = distinct_texts([*row.clients, row.broker])
        yield Finding("protocol_error", "medium", "likely", summary, evidence, hosts=hosts, time=row.time)
