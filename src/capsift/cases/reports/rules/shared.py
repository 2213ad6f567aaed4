"""Text and encodings that the Suricata, Snort, Sigma and YARA writers share."""

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator, indicators_of

_MAX_FINDINGS_IN_TITLE = 5


def indicators_for_rules(case: Case) -> list[GradedIndicator]:
    """Return the indicators that rest on more than a possibility, each graded by its worst such finding.

    A rule may block traffic, and a finding that is only `possible` is often a harmless program.
    """
    firm = {}
    for entry in case.findings():
        if case.confidence(entry) != "possible" or case.status(entry) == "confirmed":
            firm[entry.id] = entry
    indicators = []
    for graded in indicators_of(case):
        ids = [finding for finding in graded.findings if finding in firm]
        if ids:
            worst = firm[ids[0]]
            severity, confidence = case.severity(worst), case.confidence(worst)
            indicators.append(GradedIndicator(graded.indicator, ids, severity, confidence, worst.finding.mitre))
    return indicators


def review_notice(case: Case) -> str:
    return f"Suggested by capsift from case {case.name}. Review before use."


def title(graded: GradedIndicator) -> str:
    """Return a rule's title, such as `beacon destination (F1, F4)`."""
    return f"{graded.indicator.role} ({', '.join(graded.findings[:_MAX_FINDINGS_IN_TITLE])})"


def dns_wire_name(domain: str) -> bytes:
    """Return the domain in DNS wire format: each label preceded by its length, and a zero byte at the end."""
    encoded = b""
    for label in domain.encode().split(b"."):
        encoded += bytes([len(label)]) + label
    return encoded + b"\0"
