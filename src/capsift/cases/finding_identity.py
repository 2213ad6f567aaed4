"""Recognises the findings that a case has already, so that they keep their ids and the analyst's grading."""

import re
from collections.abc import Sequence

from capsift import cache
from capsift.checks.findings import Finding

from .model import Observation

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def fingerprint(finding: Finding) -> str:
    """Return a key that is equal only for a finding repeated word for word.

    Case files store it, so it must not change.
    """
    return cache.fingerprint(finding.kind, finding.summary, finding.evidence.frames, finding.evidence.indexes)


def known_ids(findings: Sequence[Finding], stored: Sequence[Observation]) -> dict[str, str]:
    """Return the id of the stored entry for each of one step's findings that has one, by the finding's fingerprint.

    The wording of a summary may have changed since it was stored. No entry is matched with two different findings.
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
        for entry in unmatched:
            if _is_same_finding(finding, entry.finding):
                ids[new_fingerprint] = entry.id
                unmatched.remove(entry)
                break
    return ids


def _is_same_finding(one: Finding, other: Finding) -> bool:
    if one.kind != other.kind or one.hosts != other.hosts:
        return False
    if one.evidence.frames != other.evidence.frames or one.evidence.indexes != other.evidence.indexes:
        return False
    # One response may set two bad cookies, or match two lists. Such findings differ only in the values that they
    # name. A new wording may name more of them or fewer, but not others.
    values = _named_values(one)
    other_values = _named_values(other)
    return values <= other_values or other_values <= values


def _named_values(finding: Finding) -> set[str]:
    """Return the captured text that the summary quotes, and the text among the measurements."""
    values = set(_QUOTED.findall(finding.summary))
    for value in finding.evidence.numbers.values():
        if isinstance(value, str):
            values.add(value)
    return values
