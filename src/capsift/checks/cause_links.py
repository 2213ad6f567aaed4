"""Finds the cause of each symptom among the findings on packets.

A request is slow or fails because of its own connection, or because of a call that its server made meanwhile.
A `symptom` or `position` is an index into the findings. An `Episode` is the wait or failure that a finding cites.
Two episodes are compared at a time: in a `wait`, the symptom's client waits for its server, and a `call` is an episode
of a possible cause. If a browser waits for an app that queries a database, the query is the call.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import product
from typing import NamedTuple

from .finding_time_spans import Episode, cited_episodes, similar_episodes
from .findings import Finding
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

_MAX_LINKED_FINDINGS = 200
_MIN_SHARE_OF_WAIT = 0.5
_AT_ONCE_S = 0.1
_DISTINCTIVE_WAIT_S = 0.5
"""Two waits this long hardly begin and end together by chance."""
_LOOPBACK = ("127.0.0.1", "::1")


class Link(NamedTuple):
    cause: int
    """The position of the finding that is the cause."""
    episode: Episode
    """The episode of that finding which explains the symptom."""


class _Strength(IntEnum):
    """How well a call explains the wait during which it was made."""

    NONE = 0
    FAILED_MEANWHILE = 1
    MAY_HAVE_TAKEN_MOST = 2
    TOOK_MOST_OF_THE_WAIT = 3


class _ExplainingCall(NamedTuple):
    link: Link
    strength: _Strength
    frames_into_wait: int


def find_links(findings: list[Finding], packets: NetworkContext) -> dict[int, Link]:
    """Return the link to its cause for each symptom that has one."""
    linkable = _linkable_by_position(findings)
    symptoms = [position for position, finding in linkable.items() if finding.kind in _SYMPTOMS]
    if not symptoms or len(linkable) < 2 or not packets.has_ip:
        return {}
    linker = _Linker(linkable, packets)
    links = {}
    for symptom in symptoms:
        link = linker.best_link(symptom)
        if link:
            links[symptom] = link
    return links


def _linkable_by_position(findings: list[Finding]) -> dict[int, Finding]:
    linkable = {}
    for position, finding in enumerate(findings[:_MAX_LINKED_FINDINGS]):
        if finding.kind in _SYMPTOMS + _CAUSES and finding.severity != "info" and finding.evidence.frames:
            linkable[position] = finding
    return linkable


class _Linker:
    """Chooses the best cause of a symptom, among findings that are given by their positions."""

    def __init__(self, findings: dict[int, Finding], packets: NetworkContext) -> None:
        self._findings = findings
        self._packets = packets
        self._episodes = cited_episodes(findings, packets)

    def best_link(self, symptom: int) -> Link | None:
        if self._findings[symptom].kind in _NOT_REACHED:
            return self._unreachable_server(symptom) or self._same_request_unanswered(symptom)
        return (
            self._broken_connection(symptom) or self._outgoing_call(symptom) or self._same_request_unanswered(symptom)
        )

    def _candidates(self, symptom: int, kinds: tuple[str, ...]) -> Iterator[Link]:
        """Yield a link to each episode of the other findings of these kinds, in the order of the kinds."""
        positions = [position for position, finding in self._findings.items() if finding.kind in kinds]
        positions.sort(key=lambda position: kinds.index(self._findings[position].kind))
        for position in positions:
            if position != symptom:
                yield from (Link(position, episode) for episode in self._episodes[position])

    def _unreachable_server(self, symptom: int) -> Link | None:
        """Return a link to a finding that the symptom's server is unreachable."""
        request = self._episodes[symptom][0]
        for link in self._candidates(symptom, ("unreachable",)):
            if request.server in self._findings[link.cause].peers:
                return link
        return None

    def _broken_connection(self, symptom: int) -> Link | None:
        """For a failed request that was broken off, return a link to a fault of the same connection."""
        if not _is_broken_off_request(self._findings[symptom]):
            return None
        request = self._episodes[symptom][0]
        for link in self._candidates(symptom, _BROKEN_CONNECTION):
            if link.episode.shares_connection_with(request):
                return link
        return None

    def _same_request_unanswered(self, symptom: int) -> Link | None:
        """Return a link to a finding that the symptom's own request got no answer."""
        if self._findings[symptom].kind in _UNANSWERED:
            return None
        request = self._episodes[symptom][0]
        for link in self._candidates(symptom, _UNANSWERED):
            if link.episode.frame == request.frame:
                return link
        return None

    def _outgoing_call(self, symptom: int) -> Link | None:
        """Return a link to the call, made by the symptom's server, that best explains one of the symptom's waits.

        Of two equally strong calls, the earlier is the direct cause, and the later may in turn explain it.
        """
        calls = self._explaining_calls(symptom)
        best = max(calls, key=lambda call: (call.strength, -call.frames_into_wait), default=None)
        return best.link if best else None

    def _explaining_calls(self, symptom: int) -> Iterator[_ExplainingCall]:
        """Yield each call of the symptom's server that explains the symptom's longest wait, or a wait like it."""
        longest = max(self._episodes[symptom], key=lambda episode: episode.seconds)
        waits = [longest, *similar_episodes(longest, self._packets)]
        is_nested_wait = self._is_nested_wait(symptom, longest)
        for link, wait in product(self._candidates(symptom, _CAUSES), waits):
            call = link.episode
            if not _is_made_by_the_server(call, wait, is_nested_wait):
                continue
            strength = _strength(call, self._findings[link.cause], wait, self._findings[symptom])
            if strength is not _Strength.NONE:
                yield _ExplainingCall(link, strength, frames_into_wait=call.frame - wait.frame)

    def _is_nested_wait(self, symptom: int, wait: Episode) -> bool:
        """Return whether the wait's client was, when the wait began, the server that another symptom waited for."""
        for link in self._candidates(symptom, _SYMPTOMS):
            outer = link.episode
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
    # For a finding on many small delays, the call is only one of them, and `cost_s` is their sum. Otherwise it is 0.
    call_ended = max(call.ended, call.started + call.cost_s)
    start_together = call.started - wait.started <= _AT_ONCE_S
    end_together = abs(wait.ended - call_ended) <= _AT_ONCE_S
    return start_together and end_together and not may_be_chance


def _strength(call: Episode, cause: Finding, wait: Episode, symptom: Finding) -> _Strength:
    """Return how well a call, which `cause` cites, explains a wait that `symptom` is about."""
    overlap_s = min(call.ended, wait.ended) - call.started
    held_up_s = max(overlap_s, call.cost_s)  # `cost_s` is the sum, if the cause is many small delays
    if held_up_s >= wait.seconds * _MIN_SHARE_OF_WAIT and wait.seconds >= _AT_ONCE_S:
        return _Strength.TOOK_MOST_OF_THE_WAIT
    began_early = call.started - wait.started <= wait.seconds * (1 - _MIN_SHARE_OF_WAIT)
    if cause.kind in _OPEN_ENDED and began_early:
        return _Strength.MAY_HAVE_TAKEN_MOST
    if cause.kind in _FAILURES and _is_servers_failure(symptom):
        return _Strength.FAILED_MEANWHILE
    return _Strength.NONE


def _is_broken_off_request(finding: Finding) -> bool:
    status = finding.evidence.numbers.get("status") or 0
    return finding.kind == "failed_requests" and status in _BROKEN_OFF_STATUSES


def _is_servers_failure(finding: Finding) -> bool:
    """Return whether the finding is a failure that the server may have caused, which a 4xx is not."""
    status = finding.evidence.numbers.get("status") or 0
    return finding.kind in _REPORTED_ERRORS and not 400 <= status < 500
