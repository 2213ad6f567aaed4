"""Validates the evidence that an analyst attaches to a case: what it cites must exist in the capture."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from capsift.checks.findings import MAX_EVIDENCE, Evidence
from capsift.checks.grouping import distinct
from capsift.errors import InvalidParameter, NotFound
from capsift.packets.index.packet_index import PacketIndex

from .capture_contents import CaptureContents
from .indicator_sightings import sighted_indicator
from .indicators import is_internal, is_shareable
from .model import Indicator
from .redaction import CaseRedactor

MAX_CITED = 100
_LONGEST_INDICATOR = 2000
_TECHNIQUE = re.compile(r"T\d{4}(?:\.\d{3})?")


def checked_evidence(contents: CaptureContents, frames: list[int], indexes: list[int], display_filter: str) -> Evidence:
    """Return `Evidence` that cites these frames, request indexes and display filter.

    If a filter is given without frames, its first matches become the frames. Raises NotFound for a frame or request
    that does not exist, or a filter that does not match the frames.
    """
    frames = distinct(frames)
    indexes = distinct(indexes)
    if len(frames) + len(indexes) > MAX_CITED:
        raise InvalidParameter(f"An entry cites at most {MAX_CITED} frames and requests. Give a filter for more.")
    for index in indexes:
        contents.source.store.head(index)  # raises NotFound
    if not frames and not display_filter:
        return Evidence(indexes)

    packet_index = contents.packet_index
    if not packet_index:
        raise NotFound("The capture holds requests and no packets. Cite them by indexes, not by frames or a filter.")
    for frame in frames:
        packet_index.check_frame(frame)
    if not display_filter:
        return Evidence(indexes, frames)

    matching = _checked_matches(packet_index, display_filter, frames)
    frames = frames or list(matching[:MAX_EVIDENCE])
    return Evidence(indexes, frames, filter=display_filter, numbers={"matching_packets": len(matching)})


def _checked_matches(index: PacketIndex, display_filter: str, cited_frames: list[int]) -> Sequence[int]:
    """Return the frames that the filter matches. Raises NotFound if there are none, or a cited one is missing."""
    matching = index.matching(display_filter)
    if not matching:
        raise NotFound("The filter matches no packet of the capture. Try it with list_packets.")
    unmatched = set(cited_frames).difference(matching)
    if unmatched:
        raise NotFound(f"The filter does not match frame {min(unmatched)}. Correct one of them, or give only one.")
    return matching


def checked_indicator(contents: CaptureContents, redactor: CaseRedactor, value: str) -> Indicator:
    """Return the value as an indicator of compromise.

    Raises NotFound if the traffic does not show the value, and InvalidParameter if it is internal or secret.
    """
    indicator = None
    if len(value) <= _LONGEST_INDICATOR:
        indicator = sighted_indicator(contents, value.strip())
    if not indicator:
        raise NotFound(
            f"The capture does not show the indicator {value}. Give an address, a domain, a whole URL, the SHA-256 "
            "of a file or certificate, or a JA3 or JA4 fingerprint from its traffic."
        )
    if is_internal(indicator):
        raise InvalidParameter(
            f"{value} is internal, so it is not an indicator elsewhere. Name it in the text instead."
        )
    if not is_shareable(indicator, redactor):
        raise InvalidParameter("An indicator must hold no secret. Leave out the URL's query, or give its host.")
    return replace(indicator, role="named by the analyst")


def checked_technique(mitre: str) -> str:
    """Return a MITRE ATT&CK technique's id in upper case. Raises InvalidParameter if it is given and malformed."""
    if mitre and not _TECHNIQUE.fullmatch(mitre.upper()):
        raise InvalidParameter("mitre is the id of an ATT&CK technique, such as T1071 or T1071.004.")
    return mitre.upper()
