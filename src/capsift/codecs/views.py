"""Reading text through its encodings, to find a value however it is spelt.

`views` gives the text as it stands, with escapes undone, and read as base64 or hex. A place in any view leads back
to the span of the original that spells it. Tracing and masking both search these views, so that what one can find
the other can hide. Time and memory are linear in the text.
"""

import base64
import binascii
import html
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

MAX_ESCAPE_ROUNDS = 4
MAX_BASE64_DEPTH = 2

_ESCAPE = re.compile(
    rb"""%[0-9A-Fa-f]{2}
    | \\u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2} | \\u[0-9A-Fa-f]{4} | \\x[0-9A-Fa-f]{2} | \\[\\/"'nrt]
    | &\#[0-9]{1,7}; | &\#[xX][0-9A-Fa-f]{1,6}; | &[A-Za-z]{2,8};
    | \r\n(?<=[A-Za-z0-9+/]{64}\r\n)(?=[A-Za-z0-9+/=]) | \n(?<=[A-Za-z0-9+/]{64}\n)(?=[A-Za-z0-9+/=])""",
    re.VERBOSE,
)
_ESCAPE_NAMES = {ord("%"): "url", ord("\\"): "json-escape", ord("&"): "html-entity"}
_CASELESS = re.compile(r"[0-9A-Fa-f-]{32,}")
# A form is sent in its page's character set, and does not say which that is.
_FORM_CHARSETS = ("gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1251", "cp1252")
_SHORT_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_BASE64_LETTERS = (string.ascii_letters + string.digits + "+/-_").encode()
_TO_BASE64 = bytes(byte if byte in _BASE64_LETTERS else ord("A") for byte in range(256)).translate(
    bytes.maketrans(b"-_", b"+/")
)
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/_-]{6,}={0,2}")
_HEX_RUN = re.compile(rb"[0-9A-Fa-f]{8,}|(?<![0-9A-Fa-f])[0-9A-Fa-f]{2}([: ])(?:[0-9A-Fa-f]{2}\1){2,}[0-9A-Fa-f]{2}")


class Spelling(NamedTuple):
    start: int
    end: int
    via: tuple[str, ...]
    """The encodings, outermost first."""


class View:
    """The text as it stands."""

    recoded = False
    """Read as base64 or hex, and so mostly noise."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def locate(self, start: int, end: int) -> Spelling:
        """Where the original spells `data[start:end]`. A base64 spelling is the whole run."""
        return Spelling(start, end, ())

    def overwrite(self, start: int, new: bytes) -> Iterator[tuple[int, bytes]]:
        """Edits to the original, as position and bytes, that make this view read `new` at `start`.

        Raises ValueError if that would change the original's length.
        """
        yield start, new


class _Derived(View):
    def __init__(self, source: View, data: bytes) -> None:
        super().__init__(data)
        self.source = source
        self.recoded = source.recoded

    def _through_source(self, start: int, end: int, *via: str) -> Spelling:
        outer = self.source.locate(start, end)
        return outer._replace(via=(*outer.via, *via))


def _unescape(match: re.Match[bytes]) -> bytes:
    escape = match[0]
    if escape.isspace():
        return b""  # base64 that is wrapped in lines
    if escape.startswith((b"%", b"\\x")):
        return bytes.fromhex(escape[-2:].decode())
    if escape.startswith(b"\\u"):
        return bytes.fromhex(escape.replace(b"\\u", b"").decode()).decode("utf-16-be", "replace").encode()
    if escape.startswith(b"\\"):
        return _SHORT_ESCAPES.get(escape[1:], escape[1:])
    return html.unescape(escape.decode()).encode()


class _Unescaped(_Derived):
    @cached_property
    def _escapes(self) -> list[tuple[int, int, int, int]]:
        """For each escape, its span here and its span in the source."""
        escapes, shrunk = [], 0
        for match in _ESCAPE.finditer(self.source.data):
            start, size = match.start() - shrunk, len(_unescape(match))
            escapes.append((start, start + size, *match.span()))
            shrunk += len(match[0]) - size
        return escapes

    def _source_span(self, position: int) -> tuple[int, int]:
        before = bisect_right(self._escapes, position, key=lambda escape: escape[0])
        _, end, source_start, source_end = self._escapes[before - 1] if before else (0, 0, 0, 0)
        if position < end:
            return source_start, source_end
        return source_end + position - end, source_end + position - end + 1

    def locate(self, start: int, end: int) -> Spelling:
        start, end = self._source_span(start)[0], self._source_span(end - 1)[1]
        kinds = (_ESCAPE_NAMES.get(match[0][0]) for match in _ESCAPE.finditer(self.source.data, start, end))
        return self._through_source(start, end, *dict.fromkeys(filter(None, kinds)))

    def overwrite(self, start: int, new: bytes) -> Iterator[tuple[int, bytes]]:
        for position, byte in enumerate(new, start):
            if byte != self.data[position]:
                first, last = self._source_span(position)
                if last - first not in (1, 3):
                    raise ValueError("only percent escapes can be rewritten in place")
                yield from self.source.overwrite(first, bytes([byte]) if last - first == 1 else b"%%%02X" % byte)


class _Base64(_Derived):
    """The whole text decoded at once from one of four offsets, with zero bits for what is not base64."""

    def __init__(self, source: View, letters: bytes, offset: int) -> None:
        super().__init__(source, binascii.a2b_base64(letters[offset:] + b"A" * (-(len(letters) - offset) % 4)))
        self.offset = offset
        self.recoded = True

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        return [match.span() for match in _BASE64_RUN.finditer(self.source.data)]

    def _run_around(self, start: int, end: int) -> tuple[int, int]:
        first, last = self.offset + start * 4 // 3, min(self.offset + -(-end * 4 // 3), len(self.source.data))
        before = bisect_right(self._runs, first, key=lambda run: run[0])
        run_start, run_end = self._runs[before - 1] if before else (first, last)
        return (run_start, max(run_end, last)) if run_end > first else (first, last)

    def locate(self, start: int, end: int) -> Spelling:
        first, last = self._run_around(start, end)
        own = self.source.data[max(first, self.offset + start * 4 // 3) : last]
        unpadded = (end - start) % 3 and not own.endswith(b"=") and b"+" not in own and b"/" not in own
        return self._through_source(first, last, "base64url" if b"-" in own or b"_" in own or unpadded else "base64")

    def overwrite(self, start: int, new: bytes) -> Iterator[tuple[int, bytes]]:
        first, last = start - start % 3, start + len(new) + -(start + len(new)) % 3
        old = self.data[first:last]
        before, after = (
            base64.b64encode(data) for data in (old, old[: start - first] + new + old[start - first + len(new) :])
        )
        run = self.source.data[slice(*self._run_around(start, start + len(new)))]
        if not any(letter in run for letter in b"+/="):
            after = after.translate(bytes.maketrans(b"+/", b"-_"))
        for position, (was, now) in enumerate(zip(before, after, strict=True), self.offset + first * 4 // 3):
            if _TO_BASE64[now] != was and position < len(self.source.data):
                yield from self.source.overwrite(position, bytes([now]))


class _Hex(_Derived):
    def __init__(self, source: View, start: int, digits: bytes, stride: int) -> None:
        super().__init__(source, bytes.fromhex(digits.replace(b":", b" ").decode()))
        self.start, self.stride = start, stride
        self.recoded = True

    def locate(self, start: int, end: int) -> Spelling:
        return self._through_source(self.start + start * self.stride, self.start + (end - 1) * self.stride + 2, "hex")

    def overwrite(self, start: int, new: bytes) -> Iterator[tuple[int, bytes]]:
        for position, byte in enumerate(new, start):
            yield from self.source.overwrite(self.start + position * self.stride, b"%02x" % byte)
