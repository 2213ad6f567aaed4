"""Replaces secrets in text and bytes by placeholders, whose ids can stand for them in later calls."""

import copy
import hmac
import re
from collections.abc import Callable, Iterable

from capsift.content.text import to_bytes
from capsift.content.value_rewriter import NAME_FOR_KEYS
from capsift.settings import Settings

from .finder import KnownSecrets, SecretFinder, Span, blanked
from .reply_types import OwnText, Redacted
from .secret import Secret
from .secret_names import suspicion_of

PLACEHOLDER = re.compile(r"<REDACTED len=\d+ id=([0-9a-f]{12})>")
HANDLE = re.compile(PLACEHOLDER.pattern + r"|(?<![\w.])@([0-9a-f]{12})(?![\w.])")
"""A placeholder, or its id after an `@`."""

KEY = NAME_FOR_KEYS
"""What to pass as `name` when the text to mask is not a field's value, but its key or name."""

_PLACEHOLDER_BYTES = re.compile(PLACEHOLDER.pattern.encode())
# How far beyond a shown range secrets are sought, in a text and in a stream. See `_surroundings`.
_MARGIN = 512
_STREAM_MARGIN = 2048
_MAX_BYTES_PER_ENCODED_BYTE = 6  # as in `\u0041`
_LONGEST_WORD = 8192
_WORD = re.compile(r"[^\s\"'<>]*")


class Redactor:
    """Masks the secrets that it was told of, and text that looks like one. With `reveal`, it masks nothing."""

    def __init__(self, key: bytes, settings: Settings, *, reveal: bool = False) -> None:
        self._key = key
        self.reveal = reveal
        self.handed_out: dict[str, str] = {}
        """The secret behind each placeholder that was made, by its id."""
        self._finder = SecretFinder(settings.entropy_min_len, settings.entropy_bits_min)
        self._finder.known.append(KnownSecrets(settings.own_secrets))
        self._loaders: list[Callable[[], Iterable[KnownSecrets]]] = []
        self._masked: dict[tuple[str, bool, str], str] = {}
        """The results of `text`, by its arguments."""
        self._by_entropy = True

    def without_entropy(self) -> "Redactor":
        """Return a redactor that shares this one's secrets and placeholders, and never masks what only looks random."""
        other = copy.copy(self)
        other._by_entropy = False
        return other

    def add_secrets(self, secrets: KnownSecrets | Iterable[str | Secret]) -> None:
        """Mask these values from now on."""
        if not isinstance(secrets, KnownSecrets):
            secrets = KnownSecrets(secrets)
        if secrets.longest and secrets not in self._finder.known:
            self._finder.known.append(secrets)
            self._masked.clear()

    def add_secrets_lazily(self, load: Callable[[], Iterable[KnownSecrets]]) -> None:
        """Call `load` for more secrets before anything else is masked. Until it succeeds, masking raises its error."""
        if not self.reveal:
            self._loaders.append(load)
            self._masked.clear()

    @property
    def finder(self) -> SecretFinder:
        """The finder, after any secrets that were added lazily have been loaded."""
        while self._loaders:
            for secrets in self._loaders[0]():
                self.add_secrets(secrets)
            del self._loaders[0]  # only now, so that a loader which raised is tried again
        return self._finder

    def id_of(self, value: str) -> str:
        """Return the id in the value's placeholder. It is a keyed hash, so it cannot be used to test a guess."""
        return hmac.digest(self._key, value.encode(), "sha256").hex()[:12]

    def placeholder(self, value: str) -> Redacted:
        """Return the placeholder for a secret and note it in `handed_out`. With `reveal`, return the secret itself."""
        if self.reveal:
            return Redacted(value)
        secret_id = self.id_of(value)
        self.handed_out[secret_id] = value
        return Redacted(f"<REDACTED len={len(value)} id={secret_id}>")

    def spans(self, data: bytes, *, by_entropy: bool = True, name: str = "") -> list[Span]:
        """Return the byte ranges to hide, in order and without overlaps. `name` names the field that holds the data."""
        if self.reveal:
            return []
        # Blank the placeholders of an earlier masking, or a short password could match a part of one.
        rest = _PLACEHOLDER_BYTES.sub(lambda match: b" " * len(match[0]), data)
        return self.finder.spans(rest, by_entropy=by_entropy and self._by_entropy, name=name)

    def spans_near(self, read: Callable[[int, int], bytes], start: int, end: int) -> list[Span]:
        """Return the byte ranges to hide in and around `start:end` of data that is too long to search whole.

        `read(first, last)` gives a slice of the data.
        """
        if self.reveal:
            return []
        first, last = self._surroundings(start, end, _STREAM_MARGIN)
        spans_in_window = self.spans(read(first, last))
        return [Span(span.start + first, span.end + first, span.value) for span in spans_in_window]

    def would_hide(self, text: str, *, name: str = "") -> bool:
        """Return whether any part of the text would be masked."""
        return bool(self.spans(to_bytes(text), name=name))

    def text(self, text: str, *, by_entropy: bool = True, name: str = "") -> str:
        """Return the text with a placeholder for each secret. Without `by_entropy`, what only looks random stays.

        `name` is that of the field whose value the text is, if it has one.
        """
        if isinstance(text, OwnText):
            return text
        by_entropy = by_entropy and self._by_entropy
        if (text, by_entropy, name) not in self._masked:
            data = to_bytes(text)
            masked = self._render(data, 0, len(data), by_entropy, name)
            self._masked[text, by_entropy, name] = masked
        return self._masked[text, by_entropy, name]

    def name(self, name: str, *, by_entropy: bool = True) -> str:
        """Mask a key or a field's name. One such as `password` stays, even if a secret is the same word."""
        if name.isalpha() and suspicion_of(name):
            return name
        return self.text(name, by_entropy=by_entropy, name=KEY)

    def excerpt(self, text: str, start: int, end: int, *, name: str = "") -> Redacted:
        """Return `text[start:end]` masked. The text around it is searched too, so no cut shows part of a secret."""
        first, last = self._surroundings(start, end)
        # A random-looking word is judged whole, so the surroundings must not end inside one.
        first = _start_of_word(text, first)
        last = _end_of_word(text, last)
        before = to_bytes(text[first:start])
        shown = to_bytes(text[start:end])
        after = to_bytes(text[end:last])
        shown_start = len(before)
        return Redacted(self._render(before + shown + after, shown_start, shown_start + len(shown), name=name))

    def starred(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Return `data[start:end]` with `*` for each byte of a secret. This keeps the offsets of a hex dump right."""
        if end is None or end > len(data):
            end = len(data)
        first, last = self._surroundings(start, end)
        window = data[first:last]
        starred_window = blanked(window, self.spans(window), b"*")
        return starred_window[start - first : end - first]

    def _surroundings(self, start: int, end: int, margin: int = _MARGIN) -> tuple[int, int]:
        """Return a range wide enough to hold every secret that overlaps `start:end`, in its longest encoding."""
        longest_secret = max(known.longest for known in self.finder.known)
        reach = margin + _MAX_BYTES_PER_ENCODED_BYTE * longest_secret
        return max(start - reach, 0), end + reach

    def _render(self, data: bytes, start: int, end: int, by_entropy: bool = True, name: str = "") -> str:
        """Search all of the data, and return `data[start:end]` as text with placeholders."""
        parts = []
        position = start
        for span in self.spans(data, by_entropy=by_entropy, name=name):
            if span.end <= start or span.start >= end:
                continue
            parts.append(data[position : span.start].decode(errors="replace"))
            parts.append(self.placeholder(span.value))
            position = span.end
        parts.append(data[position:end].decode(errors="replace"))
        return "".join(parts)


def _start_of_word(text: str, position: int) -> int:
    preceding = text[max(position - _LONGEST_WORD, 0) : position]
    return position - _word_length(preceding[::-1])


def _end_of_word(text: str, position: int) -> int:
    return position + _word_length(text[position : position + _LONGEST_WORD])


def _word_length(text: str) -> int:
    """Return the length of the word that the text starts with."""
    match = _WORD.match(text)
    return match.end() if match else 0
