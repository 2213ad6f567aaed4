"""Makes the anchors of a value: short byte strings, at least one of which occurs in any encoded form of it.

A fast scan for them rules out most of a capture, so that only the rest needs to be decoded.
"""

import re
from collections.abc import Iterable

from .codec import CODECS, AlphabetCodec
from .encodings.percent import PERCENT

_LONGEST_ANCHOR = 16
_SHORTEST_RUN = 4
_SHORTEST_HALF = 5
_ESCAPED_CHARACTERS = 4
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# A byte outside ASCII, and up to three bytes after it.
_LEGACY_CHARACTERS = re.compile(rb"[\x80-\xff].{0,3}", re.DOTALL)


def text_anchors(form: bytes) -> set[bytes]:
    """Return the anchors of one of a value's `plain_forms`: as it is, escaped, and in base64 or hex once or twice."""
    run = _longest_run(form)
    if len(run) >= _SHORTEST_RUN:
        return _escaped_anchors(run.decode()) | _alphabet_anchors([run])
    try:
        text = form.decode()
    except UnicodeDecodeError:
        return _legacy_charset_anchors(form)

    # With so few letters and digits, the other characters must serve, although they may be escaped.
    not_ascii = _NOT_ASCII.search(text)
    if not_ascii:
        piece = not_ascii[0]
    else:
        piece = run.decode() or text[:1]
    return _escaped_anchors(piece) | _alphabet_anchors(_starts_when_escaped(form))


def binary_anchors(data: bytes) -> set[bytes]:
    """Return the anchors of bytes that are encoded by themselves, as a digest is."""
    anchors = set()
    for codec in CODECS.searched_alphabets:
        try:
            for variant in codec.variants():
                anchors.add(_longest_run(variant.encode(data)))
        except Exception as error:
            CODECS.report_failure(codec.name, error)
    return anchors


def _longest_run(data: bytes) -> bytes:
    """Return the longest run of letters and digits, which escaping leaves alone.

    Of a long run the end is kept, since tokens of one kind share their start.
    """
    if not data.isalnum():
        data = max(_ALPHANUMERIC.findall(data), key=len, default=b"")
    return data[-_LONGEST_ANCHOR:]


def _legacy_charset_anchors(form: bytes) -> set[bytes]:
    """Return anchors for text that is not UTF-8. Such text occurs in forms, so it is raw or percent-encoded."""
    characters = _LEGACY_CHARACTERS.findall(form)[0]
    escaped = PERCENT.encode(characters)
    return {characters, escaped, escaped.lower()}


def _starts_when_escaped(form: bytes) -> set[bytes]:
    """Return the first bytes of the form as it is, and as each escape codec writes it."""
    starts = {form[:_LONGEST_ANCHOR]}
    for codec in CODECS.escapes:
        with CODECS.guarding(codec.name):
            for variant in codec.variants():
                starts.add(variant.encode(form)[:_LONGEST_ANCHOR])
    return starts


def _escaped_anchors(piece: str) -> set[bytes]:
    """Return the piece, and how it starts when every character of it is escaped."""
    start = piece[:_ESCAPED_CHARACTERS]
    anchors: set[bytes] = set()
    for codec in CODECS.escapes:
        try:
            anchors.update(codec.anchors(start))
        except Exception as error:
            CODECS.report_failure(codec.name, error)
    if not start.isascii():
        # Such characters are always escaped, so their escapes are often escaped again in a URL.
        anchors |= {PERCENT.encode(anchor) for anchor in anchors}
    anchors.add(piece.encode())
    return anchors


def _alphabet_anchors(pieces: Iterable[bytes]) -> set[bytes]:
    """Return the anchors of the pieces when they are encoded once or twice in an alphabet such as base64."""
    anchors: set[bytes] = set()
    encoded_once: set[bytes] = set()
    for codec in CODECS.searched_alphabets:
        for run in _encoded_runs(codec, pieces):
            encoded_once.add(run)
            half = len(run) // 2
            if codec.is_wrapped_in_lines and half >= _SHORTEST_HALF:
                anchors.update((run[:half], run[half:]))  # a line break leaves one half whole
            else:
                anchors.add(run)
    for codec in CODECS.searched_alphabets:
        anchors.update(_encoded_runs(codec, encoded_once))
    return anchors


def _encoded_runs(codec: AlphabetCodec, pieces: Iterable[bytes]) -> list[bytes]:
    """Return, for each way in which the codec may write each piece, the longest run of letters and digits."""
    runs: list[bytes] = []
    try:
        for piece in pieces:
            runs += map(_longest_run, codec.anchors(piece))
    except Exception as error:
        CODECS.report_failure(codec.name, error)
    return runs
