"""The bytes that a key, an IV or a ciphertext may stand for, when it is written as text."""

import base64
import codecs
import re
from itertools import product
from typing import NamedTuple
from urllib.parse import unquote

from capsift.codecs.printable import printable
from capsift.content.text import to_bytes

ENCODINGS = ("text", "hex", "base64")
KEY_SIZES = (16, 24, 32)
BLOCK_SIZE = 16

_HEX = re.compile(r"[0-9a-fA-F]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]+={0,3}")  # a client that takes the text for a form field's name adds a `=`
_TO_STANDARD_ALPHABET = str.maketrans("-_", "+/")
_LINE_BREAKS = re.compile(r"\r|\n|\\r|\\n")
# Between the parts of `iv:ciphertext` or `iv.ciphertext.tag`.
_SEPARATOR = re.compile(r"::|[:.|$,;]")
_MAX_PARTS = 3
# The length in characters of a 16-byte IV in each encoding, for an IV that is written in front of the ciphertext.
_LEADING_IV_LENGTHS = (("hex", 32), ("base64", 24), ("text", 16))
_SHORTEST_CIPHERTEXT = 4


class Reading(NamedTuple):
    name: str
    """How the text was read, such as `hex`."""
    data: bytes


def decoded(text: str, encoding: str) -> bytes | None:
    """Return the bytes that the text stands for, or None if it is not in the encoding. `base64` includes base64url."""
    if encoding == "text":
        return to_bytes(text)
    if encoding == "hex":
        is_hex = len(text) % 2 == 0 and _HEX.fullmatch(text)
        return bytes.fromhex(text) if is_hex else None
    digits = text.rstrip("=")
    has_possible_length = len(digits) % 4 != 1  # one digit left over is less than a byte
    if not has_possible_length or not _BASE64.fullmatch(text):
        return None
    return base64.b64decode(digits.translate(_TO_STANDARD_ALPHABET) + "==")


def readings_of(text: str, encodings: tuple[str, ...] = ENCODINGS) -> list[Reading]:
    """Return a reading for each of the encodings that the text is valid in."""
    readings = []
    for encoding in encodings:
        data = decoded(text, encoding)
        if data is not None:
            readings.append(Reading(encoding, data))
    return readings


def without_label(text: str) -> tuple[str, tuple[str, ...]]:
    """Split a rule's value into its text and the encodings that the text may be in.

    `hex:00ff` gives `00ff` and only hex. A value without such a label may be in any encoding.
    """
    label, colon, rest = text.partition(":")
    if colon and label in ENCODINGS:
        return rest, (label,)
    return text, ENCODINGS


def given_readings(text: str) -> list[Reading]:
    """Return the readings of a key or another value that is written in a rule."""
    value, encodings = without_label(text)
    readings = readings_of(value, encodings)
    if "hex" in encodings and value.startswith("0x"):
        readings += readings_of(value.removeprefix("0x"), ("hex",))
    return readings


def key_readings(key: str) -> list[Reading]:
    """Return the readings that have the size of an AES key. Thirty-two hex digits fit as hex, base64 and text."""
    return [reading for reading in given_readings(key) if len(reading.data) in KEY_SIZES]


def ciphertext_readings(value: bytes, has_leading_iv: bool) -> list[Reading]:
    """Return the bytes that a value may stand for. There are none for ordinary text.

    With `has_leading_iv`, each reading starts with the IV, however the two were joined.
    """
    text = printable(value.removeprefix(codecs.BOM_UTF8))
    if text is None:
        return [Reading("raw", value), *_readings_as_latin1(value)]
    if not text.isascii():
        return _readings_as_latin1(value)
    return _readings_of_encoded_text(_bare(text), has_leading_iv)


def _readings_of_encoded_text(text: str, has_leading_iv: bool) -> list[Reading]:
    if len(text) < _SHORTEST_CIPHERTEXT:
        return []
    as_a_whole = readings_of(text, ("hex", "base64"))
    after_iv = _readings_after_iv(text) if has_leading_iv else []
    return as_a_whole + _readings_of_second_layer(as_a_whole) + _readings_of_parts(text) + after_iv


def _readings_as_latin1(value: bytes) -> list[Reading]:
    """Restore raw ciphertext that a recorder stored as text, with one Latin-1 character for each byte."""
    try:
        text = value.decode()
        original = text.encode("latin-1")
    except UnicodeError:
        return []
    if original == value or text.isprintable():  # nothing to restore, or ordinary text
        return []
    return [Reading("raw", original)]


def _bare(text: str) -> str:
    """Return encoded text without the quotes, escapes and line breaks that apps put around and into it."""
    text = text.strip()
    if text.startswith('"') and text.endswith('"'):
        text = text[1:-1].replace("\\/", "/").replace("\\u003d", "=").replace("\\u002B", "+")
    return _LINE_BREAKS.sub("", unquote(text))


def _readings_of_second_layer(readings: list[Reading]) -> list[Reading]:
    """Read ciphertext that was encoded twice, as when an app encodes what its library has already given as text."""
    inner_readings = []
    for outer in readings:
        if len(outer.data) >= BLOCK_SIZE and outer.data.isascii():
            text = outer.data.decode()
            for inner in readings_of(text, ("hex", "base64")) + _readings_of_parts(text):
                inner_readings.append(Reading(f"{outer.name}({inner.name})", inner.data))
    return inner_readings


def _readings_of_parts(text: str) -> list[Reading]:
    """Read text such as `iv:ciphertext` as the bytes of its parts, joined. The first may have its own encoding."""
    parts = _SEPARATOR.split(text, _MAX_PARTS)
    if not 2 <= len(parts) <= _MAX_PARTS:
        return []
    # A shorter first part is a word, as in a host name.
    starts = [start for start in readings_of(parts[0], ("hex", "base64")) if len(start.data) >= BLOCK_SIZE // 2]
    rests = _readings_in_one_encoding(parts[1:])
    return [Reading(f"{start.name}:{rest.name}", start.data + rest.data) for rest, start in product(rests, starts)]


def _readings_in_one_encoding(parts: list[str]) -> list[Reading]:
    """Return the parts' bytes, joined, for each of hex and base64 that all the parts are written in."""
    readings = []
    for encoding in ("hex", "base64"):
        decoded_parts = [decoded(part, encoding) or b"" for part in parts]
        if all(decoded_parts):
            readings.append(Reading(encoding, b"".join(decoded_parts)))
    return readings


def _readings_after_iv(text: str) -> list[Reading]:
    """Read text in which the IV and the ciphertext were encoded each by itself, and joined without a separator.

    Thirty-two hex digits that are followed by base64 give the reading `hex+base64`.
    """
    readings = []
    for iv_encoding, iv_length in _LEADING_IV_LENGTHS:
        iv = decoded(text[:iv_length], iv_encoding)
        if iv is None or len(iv) != BLOCK_SIZE:
            continue
        for ciphertext in readings_of(text[iv_length:], ("hex", "base64")):
            is_all_hex = iv_encoding == "hex" and ciphertext.name == "hex"  # the plain reading as hex covers that
            if len(ciphertext.data) >= BLOCK_SIZE and not is_all_hex:
                readings.append(Reading(f"{iv_encoding}+{ciphertext.name}", iv + ciphertext.data))
    return readings
