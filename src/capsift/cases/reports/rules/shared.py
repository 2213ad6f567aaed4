"""What the rules of all formats have in common."""

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator

_MAX_FINDINGS_IN_TITLE = 5


def advice(case: Case) -> str:
    return f"Suggested by capsift from case {case.name}. Review before use."


def title(graded: GradedIndicator) -> str:
    """Return a rule's title, such as `beacon destination (F1, F4)`."""
    return f"{graded.indicator.role} ({', '.join(graded.findings[:_MAX_FINDINGS_IN_TITLE])})"


def dns_wire_name(domain: str) -> bytes:
    """Return the name as a DNS message holds it: each label after its length, and then a zero."""
    encoded = b""
    for label in domain.encode().split(b"."):
        encoded += bytes([len(label)]) + label
    return encoded + b"\0"
