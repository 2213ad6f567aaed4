"""Removes the padding and compression from a cipher's output, and weighs the evidence that it is not noise."""

import codecs
import re
import zlib
from typing import NamedTuple

from capsift.codecs import compression
from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.json_content import parse_json

from .encoded_bytes import BLOCK_SIZE, decoded
from .outcomes import NotDecrypted, Outcome

CERTAIN = 128.0
"""The evidence, in `Plaintext.bits`, for a plain text that a tag or a checksum vouches for."""

# Of random bytes, 38% are printable ASCII, and each further one continues valid UTF-8 a little under half the time.
_BITS_PER_ASCII_BYTE = 1.35
_BITS_PER_UTF8_BYTE = 1.0
_BITS_PER_PADDING_BYTE = 8
_BITS_PER_DEFLATED_BYTE = 0.7
_BITS_OF_JSON = 12
_BITS_OF_BINARY_FORMAT = 4
# Control characters, other than white space, the escape and the separators of text protocols.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1a\x7f-\x9f]")
_ASCII_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_GZIP_IN_BASE64 = b"H4sI"
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_FILE_SIGNATURES = (
    b"\x89PNG\r\n\x1a\n",
    b"\xff\xd8\xff\xe0",
    b"\xff\xd8\xff\xe1",
    b"GIF8",
    b"RIFF",
    b"%PDF",
    b"PK\3\4",
)
_BITS_OF_SIGNATURE = 28
# Text in UTF-16 with little-endian order, as .NET writes it, that starts with four ASCII characters.
_UTF16_START = re.compile(rb"(?:[\t\n\r -~]\0){4}")
_SHORTEST_BINARY = 8
_PRINTABLE_RUN = re.compile(rb"[ -~]{6,}")
_TELLING_PADDING = 3
"""Valid padding of this many bytes is hardly chance, and so shows that the key is right."""


class Plaintext(NamedTuple):
    data: bytes
    bits: float
    """The evidence that the key is right: a wrong key gives such a plain text about once in 2**bits tries."""
    was_compressed: bool = False
    has_random_padding: bool = False
    """Whether only the last byte of the padding could be checked, as in ISO 10126."""


def from_authenticated(output: bytes, limit: int) -> Plaintext:
    """Return the plain text of GCM, which is right whatever it looks like."""
    return _decompressed(output, limit) or _inflated(output, limit) or Plaintext(_as_utf8(output), CERTAIN)


def from_unauthenticated(output: bytes, mode: str, limit: int) -> Plaintext:
    """Return the plain text in the output of CBC, ECB or CTR.

    Raises NotDecrypted if it is noise, or unpacks to more than `limit` bytes.
    """
    plaintext = (
        _decompressed(_without_pkcs7(output), limit)
        or _decompressed(output, limit)
        or _unicode_text(output, mode)
        or _text_with_random_padding(output, mode)
        or _legacy_json(_without_pkcs7(output))
        or _inflated(_without_pkcs7(output), limit)
        or _in_binary_format(output, mode)
    )
    if plaintext is None:
        raise NotDecrypted(_cause_of_noise(output, mode))
    return plaintext


def _cause_of_noise(output: bytes, mode: str) -> Outcome:
    if mode == "cbc" and _is_text_after_first_block(output):
        return Outcome.WRONG_IV
    padding_length = len(output) - len(_without_pkcs7(output))
    if padding_length >= _TELLING_PADDING:
        return Outcome.UNKNOWN_FORMAT
    return Outcome.WRONG_KEY


def _unicode_text(output: bytes, mode: str) -> Plaintext | None:
    """Return the text before the padding, if it is UTF-8 or UTF-16. Raises NotDecrypted if it shows a wrong IV."""
    for unpadded in _unpadded_forms(output):
        data = _as_utf8(unpadded)
        text = text_of(data)
        if text is None:
            continue
        if mode == "cbc" and _is_json_without_its_start(text):
            raise NotDecrypted(Outcome.WRONG_IV)
        padding_bits = _BITS_PER_PADDING_BYTE * (len(output) - len(unpadded))
        return Plaintext(data, padding_bits + _bits_of_text(text))
    return None


def _text_with_random_padding(output: bytes, mode: str) -> Plaintext | None:
    """Return the text before ISO 10126 padding, which is random but for its last byte: the padding's length."""
    padding_length = output[-1]
    if mode == "ctr" or not 1 <= padding_length <= BLOCK_SIZE:
        return None
    data = output[:-padding_length]
    text = text_of(data)
    if not text or _is_json_without_its_start(text):
        return None
    return Plaintext(data, _bits_of_text(text), has_random_padding=True)


def _legacy_json(data: bytes) -> Plaintext | None:
    if not is_legacy_json(data):
        return None
    ascii_bytes = sum(byte < 0x80 for byte in data)  # each is worth one bit
    return Plaintext(data, _BITS_OF_JSON + ascii_bytes)


def is_legacy_json(data: bytes) -> bool:
    """Return whether data that is not UTF-8 is JSON in a character set that extends ASCII, such as GBK."""
    return data.startswith((b'{"', b'[{"')) and not _ASCII_CONTROL.search(data) and is_json(data.decode("latin-1"))


def text_of(data: bytes) -> str | None:
    """Return the data as text, or None if it is not UTF-8 or has control characters."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return None if _CONTROL.search(text) else text


def is_json(text: str) -> bool:
    """Return whether the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        parse_json(text)
    except ValueError:
        return False
    return True


def _without_pkcs7(output: bytes) -> bytes:
    """Return the output without its PKCS#7 padding, or whole if it has none. CryptoJS pads in CTR too."""
    count = output[-1]
    is_padded = len(output) % BLOCK_SIZE == 0 and 1 <= count <= BLOCK_SIZE and output.endswith(bytes([count]) * count)
    return output[:-count] if is_padded else output


def _unpadded_forms(output: bytes) -> list[bytes]:
    """Return what the output may be without its padding, the likeliest first.

    The paddings are PKCS#7 (or none), zeros, and ISO 9797-1, which is the byte 0x80 and then zeros.
    """
    forms = [_without_pkcs7(output)]
    if len(output) % BLOCK_SIZE == 0 and output.endswith((b"\0", b"\x80")):
        without_zeros = output.rstrip(b"\0")
        if _UTF16_START.match(output) and len(without_zeros) % 2 == 1:
            forms.append(without_zeros + b"\0")  # this zero is the high byte of the last character
        forms += [without_zeros, without_zeros.removesuffix(b"\x80")]
    return forms


def _as_utf8(data: bytes) -> bytes:
    """Return UTF-16 text in UTF-8, UTF-8 without a byte-order mark, and anything else as it is."""
    if not _UTF16_START.match(data):
        return data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode("utf-16-le").encode()
    except UnicodeError:
        return data


def _decompressed(data: bytes, limit: int) -> Plaintext | None:
    """Return the decompressed data, or None if it has no compression's header or does not decompress."""
    if data.startswith(_GZIP_IN_BASE64):
        lines = data.rstrip(b"\0").decode("latin-1").split()
        data = decoded("".join(lines), "base64") or data
    coding = "deflate" if data.startswith(_ZLIB_HEADERS) else compression.coding_by_magic(data)
    if not coding:
        return None
    try:
        return Plaintext(compression.decompress(data, coding, limit), CERTAIN, was_compressed=True)
    except compression.TooLarge:
        raise NotDecrypted(Outcome.TOO_LARGE) from None
    except (compression.Corrupt, compression.Truncated):
        return None


def _inflated(data: bytes, limit: int) -> Plaintext | None:
    """Return the text in a raw deflate stream. That has no checksum, so it must end exactly where the data does."""
    if text_of(data) is not None:  # what is text already was not compressed
        return None
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        inflated = inflater.decompress(data, limit + 1)
    except zlib.error:
        return None
    exceeds_limit = 0 < limit < len(inflated)  # a limit of 0 leaves one byte, too little to tell text from noise
    if exceeds_limit and text_of(inflated[:BLOCK_SIZE]):  # noise may inflate too, but not to text
        raise NotDecrypted(Outcome.TOO_LARGE)
    ends_with_the_data = inflater.eof and not inflater.unused_data
    if not ends_with_the_data or not text_of(inflated):
        return None
    return Plaintext(inflated, _BITS_PER_DEFLATED_BYTE * len(data), was_compressed=True)


def _bits_of_text(text: str) -> float:
    if text.isascii():
        bits = _BITS_PER_ASCII_BYTE * len(text)
    else:
        bits = _BITS_PER_UTF8_BYTE * len(text.encode())
    if bits < CERTAIN and is_json(text):  # a long text has evidence enough, and is not worth parsing
        bits += _BITS_OF_JSON
    return bits


def _is_json_without_its_start(text: str) -> bool:
    """Return whether the text ends like JSON but lacks an opening bracket.

    In CBC a wrong IV spoils the first block alone. If both IVs are text, that block may still be printable.
    """
    if not text.rstrip().endswith(("}", "]")) or '":' not in text or is_json(text):
        return False
    return text.count("}") > text.count("{") or text.count("]") > text.count("[")


def _is_text_after_first_block(output: bytes) -> bool:
    """Return whether all but the first block is text, as when CBC has the right key and a wrong IV."""
    if len(output) < 2 * BLOCK_SIZE:
        return False
    shortest_form = _unpadded_forms(output)[-1]
    rest = shortest_form[BLOCK_SIZE:]
    # The block's end may fall within a character, which has up to three more bytes. At most half of the rest is
    # skipped, since the one byte or none that would remain of a short rest passes for text too easily.
    most_skipped = min(3, len(rest) // 2)
    return any(text_of(rest[skipped:]) is not None for skipped in range(most_skipped + 1))


def _in_binary_format(output: bytes, mode: str) -> Plaintext | None:
    """Return a plain text that is a known kind of file, or in a format such as protobuf that only its decoder reads.

    Unless the mode is CTR, it must also have PKCS#7 padding.
    """
    data = _without_pkcs7(output)
    padding = len(output) - len(data)
    if mode != "ctr" and not padding:
        return None
    bits = float(_BITS_PER_PADDING_BYTE * padding)
    if data.startswith(_FILE_SIGNATURES):
        return Plaintext(data, bits + _BITS_OF_SIGNATURE)
    # Data that no decoder recognises counts as literal, as text does. Only a format such as protobuf does not.
    if len(data) >= _SHORTEST_BINARY and not decode(Content(data)).is_literal:
        return Plaintext(data, bits + _BITS_OF_BINARY_FORMAT + _bits_of_strings(data))
    return None


def _bits_of_strings(data: bytes) -> float:
    """Return the bits of the longest string in binary data. Longer data has more room for one by chance."""
    longest = max(map(len, _PRINTABLE_RUN.findall(data)), default=0)
    bits_of_chance = len(data).bit_length()  # log2 of the positions at which a string could start
    return max(_BITS_PER_ASCII_BYTE * longest - bits_of_chance, 0)
