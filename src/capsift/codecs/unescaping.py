"""Undoes the escapes of every `EscapeCodec` in one pass, and maps the result back to the escaped text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, islice, pairwise
from operator import attrgetter
from typing import NamedTuple

from .byte_edits import Edit, Splice
from .codec import CODECS, EscapeCodec
from .decoded_views import DecodedView, EncodedSpan, View

# What follows a line wrap: more base64, and not a setting such as `pin: 4811` or `pin=4811`, which may follow a digest.
_MORE_BASE64 = rb"(?=[A-Za-z0-9+/=])(?![\w-]{1,40}+(?::|=\w))"
# A line break between 60 letters of base64 and more of it. It is undone like an escape that stands for nothing.
# Ruby breaks base64 after 60 letters, PEM after 64 and MIME after 76.
_LINE_WRAPS = (
    rb"\r\n(?<=[A-Za-z0-9+/]{60}\r\n)" + _MORE_BASE64,
    rb"\n(?<=[A-Za-z0-9+/]{60}\n)" + _MORE_BASE64,
)
_REMEMBERED_ESCAPES = 4096
_LONGEST_SPLIT = 8 << 20
"""The longest text to unescape with `re.split`, which is faster than `re.sub` but holds every escape in memory."""
_SHORTEST_SEARCHED_BY_CODEC = 4096
_MIN_BYTES_PER_SPARSE_ESCAPE = 200
_SYMBOL = re.compile(rb"[^A-Za-z0-9]")
_RESERVED_IN_BASE64 = (b"+", b"/", b"=")


class Unescaper:
    """One pattern for the escapes of all these codecs."""

    def __init__(self, codecs: Sequence[EscapeCodec]) -> None:
        self._codecs = codecs
        alternatives = [codec.pattern.pattern for codec in codecs]
        alternatives += _LINE_WRAPS
        self.pattern = re.compile(b"|".join(alternatives))
        self._separate_patterns = [re.compile(alternative) for alternative in alternatives]
        self._splitter = re.compile(b"(%b)" % self.pattern.pattern)  # in a group, so that `split` keeps the escapes
        self.codec_of = lru_cache(_REMEMBERED_ESCAPES)(self._find_codec)

    def _find_codec(self, escape: bytes) -> EscapeCodec | None:
        """Return the codec of this escape, or None for a line wrap."""
        for codec in self._codecs:
            if codec.pattern.fullmatch(escape):
                return codec
        return None

    def find_all(self, data: bytes) -> Iterable[re.Match[bytes]]:
        """Return the matches of `pattern`, in order."""
        sparse = self._sparse_escapes(data)
        return self.pattern.finditer(data) if sparse is None else sparse

    def _sparse_escapes(self, data: bytes) -> list[re.Match[bytes]] | None:
        """Return the matches of `pattern` in a long text with few of them, or None for any other text.

        Each codec is sought by itself, since `re` is ten times as fast with a pattern whose first byte is fixed.
        """
        if len(data) < _SHORTEST_SEARCHED_BY_CODEC:
            return None
        too_many = len(data) // _MIN_BYTES_PER_SPARSE_ESCAPE
        of_each_codec = (pattern.finditer(data) for pattern in self._separate_patterns)
        escapes = list(islice(chain.from_iterable(of_each_codec), too_many))
        if len(escapes) == too_many:
            return None
        escapes.sort(key=re.Match.start)
        # Where the escapes of two codecs overlap, only `pattern` can tell which one counts.
        if any(first.end() > second.start() for first, second in pairwise(escapes)):
            return None
        return escapes

    def undo(self, data: bytes) -> bytes:
        """Return the data with one round of escapes undone."""
        sparse = self._sparse_escapes(data)
        if sparse is not None:
            return self._undo_matches(data, sparse)
        if len(data) > _LONGEST_SPLIT:
            return self.pattern.sub(lambda match: self.unescape(match[0]), data)
        return self._undo_by_splitting(data)

    def _undo_by_splitting(self, data: bytes) -> bytes:
        pieces = self._splitter.split(data)
        if len(pieces) == 1:
            return data
        # Every second piece is an escape. A text has few distinct ones, and each is decoded once.
        escapes = pieces[1::2]
        meanings = {escape: self.unescape(escape) for escape in set(escapes)}
        pieces[1::2] = map(meanings.__getitem__, escapes)
        return b"".join(pieces)

    def _undo_matches(self, data: bytes, escapes: list[re.Match[bytes]]) -> bytes:
        distinct_escapes = {match[0] for match in escapes}
        meanings = {escape: self.unescape(escape) for escape in distinct_escapes}
        pieces = []
        position = 0
        for match in escapes:
            pieces += [data[position : match.start()], meanings[match[0]]]
            position = match.end()
        pieces.append(data[position:])
        return b"".join(pieces)

    def unescape(self, escape: bytes) -> bytes:
        """Return what one match of `pattern` stands for. A line wrap stands for nothing."""
        codec = self.codec_of(escape)
        if codec is None:
            return b""
        try:
            return codec.unescape(escape)
        except Exception as error:
            CODECS.report_failure(codec.name, error)
            return escape


@lru_cache(maxsize=1)
def unescaper_for(codecs: tuple[EscapeCodec, ...]) -> Unescaper:
    return Unescaper(codecs)


class _Escape(NamedTuple):
    """Where one escape's result lies in the view, and where the escape itself lies in the source."""

    start: int
    end: int
    source_start: int
    source_end: int


class UnescapedView(DecodedView):
    """The source after one round of undoing escapes."""

    def __init__(self, source: View, data: bytes, unescaper: Unescaper) -> None:
        super().__init__(source, data)
        self.recoded = source.recoded  # true only if the source was read through an alphabet such as base64
        self._unescaper = unescaper

    @cached_property
    def _escapes(self) -> list[_Escape]:
        escapes = []
        removed_bytes = 0
        unescape = cache(self._unescaper.unescape)
        for match in self._unescaper.find_all(self.source.data):
            start = match.start() - removed_bytes
            size = len(unescape(match[0]))
            escapes.append(_Escape(start, start + size, match.start(), match.end()))
            removed_bytes += len(match[0]) - size
        return escapes

    def _source_range(self, position: int) -> tuple[int, int]:
        """Return the start and end in the source of the escape, or the plain byte, that gave this byte."""
        escapes_before = bisect_right(self._escapes, position, key=attrgetter("start"))
        if not escapes_before:
            return position, position + 1
        escape = self._escapes[escapes_before - 1]
        if position < escape.end:
            return escape.source_start, escape.source_end
        bytes_since_escape = position - escape.end
        source_position = escape.source_end + bytes_since_escape
        return source_position, source_position + 1

    def locate(self, start: int, end: int) -> EncodedSpan:
        source_start, _ = self._source_range(start)
        _, source_end = self._source_range(end - 1)
        names = []
        for escape in self._unescaper.pattern.findall(self.source.data, source_start, source_end):
            codec = self._unescaper.codec_of(escape)
            if codec and codec.name not in names:
                names.append(codec.name)
        return self.locate_in_source(source_start, source_end, *names)

    def overwrite(self, start: int, new: bytes) -> Iterator[Edit]:
        for position, byte in enumerate(new, start):
            if byte == self.data[position]:
                continue
            source_start, source_end = self._source_range(position)
            codec = self._unescaper.codec_of(self.source.data[source_start:source_end])
            if codec:
                yield from self.source.overwrite(source_start, codec.escape_byte(byte))
            else:
                yield from self.source.overwrite(source_start, bytes([byte]))

    def splices_in_source(self, splices: list[Splice]) -> list[Splice]:
        return [self._splice_in_source(splice) for splice in splices]

    def _splice_in_source(self, splice: Splice) -> Splice:
        """Return the splice for the source, with each symbol escaped as it was in the replaced text.

        If the replaced text wrote `/` as `%2F`, so does the new text. If it had any percent escape, `+`, `/` and `=`
        are percent-encoded even where it gives no example of them, since new base64 may bring them in.
        """
        source_start, _ = self._source_range(splice.start)
        _, source_end = self._source_range(splice.end - 1)
        escape_by_meaning: dict[bytes, bytes] = {}
        for match in self._unescaper.pattern.finditer(self.source.data, source_start, source_end):
            escape_by_meaning[self._unescaper.unescape(match[0])] = match[0]
        is_percent_encoded = any(escape.startswith(b"%") for escape in escape_by_meaning.values())

        def spelling(symbol: re.Match[bytes]) -> bytes:
            if symbol[0] in escape_by_meaning:
                return escape_by_meaning[symbol[0]]
            if is_percent_encoded and symbol[0] in _RESERVED_IN_BASE64:
                return b"%%%02X" % ord(symbol[0])
            return symbol[0]

        return Splice(source_start, source_end, _SYMBOL.sub(spelling, splice.data))
