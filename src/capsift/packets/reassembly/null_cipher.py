"""Reads TLS that has a NULL cipher: each record holds its plaintext, followed by a MAC.

A `trailer` is the number of bytes that follow the plaintext in each record.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator

from capsift.framing.half_stream import HalfStream, Range, Segment
from capsift.framing.tcp_flags import FIN

APPLICATION_DATA = 0x17
"""The type of the TLS records that carry the application's bytes."""
UNKNOWN_TRAILER = -1
"""No handshake names the cipher, or its MAC is not a known one, so the trailer must be guessed from the records."""
# In TLS 1.3, the record's inner content type stands between the plaintext and the MAC. Each of the two suites is here
# by its name and by its number.
_TLS13_TRAILERS = {"TLS_SHA256_SHA256": 33, "TLS_SHA384_SHA384": 49, "0xc0b4": 33, "0xc0b5": 49}
_MAC_SIZES = {"NULL": 0, "MD5": 16, "SHA": 20, "SHA256": 32, "SHA384": 48}
_TRAILERS = sorted({*_MAC_SIZES.values(), *_TLS13_TRAILERS.values()})
_USUAL_TRAILER = _MAC_SIZES["SHA"]
_HEADER_FIELDS = struct.Struct(">BHH")
# A record's type, its version, and two bytes of length up to about 18 KB.
_RECORD_HEADER = re.compile(rb"[\x14-\x17]\x03[\x00-\x04][\x00-\x48].", re.DOTALL)
_TEXT = re.compile(rb"[ -~\t\r\n]*")
_RECORDS_TO_JUDGE_BY = 64

# A record that begins as plaintext does.
_READABLE_START = re.compile(
    rb"""\x17\x03[\x00-\x04][\x00-\x48].  # the header of application data, and then
    (?: [ -~]{3,80}\r\n | [ -~]{12}       # a line or a stretch of text,
      | \x10.{1,3}\x00\x04MQTT | \x30.{1,5}\x02\x01.\x60  # or MQTT's CONNECT or LDAP's bind
    )""",
    re.DOTALL | re.VERBOSE,
)
# Translating each text byte to "t" and searching for a run of those is faster than a regex.
_TEXT_AS_LETTER = bytes(ord("t") if _TEXT.fullmatch(bytes([byte])) else 0 for byte in range(256))
_LONG_TEXT = b"t" * 24


def shows_plaintext(frame: bytes) -> bool:
    """Return whether a frame of TLS application data looks like plaintext. About 1 in 70,000 encrypted ones does."""
    return bool(_READABLE_START.search(frame)) or _LONG_TEXT in frame.translate(_TEXT_AS_LETTER)


def trailer_of(cipher: str) -> int | None:
    """Return how many bytes follow a record's plaintext under the cipher suite of this name. None if it encrypts."""
    _, is_null, mac = cipher.partition("_WITH_NULL_")
    if is_null:
        return _MAC_SIZES.get(mac, UNKNOWN_TRAILER)
    return _TLS13_TRAILERS.get(cipher)


def plaintext_ranges(stream: HalfStream, trailer: int) -> list[Range]:
    """Return where the application's bytes lie on the wire. `trailer` is how many bytes follow them in each record."""
    records = list(_application_records(stream))
    if trailer == UNKNOWN_TRAILER:
        trailer = _likely_trailer(stream, records[:_RECORDS_TO_JUDGE_BY])
    is_tls13 = trailer in _TLS13_TRAILERS.values()
    ranges = []
    for start, size in records:
        end, uncaptured_bytes = stream.advance(start, max(size - trailer, 0))
        is_other_type = is_tls13 and not uncaptured_bytes and _has_other_inner_type(stream, end)
        if start < end and not is_other_type:
            ranges.append((start, end))
    return ranges


def _has_other_inner_type(stream: HalfStream, plaintext_end: int) -> bool:
    """Return whether a TLS 1.3 record only poses as application data. The byte after its plaintext is its real type."""
    return plaintext_end < len(stream) and stream.data[plaintext_end] != APPLICATION_DATA


def plaintext_segments(stream: HalfStream, ranges: list[Range]) -> Iterator[Segment]:
    """Yield the bytes in the ranges as the segments of a new half stream, with gaps where the wire has them."""
    yielded_bytes = 0
    for part in stream.parts(ranges):
        offset = yielded_bytes + stream.lost_within(0, part.start)
        yield Segment(part.frame, part.time, offset, stream.data[part.start : part.end])
        yielded_bytes += part.end - part.start
    if stream.closing:
        offset = yielded_bytes + stream.lost_within(0, len(stream))
        yield Segment(stream.closing.frame, stream.closing.time, offset, b"", FIN)


def _application_records(stream: HalfStream) -> Iterator[tuple[int, int]]:
    """Yield the position and size of the content of each application data record. Other bytes are skipped."""
    header = _RECORD_HEADER.search(stream.data)
    while header:
        record_type, _version, size = _HEADER_FIELDS.unpack(header[0])
        if record_type == APPLICATION_DATA:
            yield header.end(), size
        end, _ = stream.advance(header.end(), size)
        header = _RECORD_HEADER.search(stream.data, end)


def _likely_trailer(stream: HalfStream, records: list[tuple[int, int]]) -> int:
    """Guess the trailer's size by a vote of the wholly captured records that hold text."""
    votes: Counter[int] = Counter()
    for start, size in records:
        record = stream.data[start : start + size]
        trailer = _trailer_after_text(record) if len(record) == size else None
        if trailer is not None:
            votes[trailer] += 1
    return max(votes, key=votes.__getitem__, default=_USUAL_TRAILER)


def _trailer_after_text(record: bytes) -> int | None:
    """Return a known trailer that leaves only text before it, or None.

    It is the smallest before which the text ends with a line feed, or else the smallest of all. The line feed comes
    first because a MAC that starts with printable bytes makes the text seem longer than it is.
    """
    text = _TEXT.match(record)
    text_size = text.end() if text else 0
    fitting = [trailer for trailer in _TRAILERS if 0 < len(record) - trailer <= text_size]
    after_line_feed = [trailer for trailer in fitting if record[: len(record) - trailer].endswith(b"\n")]
    if after_line_feed:
        return min(after_line_feed)
    return min(fitting, default=None)
