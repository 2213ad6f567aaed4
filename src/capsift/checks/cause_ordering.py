"""Orders the findings on packets as chains of cause and symptom, with the root of each chain first.

A `position` is an index into the findings.
"""

from collections.abc import Iterable, Mapping

from .cause_links import find_links
from .findings import SEVERITIES, Cause, Finding
from .grouping import grouped
from .network.context import NetworkContext


def with_causes_first(findings: list[Finding], packets: NetworkContext) -> list[Finding]:
    """Set `caused_by` on each symptom, and return the findings with each root cause followed by its symptoms.

    `findings` must be sorted worst first. A root cause takes the rank and the severity of its worst symptom.
    """
    cause_of = _set_causes(findings, packets)
    ordered = []
    for positions in _group_by_root(range(len(findings)), cause_of):
        chain = [findings[position] for position in positions]
        chain[0].severity = max((finding.severity for finding in chain), key=SEVERITIES.index)
        ordered += chain
    return ordered


def _set_causes(findings: list[Finding], packets: NetworkContext) -> dict[int, int]:
    """Set `caused_by` on each symptom, and return a map from its position to that of its cause."""
    cause_of: dict[int, int] = {}
    for position, link in find_links(findings, packets).items():
        would_close_a_circle = position in _path_to_root(link.cause, cause_of)
        if not would_close_a_circle:
            cause_of[position] = link.cause
            findings[position].caused_by = Cause(findings[link.cause].kind, link.episode.server, link.episode.frame)
    return cause_of


def _group_by_root(positions: Iterable[int], cause_of: Mapping[int, int]) -> list[list[int]]:
    """Group the positions that have the same root cause. A group has its root first, and then the nearest symptoms.

    If 2 causes 3 and 3 causes 0, the positions 0 to 3 become `[[2, 3, 0], [1]]`.
    """
    groups = grouped(positions, lambda position: _path_to_root(position, cause_of)[-1])
    return [sorted(group, key=lambda position: len(_path_to_root(position, cause_of))) for group in groups.values()]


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
