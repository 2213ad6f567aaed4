"""The result of generate_script, and the languages that it can be in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Language = Literal["python", "k6", "postman", "curl"]


@dataclass(frozen=True)
class Script:
    """A program or a command. It holds no secret."""

    text: str
    language: str
    requests: list[int]
    """The indexes of the requests that it sends, in order."""
    environment: dict[str, str]
    """For each environment variable that the script reads, a note on whether it is required and why."""
    caveats: list[str]
    """What could not be derived or is sent as recorded, what failed a check, and which bodies are damaged."""
    left_out: list[int] = field(default_factory=list)
    """The indexes of the earlier writes that it does not send."""
    path: Path | None = None
    """The file that it was written to, if any."""
