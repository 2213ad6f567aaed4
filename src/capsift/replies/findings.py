"""Findings as replies show them."""

from collections import Counter

from capsift.checks.findings import Finding
from capsift.checks.runner import CheckResults
from capsift.redaction.reply_types import OwnText, Record
from capsift.redaction.structured_data import as_record
from capsift.wording import iso_time

from .paging import page


def shown_finding(finding: Finding) -> Record:
    shown = as_record(finding)
    if finding.time is not None:
        shown["time"] = OwnText(iso_time(finding.time))
    return shown


def shown_results(results: CheckResults, limit: int | None, offset: int) -> Record:
    """Return a page of the findings, how many there are of each severity, and which checks ran."""
    return Record(
        findings=page(results.findings, limit, offset, shown_finding),
        severities=Record(Counter(finding.severity for finding in results.findings)),
        checked=results.checked,
        not_checked=[Record(check=name, reason=reason) for name, reason in results.not_checked.items()],
    )
