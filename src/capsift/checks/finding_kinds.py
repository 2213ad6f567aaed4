"""Describes a kind of finding, such as "port_scan", and where such a finding names the hostile party."""

from dataclasses import dataclass
from enum import Enum


class SuspectIn(Enum):
    """Which field of a finding names the hostile party."""

    FIRST_HOST = "first_host"
    """The first of `Finding.hosts`: the host that acted, such as a scanner."""
    OTHER_HOSTS = "other_hosts"
    """The rest of `Finding.hosts`: the peers of the host that acted, such as a beacon's destination."""
    NUMBERS = "numbers"
    """A value in `Finding.evidence.numbers`, such as a URL. The URL's server is no suspect, since it may be shared."""


@dataclass(frozen=True)
class Suspect:
    """The hostile party in a finding, which an investigation lists as an indicator of compromise."""

    role: str
    """How a report describes it, such as "port scanner"."""
    place: SuspectIn
    key: str = ""
    """For `SuspectIn.NUMBERS`, its key in `evidence.numbers`."""


@dataclass(frozen=True)
class Kind:
    name: str
    suspect: Suspect | None = None
    """None if nobody is hostile, as with a slow server, or if the attacker's address is easily forged."""
    is_about_file: bool = False
    """The finding concerns one transferred file, and not the other traffic between its hosts."""

    @property
    def title(self) -> str:
        """The kind as a report's heading shows it."""
        return self.name.replace("_", " ")


YARA_MATCH = Kind(
    "yara_match",
    Suspect("file that matches YARA rules", SuspectIn.NUMBERS, key="sha256"),
    is_about_file=True,
)
"""No check yields this kind. An investigation records it for each extracted file that matches a YARA rule."""
