"""The messages of a SignalR hub, in its JSON and its MessagePack protocol."""

from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.json_content import numbered_fields, parse_json
from capsift.content.json_numbers import write_json
from capsift.content.msgpack_cbor_base import may_be_unlabelled, packable
from capsift.content.text import to_bytes

from . import Decoder, decoder
from .messagepack import MessagePack, unpack

_SEPARATOR = b"\x1e"
_INVOCATION, _STREAM_ITEM, _COMPLETION, _STREAM_INVOCATION, _CANCEL, _PING, _CLOSE, _ACK, _SEQUENCE = range(1, 10)
# MessagePack sends a message as an array: its type, and then these members of the JSON protocol.
_MEMBERS = {
    _INVOCATION: ("headers", "invocationId", "target", "arguments", "streamIds"),
    _STREAM_ITEM: ("headers", "invocationId", "item"),
    _COMPLETION: ("headers", "invocationId", "resultKind", "result"),
    _STREAM_INVOCATION: ("headers", "invocationId", "target", "arguments", "streamIds"),
    _CANCEL: ("headers", "invocationId"),
    _PING: (),
    _CLOSE: ("error", "allowReconnect"),
    _ACK: ("sequenceId",),
    _SEQUENCE: ("sequenceId",),
}
_ERROR_RESULT = 1
_MAX_LENGTH_BYTES = 5
# In each byte of a length, the top bit says that another byte follows.
_MORE_BYTES = 0x80
_LENGTH_BITS = 0x7F
# MessagePack's first byte for an array of one to six items.
_SHORT_ARRAYS = range(0x91, 0x97)
_SHORTEST_MESSAGE = 3
_LONGEST_HANDSHAKE = 1000
_HANDSHAKE_STARTS = (b"{}\x1e", b'{"protocol"', b'{"minorVersion"')


class _Hub(Decoder):
    messages: list[dict[str, Any]]

    def render(self) -> list[dict[str, Any]]:
        return self.messages

    def documents(self) -> list[Any]:
        return self.messages

    def replies(self) -> list[Any]:
        return [message.get("result") for message in self.messages]

    def error(self) -> str:
        errors = [message["error"] for message in self.messages if message.get("error")]
        return str(errors[0]) if errors else ""


@decoder(order=35)
class SignalRJson(_Hub):
    kind = "signalr"
    is_literal = True
    holds_json = True

    def __init__(self, content: Content, messages: list[dict[str, Any]]) -> None:
        super().__init__(content)
        self.messages = messages

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.data.endswith(b"}" + _SEPARATOR) or not content.data.startswith(b"{"):
            return None
        try:
            messages = [parse_json(record) for record in content.text.split("\x1e")[:-1]]
        except ValueError:
            return None
        if not all(isinstance(message, dict) for message in messages):
            return None
        return cls(content, messages)

    def read_fields(self) -> Iterator[Field]:
        return numbered_fields(self.messages)

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return b"".join(to_bytes(write_json(next(documents))) + _SEPARATOR for _ in self.messages)


@decoder(order=54)
class SignalRMessagePack(_Hub, MessagePack):
    kind = "signalr-msgpack"

    def __init__(self, content: Content, handshake: list[Any], arrays: list[Any]) -> None:
        """`handshake` holds the parsed handshake, or nothing. `arrays` are the messages after it.

        The base class keeps the two as one list: unchanged in `value`, and as data that JSON can hold in `document`.
        """
        super().__init__(content, handshake + arrays)
        self._handshake_count = len(handshake)
        shown_handshake = self.document[: self._handshake_count]
        shown_arrays = self.document[self._handshake_count :]
        self.messages = [*shown_handshake, *map(_as_object, shown_arrays)]

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return not any(word in mime for word in ("json", "html", "xml", "script", "css"))

    @classmethod
    def read(cls, content: Content) -> Self | None:
        data = content.data
        # Most messages are JSON, and the only JSON that may come first here is a handshake.
        is_other_json = data.startswith(b'{"') and not data.startswith(_HANDSHAKE_STARTS)
        if is_other_json:
            return None
        start = _end_of_handshake(data)
        if not _may_start_message(data, start) or not may_be_unlabelled(content):
            return None
        handshake_json = data[:start].removesuffix(_SEPARATOR)
        try:
            handshake = [parse_json(handshake_json.decode())] if handshake_json else []
            return cls(content, handshake, list(_arrays_in(data, start)))
        except ValueError:
            return None

    def read_fields(self) -> Iterator[Field]:
        return numbered_fields(self.messages, "msgpack", via="")

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        arrays = []
        for array, old_message in zip(self.value, self.messages, strict=True):
            message = next(documents)
            if message == old_message:
                arrays.append(array)
            else:
                arrays.append(_with_members(array, packable(message)))
        return self.pack(arrays)

    def pack(self, value: Any) -> bytes:
        """Return the body for a changed `value`. Any handshake is copied as it was captured."""
        data = self.content.data[: _end_of_handshake(self.content.data)]
        for array in value[self._handshake_count :]:
            message = super().pack(array)
            data += _varint(len(message)) + message
        return data


def _end_of_handshake(data: bytes) -> int:
    """Return where the binary messages start. The handshake is JSON in both protocols, and may share their body."""
    if not data.startswith(_HANDSHAKE_STARTS):
        return 0
    separator = data.find(_SEPARATOR, 0, _LONGEST_HANDSHAKE)
    if separator < 0:
        return 0
    return separator + len(_SEPARATOR)


def _may_start_message(data: bytes, start: int) -> bool:
    """Return whether a length of several bytes stands at `start`, or a length of one byte and then an array."""
    if len(data) < start + _SHORTEST_MESSAGE:
        return False
    return bool(data[start] & _MORE_BYTES) or data[start + 1] in _SHORT_ARRAYS


def _arrays_in(data: bytes, position: int) -> Iterator[list[Any]]:
    """Yield each message. Raises ValueError unless the data is messages to its end."""
    while position < len(data):
        length, start = _read_varint(data, position)
        end = start + length
        if end > len(data) or not length or data[start] not in _SHORT_ARRAYS:
            raise ValueError("not a message")
        array = unpack(data[start:end])
        if not _is_message(array):
            raise ValueError("not a message")
        yield array
        position = end


def _is_message(array: list[Any]) -> bool:
    message_type, *values = array
    if type(message_type) is not int or message_type not in _MEMBERS:
        return False
    members = _MEMBERS[message_type]
    # The last member is optional, where there are several.
    fewest = len(members) - 1 if len(members) > 1 else len(members)
    if not fewest <= len(values) <= len(members):
        return False
    if message_type == _CLOSE:
        return isinstance(values[0], str | None)
    if "headers" in members:
        return isinstance(values[0], dict)
    return True


def _as_object(array: list[Any]) -> dict[str, Any]:
    """Return the message as the JSON protocol would have sent it, which leaves out optional members that are empty."""
    message_type, *values = array
    message = {"type": message_type} | dict(zip(_MEMBERS[message_type], values, strict=False))
    if message.pop("resultKind", None) == _ERROR_RESULT:
        message["error"] = message.pop("result", None)
    for name in ("headers", "invocationId", "streamIds", "error"):
        if not message.get(name):
            message.pop(name, None)
    return message


def _with_members(array: list[Any], message: dict[str, Any]) -> list[Any]:
    """Return the array with the values of a message that is in the form of the JSON protocol."""
    message_type, *values = array
    members = dict(zip(_MEMBERS[message_type], values, strict=False))
    if members.get("resultKind") == _ERROR_RESULT and "error" in message:
        message = {**message, "result": message["error"]}  # the array holds a completion's error as its result
    return [message_type, *(message.get(name, value) for name, value in members.items())]


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return a length, which has seven bits in each byte and the lowest first, and the position after it."""
    length = 0
    for count, byte in enumerate(data[position : position + _MAX_LENGTH_BYTES]):
        length |= (byte & _LENGTH_BITS) << (7 * count)
        if not byte & _MORE_BYTES:
            return length, position + count + 1
    raise ValueError("not a length")


def _varint(length: int) -> bytes:
    """Return the length with seven bits in each byte, the lowest first."""
    encoded = bytearray()
    while length > _LENGTH_BITS:
        encoded.append(length & _LENGTH_BITS | _MORE_BYTES)
        length >>= 7
    encoded.append(length)
    return bytes(encoded)
