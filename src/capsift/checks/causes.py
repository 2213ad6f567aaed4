"""Links each symptom among the findings on packets to its cause, and puts the root of each chain first.

A request is slow or fails because of its own connection, or because of a call that its server made meanwhile.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .cited_episodes import Episode, cited_episodes, similar_episodes
from .findings import SEVERITIES, Cause, Finding
from .grouping import grouped
from .network.context import NetworkContext

# Groups of kinds of finding. `_SYMPTOMS` may have a cause, and `_CAUSES` may be one. Many kinds are both.
_UNANSWERED = ("no_response", "deadline_exceeded")
_SLOW = ("slow_server", "slow_request", "sender_stall")
_REPORTED_ERRORS = ("failed_requests", "failure_cascade", "protocol_error")
_BROKEN_CONNECTION = ("mtu", "idle_timeout", "connection_reset", "sender_stall", "slow_client", "packet_loss")
_NOT_REACHED = ("connection_unanswered", "dns_failure")
# The capture does not show how long these delayed the client, which gives up without sending a packet.
_OPEN_ENDED = ("connection_unanswered", "unreachable", "mtu", "idle_timeout")
_SPECIFIC_FAILURES = (
    *_UNANSWERED,
    *_OPEN_ENDED,
    "dns_failure",
    "connection_refused",
    "connection_reset",
    "tls_failure",
    "bad_certificate",
    "protocol_error",
    "rate_limit",
)
_FAILURES = (*_SPECIFIC_FAILURES, "failed_requests")
_DELAYS = (
    "n_plus_one",
    "round_trips",
    "delayed_ack",
    "window_limited",
    "zero_window",
    "packet_loss",
    "search_domains",
    "slow_dns",
    *_SLOW,
)
_SYMPTOMS = (*_UNANSWERED, *_SLOW, *_REPORTED_ERRORS, *_NOT_REACHED)
# Of two findings about one call, the one whose kind comes first here says more about the cause.
_CAUSES = (*_SPECIFIC_FAILURES, *_DELAYS, "failed_requests")

# A failed request with one of these was broken off: it got no response, an unfinished one, or Request Timeout.
_BROKEN_OFF_STATUSES = (0, 200, 206, 408)

# How strongly a call is linked to the wait during which it was made. The strongest link names the cause.
_TOOK_MOST_OF_THE_WAIT = 3
_MAY_HAVE_TAKEN_MOST = 2
_FAILED_MEANWHILE = 1

_MAX_LINKED_FINDINGS = 200
_MIN_SHARE_OF_WAIT = 0.5
_AT_ONCE_S = 0.1
_DISTINCTIVE_WAIT_S = 0.5
"""Two waits this long hardly begin and end together by chance."""
_LOOPBACK = ("127.0.0.1", "::1")


class _Link(NamedTuple):
    cause: int
    """The position of the finding that is the cause."""
    episode: Episode


def with_causes_first(findings: list[Finding], packets: NetworkContext) -> list[Finding]:
    """Set `caused_by` on each symptom, and return the findings with each root cause followed by its symptoms.

    `findings` must be sorted worst first. A root cause takes the rank and the severity of its worst symptom.
    """
    cause_of = _set_causes(findings, packets)
    paths = [_path_to_root(position, cause_of) for position in range(len(findings))]
    positions_by_root = grouped(range(len(findings)), lambda position: paths[position][-1])
    ordered = []
    for root, positions in positions_by_root.items():
        nearest_to_root_first = sorted(positions, key=lambda position: len(paths[position]))
        related = [findings[position] for position in nearest_to_root_first]
        findings[root].severity = max((finding.severity for finding in related), key=SEVERITIES.index)
        ordered += related
    return ordered


def _set_causes(findings: list[Finding], packets: NetworkContext) -> dict[int, int]:
    """Set `caused_by` on each symptom, and return a map from its position to that of its cause."""
    cause_of: dict[int, int] = {}
    for position, link in _Linker(findings, packets).links().items():
        would_close_a_circle = position in _path_to_root(link.cause, cause_of)
        if not would_close_a_circle:
            cause_of[position] = link.cause
            findings[position].caused_by = Cause(findings[link.cause].kind, link.episode.server, link.episode.frame)
    return cause_of


def _path_to_root(position: int, cause_of: Mapping[int, int]) -> list[int]:
    """Return the position and those of its causes, ending with the root."""
    path = [position]
    while path[-1] in cause_of:
        path.append(cause_of[path[-1]])
    return path


def chains_of(findings: list[Finding]) -> list[list[Finding]]:
    """Split the result of `with_causes_first` into groups: a root cause with its symptoms, or a lone finding."""
    chains: list[list[Finding]] = []
    for finding in findings:
        if finding.caused_by and chains:
            chains[-1].append(finding)
        else:
            chains.append([finding])
    return chains


class _Linker:
    """Chooses the best cause of each symptom.

    A `symptom` or `position` is an index into the findings. An `Episode` is the wait or failure that a finding cites.
    """

    def __init__(self, findings: list[Finding], packets: NetworkContext) -> None:
        self._packets = packets
        self._findings: dict[int, Finding] = {}
        for position, finding in enumerate(findings[:_MAX_LINKED_FINDINGS]):
            if finding.kind in _SYMPTOMS + _CAUSES and finding.severity != "info" and finding.evidence.frames:
                self._findings[position] = finding
        self._episodes: dict[int, list[Episode]] = {}

    def links(self) -> dict[int, _Link]:
        """Return the link to its cause for each symptom that has one."""
        symptoms = [position for position, finding in self._findings.items() if finding.kind in _SYMPTOMS]
        if not symptoms or len(self._findings) < 2 or not self._packets.has_ip:
            return {}
        self._episodes = cited_episodes(self._findings, self._packets)
        links = {}
        for symptom in symptoms:
            link = self._best_link(symptom)
            if link:
                links[symptom] = link
        return links

    def _others(self, symptom: int, kinds: tuple[str, ...]) -> list[tuple[int, Episode]]:
        """Return the episodes of the other findings of these kinds, in the order of the kinds."""
        positions = [position for position, finding in self._findings.items() if finding.kind in kinds]
        positions.sort(key=lambda position: kinds.index(self._findings[position].kind))
        others = []
        for position in positions:
            if position != symptom:
                others += [(position, episode) for episode in self._episodes[position]]
        return others

    def _best_link(self, symptom: int) -> _Link | None:
        if self._findings[symptom].kind in _NOT_REACHED:
            return self._unreachable_server(symptom) or self._same_request_unanswered(symptom)
        return (
            self._broken_connection(symptom) or self._outgoing_call(symptom) or self._same_request_unanswered(symptom)
        )

    def _unreachable_server(self, symptom: int) -> _Link | None:
        """Return a link to a finding that the symptom's server is unreachable."""
        request = self._episodes[symptom][0]
        for position, episode in self._others(symptom, ("unreachable",)):
            if request.server in self._findings[position].peers:
                return _Link(position, episode)
        return None

    def _broken_connection(self, symptom: int) -> _Link | None:
        """For a failed request that was broken off, return a link to a fault of the same connection."""
        if not _is_broken_off_request(self._findings[symptom]):
            return None
        request = self._episodes[symptom][0]
        for position, episode in self._others(symptom, _BROKEN_CONNECTION):
            if episode.shares_connection_with(request):
                return _Link(position, episode)
        return None

    def _same_request_unanswered(self, symptom: int) -> _Link | None:
        """Return a link to a finding that the symptom's own request got no answer."""
        if self._findings[symptom].kind in _UNANSWERED:
            return None
        request = self._episodes[symptom][0]
        for position, episode in self._others(symptom, _UNANSWERED):
            if episode.frame == request.frame:
                return _Link(position, episode)
        return None

    def _outgoing_call(self, symptom: int) -> _Link | None:
        """Return a link to the call, made by the symptom's server, that best explains one of the symptom's waits."""
        finding = self._findings[symptom]
        longest = max(self._episodes[symptom], key=lambda episode: episode.seconds)
        waits = [longest, *similar_episodes(longest, self._packets)]
        is_nested_wait = self._is_nested_wait(symptom, longest)
        best = None
        best_strength = 0.0
        for position, call in self._others(symptom, _CAUSES):
            for wait in waits:
                if not _is_made_by_the_server(call, wait, is_nested_wait):
                    continue
                strength = _strength(call, self._findings[position], wait, finding)
                if strength > best_strength:
                    best = _Link(position, call)
                    best_strength = strength
        return best

    def _is_nested_wait(self, symptom: int, wait: Episode) -> bool:
        """Return whether the waiting client was itself keeping a client waiting."""
        for _, outer in self._others(symptom, _SYMPTOMS):
            if outer.server == wait.client and outer.started <= wait.started <= outer.ended:
                return True
        return False


def _is_made_by_the_server(call: Episode, wait: Episode, is_nested_wait: bool) -> bool:
    """Return whether the call began during the wait, and comes from the machine that was waited for.

    `is_nested_wait` says that the waiting client is itself a server in the middle of a request.
    """
    began_meanwhile = wait.started <= call.started <= wait.ended and call.frame > wait.frame
    # On loopback, another client's request to the same service would pass for the server's own.
    is_to_same_service = (call.server, call.port) == (wait.server, wait.port)
    if not began_meanwhile or is_to_same_service:
        return False
    if call.client == wait.server:
        return True
    # A machine with several addresses may take a request at one, and call from another. Only the timing shows that.
    # But if the call comes from the waiting client's address, and that client serves nobody, it just sent two requests.
    is_parallel_request = call.client == wait.client and not is_nested_wait
    return _coincides_with(call, wait) and not is_parallel_request


def _coincides_with(call: Episode, wait: Episode) -> bool:
    """Return whether the call began and ended together with the wait, and that is unlikely to be chance."""
    may_be_chance = wait.seconds < _DISTINCTIVE_WAIT_S and call.client not in _LOOPBACK
    call_ended = max(call.ended, call.started + call.cost_s)
    start_together = call.started - wait.started <= _AT_ONCE_S
    end_together = abs(wait.ended - call_ended) <= _AT_ONCE_S
    return start_together and end_together and not may_be_chance


def _strength(call: Episode, cause: Finding, wait: Episode, symptom: Finding) -> float:
    """Return how well a call explains the wait in which it was made. Higher is better, and 0 is not at all."""
    # A fraction that breaks ties: of two calls, the earlier is the direct cause, and the later may in turn explain it.
    earliness = 1 / (1 + call.frame - wait.frame)
    overlap_s = min(call.ended, wait.ended) - call.started
    held_up_s = max(overlap_s, call.cost_s)
    if held_up_s >= wait.seconds * _MIN_SHARE_OF_WAIT and wait.seconds >= _AT_ONCE_S:
        return _TOOK_MOST_OF_THE_WAIT + earliness
    began_early = call.started - wait.started <= wait.seconds * (1 - _MIN_SHARE_OF_WAIT)
    if cause.kind in _OPEN_ENDED and began_early:
        return _MAY_HAVE_TAKEN_MOST + earliness
    if cause.kind in _FAILURES and _is_servers_failure(symptom):
        return _FAILED_MEANWHILE + earliness
    return 0


def _is_broken_off_request(finding: Finding) -> bool:
    status = finding.evidence.numbers.get("status") or 0
    return finding.kind == "failed_requests" and status in _BROKEN_OFF_STATUSES


def _is_servers_failure(finding: Finding) -> bool:
    """Return whether the finding is a failure that the server may have caused, which a 4xx is not."""
    status = finding.evidence.numbers.get("status") or 0
    return finding.kind in _REPORTED_ERRORS and not 400 <= status < 500
