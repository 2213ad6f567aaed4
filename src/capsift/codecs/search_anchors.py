"""Makes the anchors of a value: short byte strings, at least one of which occurs in any encoded form of it.

A fast scan for them rules out most of a capture, so that only the rest needs to be decoded. A *run* is an
unbroken stretch of ASCII letters and digits, which most escaping leaves alone.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .codec import CODECS, AlphabetCodec
from .encodings.percent import PERCENT

_LONGEST_ANCHOR = 16
_SHORTEST_RUN = 4
_SHORTEST_RUN_IN_SIGNATURE = 8
_SHORTEST_HALF = 5
_ESCAPED_CHARACTERS = 4
_ESCAPED_BY_EVERY_CODEC = '"'
_PERCENT_ESCAPE = re.compile(rb"%[0-9A-F]{2}")
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]+")
_RUN_AND_SYMBOL = re.compile(r"[A-Za-z0-9]+[^A-Za-z0-9]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# A byte outside ASCII, and up to three bytes after it.
_LEGACY_CHARACTERS = re.compile(rb"[\x80-\xff].{0,3}", re.DOTALL)


class Anchors(NamedTuple):
    whole: set[bytes]
    """Anchors that are sought as they are."""
    to_halve: set[bytes]
    """Runs that `halves_of` must still split into two anchors each.

    Their encoding is often wrapped in lines. A line break inside such a run leaves one of its halves intact.
    """


def text_anchors(form: bytes) -> set[bytes]:
    """Return the anchors that find `form` as it is, escaped, and in base64 or hex once or twice.

    A *form* is one of the spellings that `plain_forms` gives for a value, such as its text in a legacy charset.
    """
    anchors = anchors_before_halving(form)
    return anchors.whole | halves_of(anchors.to_halve)


def halves_of(runs: Iterable[bytes]) -> set[bytes]:
    halves: set[bytes] = set()
    for run in runs:
        middle = len(run) // 2
        halves.update((run[:middle], run[middle:]))
    return halves


def anchors_before_halving(form: bytes) -> Anchors:
    """Like `text_anchors`, but the runs that need halving are returned whole, in a set of their own."""
    run = _most_distinctive_run(form)
    if len(run) >= _SHORTEST_RUN:
        return _with_encoded(_plain_and_escaped(run.decode()), [run])
    return _anchors_without_long_run(form, run)


def _anchors_without_long_run(form: bytes, short_run: bytes) -> Anchors:
    """Return the anchors of a value such as `a!b?` or `žába`. Its runs are too short to be anchors alone."""
    try:
        text = form.decode()
    except UnicodeDecodeError:
        return Anchors(_legacy_charset_anchors(form), set())
    plain_anchors = _anchors_of_rarest_piece(text, short_run)
    # The rarest piece is too short to give an anchor in base64 or hex, so those are made from the value's first bytes.
    value_starts = _starts_when_escaped(form)
    return _with_encoded(plain_anchors, value_starts)


def _anchors_of_rarest_piece(text: str, short_run: bytes) -> set[bytes]:
    """Return the anchors of the first character outside ASCII, or else of a run and the symbol after it.

    The last resort is `short_run`, which is the text's longest run and may be empty.
    """
    not_ascii = _NOT_ASCII.search(text)
    if not_ascii:
        return _plain_and_escaped(not_ascii[0])
    runs_with_symbol = _RUN_AND_SYMBOL.findall(text)
    if runs_with_symbol:
        return _anchors_with_symbol(max(runs_with_symbol, key=len))
    return _plain_and_escaped(short_run.decode() or text[:1])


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


def _most_distinctive_run(form: bytes) -> bytes:
    """Return the longest run of letters and digits. In a JWT, only the signature is sure to differ from the others'."""
    if form.startswith(b"eyJ") and b"." in form:
        in_signature = _longest_run(form.rpartition(b".")[2])
        if len(in_signature) >= _SHORTEST_RUN_IN_SIGNATURE:
            return in_signature
    return _longest_run(form)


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
    with_small_hex_digits = _PERCENT_ESCAPE.sub(lambda escape: escape[0].lower(), escaped)
    spellings = {escaped, with_small_hex_digits}
    with_plus_for_space = {spelling.replace(b"%20", b"+") for spelling in spellings}
    return {characters} | spellings | with_plus_for_space


def _starts_when_escaped(form: bytes) -> set[bytes]:
    """Return the first bytes of the form as it is, and as each escape codec writes it."""
    starts = {form[:_LONGEST_ANCHOR]}
    for codec in CODECS.escapes:
        with CODECS.guarding(codec.name):
            for variant in codec.variants():
                starts.add(variant.encode(form)[:_LONGEST_ANCHOR])
    return starts


def _plain_and_escaped(piece: str) -> set[bytes]:
    return {piece.encode()} | _escapes_of(piece)


def _escapes_of(piece: str) -> set[bytes]:
    """Return the piece's first few characters as each codec escapes them: `%61%62` and so on for `ab`."""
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
    return anchors - {start.encode()}  # a codec that leaves these characters as they are has not escaped them


def _anchors_with_symbol(piece: str) -> set[bytes]:
    """Return the anchors of a few letters and the symbol after them: `ab!` gives `ab!`, `%61%62` and `ab%`.

    A plain `ab` is not among them, since it would be found in every script.
    """
    letters, symbol = piece[:-1], piece[-1]
    letters_escaped = _escapes_of(letters)
    symbol_escaped = {letters.encode() + first_byte for first_byte in _first_bytes_of_escapes(symbol)}
    return {piece.encode()} | letters_escaped | symbol_escaped


def _first_bytes_of_escapes(symbol: str) -> set[bytes]:
    """Return each byte with which the symbol may begin once it is escaped, such as `%` and `&`."""
    when_escaped_once = {escape[:1] for escape in _escapes_of(symbol)}
    # Escaped twice, it begins with the outer codec's escape character: `%5Cu0021` is `!` in JSON in a URL.
    escape_characters = {escape[:1] for escape in _escapes_of(_ESCAPED_BY_EVERY_CODEC)}
    return when_escaped_once | escape_characters


def _with_encoded(plain_anchors: set[bytes], pieces: Collection[bytes]) -> Anchors:
    """Return the plain anchors, and those of the pieces when encoded once or twice in an alphabet such as base64."""
    anchors = Anchors(plain_anchors, set())
    encoded_once: set[bytes] = set()
    for codec in CODECS.searched_alphabets:
        for run in _encoded_runs(codec, pieces):
            encoded_once.add(run)
            if codec.is_wrapped_in_lines and len(run) // 2 >= _SHORTEST_HALF:
                anchors.to_halve.add(run)
            else:
                anchors.whole.add(run)
    for codec in CODECS.searched_alphabets:
        anchors.whole.update(_encoded_runs(codec, encoded_once))
    return anchors


def _encoded_runs(codec: AlphabetCodec, pieces: Collection[bytes]) -> list[bytes]:
    """Return, for each way in which the codec may write each piece, the longest run of letters and digits."""
    runs: list[bytes] = []
    try:
        for piece in pieces:
            runs += map(_longest_run, codec.anchors(piece))
    except Exception as error:
        CODECS.report_failure(codec.name, error)
    return runs
