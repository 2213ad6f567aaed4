"""Builds the evidence of a finding from the requests or the frames that show it."""

from collections.abc import Iterable, Mapping
from typing import Any

from capsift.redaction.reply_types import OwnText

from .findings import MAX_EVIDENCE, Evidence
from .grouping import distinct


def requests_as_evidence(indexes: Iterable[int], call: str = "", **numbers: Any) -> Evidence:
    """Return evidence that cites the first `MAX_EVIDENCE` of these request indexes. There must be at least one.

    `call` is a tool call that shows the problem, by default `get_request` for the first request. `numbers` are the
    finding's measurements.
    """
    cited = distinct(indexes)[:MAX_EVIDENCE]
    return Evidence(indexes=cited, call=call or f"get_request(index={cited[0]})", numbers=_rounded(numbers))


def frames_as_evidence(frames: Iterable[int], display_filter: str, **numbers: Any) -> Evidence:
    """Return evidence that cites the earliest of these frames, with the measurements in `numbers` that are not None."""
    known = {name: value for name, value in numbers.items() if value is not None}
    evidence = Evidence(frames=lowest(frames), filter=display_filter, numbers=_rounded(known))
    if evidence.frames:
        evidence.call = f"get_packet(frame={evidence.frames[0]})"
    # Captured text enters a filter only as a string literal. A filter without one is marked as needing no masking.
    if '"' not in display_filter:
        evidence.filter = OwnText(display_filter)
    return evidence


def lowest(positions: Iterable[int]) -> list[int]:
    """Return the `MAX_EVIDENCE` lowest of these frame numbers or request indexes, without duplicates."""
    return sorted(set(positions))[:MAX_EVIDENCE]


def _rounded(numbers: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with each float rounded to three decimal places."""
    rounded = dict(numbers)
    for name, value in numbers.items():
        if isinstance(value, float):
            rounded[name] = round(value, 3)
    return rounded
