"""Base64, with or without padding. Its views and anchors serve the URL-safe alphabet too.

A *run* is an unbroken sequence of base64 letters. A *view* is a stretch of some text, its *source*, decoded as if all
of the stretch were base64. What was not base64 decodes to meaningless bytes, which are called *noise*.
"""

import base64
import binascii
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter, itemgetter

from capsift.codecs.byte_edits import Edit, Splice, apply_edits, apply_splices
from capsift.codecs.codec import AlphabetCodec, Expressions, codec
from capsift.codecs.decoded_views import DecodedView, EncodedSpan, View
from capsift.codecs.printable import printable

# Base64 writes each group of three bytes as four letters.
_GROUP_BYTES = 3
_GROUP_LETTERS = 4
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_LETTERS = (string.ascii_letters + string.digits + "+/-_").encode()
_OTHER_BYTES = bytes(range(256)).translate(None, _LETTERS)
_NORMALIZE = bytes.maketrans(b"-_" + _OTHER_BYTES, b"+/" + b"A" * len(_OTHER_BYTES))
"""Turns any byte into a letter of the standard alphabet. What is not base64 becomes `A`, which is six zero bits."""
_MARK_LETTERS = bytes.maketrans(_LETTERS + _OTHER_BYTES, b"x" * len(_LETTERS) + b" " * len(_OTHER_BYTES))
"""Turns each letter of base64 into `x` and any other byte into a space, so `a=YWJj` reads `x xxxx`."""
# Six letters or more. `re` finds a literal much faster than a class of characters.
_MARKED_RUN = re.compile(rb"xxxxxx+")
_LONGEST_RUN_BY_CHANCE = 7
_LONGEST_NOISE_DECODED_WHOLE = 2048
_MARGIN_AROUND_RUN = 64
# Twelve letters or more, perhaps further lines of them, and the padding.
_WHOLE_FIELD = re.compile(rb"[\w+/-]{12,}+(?:\r?\n[\w+/]++)*+={0,2}\s*")
_URL_SAFE_LETTER = re.compile(rb"[-_]")
_NOT_IN_BASE64URL = re.compile(rb"[+/=\s]")


def from_base64(text: str | bytes) -> bytes | None:
    """Decode either alphabet, padded or not, wrapped in lines or not. Returns None if the text is not base64."""
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        pass
    if isinstance(text, str):
        text = text.encode("ascii", "replace")
    letters = text.translate(_FROM_URL_SAFE, delete=b" \t\r\n").rstrip(b"=")
    padding = b"=" * (-len(letters) % _GROUP_LETTERS)
    try:
        return binascii.a2b_base64(letters + padding, strict_mode=True)
    except ValueError:
        return None


def to_base64url(data: bytes) -> str:
    """Encode in the URL-safe alphabet without padding, as a JWT is."""
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _name_for(letters: bytes, ends_within_a_group: bool) -> str:
    """Return `base64` or `base64url`. For letters that fit both alphabets, missing padding means base64url."""
    if _URL_SAFE_LETTER.search(letters):
        return "base64url"
    if ends_within_a_group and not _NOT_IN_BASE64URL.search(letters):
        return "base64url"
    return "base64"


def _name_for_whole(encoded: bytes) -> str:
    return _name_for(encoded, ends_within_a_group=len(encoded) % _GROUP_LETTERS != 0)


@codec(order=50)
class Base64(AlphabetCodec):
    name = "base64"
    run = re.compile(rb"[A-Za-z0-9+/_-]{6,}={0,2}")
    block_size = _GROUP_BYTES
    is_wrapped_in_lines = True

    def __init__(self, padded: bool = True) -> None:
        self.padded = padded

    def variants(self) -> list["Base64"]:
        return [Base64(padded=True), Base64(padded=False)]

    def decode(self, encoded: bytes) -> bytes:
        data = from_base64(encoded)
        if data is None:
            raise ValueError("it has characters outside the alphabet, or a wrong length")
        return data

    def encode(self, data: bytes) -> bytes:
        encoded = base64.b64encode(data)
        return encoded if self.padded else encoded.rstrip(b"=")

    def may_be(self, encoded: bytes) -> bool:
        return len(encoded) >= _GROUP_LETTERS and b" " not in encoded and self._is_own_alphabet(encoded)

    def is_likely(self, encoded: bytes) -> bool:
        return bool(_WHOLE_FIELD.fullmatch(encoded)) and self._is_own_alphabet(encoded)

    def _is_own_alphabet(self, encoded: bytes) -> bool:
        return _name_for_whole(encoded) == self.name

    def views(self, source: View) -> Iterator[View]:
        for start, end in self._stretches(source):
            letters = source.data[start:end].translate(_NORMALIZE)
            for offset in range(_GROUP_LETTERS):
                yield _Base64View(source, letters[offset:], start + offset)

    def _stretches(self, source: View) -> list[tuple[int, int]]:
        """Return the ranges of the source to decode. Usually that is all of it, if it has any run of base64."""
        # A `recoded` source was itself decoded from base64 or hex, so a large one is mostly noise. Decoding all of it
        # would take longer than all other views together.
        if source.recoded and len(source.data) > _LONGEST_NOISE_DECODED_WHOLE:
            return _stretches_around_runs(source.data)
        if self.run.search(source.data):
            return [(0, len(source.data))]
        return []

    def anchors(self, data: bytes) -> Iterator[bytes]:
        # The data may start at any byte of a group. The letters at the data's edges may also hold bits of the unknown
        # bytes around it, and are then left out.
        for offset in range(_GROUP_BYTES):
            encoded = binascii.b2a_base64(bytes(offset) + data)
            yield encoded[_letters_touched(offset) : _letters_filled(offset + len(data))]

    def scripts(self) -> dict[str, Expressions]:
        in_python = "to_base64({})"
        in_javascript = "toBase64({})"
        if not self.padded:
            in_python += ".rstrip('=')"
            in_javascript = f"unpadded({in_javascript})"
        return {
            "python": Expressions(in_python, decode="from_base64({}).decode()"),
            "javascript": Expressions(in_javascript, decode="asText(fromBase64({}))"),
        }


def _stretches_around_runs(data: bytes) -> list[tuple[int, int]]:
    """Return a range around each run of base64 that is more than noise. Ranges that overlap are joined."""
    stretches: list[tuple[int, int]] = []
    for run in _MARKED_RUN.finditer(data.translate(_MARK_LETTERS)):
        if _is_noise(data[run.start() : run.end()]):
            continue
        start = max(run.start() - _MARGIN_AROUND_RUN, 0)
        end = run.end() + _MARGIN_AROUND_RUN
        overlaps_previous = stretches and start <= stretches[-1][1]
        if overlaps_previous:
            start, _ = stretches.pop()
        stretches.append((start, end))
    return stretches


def _is_noise(run: bytes) -> bool:
    """Return whether the run is short enough to occur in random bytes, and does not decode to text such as a PIN."""
    if len(run) > _LONGEST_RUN_BY_CHANCE:
        return False
    readings = [run]
    if len(run) == _LONGEST_RUN_BY_CHANCE:  # its first or its last letter may belong to the noise around it
        readings += [run[1:], run[:-1]]
    for letters in readings:
        decoded = from_base64(letters)
        if decoded and printable(decoded):
            return False
    return True


def _floor_to_group(position: int) -> int:
    return position - position % _GROUP_BYTES


def _ceil_to_group(position: int) -> int:
    return _floor_to_group(position + _GROUP_BYTES - 1)


def _letters_filled(byte_count: int) -> int:
    """Return how many letters take all of their bits from that many bytes."""
    return byte_count * _GROUP_LETTERS // _GROUP_BYTES


def _letters_touched(byte_count: int) -> int:
    """Return how many letters take any of their bits from that many bytes."""
    return (byte_count * _GROUP_LETTERS + _GROUP_BYTES - 1) // _GROUP_BYTES


class _Base64View(DecodedView):
    """A stretch of the source decoded at once, from one of the four offsets at which a group of letters can start."""

    def __init__(self, source: View, letters: bytes, offset: int) -> None:
        """`letters` is the stretch, normalized, and `offset` is where it starts in the source."""
        filler = b"A" * (-len(letters) % _GROUP_LETTERS)
        super().__init__(source, binascii.a2b_base64(letters + filler))
        self._offset = offset

    def may_hold_encodings(self) -> bool:
        return True  # there may be text anywhere amid the noise

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        return [run.span() for run in Base64.run.finditer(self.source.data)]

    def _letter_of(self, position: int) -> int:
        """Return where in the source the first letter with bits of `data[position]` is."""
        return self._offset + _letters_filled(position)

    def _run_around(self, start: int, end: int) -> tuple[int, int]:
        """Return the start and end in the source of the run of base64 that holds `data[start:end]`.

        If those bytes come from no run, return the range of their own letters.
        """
        letters_start = self._letter_of(start)
        letters_end = min(self._offset + _letters_touched(end), len(self.source.data))
        runs_begun = bisect_right(self._runs, letters_start, key=itemgetter(0))
        if runs_begun:
            run_start, run_end = self._runs[runs_begun - 1]
            if run_end > letters_start:
                return run_start, max(run_end, letters_end)
        return letters_start, letters_end

    def locate(self, start: int, end: int) -> EncodedSpan:
        run_start, run_end = self._run_around(start, end)
        first_letter = max(run_start, self._letter_of(start))
        ends_within_a_group = (end - start) % _GROUP_BYTES != 0
        name = _name_for(self.source.data[first_letter:run_end], ends_within_a_group)
        return self.locate_in_source(run_start, run_end, name)

    def overwrite(self, start: int, new: bytes) -> Iterator[Edit]:
        run_start, run_end = self._run_around(start, start + len(new))
        may_be_url_safe = not _NOT_IN_BASE64URL.search(self.source.data, run_start, run_end)
        for position, letter in self._changed_letters(start, new):
            yield from self.source.overwrite(position, letter.translate(_TO_URL_SAFE) if may_be_url_safe else letter)

    def _changed_letters(self, start: int, new: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield each letter that changes if `new` is written at `start`, with its position in the source.

        The range is widened to whole groups, which are encoded in the standard alphabet before and after the change.
        """
        groups_start = _floor_to_group(start)
        old_groups = self.data[groups_start : _ceil_to_group(start + len(new))]
        new_groups = apply_edits(old_groups, [Edit(start - groups_start, new)])
        letter_pairs = zip(base64.b64encode(old_groups), base64.b64encode(new_groups), strict=True)
        for position, (old_letter, new_letter) in enumerate(letter_pairs, self._letter_of(groups_start)):
            is_filler = position >= len(self.source.data)
            if new_letter != old_letter and not is_filler:
                yield position, bytes([new_letter])

    def splices_in_source(self, splices: list[Splice]) -> list[Splice]:
        by_run_end: dict[int, list[Splice]] = {}
        for splice in sorted(splices, key=attrgetter("start")):
            _, run_end = self._run_around(splice.start, splice.end)
            by_run_end.setdefault(run_end, []).append(splice)
        return [self._encoded_anew(run_end, in_run) for run_end, in_run in by_run_end.items()]

    def _encoded_anew(self, run_end: int, splices: list[Splice]) -> Splice:
        """Return one splice that encodes the run again from its first change on, since all later letters shift.

        Raises ValueError unless the rest of the run is text: binary data may depend on its lengths.
        """
        # The tail is the run's bytes from the group with the first change on.
        tail_start = _floor_to_group(splices[0].start)
        splices_in_tail = [Splice(start - tail_start, end - tail_start, data) for start, end, data in splices]

        first_letter = self._letter_of(tail_start)
        old_letters = self.source.data[first_letter:run_end]
        old_tail = from_base64(old_letters)
        if old_tail is None or printable(old_tail[splices_in_tail[0].start :]) is None:
            raise ValueError("the run is not text to its end")
        new_tail = apply_splices(old_tail, splices_in_tail)
        return Splice(first_letter, run_end, _encoded_like(old_letters, new_tail))


def _encoded_like(original: bytes, data: bytes) -> bytes:
    """Encode the data in the alphabet of `original`. In base64url, it is padded only if `original` is."""
    letters = base64.b64encode(data)
    if _name_for_whole(original) == "base64":
        return letters
    letters = letters.translate(_TO_URL_SAFE)
    return letters if original.endswith(b"=") else letters.rstrip(b"=")
