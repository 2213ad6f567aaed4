"""Puts stand-ins in the place of the secrets in one text, body or WebSocket message, whatever its format."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from capsift.content.decoder_input import MAX_NESTING, Content
from capsift.content.decoders import Decoder, decode, is_media
from capsift.content.form_syntax import boundary_of
from capsift.content.searchable_text import concealed_text, readable_form
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState
from capsift.redaction.finder import SecretFinder
from capsift.redaction.pseudonyms import CannotClean, Pseudonymizer
from capsift.redaction.rejoined_secrets import rejoined_body

from .search_completeness import is_understood

REMOVED = "removed"
"""Takes the place of a text that could not be cleaned."""
_REMEMBERED_TEXTS = 4096
_MAX_REMEMBERED_BYTES = 64 << 20
_TRANSFER_ENCODING = re.compile(rb"content-transfer-encoding", re.IGNORECASE)


class _Rewriter(NamedTuple):
    """What a decoder needs to write its format anew. Both functions raise CannotClean."""

    clean_value: Callable[[str, str], str]
    clean_part: Callable[[Content, str, int], bytes]
    depth: int

    def text(self, value: str, name: str) -> str:
        return self.clean_value(value, name)

    def content(self, content: Content, name: str) -> bytes:
        if self.depth >= MAX_NESTING:
            raise CannotClean
        return self.clean_part(content, name, self.depth + 1)


class ContentCleaner:
    """Cleans texts and content, and searches them for known secrets. It remembers its results."""

    def __init__(self, finder: SecretFinder, pseudonymizer: Pseudonymizer) -> None:
        self._finder = finder
        self._pseudonymizer = pseudonymizer
        # Headers and bodies repeat a great deal. Bodies are remembered by their fingerprints.
        self.clean_text = lru_cache(_REMEMBERED_TEXTS)(self._clean_text_uncached)
        self.clean_value = lru_cache(_REMEMBERED_TEXTS)(self._clean_value_uncached)
        self.secrets_in_text = lru_cache(_REMEMBERED_TEXTS)(self._secrets_in_text_uncached)
        self._unchanged_bodies: set[bytes] = set()
        self._cleaned_bodies: dict[bytes, bytes] = {}
        self._remembered_bytes = 0
        self._free_of_secrets: set[bytes] = set()

    def _secrets_in_text_uncached(self, text: str, name: str = "") -> list[str]:
        if text == REMOVED:
            return []
        return self._pseudonymizer.known_secrets_in(to_bytes(text), name)

    def _clean_text_uncached(self, text: str, name: str = "") -> str:
        """Return the text with stand-ins, or `REMOVED` if it cannot be cleaned. `name` is its header's name."""
        try:
            cleaned = self._pseudonymizer.clean(to_bytes(text), name).decode(errors="replace")
        except CannotClean:
            return REMOVED
        still_holds_secret = cleaned != text and self.secrets_in_text(cleaned, name)
        return REMOVED if still_holds_secret else cleaned

    def _clean_value_uncached(self, value: str, name: str) -> str:
        """Return a value of a decoded body with stand-ins. Raises CannotClean."""
        data = to_bytes(value)
        cleaned = self._pseudonymizer.clean(data, name)
        return value if cleaned == data else cleaned.decode(errors="replace")

    def clean_body(self, body: Body, searchable: Content) -> Body:
        """Return the cleaned body. `searchable` is its content with text converted to UTF-8. Raises CannotClean."""
        if body.undecodable:
            raise CannotClean
        if not body.data:
            return body
        # A cut may fall within a secret, or between it and the label that would tell of it.
        if body.state is BodyState.CUT and not is_media(searchable):
            raise CannotClean
        # Converting to UTF-8 can make binary data look like text, so the original bytes are judged too.
        was_converted = searchable.data != body.data
        if was_converted:
            unconverted = Content(body.data, searchable.content_type)
            if not is_understood(decode(unconverted)):
                raise CannotClean
        return Body(self.clean_content(searchable), body.state, searchable.charset, body.note)

    def clean_content(self, content: Content) -> bytes:
        """Return a body's or a message's cleaned bytes. Raises CannotClean, also if a secret is still found in them."""
        fingerprint = _fingerprint(content)
        if fingerprint in self._unchanged_bodies:
            return content.data
        if fingerprint in self._cleaned_bodies:
            return self._cleaned_bodies[fingerprint]

        cleaned = self._clean_part(content, "", depth=0)
        cleaned_content = replace(content, data=cleaned, content_type=self.clean_text(content.content_type))
        if self.holds_secret(cleaned_content):
            raise CannotClean
        if cleaned == content.data:
            self._unchanged_bodies.add(fingerprint)
            return cleaned
        if self._remembered_bytes + len(cleaned) <= _MAX_REMEMBERED_BYTES:
            self._cleaned_bodies[fingerprint] = cleaned
            self._remembered_bytes += len(cleaned)
        return cleaned

    def holds_secret(self, content: Content) -> bool:
        """Return whether a secret is in the content's bytes, in its decoded form, or divided among its events."""
        if not content.data:
            return False
        fingerprint = _fingerprint(content)
        if fingerprint in self._free_of_secrets:
            return False
        if self._search_finds_secret(content):
            return True
        self._free_of_secrets.add(fingerprint)
        return False

    def _search_finds_secret(self, content: Content) -> bool:
        # The bytes are searched before they are decoded, so that a large body's text is not held meanwhile.
        if self._pseudonymizer.known_secrets_in(content.data):
            return True
        if self._pseudonymizer.known_secrets_in(concealed_text(content)):  # such as the strings of a protobuf message
            return True
        # If a multipart body's framing is damaged, the rewriter may take a part in base64 for plain text and miss its
        # secrets. The walk's parser may still decode that part.
        for name, data in _transfer_decoded_parts(content):
            if self._pseudonymizer.known_secrets_in(data, name):
                return True
        return bool(rejoined_body(content, self._finder))  # a body is rejoined only if it has a divided secret

    def _clean_part(self, content: Content, name: str, depth: int) -> bytes:
        """Clean a whole body or, if `depth` is above 0, the part of one with this name. Raises CannotClean."""
        if not content.data:
            return b""
        # A streamed answer may divide a secret among its events. The secret can only be replaced once it is rejoined.
        content = rejoined_body(content, self._finder) or content
        decoded = decode(content)
        if decoded.kind == "multipart":
            return self._clean_multipart(content, depth)
        if not is_understood(decoded):  # an archive or an unknown format may hide secrets from the search
            raise CannotClean
        if not decoded.is_literal:
            return self._clean_binary_format(decoded, depth)
        # A part in UTF-16 cannot be rewritten as UTF-8, since its headers name its character set.
        if depth > 0 and self._is_utf16_that_needs_cleaning(content, name):
            raise CannotClean
        return self._clean_literal(decoded, name)

    def _is_utf16_that_needs_cleaning(self, content: Content, name: str) -> bool:
        if not content.is_text or b"\0" not in content.data:
            return False
        as_utf8 = to_bytes(content.text)
        return as_utf8 != content.data and self._pseudonymizer.clean(as_utf8, name) != as_utf8

    def _clean_binary_format(self, decoded: Decoder, depth: int) -> bytes:
        """Have the decoder write its format anew with stand-ins. If it cannot write, replace its strings in place."""
        rewritten = decoded.rewritten(_Rewriter(self.clean_value, self._clean_part, depth))
        if rewritten is None:
            return self._clean_by_field(decoded)
        return rewritten

    def _clean_multipart(self, content: Content, depth: int) -> bytes:
        from .multipart_rewriter import rewrite_parts

        if depth >= MAX_NESTING:
            raise CannotClean
        new_boundary = boundary_of(self.clean_text(content.content_type)).encode()
        return rewrite_parts(content, new_boundary, lambda part, name: self._clean_part(part, name, depth + 1))

    def _clean_literal(self, decoded: Decoder, name: str) -> bytes:
        """Clean content whose bytes hold its values directly, such as JSON, a form or text."""
        content = decoded.content
        try:
            return self._pseudonymizer.clean(content.data, name, is_media=is_media(content))
        except CannotClean:
            if decoded.kind != "json":
                raise
        # A pseudonym may not fit into JSON's escapes, so the same document is tried without them.
        unescaped = readable_form(content)
        if not unescaped:
            raise CannotClean
        return self._pseudonymizer.clean(unescaped, name)

    def _clean_by_field(self, decoded: Decoder) -> bytes:
        """Clean each string of a binary format by itself, and keep its length.

        In a search of the raw bytes, a random-looking run could include the tags and lengths around a string.
        """
        original = decoded.content.data
        data = original
        for field in decoded.fields():
            value = field.value.encode()
            cleaned = self._pseudonymizer.clean(value, field.name, is_resizable=False)
            if cleaned == value:
                continue
            if value not in original:  # it is compressed, in base64, or a number
                raise CannotClean
            data = data.replace(value, cleaned)
        return data


def _transfer_decoded_parts(content: Content) -> list[tuple[str, bytes]]:
    """Return the name and decoded bytes of each part of a multipart body, or none if it has no transfer encoding."""
    if not content.mime.startswith("multipart/") or not _TRANSFER_ENCODING.search(content.data):
        return []
    from capsift.content.decoders.multipart import Multipart

    decoded = decode(content)
    if not isinstance(decoded, Multipart):
        return []
    return [(part.name, part.content.data) for part in decoded.parts]


def _fingerprint(content: Content) -> bytes:
    description = to_bytes(f"{content.content_type}\n{content.charset}\n{content.grpc_encoding}")
    return hashlib.sha256(content.data).digest() + description
