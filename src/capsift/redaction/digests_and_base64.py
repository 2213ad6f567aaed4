"""Finds values that may conceal a secret, though they need not look random: digests, and binary data in base64.

Here *opaque* means that no search can see what such a value holds. That is not the sense of `value_shapes.is_opaque`,
which tells whether a value looks machine-made.
"""

from collections.abc import Iterator

from capsift.codecs.compression import coding_by_magic
from capsift.codecs.decoded_views import View
from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable

from .finder import Hit
from .lazy_regexes import bytes_pattern, regex
from .value_shapes import reads_as_words

# HTTP Digest's proof of the password, and the server's answer to it.
_DIGEST_RESPONSE = bytes_pattern(r"""\b(?:response|rspauth)="?([0-9a-fA-F]{32,})""")
# A whole string, element, parameter or data URL.
_BASE64_VALUE = bytes_pattern(r"""(?:["'>=]|base64,)([A-Za-z0-9+/_-]{16,}={0,2})(?:["'<)&]|$)""")
# Eight printable characters or eight zero bytes in a row, which random bytes seldom have.
_EMBEDDED_TEXT = regex(rb"[ -~]{8}|\x00{8}")


def opaque_hits(view: View) -> Iterator[Hit]:
    """Yield the responses of HTTP Digest and the binary documents in base64.

    The view must have its escapes, such as `%2B` for `+`, already decoded: the patterns do not allow for them.
    """
    for match in _DIGEST_RESPONSE.finditer(view.data):
        yield Hit(view, match.start(1), match.end(1), match.group(1).decode())
    for match in _BASE64_VALUE.finditer(view.data):
        if _is_binary_document(match.group(1)):
            yield Hit(view, match.start(1), match.end(1), match.group(1).decode())


def _is_binary_document(letters: bytes) -> bool:
    """True if the base64 decodes to compressed data, or to binary data with text or zero padding in it.

    Being valid base64 is not enough, since any long word is. Words may even decode to text by chance, so letters that
    read as words count only if they have base64's `=` or encode a run of zero bytes.
    """
    decoded = from_base64(letters)
    if not decoded or printable(decoded):
        return False
    if coding_by_magic(decoded):
        return True
    if not _EMBEDDED_TEXT.search(decoded):
        return False
    has_sign_of_base64 = letters.endswith(b"=") or b"AAAA" in letters  # `AAAA` is three zero bytes
    return has_sign_of_base64 or not reads_as_words(letters.decode())
