"""What a check reports, and how checks are run so that one that fails is never taken for clean."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct

from capsift import progress
from capsift.errors import CapsiftError

Severity = Literal["info", "low", "medium", "high"]
Confidence = Literal["possible", "likely", "confirmed"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
MOST_EVIDENCE = 10
S = TypeVar("S")


class Evidence(Struct):
    indexes: list[int] = []
    frames: list[int] = []
    call: str = ""
    """A tool call that shows it, made of our own words and numbers."""
    filter: str = ""
    """A Wireshark display filter that shows it."""
    numbers: dict[str, Any] = {}


class Finding(Struct):
    kind: str
    severity: Severity
    confidence: Confidence
    summary: str
    """Names the hosts. Captured text in it goes through `wording.quoted`."""
    evidence: Evidence
    mitre: str = ""
    """An ATT&CK technique id."""
    hosts: list[str] = []
    """The addresses and names involved, the acting one first."""
    time: float | None = None
    """When it began, in seconds since the epoch."""


class CannotCheck(Exception):
    """The capture lacks what the check needs. The message says what."""


@dataclass
class CheckResults:
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)

    def run(self, checks: Mapping[str, Callable[[S], Iterable[Finding]]], subject: S) -> None:
        """Add the checks' findings. They end up worst first, and otherwise in the order of the checks."""
        for number, (name, check) in enumerate(checks.items()):
            progress.report("checking", number / len(checks))
            try:
                self.findings += list(check(subject))
                self.checked.append(name)
            except (CannotCheck, CapsiftError) as error:
                self.not_checked[name] = str(error)
            except Exception as error:
                logging.getLogger("capsift").error("The check %s failed with %s", name, type(error).__name__)
                self.not_checked[name] = f"the check failed with {type(error).__name__}"
        self.findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
