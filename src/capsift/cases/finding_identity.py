"""Matches new findings with those already in a case, so that a repeated finding keeps its id and its notes."""

import re
from collections.abc import Sequence

from capsift import cache
from capsift.checks.findings import Finding

from .model import Observation

# A value that `wording.quoted` put into a summary: a JSON string, which may hold escaped quotes.
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def fingerprint(finding: Finding) -> str:
    """Return a hash of the finding's kind, summary and cited frames and requests.

    Case files store this hash, so the way it is computed must not change.
    """
    return cache.fingerprint(finding.kind, finding.summary, finding.evidence.frames, finding.evidence.indexes)


def known_ids(findings: Sequence[Finding], stored: Sequence[Observation]) -> dict[str, str]:
    """Return the id of the stored entry that each finding repeats, keyed by the finding's fingerprint.

    Findings are matched by fingerprint first. The rest are matched by their evidence, because another version of
    capsift may have worded the summary differently. Each stored entry is matched at most once.
    """
    new = {fingerprint(finding): finding for finding in findings}
    ids = {}
    unmatched = []
    for entry in stored:
        stored_fingerprint = fingerprint(entry.finding)
        if stored_fingerprint in new:
            ids[stored_fingerprint] = entry.id
        else:
            unmatched.append(entry)

    for new_fingerprint, finding in new.items():
        if new_fingerprint in ids:
            continue
        reworded = _take_same_finding(finding, unmatched)
        if reworded:
            ids[new_fingerprint] = reworded.id
    return ids


def _take_same_finding(finding: Finding, entries: list[Observation]) -> Observation | None:
    """Remove and return the first of the entries that holds this finding, perhaps in other words."""
    for position, entry in enumerate(entries):
        if _is_same_finding(finding, entry.finding):
            return entries.pop(position)
    return None


def _is_same_finding(one: Finding, other: Finding) -> bool:
    if one.kind != other.kind or one.hosts != other.hosts:
        return False
    if one.evidence.frames != other.evidence.frames or one.evidence.indexes != other.evidence.indexes:
        return False
    # Two findings can share their evidence, as when one response sets two bad cookies. They then differ only in the
    # values that they name. A reworded summary may name more values or fewer, so a subset counts as the same.
    values = _named_values(one)
    other_values = _named_values(other)
    return values <= other_values or other_values <= values


def _named_values(finding: Finding) -> set[str]:
    """Return the quoted strings in the summary, and the string values among the evidence's measurements."""
    values = set(_QUOTED.findall(finding.summary))
    for value in finding.evidence.numbers.values():
        if isinstance(value, str):
            values.add(value)
    return values
