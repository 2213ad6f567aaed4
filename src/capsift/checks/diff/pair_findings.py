"""Builds a finding that cites requests of both captures."""

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import MAX_EVIDENCE, Finding, Severity

from .alignment import Pair


def pair_finding(kind: str, severity: Severity, summary: str, pairs: list[Pair]) -> Finding:
    """Return a finding that cites the old requests, and the new ones as `other_indexes`."""
    first = pairs[0]
    evidence = requests_as_evidence(
        [pair.old.idx for pair in pairs],
        f"diff_captures(index={first.old.idx}, other_index={first.new.idx})",
        other_indexes=[pair.new.idx for pair in pairs[:MAX_EVIDENCE]],
    )
    return Finding(kind, severity, "confirmed", summary, evidence)
