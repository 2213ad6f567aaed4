"""The backslash escapes of JSON and JavaScript strings."""

import json
import re

from capsift.codecs.codec import EscapeCodec, Expressions, codec

# The four kinds of escape, such as `\ud83d\ude00`, `\u00e9`, `\xe9` and `\n`.
_SURROGATE_PAIR = rb"\\u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2}"
_CODE_UNIT = rb"\\u[0-9A-Fa-f]{4}"
_BYTE = rb"\\x[0-9A-Fa-f]{2}"
_CHARACTER = rb"""\\[\\/"'nrt]"""
_CONTROL_CHARACTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_NUMERIC_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}")
_PREFIX_LENGTH = len("\\u")


@codec(order=30)
class JsonEscapes(EscapeCodec):
    name = "json-escape"
    short_name = "unicode"
    pattern = re.compile(b"|".join([_SURROGATE_PAIR, _CODE_UNIT, _BYTE, _CHARACTER]))

    def __init__(self, escapes_slash: bool = True) -> None:
        self._escapes_slash = escapes_slash

    def variants(self) -> list["JsonEscapes"]:
        return [JsonEscapes(), JsonEscapes(escapes_slash=False)]

    def decode(self, encoded: bytes) -> bytes:
        """Undo only numeric escapes and `\\/`. In a value by itself, such as a Windows path, `\\n` may be no escape."""
        text = _NUMERIC_ESCAPE.sub(_character_of, encoded.decode(errors="replace")).replace("\\/", "/")
        # Encoding as UTF-16 and decoding again joins each surrogate pair into one character.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()

    def encode(self, data: bytes) -> bytes:
        escaped = json.dumps(data.decode())[1:-1]  # without the quotes
        if self._escapes_slash:
            escaped = escaped.replace("/", "\\/")
        return escaped.encode()

    def unescape(self, escape: bytes) -> bytes:
        if escape.startswith(b"\\x"):  # taken as a byte, since logs write UTF-8 as `\xc3\xa9`
            return bytes([int(escape[_PREFIX_LENGTH:], 16)])
        if escape.startswith(b"\\u"):
            code_units = bytes.fromhex(escape.replace(b"\\u", b"").decode())
            return code_units.decode("utf-16-be", "replace").encode()
        character = escape[1:]
        return _CONTROL_CHARACTERS.get(character, character)

    def anchors(self, text: str) -> list[bytes]:
        """Return the text's escapes, with the hex digits in lower and in upper case.

        ASCII text is escaped whole, so `ab` gives `\\u0061\\u0062`. In other text an encoder may leave some characters
        plain, so only the first counts: `éa` gives `\\u00e9`.
        """
        all_units = text.encode("utf-16-be").hex(" ", 2).split()
        code_units = all_units if text.isascii() else all_units[:1]
        lower_case = "".join(f"\\u{unit}" for unit in code_units)
        upper_case = "".join(f"\\u{unit.upper()}" for unit in code_units)
        return [lower_case.encode(), upper_case.encode()]

    def scripts(self) -> dict[str, Expressions]:
        encode = "json.dumps({})[1:-1]"
        in_javascript = "asciiJsonEscaped({})"
        if self._escapes_slash:
            encode += r".replace('/', '\\/')"
            in_javascript += r'.replaceAll("/", "\\/")'
        return {
            "python": Expressions(encode, decode="json.loads('\"' + {} + '\"')", imports=("json",)),
            "javascript": Expressions(in_javascript, decode="jsonUnescaped({})"),
        }


def _character_of(escape: re.Match[str]) -> str:
    return chr(int(escape[0][_PREFIX_LENGTH:], 16))
