"""Reads a large JSON document one value at a time. Memory follows the largest value.

The standard decoder has the last word, since it accepts what captures really hold: lone surrogates, huge integers,
raw control characters.
"""

import codecs
import json
import re
from collections.abc import Iterator
from functools import cache
from io import BufferedReader
from typing import Any

import msgspec

from capsift.content.json_numbers import Number, parse_integer

from .read_context import ReadContext

_CHUNK = 1 << 18
_SPACE = re.compile(r"[ \t\r\n]*")
_OPENING = re.compile(r'\{\s*"[^"]{1,80}"')
_AFTER_ITEM = re.compile(r'\s*(?:,\s*\{\s*"|\]|\Z)')
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+(")?|[\[{]+|[\]}]+', re.DOTALL)
_decoder = json.JSONDecoder(strict=False, parse_float=Number, parse_int=parse_integer)


@cache
def _list_decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind], float_hook=Number)


class Broken(ValueError):
    """The document cannot be followed from here. The message says why and quotes none of it."""


class Malformed:
    """Stands for a value that does not parse but whose end could be found."""


class JsonStream:
    def __init__(self, stream: BufferedReader, reading: ReadContext) -> None:
        self._stream, self._reading = stream, reading
        self._characters = codecs.getincrementaldecoder(json.detect_encoding(stream.peek(4)[:4]))()
        self._longest = reading.settings.max_body_bytes * 3 // 2
        self._buffer, self._at = "", 0
        self._is_guessed = False

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def skip(self, pattern: re.Pattern[str]) -> None:
        if self.peek() and (match := pattern.match(self._buffer, self._at)):
            self._at = match.end()

    def keys(self) -> Iterator[str]:
        """The keys of the object that starts here. Read each key's value before asking for the next."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._expect(":")
            yield str(key)

    def items(self, kind: Any = Any) -> Iterator[Any]:
        """The items of the list that starts here: as `kind` where they fit it, and otherwise as plain data."""
        for _ in self._members("[", "]"):
            yield from self._many_objects(kind) or [self.value(is_item=True)]

    def _many_objects(self, kind: Any) -> list[Any]:
        """All the whole objects in the buffer at once, by a decoder that is three times as fast but strict.

        They are guessed to end where the text that opens this one last appears. A wrong guess does not parse.
        """
        if self._is_guessed and len(self._buffer) - self._at < _CHUNK // 4:
            self._fill()
        if self._is_guessed or self.peek() != "{" or not (opening := _OPENING.match(self._buffer, self._at)):
            return []
        self._is_guessed = True
        end = self._buffer.rfind(",", self._at, max(self._buffer.rfind(opening[0], self._at), 0))
        try:
            objects: list[Any] = _list_decoder(kind).decode(f"[{self._buffer[self._at : end]}]") if end > 0 else []
        except (ValueError, RecursionError):
            return []
        self._at = end if objects else self._at
        return objects

    def value(self, *, is_item: bool = False) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                ran_out = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated string")
                if not ran_out or not self._fill():
                    return self._pass_over(is_item)
            except (RecursionError, ValueError):
                return self._pass_over(is_item)
            else:
                if end < len(self._buffer) or not self._fill():  # a number may go on in the next chunk
                    self._at = end
                    return value

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        self._expect(opener)
        while self.peek() != closer:
            yield
            if self.peek() != closer:
                self._expect(",")
        self._at += 1

    def _expect(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise Broken("its JSON is damaged" if found else "it breaks off")
        self._at += 1

    def _pass_over(self, is_item: bool) -> Malformed:
        """Find the end of a malformed object or array by its brackets.

        A stray quote or a lost bracket misleads that, so an item ends at the latest where another one opens as it did.
        """
        if self.peek() not in ("{", "["):
            raise Broken("its JSON is damaged" if self.peek() not in ("", '"') else "it breaks off")
        opening = _OPENING.match(self._buffer, self._at) if is_item else None
        sibling = re.compile(r",\s*" + re.escape(opening[0])) if opening else None
        while True:
            following = sibling.search(self._buffer, self._at) if sibling else None
            end = self._closing_bracket(following.start() if following else len(self._buffer))
            if end and (not sibling or _AFTER_ITEM.match(self._buffer, end)):
                break
            if following:
                self._reading.note("Damaged JSON was skipped up to the next entry that could be recognised.")
                end = following.start()
                break
            if not self._fill():
                if not end:
                    raise Broken("it breaks off")
                break
        self._at = end
        return Malformed()

    def _closing_bracket(self, limit: int) -> int | None:
        """The position after the bracket that closes the one here, if that is before `limit`."""
        depth = 0
        for token in _STRUCTURE.finditer(self._buffer, self._at, limit):
            first, size = self._buffer[token.start()], token.end() - token.start()
            if first in "[{":
                depth += size
            elif first in "]}":
                if size >= depth:
                    return token.start() + depth
                depth -= size
        return None

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        if held > self._longest:
            limit = self._reading.settings.max_body_mb
            raise Broken(f"one entry is far past the body limit of {limit} MB (max_body_mb)")
        # Reading as much as is held keeps the retries of a long value linear.
        chunk = self._stream.read(max(_CHUNK, min(held, self._longest - held + _CHUNK)))
        if chunk:
            self._buffer, self._at = self._buffer[self._at :] + self._decode(chunk), 0
            self._is_guessed = False
        return bool(chunk)

    def _decode(self, chunk: bytes) -> str:
        try:
            return self._characters.decode(chunk)
        except UnicodeDecodeError:
            self._reading.note("The file is not valid UTF-8: some characters read as U+FFFD. Export it again as UTF-8.")
            self._characters.errors = "replace"
            return self._characters.decode(chunk)
