"""A login, of any protocol and from any source."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from capsift.packets.reassembly.half_stream import Range

Outcome = Literal["succeeded", "failed", "unknown"]


class Login(Struct, omit_defaults=True):
    protocol: str
    kind: str
    """`password`, `basic`, `bearer`, `form`, `community`, or a mechanism that shows no secret, such as `ntlm`."""
    user: str = ""
    secret: str = ""
    outcome: Outcome = "unknown"
    client: str = ""
    server: str = ""
    port: int = 0
    encrypted: bool = False
    time: float | None = None
    frames: list[int] = []
    transport: str = ""
    stream: int | None = None
    url: str = ""
    index: int | None = None


@dataclass
class Attempt:
    """A login as it lies in the client's flow."""

    protocol: str
    kind: str
    extent: Range
    user: str = ""
    secret: str = ""
    outcome: Outcome = "unknown"
    hidden: list[Range] = field(default_factory=list)
    """The bytes that spell the secret, or from which it could be worked out."""


def judged(succeeded: bool | None) -> Outcome:
    return "unknown" if succeeded is None else "succeeded" if succeeded else "failed"
