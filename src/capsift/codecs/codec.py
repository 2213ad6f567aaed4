"""The base classes of codecs, and the registry of codecs.

Derive a new codec from one of three classes:

- `AlphabetCodec` rewrites a whole value in an alphabet of its own, as base64 and hex do.
- `EscapeCodec` replaces single characters and leaves the rest, as percent-encoding does.
- `Codec` is for an encoding that only decode_value offers. Captures are not searched through it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from capsift.registry import LAST, Registry

from .decoded_views import RunView, View

SHORTEST_ENCODED_FIELD = 12
"""A shorter value fits an alphabet too often by chance."""


class Expressions(NamedTuple):
    """How a script encodes and decodes. Each expression takes text, which `{}` stands for, and gives text."""

    encode: str
    decode: str
    imports: tuple[str, ...] = ()
    """The modules of the language's standard library that the expressions name."""


class Arguments(NamedTuple):
    """What the caller of decode_value gave, for the codecs that need more than the data."""

    key: str = ""
    layout: str = ""


class Codec:
    name: ClassVar[str]
    """Its name in a trace's `via`."""
    short_name: ClassVar[str] = ""
    """Its name in decode_value, if that differs from `name`."""
    is_binary: ClassVar[bool] = False
    """Whether the encoded form is binary data, not text."""
    magic: ClassVar[bytes] = b""
    """What binary data in this encoding always starts with, if anything."""

    def decode(self, encoded: bytes) -> bytes:
        """Return the decoded data. Raises ValueError if the data is not in this encoding."""
        raise NotImplementedError

    def encode(self, data: bytes) -> bytes:
        """Return the encoded data. Raises ValueError if the data cannot be encoded."""
        raise NotImplementedError

    def decode_with(self, encoded: bytes, arguments: Arguments) -> Any:
        """Decode for decode_value. Returns bytes, or data that JSON can hold."""
        return self.decode(encoded)

    def may_be(self, encoded: bytes) -> bool:
        """Return whether the data looks enough like this encoding to try it without being told to."""
        return False

    def scripts(self) -> Mapping[str, Expressions]:
        """Return the expressions by the script's language. A script in any other language gets a caveat."""
        return {}

    def variants(self) -> Sequence["Codec"]:
        """Return the ways to write this encoding, such as hex in either case. The most usual comes first."""
        return [self]

    def variant_of(self, encoded: bytes) -> "Codec | None":
        """Return the variant that writes exactly this text, if there is one."""
        data = self.decode(encoded)
        for variant in self.variants():
            if variant.encode(data) == encoded:
                return variant
        return None


class EscapeCodec(Codec):
    """An encoding that escapes single characters.

    Escapes of several kinds are often mixed in one text, so a search undoes those of all codecs together.
    """

    pattern: ClassVar[re.Pattern[bytes]]
    """Matches one escape. It has no flags and no capturing groups, since it is joined with the other codecs'."""

    def unescape(self, escape: bytes) -> bytes:
        """Return what one match of `pattern` stands for."""
        raise NotImplementedError

    def escape_byte(self, byte: int) -> bytes:
        """Return an escape for the byte. Raises ValueError unless all of this codec's escapes have the same length."""
        raise ValueError(f"{self.name} escapes cannot be rewritten in place")

    def anchors(self, text: str) -> Iterable[bytes]:
        """Return what to scan for to find a value that starts with `text`, all escaped: `%61%62` for `ab`."""
        return [variant.encode(text.encode()) for variant in self.variants()]

    def decode(self, encoded: bytes) -> bytes:
        return self.pattern.sub(lambda match: self.unescape(match[0]), encoded)

    def may_be(self, encoded: bytes) -> bool:
        return True


class AlphabetCodec(Codec):
    """An encoding that rewrites a whole value in its own alphabet.

    A subclass defines `run`, `block_size`, `decode` and `encode`. The other members have defaults based on those.
    """

    run: ClassVar[re.Pattern[bytes]]
    """Matches a stretch of encoded text."""
    block_size: ClassVar[int] = 1
    """How many bytes are encoded together: 3 for base64."""
    is_searched: ClassVar[bool] = True
    """Whether searches use this codec. False if a search through another codec finds this encoding too."""
    max_depth: ClassVar[int] = 1
    """How many alphabet encodings may lie around this one in a search. With 1, it is found inside base64 too."""
    is_wrapped_in_lines: ClassVar[bool] = False
    """Whether long text in this encoding is often broken into lines."""

    def may_be(self, encoded: bytes) -> bool:
        return bool(self.run.fullmatch(encoded))

    def is_likely(self, encoded: bytes) -> bool:
        """Return whether `content.walk` should decode a field with this value, to look for further fields in it.

        By default only an encoded JSON or XML document is decoded, since its fields have names. Any other value stays
        one field under its own name, and a search finds what is inside it.
        """
        return self.may_be(encoded) and self.decode(encoded).startswith((b"{", b"[", b"<"))

    def views(self, source: View) -> Iterator[View]:
        """Yield a decoded view of each part of the source that may be in this encoding."""
        for run in self.run.finditer(source.data):
            try:
                data = self.decode(run[0])
            except ValueError:
                continue
            yield RunView(source, data, self, run.start(), run.end())

    def anchors(self, data: bytes) -> Iterator[bytes]:
        """Yield the encoded text that depends on `data` alone, for each variant and each alignment within a block."""
        for variant in self.variants():
            for offset in range(self.block_size):
                # Encode it between zero bits and between one bits. What stays the same depends on the data alone.
                amid_zeros = variant.encode(b"\x00" * offset + data + b"\x00" * self.block_size)
                amid_ones = variant.encode(b"\xff" * offset + data + b"\xff" * self.block_size)
                yield _longest_equal_stretch(amid_zeros, amid_ones)


def _longest_equal_stretch(one: bytes, other: bytes) -> bytes:
    """Return the longest stretch that both have at the same position."""
    longest = b""
    stretch_start = 0
    for position, (byte, other_byte) in enumerate(zip(one, other, strict=False)):
        if byte == other_byte:
            longest = max(longest, one[stretch_start : position + 1], key=len)
        else:
            stretch_start = position + 1
    return longest


class CodecRegistry(Registry[Codec]):
    """The codecs by name. It also caches them by kind, because masking asks for each kind for every string."""

    _CACHED = ("escapes", "alphabets", "searched_alphabets", "with_magic")

    @cached_property
    def escapes(self) -> tuple[EscapeCodec, ...]:
        return tuple(codec for codec in self.values() if isinstance(codec, EscapeCodec))

    @cached_property
    def alphabets(self) -> tuple[AlphabetCodec, ...]:
        return tuple(codec for codec in self.values() if isinstance(codec, AlphabetCodec))

    @cached_property
    def searched_alphabets(self) -> tuple[AlphabetCodec, ...]:
        return tuple(codec for codec in self.alphabets if codec.is_searched)

    @cached_property
    def with_magic(self) -> tuple[Codec, ...]:
        return tuple(codec for codec in self.values() if codec.magic)

    def add(self, name: str, component: Codec, order: float = LAST) -> None:
        super().add(name, component, order)
        self._clear_caches()

    def remove(self, name: str) -> None:
        super().remove(name)
        self._clear_caches()

    def _clear_caches(self) -> None:
        for name in self._CACHED:
            vars(self).pop(name, None)

    def try_decode(self, codec: Codec, encoded: bytes) -> bytes | None:
        """Return the decoded data, or None if it does not look like the encoding or is not valid in it."""
        try:
            if codec.may_be(encoded):
                return codec.decode(encoded)
        except ValueError:
            pass
        except Exception as error:
            self.report_failure(codec.name, error)
        return None


CODECS = CodecRegistry("codec", "capsift.codecs.encodings")

CodecClass = TypeVar("CodecClass", bound=type[Codec])


def codec(order: float = LAST) -> Callable[[CodecClass], CodecClass]:
    """Register the decorated class. Where a value fits several codecs, they are tried by `order`, lowest first."""

    def register(codec_class: CodecClass) -> CodecClass:
        CODECS.add(codec_class.name, codec_class(), order)
        return codec_class

    return register
