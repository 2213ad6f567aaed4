"""Decides which addresses, names and hashes can be indicators of compromise, and lists those of a case."""

from typing import NamedTuple

from capsift.checks import private_addresses
from capsift.checks.findings import Confidence, Severity
from capsift.model import Url

from .case import Case
from .indicator_sightings import parse_address
from .model import Indicator
from .redaction import CaseRedactor, has_placeholder

_INTERNAL_SUFFIXES = (".local", ".localhost", ".internal", ".lan", ".arpa")


class GradedIndicator(NamedTuple):
    """An indicator with the severity, confidence and ATT&CK technique of the worst finding that it comes from."""

    indicator: Indicator
    findings: list[str]
    """The ids of all the findings that it comes from."""
    severity: Severity
    confidence: Confidence | None
    mitre: str


def is_internal(indicator: Indicator) -> bool:
    """Return whether it is an address, a name or a URL that means nothing outside its own network."""
    if indicator.type == "url":
        return _is_internal_host(Url.parse(indicator.value).host)
    if indicator.is_address or indicator.type == "domain":
        return _is_internal_host(indicator.value)
    return False


def _is_internal_host(host: str) -> bool:
    address = parse_address(host)
    if address:
        return private_addresses.is_internal(address)
    return "." not in host or host.endswith(_INTERNAL_SUFFIXES)


def is_shareable(indicator: Indicator, redactor: CaseRedactor) -> bool:
    """Return whether the indicator contains no secret.

    Random-looking text is normal in a domain or a hash. In a URL it may be a token, so there it counts as a secret.
    """
    if indicator.type == "url":
        return redactor.captured_text(indicator.value) == indicator.value
    return not redactor.holds_secret(indicator.value)


def indicators_of(case: Case) -> list[GradedIndicator]:
    """Return the indicators of the findings that have not been refuted, each once."""
    graded: dict[tuple[str, str], GradedIndicator] = {}
    for entry in case.findings():  # worst first, so the first finding with an indicator is the one that grades it
        for indicator in entry.incident.indicators:
            # A stored indicator gets masked if decryption keys added later reveal that it contains a secret.
            if has_placeholder(indicator.value):
                continue
            key = (indicator.type, indicator.value)
            if key not in graded:
                graded[key] = GradedIndicator(
                    indicator,
                    findings=[],
                    severity=case.severity(entry),
                    confidence=case.confidence(entry),
                    mitre=entry.finding.mitre,
                )
            graded[key].findings.append(entry.id)
    return list(graded.values())
