"""MQTT logins: the user name and password in CONNECT."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor, stream_extractor
from capsift.extract.credentials.login import Attempt, Outcome, outcome_of
from capsift.framing.half_stream import HalfStream, Range

# A number of up to four bytes. The high bit of a byte says that another follows.
_VARINT = re.compile(rb"[\x80-\xff]{0,3}[\x00-\x7f]")
# The packet's type and length, the protocol's name and version, the flags, and two bytes of keep-alive time.
_CONNECT = re.compile(
    rb"\x10" + _VARINT.pattern + rb"(?:\x00\x04MQTT|\x00\x06MQIsdp)(?P<version>.)(?P<flags>.)..", re.DOTALL
)
# The server's answer: the packet's type and length, a byte of flags, and a code that is 0 for success.
_CONNACK = re.compile(rb"\x20" + _VARINT.pattern + rb".(?P<code>.)", re.DOTALL)
_HAS_WILL = 0x04
_HAS_PASSWORD = 0x40
_HAS_USER = 0x80
_EMPTY_RANGE = (0, 0)

# Inside WebSocket the client's bytes are XORed with a key, so tshark reads those logins.
LOGIN_EXTRACTORS.add("mqtt over websocket", FieldExtractor("mqtt", "mqtt.username", "mqtt.passwd", carrier="websocket"))


class _ConnectReader:
    """Reads the fields that follow the fixed part of a CONNECT packet."""

    def __init__(self, client: HalfStream, connect: re.Match[bytes]) -> None:
        self._data = client.data
        self._has_properties = connect["version"] == b"\x05"
        self.position = connect.end()

    def read_string(self) -> Range:
        """Step over a string, and return the range of its bytes."""
        start = self.position + 2  # after its length
        end = start + int.from_bytes(self._data[self.position : start])
        self.position = min(end, len(self._data))
        return min(start, self.position), self.position

    def skip_properties(self) -> None:
        """Step over a list of properties, which only MQTT 5 has. Its length comes first."""
        length = _VARINT.match(self._data, self.position)
        if self._has_properties and length:
            self.position = length.end() + _varint_value(length[0])


def _varint_value(encoded: bytes) -> int:
    """Decode a number that has seven bits in each byte, the lowest first."""
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(encoded))


@stream_extractor("mqtt", order=60, starts_with=(b"\x10",))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    client = dialogue.client
    connect = _CONNECT.match(client.data)
    if not connect:
        return
    flags = connect["flags"][0]
    if not flags & (_HAS_USER | _HAS_PASSWORD):
        return

    reader = _ConnectReader(client, connect)
    reader.skip_properties()
    reader.read_string()  # the client's id
    if flags & _HAS_WILL:
        reader.skip_properties()
        reader.read_string()  # the will's topic
        reader.read_string()  # the will's message
    user_range = reader.read_string() if flags & _HAS_USER else _EMPTY_RANGE
    password_range = reader.read_string() if flags & _HAS_PASSWORD else _EMPTY_RANGE

    user = to_text(client.read([user_range]))
    password = to_text(client.read([password_range]))
    yield Attempt(
        protocol="mqtt",
        kind="password",
        extent=(0, reader.position),
        user=user,
        secret=password,
        outcome=_outcome(dialogue.server),
        secret_ranges=[password_range],
    )


def _outcome(server: HalfStream) -> Outcome:
    connack = _CONNACK.match(server.data)
    if not connack:
        return "unknown"
    return outcome_of(connack["code"] == b"\0")
