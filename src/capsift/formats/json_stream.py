"""Reads a large JSON document one value at a time, so that memory use depends only on the largest value.

msgspec decodes runs of objects quickly. Whatever it refuses goes to Python's own decoder, which accepts what captures
really hold: lone surrogates, huge integers, raw control characters.
"""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from io import BufferedReader
from typing import Any

import msgspec

from capsift.content.json_numbers import Number, parse_integer

from .read_context import ReadContext

_CHUNK = 1 << 18
_LARGE_VALUE = 1 << 24
_SPACE = re.compile(r"[ \t\r\n]*")
# An object's brace and first key.
_OPENING = re.compile(r'\{\s*"[^"]{1,80}"')
# What may follow an object in a list: the next object, the list's end, or the end of the buffer.
_AFTER_ITEM = re.compile(r'\s*(?:,\s*\{\s*"|\]|\Z)')
# A string, which may be unterminated, or a run of opening or of closing brackets.
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]+|[\]}]+', re.DOTALL)
# An error this near the end of the buffer may only be a literal or an escape that goes on in the next chunk.
_LONGEST_TOKEN = 16
_DAMAGED = "its JSON is damaged"
_BREAKS_OFF = "it breaks off"
_decoder = json.JSONDecoder(strict=False, parse_float=Number, parse_int=parse_integer)


@cache
def _list_decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind], float_hook=Number)


def parse_items(data: bytes, kind: Any) -> list[Any] | None:
    """Return what `JsonStream.items` would yield for a whole list, or None unless it is well-formed JSON in UTF-8."""
    with suppress(ValueError, RecursionError):
        if not data.isascii():
            data.decode()  # msgspec does not check the strings that it skips
        items: list[Any] = _list_decoder(kind).decode(data)
        return items
    with suppress(ValueError, RecursionError):
        return list(_decoder.decode(data.decode()))
    return None


class Broken(ValueError):
    """The document cannot be followed from here. The message says why and quotes none of it."""


class EntryTooLarge(Broken):
    """One value is larger than may be held in memory."""


class Malformed:
    """Stands for a value that does not parse but whose end could be found."""


class JsonStream:
    """Reads a JSON document one value at a time.

    Any method raises Broken where the document cannot be followed further.
    """

    def __init__(self, stream: BufferedReader, context: ReadContext) -> None:
        self._stream = stream
        self._context = context
        encoding = json.detect_encoding(stream.peek(4)[:4])
        self._text_decoder = codecs.getincrementaldecoder(encoding)()
        # A body at the limit grows by a third in base64.
        self._longest_value = context.settings.max_body_bytes * 3 // 2
        self._buffer = ""
        self._position = 0
        self._has_tried_batch = False
        """Whether `_read_batch` has been tried on this filling of the buffer. A second try would fail."""

    def peek(self) -> str:
        """Move past any white space, and return the next character; empty at the end."""
        while True:
            self._position = _SPACE.match(self._buffer, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._buffer) or not self._fill():
                return self._buffer[self._position : self._position + 1]

    def skip(self, pattern: re.Pattern[str]) -> None:
        """Move past the pattern if it comes next."""
        self.peek()  # to move past white space
        match = pattern.match(self._buffer, self._position)
        if match:
            self._position = match.end()

    def keys(self) -> Iterator[str]:
        """Yield the keys of the object that starts here. Read each key's value before asking for the next."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._expect(":")
            yield str(key)

    def items(self, kind: Any = Any) -> Iterator[Any]:
        """Yield the items of the list that starts here: as `kind` where they fit it, and otherwise as plain data.

        Each filling of the buffer is tried once as a batch. Whatever the batch leaves is read item by item.
        """
        for _ in self._members("[", "]"):
            if self._has_tried_batch and self._unread < _CHUNK // 4:
                self._fill()  # which allows another batch
            batch = [] if self._has_tried_batch else self._read_batch(kind)
            if batch:
                yield from batch
            else:
                yield self.value(is_item=True)

    def _read_batch(self, kind: Any) -> list[Any]:
        """Decode all the complete objects in the buffer at once, with msgspec, which is three times as fast but strict.

        The objects of a list usually start alike, as with `{"startedDateTime"`. So the batch is guessed to end at the
        comma before the last such start. A wrong guess does not parse, and gives an empty list.
        """
        if self.peek() != "{":
            return []
        opening = _OPENING.match(self._buffer, self._position)
        if not opening:
            return []
        self._has_tried_batch = True
        last_opening = self._buffer.rfind(opening[0], self._position)
        end = self._buffer.rfind(",", self._position, last_opening)
        if end < 0:
            return []
        try:
            objects: list[Any] = _list_decoder(kind).decode(f"[{self._buffer[self._position : end]}]")
        except (ValueError, RecursionError):
            return []
        self._position = end
        return objects

    def value(self, *, is_item: bool = False) -> Any:
        """Return the value that starts here, or Malformed.

        `is_item` says that it is one of a list of similar objects. A value that reaches the end of the buffer is
        parsed again after the next fill.
        """
        self.peek()  # to move past white space
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                if self._may_be_due_to_buffer_end(error) and self._fill():
                    continue
                return self._skip_malformed(is_item)
            except (RecursionError, ValueError):
                return self._skip_malformed(is_item)
            if end == len(self._buffer) and self._fill():
                continue  # a number may go on in the next chunk
            self._move_to(end)
            return value

    def _may_be_due_to_buffer_end(self, error: json.JSONDecodeError) -> bool:
        is_near_end = error.pos > len(self._buffer) - _LONGEST_TOKEN
        return is_near_end or error.msg.startswith("Unterminated string")

    def _move_to(self, value_end: int) -> None:
        """Move past a value. A large value's text is dropped from the buffer, to free memory for the caller."""
        self._position = value_end
        if value_end > _LARGE_VALUE:
            self._buffer = self._buffer[value_end:]
            self._position = 0

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        """Yield once at the start of each member of an object or list. The caller must read the member each time."""
        self._expect(opener)
        while self.peek() != closer:
            yield
            if self.peek() != closer:
                self._expect(",")
        self._position += 1

    def _expect(self, character: str) -> None:
        found = self.peek()
        if not found:
            raise Broken(_BREAKS_OFF)
        if found != character:
            raise Broken(_DAMAGED)
        self._position += 1

    def _skip_malformed(self, is_item: bool) -> Malformed:
        """Move past a malformed object or array. Raises Broken for any other value, whose end cannot be found."""
        first = self.peek()
        if first in ("", '"'):  # the file ends here, or within a string
            raise Broken(_BREAKS_OFF)
        if first not in ("{", "["):
            raise Broken(_DAMAGED)
        opening = _OPENING.match(self._buffer, self._position)
        if is_item and opening:
            self._position = self._end_of_malformed_item(opening[0])
        else:
            self._position = self._end_by_brackets()
        return Malformed()

    def _end_by_brackets(self) -> int:
        """Return the position after the malformed value that starts here, found by counting brackets."""
        while True:
            counted_end = self._closing_bracket(len(self._buffer))
            if counted_end:
                return counted_end
            if not self._fill():
                raise Broken(_BREAKS_OFF)

    def _end_of_malformed_item(self, opening: str) -> int:
        """Return the position after the malformed object that starts here, in a list whose objects start alike.

        `opening` is that start, such as `{"startedDateTime"`. A stray quote or a lost bracket misleads a count of
        brackets. So brackets are counted only up to the next item's opening, and the counted end is trusted only if
        what follows it fits a list. Otherwise the item is taken to end at the comma before that opening.
        """
        next_item = re.compile(r",\s*" + re.escape(opening))
        while True:
            next_start = next_item.search(self._buffer, self._position)
            counted_end = self._closing_bracket(next_start.start() if next_start else len(self._buffer))
            if counted_end and _AFTER_ITEM.match(self._buffer, counted_end):
                return counted_end
            if next_start:
                self._context.note("Damaged JSON was skipped up to the next entry that could be recognised.")
                return next_start.start()
            if not self._fill():
                return self._end_by_brackets()  # at the file's end, nothing better can be found

    def _closing_bracket(self, limit: int) -> int | None:
        """Return the position after the bracket that closes the one here, if that is before `limit`.

        Strings are skipped, and a run of brackets such as `}]}` is counted at once.
        """
        depth = 0
        for token in _STRUCTURE.finditer(self._buffer, self._position, limit):
            first = self._buffer[token.start()]
            run_length = token.end() - token.start()
            if first in "[{":
                depth += run_length
            elif first in "]}":
                if run_length >= depth:  # the bracket that is sought lies within this run
                    return token.start() + depth
                depth -= run_length
        return None

    @property
    def _unread(self) -> int:
        return len(self._buffer) - self._position

    def _fill(self) -> bool:
        """Drop what has been read from the buffer, and add a chunk. Returns False at the end of the file."""
        if self._unread > self._longest_value:
            limit = self._context.settings.max_body_mb
            raise EntryTooLarge(f"one entry is far past the body limit of {limit} MB (max_body_mb)")
        # A value is parsed again after each fill. Doubling the buffer keeps the total time for a long one linear.
        # It grows by at least one chunk, and to at most one chunk past the limit.
        room = self._longest_value + _CHUNK - self._unread
        chunk = self._stream.read(max(_CHUNK, min(self._unread, room)))
        if not chunk:
            return False
        self._buffer = self._buffer[self._position :] + self._decode(chunk)
        self._position = 0
        self._has_tried_batch = False
        return True

    def _decode(self, chunk: bytes) -> str:
        state = self._text_decoder.getstate()
        try:
            return self._text_decoder.decode(chunk)
        except UnicodeDecodeError:
            self._context.note("The file is not valid UTF-8: some characters read as U+FFFD. Export it again as UTF-8.")
            self._text_decoder.errors = "replace"
            self._text_decoder.setstate(state)  # or else a byte order mark is no longer skipped
            return self._text_decoder.decode(chunk)
