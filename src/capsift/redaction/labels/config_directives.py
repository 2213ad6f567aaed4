"""Reads the lines of redis.conf, .netrc and a router's configuration, which put only a space before a password."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex

from .command_lines import ARGUMENT
from .label import Label, Standing, Text
from .quoting import without_quotes
from .scan_patterns import SPACE, matches_at_signs

# For the fast scan: a directive up to its password.
SIGNS = (
    # `requirepass ` in redis.conf, and `machine a.test login ann password ` in .netrc
    rf"(?:requirepass|masterauth) |machine \S+{SPACE}+login \S+{SPACE}+password ",
    # `password 7 ` in a router's configuration, where type 0 is plain text and type 7 is reversible
    r"(?:password|secret) [07] ",
)

# The same with the password, which must end its line.
_DIRECTIVE = regex(
    rb"(?:requirepass|masterauth|machine \S+\s+login \S+\s+password|(?:password|secret) [07]) +"
    + ARGUMENT
    + rb"[ \t]*(?:[\r\n]|\Z)"
)


def read(text: Text) -> Iterator[Label]:
    for directive in matches_at_signs(SIGNS, _DIRECTIVE, text.data):
        yield Label("password", without_quotes(directive["value"]), Standing.SETTING)
