"""Groups a case's findings into chains: a root cause, followed by the symptoms that it explains."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from capsift.checks.findings import Finding

from .case import Case
from .model import Observation


@dataclass
class Chain:
    entries: list[Observation]
    """The root, and then its symptoms from the nearest outwards. A finding without symptoms is a chain of one."""
    causes: dict[str, Observation]
    """The direct cause of each symptom, by the symptom's id."""

    @property
    def root(self) -> Observation:
        return self.entries[0]


def position_of_cause(symptom: Finding, findings: Sequence[Finding]) -> int | None:
    """Return the position of the finding that the symptom's `caused_by` points to, or None if it is not among them.

    `caused_by` holds no id. It gives the cause's kind, its server, and a frame of the request to that server.
    Among the findings of that kind that involve the server, the cause is the one that cites the frame.

    The cause may cite another frame of the same request instead. So if no finding cites the frame, those in which the
    server was called by another host are considered. If there is exactly one, it is the cause.
    """
    cause = symptom.caused_by
    if cause is None:
        return None
    called_by_another_host = []
    for position, finding in enumerate(findings):
        is_candidate = finding is not symptom and finding.kind == cause.kind and cause.server in finding.hosts
        if not is_candidate:
            continue
        if cause.frame in finding.evidence.frames:
            return position
        if _client(finding) != cause.server:
            called_by_another_host.append(position)
    return called_by_another_host[0] if len(called_by_another_host) == 1 else None


def _client(finding: Finding) -> str:
    return finding.hosts[0]  # `hosts` starts with the host that acted


def chains_in(case: Case) -> list[Chain]:
    """Return the chains of the unrefuted findings, the worst root first. A refuted cause explains nothing."""
    entries = case.findings()
    causes = _direct_causes(case)
    roots = [entry for entry in entries if entry.id not in causes]
    return [_chain_from(root, entries, causes) for root in roots]


def _chain_from(root: Observation, entries: list[Observation], causes: dict[str, Observation]) -> Chain:
    """Collect the root's symptoms among `entries`, then their symptoms, and so on, breadth first."""
    chain = Chain(entries=[root], causes={})
    unvisited = deque([root])
    while unvisited:
        cause = unvisited.popleft()
        symptoms = [entry for entry in entries if causes.get(entry.id) is cause]
        for symptom in symptoms:
            chain.entries.append(symptom)
            chain.causes[symptom.id] = cause
        unvisited.extend(symptoms)
    return chain


def _direct_causes(case: Case) -> dict[str, Observation]:
    """Return the unrefuted cause of each symptom, by the symptom's id. A link that would form a cycle is left out."""
    entries = case.all(Observation)
    findings = [entry.finding for entry in entries]
    causes: dict[str, Observation] = {}
    for entry in entries:
        position = position_of_cause(entry.finding, findings)
        if position is None:
            continue
        cause = entries[position]
        forms_cycle = _root_of(cause, causes) is entry
        if case.status(cause) != "refuted" and not forms_cycle:
            causes[entry.id] = cause
    return causes


def _root_of(entry: Observation, causes: dict[str, Observation]) -> Observation:
    while entry.id in causes:
        entry = causes[entry.id]
    return entry
