"""The finding that a check reports, and its evidence. Both are stored on disk, so fields cannot be renamed.

A field typed `OwnStr` holds only text that capsift wrote, and so is not searched for secrets to mask.
"""

from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from capsift.redaction.reply_types import OwnStr, Record

Severity = Literal["info", "low", "medium", "high"]
Confidence = Literal["possible", "likely", "confirmed"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
MAX_EVIDENCE = 10
"""How many requests or frames a finding cites at most."""


class Grade(NamedTuple):
    severity: Severity
    confidence: Confidence


class Evidence(Struct):
    indexes: list[int] = []
    """The indexes of the HTTP requests that show the finding."""
    frames: list[int] = []
    """The numbers of the packets that show it."""
    call: OwnStr = ""
    """A tool call that shows it, such as `get_request(index=3)`. It must contain no captured text."""
    filter: str = ""
    """A Wireshark display filter that shows it."""
    numbers: dict[str, Any] = {}
    """Measurements by name. The keys are not masked, so captured text must only be used as a value."""

    def __post_init__(self) -> None:
        self.numbers = Record(self.numbers)  # marks the keys as needing no masking


class Cause(Struct):
    """Points to the finding that explains another."""

    kind: OwnStr
    server: str
    frame: int
    """The frame of the request that the explaining finding is about."""


class Finding(Struct):
    kind: OwnStr
    """One of `registry.all_kinds()`, except in a finding entered by an analyst or stored by another version."""
    severity: Severity
    confidence: Confidence
    summary: str
    """A description that names the hosts involved. Captured text in it must be passed through `wording.quoted`."""
    evidence: Evidence
    mitre: OwnStr = ""
    """An ATT&CK technique id."""
    hosts: list[str] = []
    """The addresses and names involved, starting with the host that acted, such as the client or the scanner."""
    time: float | None = None
    """When it began, in seconds since the epoch."""
    caused_by: Cause | None = None
    """Set for a symptom. Its cause comes earlier among the findings."""

    @property
    def peers(self) -> list[str]:
        """The hosts other than the one that acted, such as the server or the scanned hosts."""
        return self.hosts[1:]
