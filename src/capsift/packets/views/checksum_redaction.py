"""Recognises and hides checksums in tshark's output.

A checksum over a secret reveals a single typed character outright, and can confirm a guess at a longer secret.
"""

import re

from .masked_bytes import HIDDEN

# The names of fields that hold a checksum, such as `tcp.checksum`, `udp.checksum_calculated` and `eth.fcs`.
_CHECKSUM_FIELD = re.compile(
    r"""
    (?!ip\.) .* [._]  # the checksum of IPv4 covers only the header
    (?: checksum | cksum | chksum | crc | crc_?\d+c? | fcs | fcs_?\d+ | md5_hash )
    (?: [._] calculated )?
    # Wireshark takes a frame check sequence that it did not expect for a trailer.
    | (?: eth | vlan | sll ) \.trailer
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The fields in whose text Wireshark may comment on a checksum, such as `_ws.expert.message` and `tcp.checksum.status`.
_REMARK_FIELD = re.compile(r"_ws\.|(?!ip\.).*(?:checksum|cksum|chksum|crc|fcs)", re.IGNORECASE)
_NAMES_A_CHECKSUM = re.compile(r"checksum|check sequence|\bFCS\b|\bCRC", re.IGNORECASE)
_HEX_NUMBER = re.compile(r"0x[0-9a-fA-F]+")


def is_checksum_field(name: str) -> bool:
    return bool(_CHECKSUM_FIELD.fullmatch(name))


def without_checksums(text: str, field: str) -> str:
    """Hide the numbers in Wireshark's remark on a checksum, such as "Bad checksum [should be 0x1a2b]"."""
    if _REMARK_FIELD.match(field) and _NAMES_A_CHECKSUM.search(text):
        return _HEX_NUMBER.sub(HIDDEN, text)
    return text


def hidden_label(label: str, name: str) -> str:
    """Return a checksum's label with its actual and expected values hidden. A verdict like "[correct]" stays.

    A label looks like "Checksum: 0x1a2b [correct]". One without a title gets the field's `name` as its title.
    """
    title, separator, value = label.partition(": ")
    if not separator:
        return f"{name}: {HIDDEN}"
    _, space, verdict = value.partition(" ")
    return f"{title}: {HIDDEN}{space}{_HEX_NUMBER.sub(HIDDEN, verdict)}"
