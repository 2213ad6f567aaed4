"""Finds the stretches of time that findings on packets are about, so that they can be linked as cause and symptom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from capsift.packets.index.query_steps import with_tables

from .findings import Finding
from .network.context import NetworkContext
from .network.delay_thresholds import NOTICEABLE_S
from .network.stalls_table import create_stalls

_MAX_SIMILAR_WAITS = 50
_COST_NUMBERS = ("cost_s", "loss_s", "stalled_s", "total_s")
"""A finding on many small delays has their sum under one of these names."""
_KINDS_WITH_A_COST = (
    "n_plus_one",
    "round_trips",
    "delayed_ack",
    "window_limited",
    "zero_window",
    "packet_loss",
    "search_domains",
    "slow_server",
    "dns_failure",
)

# The requests in protocols that capsift reads. One that got no answer counts as waiting until its connection ended.
_REQUESTS = """
SELECT transport, stream, request_frame, response_frame, statement, error,
    transactions.client, transactions.server, transactions.server_port,
    time AS started,
    coalesce(time + latency, connections.started + connections.duration) AS ended
FROM transactions JOIN connections USING (transport, stream)
"""

# The other waits for a server, such as for its greeting or handshake. They are known from TCP alone.
# The join with `time_split`, here and below, adds the client, the server and the port of the connection.
_TCP_WAITS = """
SELECT stream, client, server, server_port, request_frame,
    'tcp' AS transport,
    '' AS statement,
    frame AS response_frame,
    waits.time AS started,
    answered_at AS ended
FROM waits JOIN time_split USING (stream) ANTI JOIN transactions USING (request_frame)
"""

# The silences in the middle of a server's message. A stall's `frame` and `time` are those of its end.
_SERVER_STALLS = """
SELECT stream, client, server, server_port,
    'tcp' AS transport,
    '' AS statement,
    frame AS request_frame,
    frame AS response_frame,
    stalls.time - seconds AS started,
    stalls.time AS ended
FROM stalls JOIN time_split USING (stream) WHERE NOT from_client
"""

# A *call* is any time in which a client waited for a server. Only a request can have an `error`.
_CALLS = f"{_REQUESTS} UNION ALL BY NAME {_TCP_WAITS} UNION ALL BY NAME {_SERVER_STALLS}"

# The cited frames, with the ends of their connection if they are in one.
_CITED = """
SELECT transport, stream, time, client, server, server_port,
    frame AS cited_frame
FROM packets LEFT JOIN connections USING (transport, stream) WHERE frame IN (SELECT unnest($frames))
"""

# Each call twice: under the frame of its request, and under that of its response.
_CALLS_BY_FRAME = "SELECT *, unnest([request_frame, response_frame]) AS cited_frame FROM calls"

# A frame's episode is the call of which it is the request or the response. Any other frame's episode has no duration.
_EPISODES = """
SELECT cited_frame, cited.transport, cited.stream,
    coalesce(call.request_frame, cited_frame) AS frame,
    coalesce(call.client, cited.client, '') AS client,
    coalesce(call.server, cited.server, '') AS server,
    coalesce(call.server_port, cited.server_port) AS port,
    coalesce(call.started, cited.time) AS started,
    coalesce(call.ended, cited.time) AS ended
FROM cited LEFT JOIN calls_by_frame call USING (cited_frame)
ORDER BY cited_frame, call.started DESC
"""
_OF_FRAMES = with_tables(cited=_CITED, calls_by_frame=_CALLS_BY_FRAME, select=_EPISODES)

# The call whose request is in `$frame`.
_EXAMPLE = "FROM calls WHERE request_frame = $frame LIMIT 1"

# The calls of the example's client to the same service, compared with the example.
_COMPARED = f"""
SELECT calls.*,
    example.error NOT NULL AS example_failed,
    calls.error = example.error AND calls.statement = example.statement AS failed_alike,
    -- It took a noticeable time, and at least half as long as the example.
    calls.ended - calls.started >= greatest((example.ended - example.started) / 2, {NOTICEABLE_S}) AS was_slow_too
FROM calls JOIN example USING (client, server, server_port)
"""

# The compared calls that failed as the example did or, if the example did not fail, were slow too.
_ALIKE = f"""
SELECT transport, stream, client, server, started, ended,
    request_frame AS frame,
    server_port AS port
FROM compared WHERE if(example_failed, failed_alike, was_slow_too)
ORDER BY frame LIMIT {_MAX_SIMILAR_WAITS}
"""
_SIMILAR = with_tables(example=_EXAMPLE, compared=_COMPARED, select=_ALIKE)


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One client's wait for one server, or the moment at which a call failed."""

    frame: int
    """The frame of the request. If `cited_frame` belongs to no request, that frame itself."""
    transport: str | None
    stream: int | None
    client: str
    server: str
    port: int | None
    started: float
    ended: float
    cited_frame: int = 0
    """The frame in a finding's evidence that led to this episode."""
    cost_s: float = 0
    """If its finding is about many small delays, their sum."""

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    def shares_connection_with(self, other: "Episode") -> bool:
        return self.stream is not None and (self.transport, self.stream) == (other.transport, other.stream)


def cited_episodes(findings: Mapping[int, Finding], packets: NetworkContext) -> dict[int, list[Episode]]:
    """Return the episodes of the frames that each finding cites, under the same keys."""
    create_stalls(packets)
    packets.create_table("calls", _CALLS)
    frames = [frame for finding in findings.values() for frame in finding.evidence.frames]
    by_frame = _episodes_by_frame(frames, packets)
    episodes = {}
    for key, finding in findings.items():
        cited = [by_frame[frame] for frame in finding.evidence.frames if frame in by_frame]
        episodes[key] = [_with_details_of_finding(episode, finding) for episode in cited]
    return episodes


def _episodes_by_frame(frames: list[int], packets: NetworkContext) -> dict[int, Episode]:
    by_frame: dict[int, Episode] = {}
    for episode in packets.select(Episode, _OF_FRAMES, frames=frames):
        by_frame.setdefault(episode.cited_frame, episode)  # of a frame's several calls, the latest comes first
    return by_frame


def similar_episodes(example: Episode, packets: NetworkContext) -> list[Episode]:
    """Return the same client's other calls that failed or were slow like this one, since a finding cites only a few.

    It needs the table `calls`, which `cited_episodes` creates.
    """
    return packets.select(Episode, _SIMILAR, frame=example.frame)


def _with_details_of_finding(episode: Episode, finding: Finding) -> Episode:
    """Add the finding's cost, and its hosts if the frame is in no connection, as with ARP and ICMP."""
    if not episode.client and len(finding.hosts) >= 2:
        acting_host, other_host = finding.hosts[:2]
        episode = replace(episode, client=acting_host, server=other_host)
    return replace(episode, cost_s=_cost_of(finding))


def _cost_of(finding: Finding) -> float:
    """Return the summed seconds of a finding on many small delays, or 0 for any other, such as one long wait."""
    numbers = finding.evidence.numbers
    is_about_long_wait = "wait_s" in numbers
    if finding.kind not in _KINDS_WITH_A_COST or is_about_long_wait:
        return 0
    for name in _COST_NUMBERS:
        if name in numbers:
            return float(numbers[name])
    return 0
