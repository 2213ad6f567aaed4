"""The decodings that decode_value can be told to apply, or finds by itself."""

import base64
import codecs
import html
import quopri
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

from capsift.codecs.compression import CODINGS, Corrupt, Incomplete, coding_by_magic, decompress
from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable
from capsift.errors import InvalidParameter, suggestion

from .content_encoding import MAX_NESTING
from .decoders import decode
from .field import Content
from .jwt import Jwt
from .protobuf import guess_message
from .text import to_bytes, to_text

_MAX_UNPACKED = 16 << 20
_HEX = re.compile(rb"(?:0x)?(?:[0-9a-fA-F]{2}[\s:]?){2,}")
_ENGLISH = frozenset(b" etaoinshrdlu")

Transform = Callable[[bytes], bytes]


def _base64(data: bytes) -> bytes:
    if (decoded := from_base64(data)) is None:
        raise ValueError("it has characters outside the alphabet, or a wrong length")
    return decoded


def _unicode(data: bytes) -> bytes:
    escapes = re.sub(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))", lambda m: chr(int(m[1] or m[2], 16)), to_text(data))
    return to_bytes(escapes.replace("\\/", "/"))


def _decompressor(coding: str) -> Transform:
    def run(data: bytes) -> bytes:
        try:
            return decompress(data, coding, _MAX_UNPACKED)
        except Incomplete:
            raise Corrupt(f"the stream breaks off, or unpacks to more than {_MAX_UNPACKED >> 20} MB") from None

    return run


TRANSFORMS: dict[str, Transform] = {
    "base64": _base64,
    "base64url": _base64,
    "base32": lambda data: base64.b32decode(data + b"=" * (-len(data) % 8), casefold=True),
    "ascii85": lambda data: base64.a85decode(data, adobe=data.endswith(b"~>")),
    "hex": lambda data: bytes.fromhex(re.sub(rb"0x|\\x|[\s:,]", b"", data).decode()),
    "url": unquote_to_bytes,
    "html": lambda data: html.unescape(to_text(data)).encode(),
    "unicode": _unicode,
    "quopri": quopri.decodestring,
    "rot13": lambda data: codecs.encode(to_text(data), "rot13").encode(),
    **{coding: _decompressor(coding) for coding in CODINGS},
}


OF_BINARY = (*CODINGS, "protobuf", "struct", "xor")
_KNOWN = (*TRANSFORMS, "xor", "jwt", "protobuf", "struct")
_SHOWN_XOR_KEYS = 5


def wrapper_of(data: bytes) -> str:
    """How binary input was most likely written as text."""
    return "hex" if _HEX.fullmatch(data) else "base64"


def xor(data: bytes, key: bytes) -> bytes:
    if not key:
        raise ValueError("the key has no hex digits")
    stream = (key * (len(data) // len(key) + 1))[: len(data)]
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


def likely_xor_keys(data: bytes) -> list[int]:
    """One-byte keys under which the data is text, the most like English first."""
    sample = data[:4096]
    texts = {key: text for key in range(1, 256) if printable(text := xor(sample, bytes([key])))}
    return sorted(texts, key=lambda key: -sum(byte in _ENGLISH for byte in texts[key]))


def unpack_struct(data: bytes, layout: str) -> list[Any]:
    try:
        if struct.calcsize(layout) > len(data):
            raise ValueError(f"the layout needs {struct.calcsize(layout)} bytes and there are {len(data)}")
        values = struct.unpack_from(layout, data)
    except struct.error as error:
        raise ValueError(str(error)) from None
    return [printable(value) or value.hex() if isinstance(value, bytes) else value for value in values]


def peel(data: bytes) -> tuple[list[str], bytes]:
    """Undo encodings for as long as each leads to something readable. Gives their names and the result."""
    steps: list[str] = []
    while len(steps) < MAX_NESTING and not Jwt.parse(printable(data) or ""):
        attempts = ((name, _attempt(name, data)) for name in _suspects(data))
        name, decoded = next(((n, d) for n, d in attempts if d and d != data and _makes_sense(d)), ("", None))
        if decoded is None:
            break
        steps.append(name)
        data = decoded
    return steps, data


def _suspects(data: bytes) -> Iterator[str]:
    if printable(data) is None:
        yield from filter(None, (coding_by_magic(data), "deflate", "br"))
        return
    if data.lstrip().startswith((b"{", b"[")):
        return
    yield from ("url", "html", "unicode")
    if _HEX.fullmatch(data):
        yield "hex"
    if len(data) >= 4 and b" " not in data:
        yield "base64url" if b"-" in data or b"_" in data else "base64"
        yield "base32"


def _attempt(name: str, data: bytes) -> bytes | None:
    try:
        return TRANSFORMS[name](data)
    except ValueError:
        return None


def _makes_sense(data: bytes) -> bool:
    if printable(data) or coding_by_magic(data) or guess_message(data):
        return True
    return any(printable(_attempt(coding, data) or b"") for coding in ("deflate", "br"))


def apply(data: bytes, names: list[str], key: str, layout: str) -> tuple[list[str], Any]:
    """The steps taken and their result. Without `names`, the layers are found unaided."""
    for name in names:
        if name not in _KNOWN:
            raise InvalidParameter(
                f"There is no encoding {name}.{suggestion(name, _KNOWN)} Choose from {', '.join(_KNOWN)}."
            )
    if not names:
        steps, data = peel(data)
        jwt = Jwt.parse(printable(data) or "")
        return ([*steps, "jwt"], jwt) if jwt else (steps, data)
    if names[0] in OF_BINARY:
        names = [wrapper_of(data), *names]
    result: Any = data
    for name in names:
        try:
            result = _step(name, result, key, layout)
        except ValueError as error:
            reason = "it is not well formed" if isinstance(error, UnicodeError) else error
            raise InvalidParameter(f"The value cannot be decoded as {name}: {reason}.") from None
    return names, result


def _step(name: str, data: Any, key: str, layout: str) -> Any:
    if not isinstance(data, bytes):
        raise ValueError("the step before it gave no bytes")
    if name == "xor" and key:
        return xor(data, bytes.fromhex(key.removeprefix("0x").zfill(2)))
    if name == "xor":
        keys = likely_xor_keys(data)[:_SHOWN_XOR_KEYS]
        return [{"key": f"{key:02x}", "text": printable(xor(data, bytes([key])))} for key in keys]
    if name == "struct":
        return unpack_struct(data, layout)
    if name in TRANSFORMS:
        return TRANSFORMS[name](data)
    parsed = Jwt.parse(printable(data) or "") if name == "jwt" else guess_message(data)
    if parsed is None:
        raise ValueError("it is not well formed")
    return parsed


def described(data: bytes) -> tuple[str, Any]:
    """The kind of a result, and the result for a reader."""
    decoded = decode(Content(data))
    if decoded.kind in ("json", "protobuf"):
        return decoded.kind, decoded.shown()
    return ("hex", data.hex()) if (text := printable(data)) is None else ("text", text)
