"""NTLM's third message (MS-NLMP 2.2.1.3), wherever it travels: SMB, DCE/RPC, LDAP, HTTP or mail."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from capsift.packets.reassembly.half_stream import HalfStream, Range

_AUTHENTICATE = re.compile(rb"NTLMSSP\x00\x03\x00\x00\x00")
_FIELDS = struct.Struct("<12x" + "H2xI" * 6 + "I")
_UNICODE = 0x01
_LONGEST = 1 << 14


class Account(NamedTuple):
    name: str
    extent: Range
    proofs: list[Range]
    """The responses to the challenge, from which the password can be guessed, and the session key."""


def account(data: bytes, shift: int = 0) -> Account | None:
    """`shift` is the position of `data`."""
    found = _AUTHENTICATE.search(data)
    if not found or len(data) < found.start() + _FIELDS.size:
        return None
    start = found.start()
    *numbers, flags = _FIELDS.unpack_from(data, start)
    places = [(start + at, start + at + size) for size, at in zip(numbers[::2], numbers[1::2], strict=True)]
    places = [(min(first, len(data)), min(last, len(data))) for first, last in places]
    lm, nt, domain, user, _, key = places
    names = (data[a:b].decode("utf-16-le" if flags & _UNICODE else "latin-1", "replace") for a, b in (domain, user))
    extent = (start + shift, max(start + _FIELDS.size, *(last for _, last in places)) + shift)
    # An NTLMv2 response is its proof and then plain data, such as the server's name.
    proofs = [lm, (nt[0], nt[1] if nt[1] - nt[0] <= 24 else nt[0] + 16), key]
    return Account("\\".join(filter(None, names)), extent, [(a + shift, b + shift) for a, b in proofs if a < b])


def accounts(client: HalfStream) -> Iterator[Account]:
    for found in _AUTHENTICATE.finditer(client.data):
        if named := account(client.data[found.start() : found.start() + _LONGEST], found.start()):
            yield named
