"""Regular expressions that find a value by its *anchor*, the text before it. They suit Python and JavaScript."""

import re
from collections.abc import Iterator
from itertools import islice

from capsift.provenance.coincidence import is_distinctive
from capsift.redaction.redactor import Redactor

_LONGEST_ANCHOR = 80
_MAX_OCCURRENCES = 8
_WORD = re.compile(r"[A-Za-z_$][\w$-]*")
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
# Cuts `id 42:` into `id`, ` `, `42` and `:`.
_VARYING_OR_FIXED = re.compile(r"(?P<digits>[0-9]+)|(?P<space>\s+)|[^0-9\s]+")
_WORDS_OF_SYNTAX = frozenset(
    "value content href src action name type hidden id data cdata var let const amp quot".split()
)


def patterns_for(text: str, wanted: str, redactor: Redactor, after: str = "") -> Iterator[str]:
    """Yield patterns whose group holds the wanted text in one of its places, those with short anchors first.

    For `ab12` in `token="ab12"`, one is `token="([^"]+)`. `after` is a pattern for what must come just before the
    place. Without it, any place will do.
    """
    word_start = r"(?<![A-Za-z0-9])" if wanted[:1].isalnum() and not after else ""
    word_end = r"(?![A-Za-z0-9])" if wanted[-1:].isalnum() else ""
    places = re.finditer(f"(?P<lead_in>{after}){word_start}{re.escape(wanted)}{word_end}", text)
    for place in islice(places, _MAX_OCCURRENCES):
        lead_in_start, value_start = place.span("lead_in")
        following = text[place.end() : place.end() + 2]
        group = _group_for(wanted, following, is_segment=after.endswith("/"))
        if value_start == 0:
            yield f"^{group}"
        for anchor in _anchors(text, lead_in_start, value_start, wanted, redactor):
            yield _generalised(anchor) + group


def _anchors(text: str, latest_start: int, end: int, wanted: str, redactor: Redactor) -> Iterator[str]:
    """Yield ever longer texts that start with a word, end where the value starts, and hold nothing that varies.

    Each starts at or before `latest_start`, and has a word that is more than syntax, as `token` is and `value` is not.
    """
    window_start = max(end - _LONGEST_ANCHOR, 0)
    words = list(_WORD.finditer(text, window_start, end))
    has_telling_word = False
    for word in reversed(words):
        anchor = text[word.start() : end]
        is_cut = word.start() == window_start and window_start > 0
        holds_secret = redactor.excerpt(text, word.start(), end) != anchor
        is_token = is_distinctive(word[0]) and any(map(str.isdigit, word[0]))
        if is_cut or holds_secret or is_token or word[0] == wanted:
            break
        if len(word[0]) > 1 and word[0].lower() not in _WORDS_OF_SYNTAX:
            has_telling_word = True
        if has_telling_word and word.start() <= latest_start:
            yield anchor
    # As a last resort: the syntax alone, such as `<li>` or `W/"`.
    last_word_start = words[-1].start() if words else window_start
    shortest = text[last_word_start:end]
    if shortest and redactor.excerpt(text, last_word_start, end) == shortest and not is_distinctive(shortest):
        yield shortest


def _generalised(anchor: str) -> str:
    """Return a pattern for the text in which numbers and the amount of white space may differ, as they do live."""
    pattern = ""
    for run in _VARYING_OR_FIXED.finditer(anchor):
        if run["digits"]:
            pattern += r"\d+"
        elif run["space"]:
            pattern += r"\s+"
        else:
            pattern += _escaped(run[0])
    return pattern


def _group_for(wanted: str, following: str, is_segment: bool) -> str:
    """Return a group that captures a value like the wanted one, and stops at the text that follows it."""
    if wanted.isdecimal() and not following[:1].isalpha():
        return r"(\d+)"
    if is_segment and re.fullmatch(r"[\w~%-]+", wanted, re.ASCII):
        return r"([\w~%-]+)"
    if not following:
        return r"([\s\S]+)"
    if following[0].isspace() and not any(map(str.isspace, wanted)):
        return r"(\S+)"
    if following[0] not in wanted:
        return f"([^{_escaped(following[0])}]+)"
    return rf"([\s\S]+?){_generalised(following)}"


def _escaped(text: str) -> str:
    """Return a pattern for the text. Unlike `re.escape`, it escapes only what it must, and so stays readable."""
    return _SPECIAL.sub(r"\\\g<0>", text)
