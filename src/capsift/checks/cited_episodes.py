"""Finds the stretches of time that findings on packets are about, so that they can be linked as cause and symptom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .findings import Finding
from .network.context import NetworkContext
from .network.delay_thresholds import NOTICEABLE_S
from .network.sender_stalls import create_stalls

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

# Each time in which a client waited: for an answer, for a server's greeting or handshake, or for the rest of a message.
# A request that got no answer counts as waiting until its connection ended.
_CALLS = """
-- The requests in protocols that capsift reads.
SELECT transport, stream, t.client, t.server, t.server_port, request_frame, response_frame, statement, error,
    t.time AS started, coalesce(t.time + latency, c.started + c.duration) AS ended
FROM transactions t JOIN connections c USING (transport, stream)
UNION ALL
-- The other waits for a server, known from TCP alone. They have no statement and no error.
SELECT 'tcp', stream, client, server, server_port, request_frame, frame, '', NULL, time, answered_at
FROM waits JOIN time_split USING (stream) ANTI JOIN transactions USING (request_frame)
UNION ALL
-- The silences in the middle of a server's message. A stall's `time` is when it ended.
SELECT 'tcp', stream, client, server, server_port, frame, frame, '', NULL, time - seconds, time
FROM stalls JOIN time_split USING (stream) WHERE NOT from_client
"""

# A frame's episode is the call of which it is the request or the response. Any other frame's episode has no duration.
_OF_FRAMES = """
WITH cited AS (
    SELECT frame AS cited_frame, time, transport, stream FROM packets WHERE frame IN (SELECT unnest($frames))
), frames_of_calls AS (
    SELECT unnest([request_frame, response_frame]) AS cited_frame, * FROM calls
)
SELECT cited_frame, coalesce(request_frame, cited_frame) AS frame, cited.transport, cited.stream,
    coalesce(f.client, c.client, '') AS client, coalesce(f.server, c.server, '') AS server,
    coalesce(f.server_port, c.server_port) AS port, coalesce(f.started, time) AS started,
    coalesce(f.ended, time) AS ended
FROM cited LEFT JOIN frames_of_calls f USING (cited_frame)
LEFT JOIN connections c ON c.transport = cited.transport AND c.stream = cited.stream
ORDER BY cited_frame, f.started DESC
"""

# The calls of the example's client to the same service that are like it. If the example failed, they have its statement
# and its error. Otherwise they took a noticeable time, and at least half as long as it did.
_SIMILAR = f"""
SELECT c.request_frame AS frame, c.transport, c.stream, client, server, server_port AS port, c.started, c.ended
FROM calls c JOIN (FROM calls WHERE request_frame = $frame LIMIT 1) example USING (client, server, server_port)
WHERE if(example.error IS NULL, c.ended - c.started >= greatest((example.ended - example.started) / 2, {NOTICEABLE_S}),
    c.error = example.error AND c.statement = example.statement)
ORDER BY frame LIMIT {_MAX_SIMILAR_WAITS}
"""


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
    by_frame: dict[int, Episode] = {}
    for episode in packets.select(Episode, _OF_FRAMES, frames=frames):
        by_frame.setdefault(episode.cited_frame, episode)  # of a frame's several calls, the latest comes first
    episodes = {}
    for key, finding in findings.items():
        cited = [by_frame[frame] for frame in finding.evidence.frames if frame in by_frame]
        episodes[key] = [_with_details_of_finding(episode, finding) for episode in cited]
    return episodes


def similar_episodes(example: Episode, packets: NetworkContext) -> list[Episode]:
    """Return the same client's other calls that failed or were slow like this one, since a finding cites only a few.

    It needs the table `calls`, which `cited_episodes` creates.
    """
    return packets.select(Episode, _SIMILAR, frame=example.frame)


def _with_details_of_finding(episode: Episode, finding: Finding) -> Episode:
    """Add the finding's cost, and its hosts if the frame is in no connection, as with ARP and ICMP."""
    if not episode.client and len(finding.hosts) >= 2:
        episode = replace(episode, client=finding.hosts[0], server=finding.hosts[1])
    return replace(episode, cost_s=_cost_of(finding))


def _cost_of(finding: Finding) -> float:
    """Return the summed seconds of a finding on many small delays, or 0 for any other, such as one long wait."""
    numbers = finding.evidence.numbers
    if finding.kind not in _KINDS_WITH_A_COST or "wait_s" in numbers:
        return 0
    for name in _COST_NUMBERS:
        if name in numbers:
            return float(numbers[name])
    return 0
