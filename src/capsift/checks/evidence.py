"""Builds the evidence of a finding from the requests or the frames that show it."""

from collections.abc import Iterable, Mapping
from typing import Any

from capsift.redaction.marks import OwnText

from .findings import MAX_EVIDENCE, Evidence
from .grouping import distinct


def requests_as_evidence(indexes: Iterable[int], call: str = "", **numbers: Any) -> Evidence:
    """Cite the first of these requests, of which there must be one. By default, `call` shows the very first."""
    cited = distinct(indexes)[:MAX_EVIDENCE]
    return Evidence(indexes=cited, call=call or f"get_request(index={cited[0]})", numbers=_rounded(numbers))


def frames_as_evidence(frames: Iterable[int], display_filter: str, **numbers: Any) -> Evidence:
    """Cite the earliest of these frames. A number that is None is left out."""
    known = {name: value for name, value in numbers.items() if value is not None}
    evidence = Evidence(frames=lowest(frames), filter=display_filter, numbers=_rounded(known))
    if evidence.frames:
        evidence.call = f"get_packet(frame={evidence.frames[0]})"
    # Without a string literal, a filter is all our own words and numbers.
    if '"' not in display_filter:
        evidence.filter = OwnText(display_filter)
    return evidence


def lowest(positions: Iterable[int]) -> list[int]:
    """Return the lowest distinct frame numbers or request indexes, as many as a finding cites."""
    return sorted(set(positions))[:MAX_EVIDENCE]


def _rounded(numbers: Mapping[str, Any]) -> dict[str, Any]:
    """Round each fraction to three places."""
    rounded = dict(numbers)
    for name, value in numbers.items():
        if isinstance(value, float):
            rounded[name] = round(value, 3)
    return rounded
