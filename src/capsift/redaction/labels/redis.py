"""Reads the Redis commands that carry a password, as they are typed and as the protocol frames them.

AUTH and HELLO are logins, which `extract.credentials.protocols.redis` reads.
"""

from collections.abc import Collection, Iterator
from itertools import islice

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import QUOTED, without_quotes
from .scan_patterns import SPACE, sign_starts

# Between two words: spaces and, in the protocol, the length of the next word, such as `$3`.
_GAP = rf"{SPACE}+(?:\$\d+{SPACE}+)?"
# For the fast scan: the start of a command, as in `CONFIG SET `, or a word that the protocol frames: `MIGRATE\r\n$`.
SIGNS = (
    rf"(?i:config{_GAP}set|acl{_GAP}setuser|sentinel{_GAP}(?:set|config)){SPACE}",
    r"(?i:migrate|requirepass|masterauth)\r\n\$",
    r"(?i:migrate) [\w.:-]+ \d+ ",  # as it is typed, with a host and a port
)

_MAX_WORDS = 64
_FRAMED_WORD = regex(rb"\r\n\$(?P<length>\d{1,4})\r\n")
_FIRST_WORD = regex(rb"\w+")
_TYPED_WORD = regex(rb"[ \t]+(?P<word>" + QUOTED + rb"""|[^\s"]{1,512}+)""")
_PASSWORD_SETTINGS = frozenset(
    "requirepass masterauth primaryauth auth-pass sentinel-pass tls-key-file-pass tls-client-key-file-pass".split()
)


def read(text: Text) -> Iterator[Label]:
    for start in sign_starts(SIGNS, text.data):
        for password in _passwords(_words(text.data, start)):
            yield Label("password", password, Standing.CREDENTIAL)


def _words(data: bytes, start: int) -> list[str]:
    """Return the words of the command that begins at `start`."""
    first = _FIRST_WORD.match(data, start)
    if first is None:
        return []
    words = [first[0], *islice(_arguments(data, first.end()), _MAX_WORDS - 1)]
    return [without_quotes(word) for word in words]


def _arguments(data: bytes, position: int) -> Iterator[bytes]:
    """Yield the words from `position` on, each either framed by its length or typed after a space."""
    while True:
        framed = _FRAMED_WORD.match(data, position)
        if framed:
            word_end = framed.end() + int(framed["length"])
            yield data[framed.end() : word_end]
            position = word_end
            continue
        typed = _TYPED_WORD.match(data, position)
        if not typed:
            return
        yield typed["word"]
        position = typed.end()


def _passwords(words: list[str]) -> Iterator[str]:
    """Yield the passwords among the words of one command."""
    command = words[0].lower() if words else ""
    if command == "acl":  # `>abc` adds the password, and `<abc` removes it
        yield from (word[1:] for word in words if word.startswith((">", "<")))
    elif command == "migrate":  # `AUTH password`, or `AUTH2 user password`
        yield from _words_after(words, ["auth"])
        yield from _words_after(words, ["auth2"], distance=2)
    else:
        yield from _words_after(words, _PASSWORD_SETTINGS)


def _words_after(words: list[str], keywords: Collection[str], distance: int = 1) -> Iterator[str]:
    """Yield each word that stands this far after one of the keywords, which are in lower case."""
    for keyword, later_word in zip(words, words[distance:], strict=False):
        if keyword.lower() in keywords:
            yield later_word
