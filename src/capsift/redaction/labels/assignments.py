"""Reads `name = value` and `name: value` in configuration files, connection strings, scripts and logs."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_name_patterns import AMBIGUOUS_PATTERN
from capsift.redaction.secret_names import Suspicion, is_plain_password, suspicion_of

from .assigned_values import Assignment, values_of
from .label import Label, Text
from .scan_patterns import OPAQUE, QUOTE, SPACE, after_telling_name, sign_starts

# A *sign* is a pattern for the fast scan. It finds the places that are worth reading closely.
# This part of a sign matches what assigns to a name, such as the `=` of `password=` or the `"]:` of `["password"]:`.
AFTER_NAME = rf"{QUOTE}?\]?{SPACE}*(?:[:=]|：)"
# An ambiguous name, such as `key`, is a sign only with an opaque value after it: `key = "Zk8Qw3Lp`.
SIGNS = (rf"{AMBIGUOUS_PATTERN}{AFTER_NAME}[=>]?{SPACE}*(?:\[{SPACE}*)?{QUOTE}?{OPAQUE}",)
_ALL_SIGNS = (after_telling_name(AFTER_NAME), *SIGNS)

_MAX_NAME = 120
_MAX_WORDS_IN_NAME = 4

# What stands between a name and its value, with the spaces after it.
_OPERATOR = regex("(?::=|=>|={1,3}|::?|：)(?:[ \t]|\N{NO-BREAK SPACE})*".encode())
# This is matched against the reversed text before the operator: quotes and brackets, then the name's last word.
_REVERSED_NAME = regex(r"""\s*\]?["'`]?\]?(?P<word>[\w$-]+)(?P<earlier_words>(?:[ .][\w-]+)*)""")


def read(text: Text) -> Iterator[Label]:
    """Yield a label for each value that is assigned to a secret's name."""
    if not _OPERATOR.search(text.data):
        return
    for start in sign_starts(_ALL_SIGNS, text.data):
        assignment = _assignment_at(text, start)
        if assignment:
            for value, standing in values_of(assignment):
                yield Label(assignment.name, value, standing)


def _assignment_at(text: Text, sign_start: int) -> Assignment | None:
    """Return the assignment at the first operator after the start of a sign, if a secret's name precedes it."""
    operator = _OPERATOR.search(text.data, sign_start + 1, sign_start + _MAX_NAME)
    if operator is None:
        return None
    before = text.data[max(operator.start() - _MAX_NAME, 0) : operator.start()].decode(errors="ignore")
    name, before_name = _name_at_end(before)
    if not name:
        return None
    return Assignment(text, before_name, name, operator[0], value_start=operator.end())


def _name_at_end(text: str) -> tuple[str, str]:
    """Return the secret's name with which the text ends, and the text before it. The name is empty if there is none."""
    # A regex cannot match leftwards from the end, so the text is reversed, and the words are reversed back.
    match = _REVERSED_NAME.match(text[::-1])
    if match is None:
        return "", ""
    last_word = match["word"][::-1]
    earlier_words = match["earlier_words"][::-1]
    name = _clearest_name(earlier_words, last_word)
    name_end = len(text) - match.start("word")
    return name, text[: name_end - len(name)]


def _clearest_name(earlier_words: str, last_word: str) -> str:
    """Return the ending of the words that most clearly names a secret, or an empty string if no ending names one.

    For `my API ` and `key`, that is `API key`. `earlier_words` includes the space or dot before the last word. The
    last word is also tried alone, as the `password` of `db.password`.
    """
    words = (earlier_words + last_word).split(" ")[-_MAX_WORDS_IN_NAME:]
    endings = [" ".join(words[-count:]) for count in range(1, len(words) + 1)]
    names = [ending for ending in endings if suspicion_of(ending)]
    if suspicion_of(last_word):
        names.insert(0, last_word)
    else:
        # Keep only the names that the last word completes. `password reset sent` is suspect without `sent` too, so it
        # is a sentence about a password, not the name of one.
        names = [name for name in names if not suspicion_of(_without_last_word(name))]
    return max(names, key=_clarity, default="")  # of equally clear names, the shortest


def _without_last_word(name: str) -> str:
    return name.rpartition(" ")[0]


def _clarity(name: str) -> tuple[bool, bool]:
    """Rank a name: one that plainly means a password is highest, and an ambiguous one lowest."""
    return is_plain_password(name), suspicion_of(name) is not Suspicion.AMBIGUOUS
