"""Replaces secrets in text and bytes by placeholders, whose ids can stand for them in later calls."""

import copy
import hmac
import re
from collections.abc import Callable, Iterable

from capsift.content.text import to_bytes
from capsift.settings import Settings

from .finder import KnownSecrets, SecretFinder, Span, blanked
from .marks import OwnText, Redacted
from .names import suspicion_of
from .secret import Secret

PLACEHOLDER = re.compile(r"<REDACTED len=\d+ id=([0-9a-f]{12})>")
HANDLE = re.compile(PLACEHOLDER.pattern + r"|(?<![\w.])@([0-9a-f]{12})(?![\w.])")
"""A placeholder, or its id after an `@`."""

KEY = "name"
"""The name under which a key, or the name of a field, is itself masked."""

_PLACEHOLDER_BYTES = re.compile(PLACEHOLDER.pattern.encode())
_MARGIN = 512
_STREAM_MARGIN = 2048
_MAX_BYTES_PER_ENCODED_BYTE = 6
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
        self._by_entropy = True

    def without_entropy(self) -> "Redactor":
        """A redactor that shares this one's secrets and placeholders, and never masks what merely looks random."""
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
        """Call `load` before anything more is masked. For as long as it raises, so does masking."""
        if not self.reveal:
            self._loaders.append(load)
            self._masked.clear()

    @property
    def finder(self) -> SecretFinder:
        while self._loaders:
            for secrets in self._loaders[0]():
                self.add_secrets(secrets)
            del self._loaders[0]
        return self._finder

    def id_of(self, value: str) -> str:
        return hmac.digest(self._key, value.encode(), "sha256").hex()[:12]

    def placeholder(self, value: str) -> Redacted:
        if self.reveal:
            return Redacted(value)
        handle = self.id_of(value)
        self.handed_out[handle] = value
        return Redacted(f"<REDACTED len={len(value)} id={handle}>")

    def spans(self, data: bytes, *, by_entropy: bool = True, name: str = "") -> list[Span]:
        """The byte ranges to hide, in order and without overlaps. `name` is that of the field which holds the data."""
        if self.reveal:
            return []
        # A placeholder from an earlier masking holds nothing, whatever a short password has in common with it.
        rest = _PLACEHOLDER_BYTES.sub(lambda match: b" " * len(match[0]), data)
        return self.finder.spans(rest, by_entropy=by_entropy and self._by_entropy, name=name)

    def spans_near(self, read: Callable[[int, int], bytes], start: int, end: int) -> list[Span]:
        """The byte ranges to hide in and around `start:end` of data that is too long to search whole.

        `read(first, last)` gives a slice of the data.
        """
        if self.reveal:
            return []
        first, last = self._surroundings(start, end, _STREAM_MARGIN)
        found = self.spans(read(first, last))
        return [Span(span.start + first, span.end + first, span.value) for span in found]

    def would_hide(self, text: str, *, name: str = "") -> bool:
        """Whether any part of the text is masked."""
        return bool(self.spans(to_bytes(text), name=name))

    def text(self, text: str, *, by_entropy: bool = True, name: str = "") -> str:
        """The text with a placeholder for each secret. Without `by_entropy`, what merely looks random stays.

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
        """`text[start:end]`, masked with its surroundings in view, so that a cut never shows part of a secret."""
        first, last = self._surroundings(start, end)
        # A random-looking word is judged whole, so the surroundings must not end inside one.
        preceding = text[max(first - _LONGEST_WORD, 0) : first]
        first -= _word_length(preceding[::-1])
        last += _word_length(text[last : last + _LONGEST_WORD])
        before = to_bytes(text[first:start])
        shown = to_bytes(text[start:end])
        after = to_bytes(text[end:last])
        return Redacted(self._render(before + shown + after, len(before), len(before) + len(shown), name=name))

    def starred(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """`data[start:end]` with `*` for each byte of a secret, for hex dumps, where offsets must hold."""
        if end is None or end > len(data):
            end = len(data)
        first, last = self._surroundings(start, end)
        window = data[first:last]
        return blanked(window, self.spans(window), b"*")[start - first : end - first]

    def _surroundings(self, start: int, end: int, margin: int = _MARGIN) -> tuple[int, int]:
        """The range that holds every secret which overlaps `start:end`, in its longest encoding."""
        longest_secret = max(known.longest for known in self.finder.known)
        reach = margin + _MAX_BYTES_PER_ENCODED_BYTE * longest_secret
        return max(start - reach, 0), end + reach

    def _render(self, data: bytes, start: int, end: int, by_entropy: bool = True, name: str = "") -> str:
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


def _word_length(text: str) -> int:
    """The length of the word that the text starts with."""
    match = _WORD.match(text)
    return match.end() if match else 0
