"""A body that is one CBOR value (RFC 8949), or a sequence of them (RFC 8742)."""

import io
from functools import cache, partial
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.json_content import MAX_DEPTH
from capsift.content.msgpack_cbor_base import Packed, Tagged, may_be_unlabelled

from . import decoder

# The first byte of an array (81-9A, 9F), of a map (A1-BA, BF), or of the tag by which CBOR describes itself (D9).
# The empty array (80) and the empty map (A0) are left out.
_CONTAINER_STARTS = frozenset([*range(0x81, 0x9B), 0x9F, *range(0xA1, 0xBB), 0xBF, 0xD9])
# Decimals, fractions, regexes, MIME messages and sets are kept as they were sent: building them can take very long.
_COSTLY_TAGS = (4, 5, 30, 35, 36, 258)


@decoder(order=56)
class Cbor(Packed):
    kind = "cbor"

    def __init__(self, content: Content, values: list[Any]) -> None:
        self._is_sequence = len(values) > 1
        super().__init__(content, values if self._is_sequence else values[0])

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return "cbor" in mime or any(byte in _CONTAINER_STARTS for byte in first_byte)

    @classmethod
    def read(cls, content: Content) -> Self | None:
        data = content.data
        is_labelled = "cbor" in content.mime
        if not data:
            return None
        if not is_labelled and not may_be_unlabelled(content):
            return None
        try:
            decoded = cls(content, _values_in(data, is_labelled))
        except ValueError:
            return None
        return decoded if is_labelled or decoded.is_convincing else None

    def pack(self, value: Any) -> bytes:
        import cbor2

        values = value if self._is_sequence else [value]
        return b"".join(map(cbor2.dumps, values))

    def as_tagged(self, value: Any) -> Tagged | None:
        import cbor2

        if isinstance(value, cbor2.CBORTag):
            return Tagged(value.tag, value.value)
        return None

    def from_tagged(self, tagged: Tagged) -> Any:
        import cbor2

        return cbor2.CBORTag(tagged.tag, tagged.value)


def _values_in(data: bytes, is_labelled: bool) -> list[Any]:
    """Decode a sequence of values. Raises ValueError.

    Unless the Content-Type says CBOR (`is_labelled`), each must be a map or an array.
    """
    import cbor2

    stream = io.BytesIO(data)
    reader = cbor2.CBORDecoder(stream, **_options())
    values = []
    while stream.tell() < len(data):
        if not is_labelled and data[stream.tell()] not in _CONTAINER_STARTS:
            raise ValueError("not a map or an array")
        try:
            values.append(reader.decode())
        except (cbor2.CBORError, ArithmeticError, RecursionError, TypeError) as error:
            raise ValueError("not CBOR") from error
    return values


@cache
def _options() -> dict[str, Any]:
    import cbor2

    def as_sent(tag: int, value: Any, _is_immutable: bool) -> Any:
        return cbor2.CBORTag(tag, value)

    options: dict[str, Any] = {"max_depth": MAX_DEPTH}
    if hasattr(cbor2, "SemanticDecoderCallback"):  # from cbor2 6 on, which has no wheel for Intel Macs
        options["semantic_decoders"] = {tag: partial(as_sent, tag) for tag in _COSTLY_TAGS}
    return options
