"""A login, of any protocol and from any source."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from capsift.framing.half_stream import Range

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
    """Whether it was sent inside TLS."""
    time: float | None = None
    frames: list[int] = []
    transport: str = ""
    stream: int | None = None
    url: str = ""
    index: int | None = None
    """The index of its request, for a login over HTTP."""


@dataclass
class Attempt:
    """A login as an extractor finds it in the client's bytes. Adding addresses, frames and a time makes a `Login`."""

    protocol: str
    kind: str
    extent: Range
    """The positions of the whole login. They decide its frames and its time."""
    user: str = ""
    secret: str = ""
    outcome: Outcome = "unknown"
    secret_ranges: list[Range] = field(default_factory=list)
    """The bytes that the packet views hide: those of the secret, or those from which it could be worked out."""
    evidence: Literal["proven", "possible", "demand"] = "proven"
    """How sure it is that this is a login, which matters for a protocol whose login looks like other data.

    A `proven` one always counts. A `demand` is no login: it records that the server asks for one. A `possible` one
    counts only if the capture has a `demand` from its server.
    """


def outcome_of(succeeded: bool) -> Outcome:
    return "succeeded" if succeeded else "failed"
