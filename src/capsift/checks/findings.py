"""What a check reports. Cases store these structs, so their fields must keep their names."""

from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from capsift.redaction.marks import OwnStr, Record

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
    """The requests that show the finding."""
    frames: list[int] = []
    """The packets that show it."""
    call: OwnStr = ""
    """A tool call that shows it, made of our own words and numbers."""
    filter: str = ""
    """A Wireshark display filter that shows it."""
    numbers: dict[str, Any] = {}
    """Measurements by name. Names and numbers are never masked, so captured text may only be a value here."""

    def __post_init__(self) -> None:
        self.numbers = Record(self.numbers)


class Finding(Struct):
    kind: OwnStr
    """One of `registry.all_kinds()`. A stored case may hold others."""
    severity: Severity
    confidence: Confidence
    summary: str
    """Names the hosts. Captured text in it goes through `wording.quoted`."""
    evidence: Evidence
    mitre: OwnStr = ""
    """An ATT&CK technique id."""
    hosts: list[str] = []
    """The addresses and names involved, the acting one first."""
    time: float | None = None
    """When it began, in seconds since the epoch."""
