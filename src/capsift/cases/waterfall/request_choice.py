"""Chooses the request that best shows each finding, for the waterfall of a report.

A hop is one bar of the waterfall: a request, look-up or connection, with where its time went. A chain is a root cause
followed by the findings that are its symptoms, such as a slow database and the slow API in front of it.
"""

from functools import cached_property

from msgspec.structs import replace

from capsift.cases.capture_contents import CaptureContents
from capsift.cases.cause_chains import position_of_cause
from capsift.cases.model import Hop, TimePart, TimeUse
from capsift.cases.redaction import CaseRedactor
from capsift.checks.findings import Finding
from capsift.model import Exchange
from capsift.wording import shortened

from .timing_from_exchanges import exchange_hop
from .timing_from_packets import PacketHops

_SLOW_REQUEST_KINDS = ("slow_server", "slow_request", "no_response", "deadline_exceeded")
_SLOW_CONNECTION_KINDS = (
    "packet_loss",
    "zero_window",
    "window_limited",
    "sender_stall",
    "slow_client",
    "delayed_ack",
    "round_trips",
    "high_latency",
    "mtu",
)
_SLOW_LOOK_UP_KINDS = ("slow_dns", "search_domains")
# For these kinds, the check has established what the time went to, so a part of the bar is relabelled from -> to.
_CORRECTED_USES: dict[str, dict[TimeUse, TimeUse]] = {
    "window_limited": {"transfer": "receive_window"},
    "mtu": {"unanswered": "loss"},
    "slow_client": {"sender_stall": "client"},
}
_LONGEST_TEXT = 300
_MICROSECOND_DIGITS = 6


class HopFinder:
    def __init__(self, contents: CaptureContents, redactor: CaseRedactor) -> None:
        self._contents = contents
        self._redactor = redactor

    def hops_of(self, chain: list[Finding]) -> list[Hop | None]:
        """Return a masked hop for each finding of a chain, or None for one that is not about time.

        A finding may cite many requests. The last symptom is shown by its slowest request, and each cause by a request
        that was made while its symptom's request was waiting.
        """
        hops: list[Hop | None] = [None] * len(chain)
        is_linked = len(chain) > 1
        # A chain lists causes before their symptoms. It is walked backwards, so that a symptom's hop is known by the
        # time that its cause's hop is chosen.
        symptom_hop_by_cause_position: dict[int, Hop] = {}
        for position in reversed(range(len(chain))):
            finding = chain[position]
            hop = self._hop(finding, during=symptom_hop_by_cause_position.get(position), is_linked=is_linked)
            if hop is None:
                continue
            hops[position] = self._storable(hop, finding.kind)
            cause_position = position_of_cause(finding, chain)
            if cause_position is not None:
                symptom_hop_by_cause_position[cause_position] = hop
        return hops

    def _hop(self, finding: Finding, during: Hop | None, is_linked: bool) -> Hop | None:
        """Return the unmasked hop that shows the finding, or None if the finding has no place in a waterfall.

        `during` is the hop of the finding's symptom. `is_linked` says that the finding has a cause or a symptom.
        """
        if not self._contents.packet_index:
            return self._slowest_exchange_hop(finding)
        if _is_about_look_up_time(finding):
            return self._packets.look_up(finding.evidence.frames)
        if _is_about_connection_time(finding):
            # The frames that such a finding cites are not requests, but retransmissions and the like.
            return self._request_or_connection_hop(finding, request_frames=[], during=during)
        # A linked finding of any kind, such as a refused connection, is a step from the cause to the symptom.
        if finding.kind in _SLOW_REQUEST_KINDS or is_linked:
            return self._request_or_connection_hop(finding, finding.evidence.frames, during)
        return None

    def _slowest_exchange_hop(self, finding: Finding) -> Hop | None:
        if finding.kind not in _SLOW_REQUEST_KINDS or not finding.evidence.indexes:
            return None
        slowest = max(self._cited_exchanges(finding), key=lambda exchange: exchange.duration_ms or 0)
        return exchange_hop(slowest, self._contents.source.store)

    def _request_or_connection_hop(self, finding: Finding, request_frames: list[int], during: Hop | None) -> Hop | None:
        """Return the hop of a request in `request_frames` or the cited exchanges, or else of the whole connection."""
        frames = list(request_frames)
        for exchange in self._cited_exchanges(finding):
            # The packet index knows a request by the first frame of its response, or by its own last frame.
            if exchange.response_frames:
                frames.append(exchange.response_frames[0])
            elif exchange.request_frames:
                frames.append(exchange.request_frames[-1])
        # A finding's `wait_s` limits the bar of a request that was never answered.
        hop = self._packets.request(frames, during, longest_wait_s=finding.evidence.numbers.get("wait_s"))
        return hop or self._packets.connection(finding.evidence.frames, during)

    @cached_property
    def _packets(self) -> PacketHops:
        return PacketHops(self._contents)

    def _cited_exchanges(self, finding: Finding) -> list[Exchange]:
        return list(self._contents.source.store.heads(finding.evidence.indexes))

    def _storable(self, hop: Hop, kind: str) -> Hop | None:
        """Return the hop with its parts rounded and relabelled and its text masked, or None if it took no time."""
        corrected_uses = _CORRECTED_USES.get(kind, {})
        parts = []
        for part in hop.parts:
            seconds = round(float(part.seconds), _MICROSECOND_DIGITS)
            if seconds > 0:
                parts.append(TimePart(corrected_uses.get(part.use, part.use), seconds))
        if not parts:
            return None
        return replace(
            hop,
            parts=parts,
            server=self._masked(hop.server),
            request=self._masked(hop.request),
            error=self._masked(hop.error),
        )

    def _masked(self, captured: str) -> str:
        return shortened(self._redactor.captured_text(captured), _LONGEST_TEXT)


def _is_about_look_up_time(finding: Finding) -> bool:
    # `cost_s` is the time that the failed look-ups cost the client.
    is_costly_failure = finding.kind == "dns_failure" and "cost_s" in finding.evidence.numbers
    return finding.kind in _SLOW_LOOK_UP_KINDS or is_costly_failure


def _is_about_connection_time(finding: Finding) -> bool:
    # An N+1 loop of HTTP requests cites exchanges in `indexes`. One of database statements cites only frames.
    is_loop_of_statements = finding.kind == "n_plus_one" and not finding.evidence.indexes
    return finding.kind in _SLOW_CONNECTION_KINDS or is_loop_of_statements
