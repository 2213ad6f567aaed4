"""Hexadecimal digits, in lower or upper case."""

import binascii
import re
from collections.abc import Iterator

from capsift.codecs.byte_edits import Edit, Splice
from capsift.codecs.codec import AlphabetCodec, Expressions, codec
from capsift.codecs.decoded_views import DecodedView, EncodedSpan, View

# Both kinds of run begin with a pair. A pattern that starts with a plain digit lets `re` skip other text quickly.
_FIRST_PAIR = rb"[0-9A-Fa-f][0-9A-Fa-f]"
# Eight digits or more in all.
_REST_UNBROKEN = rb"[0-9A-Fa-f]{6,}"
# Four pairs or more in all. The separator, which is group 1, is the same throughout. The look-behind reaches back over
# the first pair, and rejects it if it is the end of a longer number, as `23` is in `123:45:67:89`.
_REST_SEPARATED = rb"([: ])(?<![0-9A-Fa-f]{3}[: ])(?:[0-9A-Fa-f]{2}\1){2,}[0-9A-Fa-f]{2}"
_DIGITS_PER_BYTE = 2
_DIGITS = b"0123456789ABCDEFabcdef"
_MARKS = bytes.maketrans(_DIGITS + b" x", b"x" * len(_DIGITS) + b":.")
"""Gives all runs of a kind one shape, its marks, which `bytes.find` can search for: `61 62` reads `xx:xx`.

Each hex digit becomes `x`, a space becomes `:`, and a real `x` becomes a dot.
"""
_UNBROKEN_MARKS = b"xxxxxxxx"
_SEPARATED_MARKS = b"xx:xx:xx:xx"
_SENTINEL_MARKS = b"." + _UNBROKEN_MARKS + b"." + _SEPARATED_MARKS
"""The marks of one run of each kind, to be appended to the marks of the data.

When the data has no further run, `find` then returns a position past the data instead of -1.
"""
_DOCUMENT = re.compile(rb"(?:7[bB]|5[bB]|3[cC])[0-9A-Fa-f]++")  # it starts with `{`, `[` or `<`
# Such as `0x6162`, `61 62` or `61:62`.
_ANY_NOTATION = re.compile(rb"(?:0x)?(?:[0-9a-fA-F]{2}[\s:]?){2,}")
_PREFIX_OR_SEPARATOR = re.compile(rb"0x|\\x|[\s:,]")


@codec(order=40)
class Hex(AlphabetCodec):
    name = "hex"
    run = re.compile(b"%b(?:%b|%b)" % (_FIRST_PAIR, _REST_UNBROKEN, _REST_SEPARATED))
    max_depth = 2

    def __init__(self, upper_case: bool = False) -> None:
        self._upper_case = upper_case

    def variants(self) -> list["Hex"]:
        return [Hex(), Hex(upper_case=True)]

    def decode(self, encoded: bytes) -> bytes:
        return bytes.fromhex(_PREFIX_OR_SEPARATOR.sub(b"", encoded).decode())

    def encode(self, data: bytes) -> bytes:
        digits = binascii.hexlify(data)
        return digits.upper() if self._upper_case else digits

    def may_be(self, encoded: bytes) -> bool:
        return bool(_ANY_NOTATION.fullmatch(encoded))

    def is_likely(self, encoded: bytes) -> bool:
        return bool(_DOCUMENT.fullmatch(encoded))

    def views(self, source: View) -> Iterator[View]:
        for run in self._runs(source.data):
            digits, separator = run.group(0, 1)
            if separator:
                yield _HexView(source, digits.replace(separator, b""), run.start(), stride=3)
            else:
                # The text before the hex may itself end in a hex digit, so pairs may start at digit 1 or 2 of the run.
                yield _HexView(source, digits, run.start(), stride=2)
                yield _HexView(source, digits[1:], run.start() + 1, stride=2)

    def _runs(self, data: bytes) -> Iterator[re.Match[bytes]]:
        """Yield the matches of `run`, which is tried only where a fast search shows that one may start."""
        marks = data.translate(_MARKS) + _SENTINEL_MARKS
        next_unbroken = marks.find(_UNBROKEN_MARKS)
        next_separated = marks.find(_SEPARATED_MARKS)
        while True:
            start = min(next_unbroken, next_separated)
            if start >= len(data):  # only the sentinels are left
                return
            run = self.run.match(data, start)
            if run:
                yield run
            resume_at = run.end() if run else start + 1
            # A find that still lies ahead is kept, so the marks are scanned only once for each kind.
            if next_unbroken < resume_at:
                next_unbroken = marks.find(_UNBROKEN_MARKS, resume_at)
            if next_separated < resume_at:
                next_separated = marks.find(_SEPARATED_MARKS, resume_at)

    def anchors(self, data: bytes) -> Iterator[bytes]:
        digits = binascii.hexlify(data)
        yield digits
        yield digits.upper()

    def scripts(self) -> dict[str, Expressions]:
        encode = "{}.encode().hex()"
        in_javascript = "toHex({})"
        if self._upper_case:
            encode += ".upper()"
            in_javascript += ".toUpperCase()"
        return {
            "python": Expressions(encode, decode="bytes.fromhex({}).decode()"),
            "javascript": Expressions(in_javascript, decode="asText(fromHex({}))"),
        }


class _HexView(DecodedView):
    """One run of hex digits, decoded."""

    def __init__(self, source: View, digits: bytes, start: int, stride: int) -> None:
        """`start` is where the digits begin in the source, and `stride` how many characters a byte takes there."""
        if len(digits) % 2:
            digits = digits[:-1]
        super().__init__(source, binascii.unhexlify(digits))
        self._digits = digits
        self._start = start
        self._stride = stride

    def _source_position(self, position: int) -> int:
        return self._start + position * self._stride

    def _source_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the start and end in the source of the digits of `data[start:end]`."""
        last_pair = self._source_position(end - 1)
        return self._source_position(start), last_pair + _DIGITS_PER_BYTE

    def locate(self, start: int, end: int) -> EncodedSpan:
        source_start, source_end = self._source_range(start, end)
        return self.locate_in_source(source_start, source_end, Hex.name)

    def overwrite(self, start: int, new: bytes) -> Iterator[Edit]:
        variant = Hex(upper_case=self._digits.isupper())
        for position, byte in enumerate(new, start):
            yield from self.source.overwrite(self._source_position(position), variant.encode(bytes([byte])))

    def splices_in_source(self, splices: list[Splice]) -> list[Splice]:
        variant = Hex(upper_case=self._digits.isupper())
        # What follows the first pair of digits. It is empty if the pairs have no separator.
        separator = self.source.data[self._start + _DIGITS_PER_BYTE : self._start + self._stride]
        in_source = []
        for start, end, data in splices:
            digits = separator.join(variant.encode(bytes([byte])) for byte in data)
            source_start, source_end = self._source_range(start, end)
            in_source.append(Splice(source_start, source_end, digits))
        return in_source
