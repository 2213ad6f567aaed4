"""What is known about a kind of finding. A check declares its kinds when it registers."""

from dataclasses import dataclass
from enum import Enum


class SuspectIn(Enum):
    """Where a finding names its hostile side."""

    FIRST_HOST = "first_host"
    """The host that acted, such as a scanner."""
    OTHER_HOSTS = "other_hosts"
    """The peer of the host that acted, such as a beacon's destination."""
    NUMBERS = "numbers"
    """One value of `evidence.numbers`. The server behind it may host much else, and is not a suspect."""


@dataclass(frozen=True)
class Suspect:
    """The hostile side of a finding, which a case lists as an indicator."""

    role: str
    """What the case calls it, such as "port scanner"."""
    place: SuspectIn
    key: str = ""
    """For `SuspectIn.NUMBERS`, its key in `evidence.numbers`."""


@dataclass(frozen=True)
class Kind:
    name: str
    suspect: Suspect | None = None
    """None if no side is hostile, as with a slow server, or if the hostile side is easily forged."""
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
"""No check yields it: a case makes such a finding of each file that extract_files matches."""
