"""Turns a chain of findings, a root cause and its symptoms, into the bars of a waterfall, with the root's first.

Each bar shows a `Hop`: the request or connection behind a finding, divided by what its time went to.
"""

from dataclasses import dataclass

from capsift.cases.cause_chains import Chain
from capsift.cases.model import Hop, TimePart, TimeUse

USE_NAMES: dict[TimeUse, str] = {
    "server": "server at work",
    "upstream": "waiting for its upstream",
    "unanswered": "waiting without an answer",
    "round_trips": "network round trips",
    "transfer": "data transfer",
    "loss": "packet loss",
    "receive_window": "receive window full",
    "sender_stall": "sender stalled",
    "delayed_ack": "delayed acknowledgements",
    "client": "client",
    "dns": "DNS look-up",
    "unknown": "not broken down",
}
_PROTOCOL_NAMES = {
    "postgresql": "PostgreSQL",
    "mysql": "MySQL",
    "redis": "Redis",
    "mongodb": "MongoDB",
    "tds": "SQL Server",
    "kafka": "Kafka",
    "grpc": "gRPC",
}


@dataclass
class HopBar:
    hop: Hop
    findings: list[str]
    """The ids of the findings about this request."""
    parts: list[TimePart]
    """The hop's parts, with the time in which its server waited for the next hop told apart as `upstream`."""


def totals(parts: list[TimePart]) -> list[TimePart]:
    """Return one part for each use of the time, the longest first."""
    seconds: dict[TimeUse, float] = {}
    for part in parts:
        seconds[part.use] = seconds.get(part.use, 0) + part.seconds
    summed = [TimePart(use, total) for use, total in seconds.items()]
    return sorted(summed, key=lambda part: part.seconds, reverse=True)


def protocol_name(hop: Hop) -> str:
    return _PROTOCOL_NAMES.get(hop.protocol, hop.protocol.upper())


def bars_of(chain: Chain) -> list[HopBar]:
    """Return the chain's bars. Findings about the same request share one, and a finding without a hop has none."""
    bar_of_request: dict[tuple[int | None, int | None], HopBar] = {}
    bar_of_finding: dict[str, HopBar] = {}
    for entry in chain.entries:
        hop = entry.incident.hop
        if hop is None:
            continue
        request_id = (hop.frame, hop.index)  # a hop from packets has a frame, and one from an exchange has an index
        if request_id not in bar_of_request:
            cause = chain.causes.get(entry.id)  # a chain lists each cause before its symptoms
            cause_bar = bar_of_finding.get(cause.id) if cause else None
            bar_of_request[request_id] = _new_bar(hop, cause_bar)
        bar = bar_of_request[request_id]
        bar.findings.append(entry.id)
        bar_of_finding[entry.id] = bar
    return list(bar_of_request.values())


def _new_bar(hop: Hop, cause_bar: HopBar | None) -> HopBar:
    """Return a bar without findings. `cause_bar` is that of the call that the hop's server waited for, if any."""
    parts = _with_upstream(hop, call=cause_bar.hop) if cause_bar else hop.parts
    return HopBar(hop, findings=[], parts=parts)


def _with_upstream(hop: Hop, call: Hop) -> list[TimePart]:
    """Return the hop's parts, relabelling as "upstream" the time in which its server waited for a call of its own.

    If an API took 5 s and spent 4 s of them on a database query, that gives: server, 4 s upstream, server.
    """
    parts = []
    start = hop.started
    for part in hop.parts:
        end = start + part.seconds
        overlap_start = max(call.started, start)
        overlap_end = min(call.ended, end)
        if part.use in ("server", "unanswered") and overlap_start < overlap_end:
            parts.append(TimePart(part.use, overlap_start - start))
            parts.append(TimePart("upstream", overlap_end - overlap_start))
            parts.append(TimePart(part.use, end - overlap_end))
        else:
            parts.append(part)
        start = end
    return [part for part in parts if part.seconds > 0]
