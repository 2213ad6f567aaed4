"""Secrets that give themselves away: by a well-known format, or by looking random."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import re2

from capsift.content.jwt import JWT_PATTERN


def bytes_pattern(pattern: str) -> Any:
    """A linear-time pattern over bytes that need not be UTF-8."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern.encode(), options)


UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_FORMATS = (
    JWT_PATTERN + r"(?:\.[\w-]+){0,2}",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=:,]*(?:-----END [A-Z ]*-----)?",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"\bAIza[\w-]{35}",  # Google
    r"\bya29\.[\w.-]{20,}",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_|shpat_)[\w-]{20,}",
    r"\b[sr]k_(?:live|test)_\w{10,}",  # Stripe
    r"\bsk-(?:proj|ant)-[\w-]{20,}",
    r"\bxox[abeprs]-[\w-]{10,}",  # Slack
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
)
KNOWN_FORMAT = bytes_pattern("|".join(_FORMATS))

_RUN = re.compile(r"[A-Za-z0-9+/_-]++={0,2}(?![A-Za-z0-9])|[A-Za-z0-9+/_-]++")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNBROKEN = re.compile(r"[A-Za-z0-9]+")
_DIGITS_AMID_LETTERS = re.compile(r"[A-Za-z]\d{1,3}(?=[A-Za-z])")
_HEX = re.compile(r"[0-9a-f]+|[0-9A-F]+")
_LONG_HEX = re.compile(r"(?=[0-9]*+[a-f])(?=[a-f]*+[0-9])[0-9a-f]{16}")
_SEPARATED_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]++|[A-Z]++|\d++)(?:[\W_]++|$)|[A-Z]?[a-z]{2,}+(?=[A-Z][a-z]{2}))++")
_UNSPEAKABLE = re.compile(r"[^aeiouy]{5}|^[^aeiouy]{4,}$|q[^ul]")


def reads_as_words(text: str) -> bool:
    """True for names, paths and prose: most of it is pronounceable or a number, and case changes only between words."""
    text = text[:2000]
    pieces = _PIECE.findall(text)
    letters, spoken = sum(map(len, pieces)), sum(len(piece) for piece in pieces if _is_word(piece))
    # Random letters and digits change class at every second character, camelCase at every fifth.
    changes = len(pieces) - len(_UNBROKEN.findall(text))
    is_mixed = changes > 0.3 * letters or len(_DIGITS_AMID_LETTERS.findall(text)) > 2 + letters // 40
    return spoken >= 0.62 * letters and not is_mixed and not _LONG_HEX.search(text)


def _is_word(piece: str) -> bool:
    if piece.isdecimal():
        return len(piece) >= 4
    piece = piece.lower()
    is_compound = len(piece) < 20 and sum(map(piece.count, "aeiou")) > len(piece) / 4
    return len(piece) >= 3 and (is_compound or not _UNSPEAKABLE.search(piece))


def is_prose(value: str) -> bool:
    return (" " in value and reads_as_words(value)) or (not value.isascii() and value.replace(" ", "").isalpha())


def is_opaque(value: str) -> bool:
    """Made by a machine: neither words nor a small number, however they are joined."""
    if len(value) < 8 or not value.isascii() or is_prose(value) or value.startswith(("{", "[")):
        return False
    return not (_SEPARATED_WORDS.fullmatch(value) and (len(value) < 12 or reads_as_words(value)))


def entropy(text: str) -> float:
    return -sum(count / len(text) * math.log2(count / len(text)) for count in Counter(text).values())


def random_spans(text: str, min_length: int, min_bits: float) -> Iterator[tuple[int, int]]:
    """Where the text looks random. UUIDs, and the words of a URL's path, do not."""
    if len(text) < min_length:
        return
    for run in _RUN.finditer(UUID.sub(" " * 36, text)):
        if run.end() - run.start() < min_length:
            continue
        in_path = (
            "/" in run[0] and "+" not in run[0] and (run[0][0] == "/" or text.endswith((".", ":"), 0, run.start()))
        )
        for start, end in _path_parts(run[0]) if in_path else [(0, len(run[0]))]:
            token = run[0][start:end]
            if len(token) >= min_length and _looks_random(token, min_bits):
                yield run.start() + start, run.start() + end


def _path_parts(path: str) -> Iterator[tuple[int, int]]:
    """The stretches between a path's word-like segments. Base64 has slashes too, so one may span several."""
    start = None
    for segment in re.finditer(r"[^/]+", path + "/end"):
        is_word = len(segment[0]) < 40 and re.fullmatch(r"(?:[a-z]+\d*|\d+)(?:[_-](?:[a-z]+\d*|\d+))*", segment[0])
        if is_word and start is not None:
            yield start, len(path[: segment.start()].rstrip("/"))
            start = None
        elif not is_word and start is None:
            start = segment.start()


def _looks_random(token: str, min_bits: float) -> bool:
    if _HEX.fullmatch(token):
        # Sixteen symbols rarely reach the entropy that is asked of sixty-four.
        return not token.isdecimal() and entropy(token) >= 0.8 * min_bits
    return not reads_as_words(token) and entropy(token) >= min_bits
