"""Reads the HTTP/1 messages (RFC 9112) in one direction of a connection, and finds the next one after lost bytes.

A *position* counts captured bytes only, while an *offset* counts lost bytes too. See `HalfStream`.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.model import Headers

from .half_stream import HalfStream
from .http_transaction import RawMessage

_METHODS = rb"GET|HEAD|POST|PUT|DELETE|CONNECT|OPTIONS|TRACE|PATCH|PROPFIND|PROPPATCH|MKCOL|COPY|MOVE|LOCK|REPORT"
# The rest of a request line, such as ` /cart HTTP/1.1`, with its line end.
_AFTER_METHOD = rb" +(?P<target>[^\x00\r\n]{1,65536}?) +HTTP/(?P<version>1\.[01]) *\r?\n"
# Such as `HTTP/1.1 404 Not Found`, up to but without its `\n`.
_STATUS_LINE = rb"HTTP/(?P<version>1\.[01]) +(?P<status>\d{3})(?: +(?P<reason>[^\r\n]{0,1024}))?\r?"
_BLANK_LINES = rb"[\r\n]{0,8}"
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# The rest of a line, whole header lines (the group), and the blank line.
_REST_OF_HEAD = re.compile(rb"[^\x00\n]*+\n((?:[\w-]{1,80}+:[^\x00\n]*+\n)*+)\r\n")
# The end of the chunk before, the size (the group), and any extensions.
_CHUNK_SIZE_LINE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\r\n]{0,4096})?\r?\n")
_LONGEST_HEAD = 1 << 20
_MAX_LENGTH_DIGITS = 18
_MAX_STRAY_BYTES = 4
"""Up to this many bytes before a start line are taken for stray line ends, not for the tail of a message."""


class StartLine(NamedTuple):
    """The patterns of a request line or a status line. Their groups become pseudo-headers."""

    expected: re.Pattern[bytes]
    """Matches at the position where the next message should begin."""
    anywhere: re.Pattern[bytes]
    """A stricter pattern, for searching ahead when the message boundary has been lost."""


REQUEST_LINE = StartLine(
    expected=re.compile(_BLANK_LINES + rb"(?P<method>[A-Za-z][\w.-]{1,31})" + _AFTER_METHOD),
    # After lost bytes the tail of a body may run into the method, so only a well-known one marks the start.
    anywhere=re.compile(rb"(?P<method>" + _METHODS + rb")(?= [^ \r\n]{1,8192} HTTP/)" + _AFTER_METHOD),
)
STATUS_LINE = StartLine(
    # A short snap length may cut the line, and leave the status.
    expected=re.compile(_BLANK_LINES + _STATUS_LINE + rb"(?:\n|\Z)"),
    anywhere=re.compile(_STATUS_LINE + rb"\n"),
)


@dataclass(slots=True)
class PlacedMessage:
    """A message and its positions in the half stream."""

    raw: RawMessage
    start: int
    end: int
    follows_loss: bool
    """Whether bytes were lost between the end of the message before it and its own start."""

    @property
    def frame(self) -> int:
        return self.raw.stream.piece_at(self.start).frame

    @property
    def ack(self) -> int:
        """How much of the peer's stream had been acknowledged when this message began."""
        return self.raw.stream.piece_at(self.start).ack or 0


class MessageReader:
    """Reads one message after another.

    For each, call `read_head` and then `read_body` or `skip_body`. Only the caller can tell whether a body follows.
    """

    def __init__(self, stream: HalfStream, start_line: StartLine) -> None:
        self.stream = stream
        self.position = 0
        self._start_line = start_line
        self._next_offset = stream.offset_of(0) - stream.lost_at(0)
        """The offset at which the next message or chunk is due. The first is due before any bytes that were lost.

        If the byte at `position` has a higher offset, the start of that message or chunk was lost.
        """
        # A capture may start in mid-message. The tail of a request is kept, because its response needs a request to
        # pair with. The tail of a response is kept only if it includes some headers.
        self._keeps_first_tail = not stream.has_start and (start_line is REQUEST_LINE or _opens_within_head(stream))

    def read_head(self) -> PlacedMessage | None:
        """Return the next message, without its body. None at the end.

        If the bytes at the position are the tail of a message whose start was lost, that tail is returned as a message.
        """
        if self.position >= len(self.stream):
            return None
        line = self._find_start_line()
        start = self._start_of(line)
        bytes_before_line = start - self.position
        if bytes_before_line > _MAX_STRAY_BYTES and self._is_within_a_message():
            tail = PlacedMessage(RawMessage(self.stream), self.position, start, follows_loss=True)
            self._salvage(tail.raw, start, "its start was not captured")
            return tail
        if not line:
            return None
        # Lost bytes that belonged to the body before are already counted in `_next_offset`.
        is_late = self.stream.offset_of(start) > self._next_offset
        follows_loss = is_late and self.stream.lost_within(self.position, start) > 0
        raw = self._read_headers(line)
        return PlacedMessage(raw, start, self.position, follows_loss)

    def _find_start_line(self) -> re.Match[bytes] | None:
        data = self.stream.data
        line = self._start_line.expected.match(data, self.position, self.stream.unbroken_until(self.position))
        return line or self._start_line.anywhere.search(data, self.position)

    def _start_of(self, line: re.Match[bytes] | None) -> int:
        """Return the position at which the line starts, or the end of the stream if no line was found."""
        if line:
            return line.start()
        return len(self.stream)

    def _is_within_a_message(self) -> bool:
        """Return whether the bytes at the position belong to a message whose start was not captured."""
        if self.position == 0 and self._keeps_first_tail:
            return True
        return self.stream.offset_of(self.position) > self._next_offset

    def _read_headers(self, line: re.Match[bytes]) -> RawMessage:
        """Read a head from its start line to the blank line.

        If no blank line comes before the next gap, all up to the next message is salvaged as part of this message.
        """
        next_gap = self.stream.unbroken_until(line.start())
        limit = min(next_gap, line.start() + _LONGEST_HEAD)
        limit = max(limit, line.end())  # a gap may lie within the start line itself
        blank_line = self._blank_line_after(line, limit)
        self.position = blank_line.end() if blank_line else limit
        headers = [(f":{name}", to_text(value)) for name, value in line.groupdict(b"").items()]
        headers += _parse_fields(self.stream.data[line.end() : self.position])
        raw = RawMessage(self.stream, headers)
        if not blank_line:
            next_message = self._start_of(self._find_start_line())
            self._salvage(raw, next_message, "part of its headers was not captured")
        return raw

    def _blank_line_after(self, line: re.Match[bytes], limit: int) -> re.Match[bytes] | None:
        """Find the end of the headers or trailers that follow the line."""
        own_newline = line.end() - 1  # it is searched too, in case the blank line follows at once
        return _END_OF_HEAD.search(self.stream.data, own_newline, limit)

    def _salvage(self, raw: RawMessage, end: int, parse_error: str) -> None:
        """Add everything up to `end` to a damaged message.

        Header lines at the start are still parsed, because the secrets in them must be known in order to be masked.
        """
        rest_of_head = _REST_OF_HEAD.match(self.stream.data, self.position, min(end, self.position + _LONGEST_HEAD))
        if rest_of_head:
            raw.headers += _parse_fields(rest_of_head[1])
            self.position = rest_of_head.end()
        raw.content.append((self.position, end))
        raw.parse_error = parse_error
        self.position = end

    def skip_body(self, message: PlacedMessage) -> None:
        """End a response that has no body, whatever its headers say."""
        self._expect_no_gap()
        message.raw.finished = not message.raw.parse_error
        self._end(message)

    def read_body(self, message: PlacedMessage, *, more_responses_due: bool = False) -> None:
        """Read the body. With `more_responses_due`, a response without a length ends where the next one starts."""
        self._expect_no_gap()
        was_salvaged_with_head = bool(message.raw.parse_error)
        if not was_salvaged_with_head:
            self._read_content(message.raw, more_responses_due)
        self._end(message)

    def _expect_no_gap(self) -> None:
        """Expect the next byte to follow directly on the last one that was read."""
        self._next_offset = self.stream.offset_of(self.position - 1) + 1

    def _end(self, message: PlacedMessage) -> None:
        message.end = self.position
        message.raw.extents.append((message.start, message.end))

    def _read_content(self, raw: RawMessage, more_responses_due: bool) -> None:
        """Read a body in chunks, or else by its length. Without either, only a response has one (RFC 9112, 6.3)."""
        if "chunked" in raw.header("transfer-encoding").lower():
            self._read_chunks(raw)
            return
        length = _content_length(raw)
        if length is not None:
            self._read_sized(raw, length)
            raw.finished = True
            return
        is_response = self._start_line is STATUS_LINE
        if is_response:
            self._read_until_closed(raw, more_responses_due)
        else:
            raw.finished = True

    def _read_sized(self, raw: RawMessage, length: int) -> None:
        end, missing = self.stream.advance(self.position, length)
        raw.content.append((self.position, end))
        raw.missing += missing
        self.position = end
        self._next_offset += length

    def _read_chunks(self, raw: RawMessage) -> None:
        """Read chunks up to the last, or until a size line is lost or malformed. Losses within a chunk do no harm."""
        stream = self.stream
        while stream.offset_of(self.position) == self._next_offset:
            size_line = _CHUNK_SIZE_LINE.match(stream.data, self.position, stream.unbroken_until(self.position))
            if not size_line:
                break
            self.position = size_line.end()
            self._next_offset += len(size_line[0])
            size = int(size_line[1], 16)
            if size == 0:
                self._read_trailers(raw, size_line)
                return
            self._read_sized(raw, size)
        # The framing was lost. The next message is now due at the next start line, so that `read_head` does not take
        # the rest of this body for a message without a start.
        following = self._start_line.anywhere.search(stream.data, self.position)
        self._next_offset = stream.offset_of(self._start_of(following))

    def _read_trailers(self, raw: RawMessage, last_size_line: re.Match[bytes]) -> None:
        start = last_size_line.end()
        limit = self.stream.unbroken_until(last_size_line.start())
        blank_line = self._blank_line_after(last_size_line, limit)
        if blank_line:
            self.position = blank_line.end()
        raw.trailers = _parse_fields(self.stream.data[start : self.position])
        raw.finished = True
        self._next_offset += self.position - start

    def _read_until_closed(self, raw: RawMessage, more_responses_due: bool) -> None:
        end = len(self.stream)
        if more_responses_due:  # some servers give no length and keep the connection all the same
            for line in STATUS_LINE.anywhere.finditer(self.stream.data, self.position):
                if self.stream.starts_a_piece(line.start()):  # one in mid-packet is more likely part of the body
                    end = line.start()
                    break
        raw.content.append((self.position, end))
        raw.missing = self.stream.lost_within(self.position, end)
        raw.finished = self.stream.closed or end < len(self.stream)
        self.position = end
        self._next_offset = self.stream.offset_of(end)


def _content_length(raw: RawMessage) -> int | None:
    digits = raw.header("content-length").partition(",")[0].strip()
    if digits.isascii() and digits.isdecimal() and len(digits) <= _MAX_LENGTH_DIGITS:
        return int(digits)
    return None


def _opens_within_head(stream: HalfStream) -> bool:
    """Return whether the stream starts with header lines of a response whose status line was not captured."""
    rest_of_head = _REST_OF_HEAD.match(stream.data, 0, _LONGEST_HEAD)
    if not rest_of_head or not rest_of_head[1]:
        return False
    return not STATUS_LINE.anywhere.search(stream.data, 0, rest_of_head.end())


def _parse_fields(block: bytes) -> Headers:
    fields: Headers = []
    for line in to_text(block).split("\n"):
        if fields and line.startswith((" ", "\t")):  # a folded line continues the last value
            name, value = fields[-1]
            fields[-1] = (name, f"{value} {line.strip()}")
            continue
        name, colon, value = line.partition(":")
        if name and colon:
            fields.append((name.strip(), value.strip(" \t\r")))
    return fields
