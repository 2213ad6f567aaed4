"""Links a finding about a request to one about a call that its server made meanwhile, and puts that cause first."""

from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex

from .findings import SEVERITIES, Cause, Finding

_UNANSWERED_KINDS = ("no_response", "deadline_exceeded")
# Of two findings about one request, the one whose kind comes first here says more about the cause.
_KINDS_ABOUT_A_REQUEST = (*_UNANSWERED_KINDS, "slow_server", "slow_request", "failed_requests")
_MAX_LINKED_FINDINGS = 200
_MIN_SHARE_OF_WAIT = 0.5
_SAME_WAIT = 0.9
_CLOCK_TOLERANCE_S = 0.05

# A request that got no answer counts as waiting until its connection ended.
_WAITS = """
SELECT request_frame, response_frame, t.client, t.server, t.server_port, t.time AS started,
    coalesce(t.time + latency, c.started + c.duration) AS ended
FROM transactions t JOIN connections c USING (transport, stream)
WHERE request_frame IN (SELECT unnest($frames)) OR response_frame IN (SELECT unnest($frames))
"""


class _Wait(NamedTuple):
    """The time in which a client waited for one answer."""

    finding: int
    """The position of the finding that cites it."""
    request_frame: int
    client: str
    server: str
    server_port: int
    started: float
    ended: float

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    def share_taken_by(self, call: "_Wait") -> float:
        """Return how much of this wait the other one fills, or 0 if that began at another time."""
        if not self.started <= call.started <= self.ended or call.request_frame <= self.request_frame:
            return 0
        overlap = min(call.ended, self.ended + _CLOCK_TOLERANCE_S) - call.started
        return overlap / self.seconds if self.seconds else 0


def with_causes_first(findings: list[Finding], index: PacketIndex) -> list[Finding]:
    """Set `caused_by` on each symptom, and return the findings with each chain together, from its root outwards."""
    waits = _cited_waits(findings, index)
    cause_of: dict[int, int] = {}

    def chain_from(position: int) -> list[int]:
        """Return the position and those of its causes, ending with the root."""
        chain = [position]
        while chain[-1] in cause_of:
            chain.append(cause_of[chain[-1]])
        return chain

    for position in dict.fromkeys(wait.finding for wait in waits):
        longest = max((wait for wait in waits if wait.finding == position), key=lambda wait: wait.seconds)
        cause = _inner_call(longest, waits) or _same_request_unanswered(longest, waits, findings)
        if cause and position not in chain_from(cause.finding):
            cause_of[position] = cause.finding
            findings[position].caused_by = Cause(findings[cause.finding].kind, cause.server, cause.request_frame)

    # A chain stands where its worst finding stood, and its root is as severe as that.
    place_of_root: dict[int, int] = {}
    for position, finding in enumerate(findings):
        root_position = chain_from(position)[-1]
        place_of_root.setdefault(root_position, position)
        root = findings[root_position]
        root.severity = max(root.severity, finding.severity, key=SEVERITIES.index)

    def order(position: int) -> tuple[int, int]:
        chain = chain_from(position)
        return place_of_root[chain[-1]], len(chain)

    return [findings[position] for position in sorted(range(len(findings)), key=order)]


def chains_of(findings: list[Finding]) -> list[list[Finding]]:
    """Group findings that have their causes first: each root with its symptoms, and any other finding alone."""
    chains: list[list[Finding]] = []
    for finding in findings:
        if finding.caused_by and chains:
            chains[-1].append(finding)
        else:
            chains.append([finding])
    return chains


def _cited_waits(findings: list[Finding], index: PacketIndex) -> list[_Wait]:
    """Return the waits that the findings cite, in the order of the findings' kinds."""
    positions = [position for position, each in enumerate(findings) if each.kind in _KINDS_ABOUT_A_REQUEST]
    positions = positions[:_MAX_LINKED_FINDINGS]
    positions.sort(key=lambda position: _KINDS_ABOUT_A_REQUEST.index(findings[position].kind))
    frames = [frame for position in positions for frame in findings[position].evidence.frames]
    if len(positions) < 2 or not frames:
        return []
    rows = index.rows(_WAITS, {"frames": frames})
    waits = []
    for position in positions:
        cited = findings[position].evidence.frames
        for request_frame, response_frame, *others in rows:
            if request_frame in cited or response_frame in cited:
                waits.append(_Wait(position, request_frame, *others))
    return waits


def _inner_call(wait: _Wait, waits: list[_Wait]) -> _Wait | None:
    """Return the first call that the server made while the client waited, and that takes most of that time."""
    # A machine with several addresses may take a request at one, and make its own calls from another.
    is_inner_call = any(outer.server == wait.client and outer.share_taken_by(wait) for outer in waits)
    causes = []
    for call in waits:
        share = wait.share_taken_by(call)
        if (call.server, call.server_port) == (wait.server, wait.server_port):
            continue  # on loopback, another client's request would pass for the server's own
        is_from_server = call.client == wait.server
        is_from_same_machine = is_inner_call and call.client == wait.client
        if (is_from_server and share >= _MIN_SHARE_OF_WAIT) or (is_from_same_machine and share >= _SAME_WAIT):
            causes.append(call)
    return min(causes, key=lambda call: call.request_frame, default=None)


def _same_request_unanswered(wait: _Wait, waits: list[_Wait], findings: list[Finding]) -> _Wait | None:
    """Return the wait of another finding that says that this very request got no answer."""
    for other in waits:
        is_same_request = other.request_frame == wait.request_frame and other.finding != wait.finding
        if is_same_request and findings[other.finding].kind in _UNANSWERED_KINDS:
            return other
    return None
