"""Refuses evidence that the capture lacks."""

import re

from capsift.checks.findings import MOST_EVIDENCE, Evidence
from capsift.errors import InvalidParameter, NotFound

from .capture_contents import CaptureContents
from .indicators import is_internal, sighting
from .model import Indicator
from .redaction import CaseRedactor

MOST_CITED = 100
_TECHNIQUE = re.compile(r"T\d{4}(?:\.\d{3})?")


def checked_evidence(traffic: CaptureContents, frames: list[int], indexes: list[int], display_filter: str) -> Evidence:
    """A filter must keep the frames that are given with it. Without any, it supplies them."""
    frames, indexes = list(dict.fromkeys(frames)), list(dict.fromkeys(indexes))
    if len(frames) + len(indexes) > MOST_CITED:
        raise InvalidParameter(f"An entry cites at most {MOST_CITED} frames and requests. Give a filter for more.")
    for index in indexes:
        traffic.capture.store.head(index)
    if not (frames or display_filter):
        return Evidence(indexes)
    if not traffic.packets:
        raise NotFound("The capture holds requests and no packets. Cite them by indexes, not by frames or a filter.")
    for frame in frames:
        traffic.packets.check_frame(frame)
    if not display_filter:
        return Evidence(indexes, frames)
    if not (matching := traffic.packets.matching(display_filter)):
        raise NotFound("The filter matches no packet of the capture. Try it with list_packets.")
    if missed := sorted(set(frames).difference(matching)):
        raise NotFound(f"The filter does not match frame {missed[0]}. Mend one of them, or give only one.")
    cited = frames or list(matching[:MOST_EVIDENCE])
    return Evidence(indexes, cited, filter=display_filter, numbers={"matching_packets": len(matching)})


def checked_indicator(traffic: CaptureContents, redactor: CaseRedactor, value: str) -> Indicator:
    if len(value) > 2000 or not (seen := sighting(traffic, value.strip())):
        raise NotFound(
            f"The capture does not show the indicator {value}. Give an address, a domain, a whole URL, the SHA-256 "
            "of a file or certificate, or a JA3 or JA4 fingerprint from its traffic."
        )
    if is_internal(seen.value):
        raise InvalidParameter(f"{value} is internal, so it is no indicator elsewhere. Name it in the text instead.")
    if not is_shareable(seen, redactor):
        raise InvalidParameter("An indicator must hold no secret. Leave out the URL's query, or give its host.")
    seen.role = "named by the analyst"
    return seen


def is_shareable(indicator: Indicator, redactor: CaseRedactor) -> bool:
    """A random-looking name or hash is what indicators are made of. A random part of a URL may be a token."""
    value = indicator.value
    return redactor.captured(value) == value if indicator.type == "url" else redactor.is_clean(value)


def checked_technique(mitre: str) -> str:
    if mitre and not _TECHNIQUE.fullmatch(mitre.upper()):
        raise InvalidParameter("mitre is the id of an ATT&CK technique, such as T1071 or T1071.004.")
    return mitre.upper()
