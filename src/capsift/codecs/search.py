"""Finds values through their encodings."""

from collections.abc import Iterator
from contextlib import suppress

from .views import (
    _BASE64_RUN,
    _CASELESS,
    _ESCAPE,
    _FORM_CHARSETS,
    _HEX_RUN,
    _TO_BASE64,
    MAX_BASE64_DEPTH,
    MAX_ESCAPE_ROUNDS,
    View,
    _Base64,
    _Hex,
    _unescape,
    _Unescaped,
)


def unescaped(view: View) -> Iterator[View]:
    """The view, then again after each round of undoing percent, JSON and HTML escapes."""
    yield view
    for _ in range(MAX_ESCAPE_ROUNDS):
        data = _ESCAPE.sub(_unescape, view.data)
        if data == view.data:
            return
        view = _Unescaped(view, data)
        yield view


def views(data: bytes) -> Iterator[View]:
    """Every reading of the text, the plainest first."""
    return _views(View(data), MAX_BASE64_DEPTH)


def _views(outer: View, depth: int) -> Iterator[View]:
    *_, view = rounds = list(unescaped(outer))
    yield from rounds
    for run in _HEX_RUN.finditer(view.data):
        digits = run[0]
        if run[1]:
            yield _Hex(view, run.start(), digits, 3)
        else:
            for skipped in (0, 1):
                pairs = digits[skipped:]
                yield _Hex(view, run.start() + skipped, pairs[: len(pairs) & ~1], 2)
    if depth and _BASE64_RUN.search(view.data):
        letters = view.data.translate(_TO_BASE64)
        for offset in range(4):
            yield from _views(_Base64(view, letters, offset), depth - 1)


def plain_forms(value: str) -> list[bytes]:
    """What `value` may read as in a view: first itself, then unescaped, and as forms and other systems write it."""
    forms = [view.data for view in unescaped(View(value.encode()))]
    forms.append(forms[0].replace(b" ", b"+"))
    if _CASELESS.fullmatch(value):
        forms += [forms[0].lower(), forms[0].upper()]
    for charset in () if value.isascii() else _FORM_CHARSETS:
        with suppress(UnicodeError):
            forms.append(value.encode(charset))
    return list(dict.fromkeys(forms))
