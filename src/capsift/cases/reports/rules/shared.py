"""Text and encodings that the Suricata, Snort, Sigma and YARA writers share."""

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator

_MAX_FINDINGS_IN_TITLE = 5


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
