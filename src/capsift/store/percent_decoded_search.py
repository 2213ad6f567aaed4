"""The forms in which a URL or a block of headers is searched: as it was written, and with its escapes undone."""

import re
from urllib.parse import unquote_to_bytes

_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}")
_BYTES_SAVED_PER_ESCAPE = 2


def decoded_forms(written: bytes) -> list[bytes]:
    """Return the text percent-decoded, if it has a `%`, and then also with `+` as a space, if it has a `+`.

    `a%21+b` gives `a!+b` and `a! b`. Both are kept, since `+` is a space only where an HTML form wrote it.
    """
    forms = []
    if b"%" in written:
        forms.append(unquote_to_bytes(written))
    if b"+" in written:
        forms.append(unquote_to_bytes(written.replace(b"+", b" ")))
    return forms


def offset_as_written(written: bytes, decoded_offset: int) -> int:
    """Return the offset in `written` that corresponds to one in any of its decoded forms."""
    offset = decoded_offset
    for escape in _ESCAPE.finditer(written):
        if escape.start() >= offset:
            break
        offset += _BYTES_SAVED_PER_ESCAPE
    return offset
