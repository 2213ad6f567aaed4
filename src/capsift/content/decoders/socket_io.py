"""Socket.IO's packets inside those of Engine.IO, in a WebSocket message or the body of a poll."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.error_envelopes import message_of
from capsift.content.field import Field, Step
from capsift.content.json_content import json_fields, parse_json
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.content.value_rewriter import Rewriter

from . import Decoder, decoder

_ENGINE_TYPES = {"0": "open", "1": "close", "2": "ping", "3": "pong", "5": "upgrade", "6": "noop"}
_SOCKET_TYPES = ("connect", "disconnect", "event", "ack", "connect_error", "binary_event", "binary_ack")
# An Engine.IO message (`4`), and in it: a type, a count of attachments, a namespace, an id for the answer, and JSON.
# `42/chat,7["hi"]` is an event in the namespace `/chat` with the id 7.
_SOCKET_PACKET = re.compile(
    r'4(?P<type>[0-6])(?:(?P<attachments>[0-9]{1,9})-)?(?:(?P<namespace>/[^,]*+),?)?(?P<id>[0-9]{1,18})?(?P<data>[\[{"].*)?',
    re.DOTALL,
)
# Binary data in a poll: `b` or `b4`, and base64. Only the length tells that `4` from the first letter of the base64.
_ATTACHMENT = re.compile(r"b4?(?P<base64>(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)")
# How a body may start: with an opening, a bare packet before another, a probe, a Socket.IO packet or an attachment.
_START = re.compile(rb"0\{|[1-6]\x1e|[23]probe|4[0-6]|b[A-Za-z0-9+/]")
# What precedes each packet in a poll of Socket.IO 1 and 2. Later versions separate the packets with `\x1e` instead.
_LENGTH = re.compile(r"(?P<length>[1-9][0-9]{0,8}):")
_LONGEST_LENGTH_PREFIX = 10
_UTF16_UNIT_BYTES = 2

Packet = dict[str, Any]


@decoder(order=38)
class SocketIo(Decoder):
    kind = "socket.io"
    is_literal = True
    holds_json = True

    def __init__(self, content: Content, texts: list[str]) -> None:
        """Raises ValueError if one of the texts is not a packet."""
        super().__init__(content)
        self._texts = texts
        self.packets = [_parse_packet(text) for text in texts]

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return first_byte in b"0123456789b"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not _START.match(content.data) or not content.is_text:
            return None
        try:
            decoded = cls(content, content.text.split("\x1e"))
        except ValueError:
            return None
        # Alone, a packet such as `2` or `40` cannot be told from a number, nor an unpadded attachment from a word.
        is_unmistakable = any("data" in packet or "namespace" in packet for packet in decoded.packets)
        is_padded_attachment = content.data.startswith(b"b") and content.data.endswith(b"=")
        return decoded if is_unmistakable or is_padded_attachment else None

    def read_fields(self) -> Iterator[Field]:
        for number, packet in enumerate(self.packets):
            record = Step("record", number)
            for name in ("namespace", "base64"):
                if name in packet:
                    yield Field((record, Step("socket.io", name)), name, packet[name])
            for field in json_fields(packet.get("data")):
                field.steps = (record, *field.steps)
                yield field

    def render(self) -> list[Packet]:
        return self.packets

    def documents(self) -> list[Any]:
        return [packet["data"] for packet in self.packets if "data" in packet]

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return to_bytes("\x1e".join(self._texts_with(documents)))

    def _texts_with(self, documents: Iterator[Any]) -> Iterator[str]:
        """Yield the text of each packet, with the next document as its JSON.

        Engine.IO's own packets with data, such as `0{"sid":"a"}` and `2probe`, are among `documents()` too. So each of
        them uses up a document, but keeps its text.
        """
        for text, packet in zip(self._texts, self.packets, strict=True):
            if "data" not in packet:
                yield text
                continue
            document = next(documents)
            socket_packet = _SOCKET_PACKET.fullmatch(text)
            if socket_packet:
                yield text[: socket_packet.start("data")] + write_json(document)
            else:
                yield text

    def replies(self) -> list[Any]:
        answers = [packet.get("data") for packet in self.packets if packet["type"] == "ack"]
        return [arguments[0] for arguments in answers if arguments]

    def error(self) -> str:
        for packet in self.packets:
            if packet["type"] == "connect_error":
                return message_of(packet.get("data")) or "Socket.IO refused the connection"
        return ""


@decoder(order=39)
class SocketIo2(SocketIo):
    """A poll of Socket.IO 1 and 2, in which each packet follows its length."""

    kind = "socket.io-v2"
    is_literal = False

    @classmethod
    def read(cls, content: Content) -> Self | None:
        data = content.data
        starts_with_length = data[:1].isdigit() and b":" in data[:_LONGEST_LENGTH_PREFIX]
        if not starts_with_length or not content.is_text:
            return None
        try:
            decoded = cls(content, _counted_texts(content.text))
        except ValueError:
            return None
        # A score such as `1:2` reads as one packet too.
        return decoded if len(data) > len("1:2") else None

    def rewritten(self, rewriter: Rewriter) -> bytes:
        return _with_lengths(rewriter.text(text, "") for text in self._texts)

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return _with_lengths(self._texts_with(documents))


def _with_lengths(texts: Iterable[str]) -> bytes:
    return "".join(f"{len(_utf16(text)) // _UTF16_UNIT_BYTES}:{text}" for text in texts).encode()


def _parse_packet(text: str) -> Packet:
    """Return the packet's parts. Raises ValueError if the text is not one."""
    if text in _ENGINE_TYPES:
        return {"type": _ENGINE_TYPES[text]}
    if text in ("2probe", "3probe"):
        return {"type": _ENGINE_TYPES[text[0]], "data": "probe"}
    if text.startswith("0{"):
        return {"type": "open", "data": parse_json(text[1:])}
    attachment = _ATTACHMENT.fullmatch(text)
    if attachment:
        return {"type": "attachment", "base64": attachment["base64"]}
    return _parse_socket_packet(text)


def _parse_socket_packet(text: str) -> Packet:
    """Return the parts of a Socket.IO packet within an Engine.IO message. Raises ValueError if the text is not one."""
    match = _SOCKET_PACKET.fullmatch(text)
    if not match:
        raise ValueError("not a packet")
    packet: Packet = {"type": _SOCKET_TYPES[int(match["type"])]}
    if match["namespace"]:
        packet["namespace"] = match["namespace"]
    for name in ("id", "attachments"):
        if match[name]:
            packet[name] = int(match[name])
    if match["data"]:
        packet["data"] = parse_json(match["data"])
    _check_plausible(packet, text)
    return packet


def _check_plausible(packet: Packet, text: str) -> None:
    """Raise ValueError if the text only happens to have the syntax of this packet."""
    has_arguments = packet["type"].endswith(("event", "ack"))
    if has_arguments and not isinstance(packet.get("data"), list):
        raise ValueError("an event has a list of arguments")
    if packet["type"] in ("connect", "disconnect") and "namespace" in packet and _may_be_fraction(text):
        raise ValueError("a fraction or a date, such as 40/100")


def _may_be_fraction(text: str) -> bool:
    """Return whether the text lacks what shows a real namespace: a letter, or the comma that ends it."""
    return "," not in text and not any(map(str.isalpha, text))


def _counted_texts(text: str) -> list[str]:
    """Divide `2:402:41` into `40` and `41`. The lengths count UTF-16 units, as JavaScript does. Raises ValueError."""
    encoded = _utf16(text)
    texts = []
    position = 0
    while position < len(encoded):
        head = encoded[position : position + _LONGEST_LENGTH_PREFIX * _UTF16_UNIT_BYTES]
        prefix = _LENGTH.match(head.decode("utf-16-le", "replace"))
        if not prefix:
            raise ValueError("no length")
        start = position + len(prefix[0]) * _UTF16_UNIT_BYTES
        end = start + int(prefix["length"]) * _UTF16_UNIT_BYTES
        if end > len(encoded):
            raise ValueError("cut short")
        texts.append(encoded[start:end].decode("utf-16-le"))
        position = end
    return texts


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le")
