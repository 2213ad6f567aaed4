"""Writes the summary that opens a report: the cause, the impact, the next step, and what limits them.

A chain is a root cause with its symptoms. A hop is the request behind one finding, with what its time went to.
Each part of that time has a use, such as `loss` or `server`. A bar is a hop as the report's waterfall draws it.
"""

import re
from dataclasses import dataclass

from capsift.cases.case import Case
from capsift.cases.cause_chains import Chain
from capsift.cases.model import ANALYST, Hop, Observation, TimePart, TimeUse
from capsift.wording import counted, listed

from .advice import advice_for
from .chain_ranking import is_mere_information, is_serious, ranked_chains
from .coverage_gaps import limits_of, ran_checks
from .outline import Code, Reference
from .value_formatting import duration, timestamp_to_the_minute
from .waterfall_bars import HopBar, bars_of, protocol_name, totals

_FIRST_SENTENCE = re.compile(
    r"""
    (?: " (?: [^"\\] | \\. )*+ "  # quoted text, in which a full stop ends nothing
      | [^.]
      | \. (?! \s | $ )           # a full stop within a word, as in a host name
    )*+ \.?
    """,
    re.VERBOSE,
)
_DATABASES = ("postgresql", "mysql", "tds", "mongodb")
_KINDS_THAT_COUNT_REQUESTS = ("no_response", "deadline_exceeded", "failed_requests")
# What the summary blames for a part of a request's time. The server's own time has sentences of its own.
_WENT_TO = {
    "round_trips": "round trips across the network",
    "transfer": "moving the data",
    "loss": "lost packets",
    "receive_window": "waiting for room at the receiver",
    "sender_stall": "pauses of the sender",
    "delayed_ack": "waiting for acknowledgements",
    "client": "the client itself",
    "dns": "looking up the server's name",
}
# For a finding of these kinds, the impact names this part of the request's time, even if another part is longer.
_USE_OF_KIND: dict[str, TimeUse] = {
    "packet_loss": "loss",
    "high_latency": "round_trips",
    "zero_window": "receive_window",
}
# A slow request borrows the advice of another kind of finding, depending on what most of its time went to.
_KIND_OF_USE = {"dns": "slow_dns", "loss": "packet_loss", "round_trips": "high_latency", "sender_stall": "sender_stall"}
_DOUBTS = {
    "likely": " This diagnosis is likely, but not proven.",
    "possible": " This is only a possibility, so check it first.",
}


@dataclass
class Opening:
    """Each of the three answers is a list of pieces to join, as an `outline.Line` is."""

    cause: list[str]
    impact: list[str]
    next_step: list[str]
    limits: list[str]
    """Sentences on what could not be checked, and so might change the answers."""


def _first_sentence(summary: str) -> str:
    match = _FIRST_SENTENCE.match(summary)
    return match[0] if match else summary


def opening_of(case: Case) -> Opening:
    chains = ranked_chains(case)
    if not chains or is_mere_information(case, chains[0]):
        return _without_findings(case)
    chain = chains[0]
    bars = bars_of(chain)
    cause = _cause(case, chain, bars)
    if not is_serious(case, chain):
        cause.insert(0, "Only minor problems were found. ")
    impact = _measured_impact(chain, bars) if bars else _general_impact(chain.root)
    return Opening(cause, impact, [next_step(chain.root)], limits_of(case))


def _without_findings(case: Case) -> Opening:
    """Say "None found" only if checks ran, no finding was refuted, and there is no limit. Else say "Not known"."""
    limits = limits_of(case)
    if not ran_checks(case):
        command = Code(f"capsift investigate --case {case.name} --playbook triage")
        cause = "Not known. No check has run on this capture, so this report does not say that it is healthy."
        return Opening([cause], ["Not known."], ["Run ", command, ", and make this report again."], limits)
    if case.refuted_findings():
        cause = "Not known. What the checks found was ruled out on review."
        return Opening([cause], ["Not known."], ["Capture again while the problem occurs."], limits)
    if limits:
        cause = "Not known. The checks found no fault, but they could not examine everything: see the limits below."
        step = "If a problem was reported, close these gaps before you rule anything out."
        return Opening([cause], ["None was seen in the part that could be examined."], [step], limits)
    step = "None for this capture. If a problem was reported, capture again while it occurs, close to where it is felt."
    return Opening(["None found. The checks that ran found no fault."], ["None was seen."], [step], limits)


def _cause(case: Case, chain: Chain, bars: list[HopBar]) -> list[str]:
    root = chain.root
    line = _slow_request_sentence(root)
    if not line:
        line = [f"{advice_for(root.finding.kind).cause} {gist(root)}".lstrip()]
    # A bar's time is "upstream" while its server waits for a call of its own, which is the bar's cause in the chain.
    symptom_bars = bars[1:]
    held_up_servers = [bar.hop.server for bar in symptom_bars if _longest_use(bar.parts) == "upstream"]
    if held_up_servers:
        line.append(f" That held up {', and in turn '.join(held_up_servers)}.")
    if case.status(root) == "confirmed":
        line.append(" An analyst has confirmed this.")
    elif root.origin != ANALYST:
        line.append(_DOUBTS.get(case.confidence(root) or "", ""))
    return [*line, " See ", Reference(root.id), "."]


def gist(entry: Observation) -> str:
    """Return the first sentence of a check's finding, or all of an analyst's."""
    if entry.origin == ANALYST:
        return f"{entry.finding.summary.rstrip('.')}."
    return _first_sentence(entry.finding.summary)


def _slow_request_sentence(root: Observation) -> list[str]:
    """Return a sentence that names a slow request and what held it up, or nothing for another finding."""
    hop = root.incident.hop
    if hop is None or hop.is_whole_connection:
        return []
    if root.finding.kind == "slow_request":
        went_to = _WENT_TO.get(_longest_use(hop.parts))
        if went_to:
            return ["The request ", _request_name(hop), f" was slow. Its time went mainly to {went_to}."]
    if root.finding.kind == "slow_server":
        server = "server" if hop.protocol in ("http", "tls") else f"{protocol_name(hop)} server"
        took = duration(_seconds_spent_on("server", hop))
        return [f"The {server} {hop.server} took {took} to answer ", _request_name(hop), "."]
    return []


def _longest_use(parts: list[TimePart]) -> TimeUse:
    """Return what most of the time went to."""
    return totals(parts)[0].use


def _seconds_spent_on(use: TimeUse, hop: Hop) -> float:
    return sum(part.seconds for part in hop.parts if part.use == use)


def _request_name(hop: Hop) -> str:
    if hop.request:
        return Code(hop.request)
    return "an encrypted request" if hop.protocol == "tls" else "a request"


def _measured_impact(chain: Chain, bars: list[HopBar]) -> list[str]:
    """Say how long the client of the chain's earliest request waited, what it got, and how often that happened."""
    earliest = min(bars, key=lambda bar: bar.hop.started)
    hop = earliest.hop
    line = _what_the_client_saw(hop)
    if hop.protocol == "dns":
        look_ups = chain.root.finding.evidence.numbers.get("count", 1)
        if look_ups > 1:
            line.append(f" {look_ups:,} look-ups in this capture were affected.")
        return line

    if len(bars) == 1:
        line += _time_lost(chain.root, hop)
    entries_about_request = [entry for entry in chain.entries if entry.id in earliest.findings]
    affected = max(_affected_requests(entry) for entry in entries_about_request)
    if affected > 1:
        line.append(f" At least {affected:,} requests in this capture were affected.")
    return line


def _time_lost(root: Observation, hop: Hop) -> list[str]:
    """Return a sentence such as "Of that, 2.1 s went to lost packets.", or nothing if there is no such part to name."""
    use = _USE_OF_KIND.get(root.finding.kind) or _longest_use(hop.parts)
    seconds = _seconds_spent_on(use, hop)
    if use in _WENT_TO and seconds:
        return [f" Of that, {duration(seconds)} went to {_WENT_TO[use]}."]
    return []


def _what_the_client_saw(hop: Hop) -> list[str]:
    """Return a sentence on how long the client waited, and what it got."""
    client = f"The client {hop.client}".rstrip()
    took = duration(hop.seconds)
    if hop.protocol == "dns":
        return [f"{client} waited {took} to look up ", _request_name(hop), "."]

    if hop.connection_requests is None:  # the hop is one request, not a whole connection
        line = [f"{client} waited {took} for ", _request_name(hop)]
    else:
        line = [f"{client} spent {took} on one connection to {hop.server}"]
        if hop.connection_requests > 1:
            line.append(f", for {hop.connection_requests:,} requests")
    if not hop.is_answered:
        line.append(", and got no answer")
    elif hop.error:
        line += [", and then got the error ", Code(hop.error)]
    return [*line, "."]


def _affected_requests(entry: Observation) -> int:
    """Return a lower bound: the number of requests that the finding cites, or that it counted, whichever is higher."""
    evidence = entry.finding.evidence
    counts = [len(evidence.indexes), evidence.numbers.get("slow_answers", 0)]
    if entry.finding.kind in _KINDS_THAT_COUNT_REQUESTS:
        counts.append(evidence.numbers.get("count", 0))
    return int(max(counts))


def _general_impact(root: Observation) -> list[str]:
    finding = root.finding
    text = advice_for(finding.kind).impact
    affected = _affected_requests(root)
    if affected > 1:
        text += f" It concerns at least {counted(affected, '[request|requests]')}."
    if finding.hosts:
        text += f" Involved: {listed(finding.hosts)}."
    if finding.time:
        text += f" First seen {timestamp_to_the_minute(finding.time)} UTC."
    return [text]


def next_step(root: Observation) -> str:
    """Return the advice for the kind of finding, or a more specific one if its hop shows what was slow."""
    hop = root.incident.hop
    kind = root.finding.kind
    general_step = advice_for(kind).next_step
    if hop is None:
        return general_step
    if kind == "slow_request":
        kind_of_cause = _KIND_OF_USE.get(_longest_use(hop.parts), kind)
        return advice_for(kind_of_cause).next_step
    if kind == "slow_server" and hop.protocol in _DATABASES:
        return f"Ask the owner of the database on {hop.server} to examine this statement: its plan, indexes and locks."
    if kind == "slow_server" and hop.protocol == "tls":
        return (
            f"Ask the owner of {hop.server} which request it was handling at that time, and why that was slow. "
            "With the TLS key log, this report would name the request."
        )
    return general_step
