"""Findings as replies show them."""

from collections import Counter

from msgspec.structs import asdict

from capsift.checks.findings import CheckResults, Finding
from capsift.model import iso_time
from capsift.redaction.marks import OwnText, Record, non_empty

from .paging import page


def shown_finding(finding: Finding) -> Record:
    own_words = {name: OwnText(getattr(finding, name)) for name in ("kind", "severity", "confidence", "mitre")}
    return non_empty(**{**asdict(finding), **own_words, "time": iso_time(finding.time)})


def verdict_reply(verdict: CheckResults, limit: int | None, offset: int) -> Record:
    return Record(
        {
            "findings": page(verdict.findings, limit, offset, shown_finding),
            "severities": dict(Counter(finding.severity for finding in verdict.findings)),
            "checked": verdict.checked,
            "not_checked": [{"check": check, "reason": reason} for check, reason in verdict.not_checked.items()],
        }
    )
