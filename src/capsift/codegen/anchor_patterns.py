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


def patterns_for(text: str, wanted: str, redactor: Redactor, lead_in: str = "") -> Iterator[str]:
    """Yield patterns whose group holds the wanted text in one of its places, the best for each place first.

    For `ab12` in `token="ab12"`, one is `token="([^"]+)`. `lead_in` is a pattern for what must come just before the
    place. Without a lead-in, any place will do that is not inside a longer word or number.
    """
    for place in islice(_places_of(wanted, text, lead_in), _MAX_OCCURRENCES):
        lead_in_start, value_start = place.span("lead_in")
        following = text[place.end() : place.end() + 2]
        group = _group_for(wanted, following, is_path_segment=lead_in.endswith("/"))
        if value_start == 0:
            yield f"^{group}"
        for anchor in _telling_anchors(text, lead_in_start, value_start, wanted, redactor):
            yield _generalised(anchor) + group
        last_resort = _shortest_anchor(text, value_start, redactor)
        if last_resort:
            yield _generalised(last_resort) + group


def _places_of(wanted: str, text: str, lead_in: str) -> Iterator[re.Match[str]]:
    """Yield the places of the wanted text. The group `lead_in` of each match ends where that text starts."""
    word_start = r"(?<![A-Za-z0-9])" if wanted[:1].isalnum() and not lead_in else ""
    word_end = r"(?![A-Za-z0-9])" if wanted[-1:].isalnum() else ""
    return re.finditer(f"(?P<lead_in>{lead_in}){word_start}{re.escape(wanted)}{word_end}", text)


def _telling_anchors(text: str, lead_in_start: int, value_start: int, wanted: str, redactor: Redactor) -> Iterator[str]:
    """Yield ever longer anchors that cover the lead-in and have a telling word.

    A word is telling unless it is a single character or mere syntax: `token` is telling, and `value` is not.
    """
    has_telling_word = False
    for word in _fixed_words_before(text, value_start, wanted, redactor):
        if len(word[0]) > 1 and word[0].lower() not in _WORDS_OF_SYNTAX:
            has_telling_word = True
        if has_telling_word and word.start() <= lead_in_start:
            yield text[word.start() : value_start]


def _fixed_words_before(text: str, value_start: int, wanted: str, redactor: Redactor) -> Iterator[re.Match[str]]:
    """Yield the words that an anchor may start with, going back from the value until the text is secret or may vary."""
    window_start = max(value_start - _LONGEST_ANCHOR, 0)
    words = list(_WORD.finditer(text, window_start, value_start))
    first_may_be_cut = window_start > 0 and words and words[0].start() == window_start
    if first_may_be_cut:
        del words[0]
    for word in reversed(words):
        is_token = is_distinctive(word[0]) and any(map(str.isdigit, word[0]))
        may_vary = is_token or word[0] == wanted
        if may_vary or _holds_secret(text, word.start(), value_start, redactor):
            return
        yield word


def _shortest_anchor(text: str, value_start: int, redactor: Redactor) -> str | None:
    """Return the text from the last word before the value up to the value, even if it is only syntax, as `li>` is.

    Return None if that text is empty, holds a secret or looks random.
    """
    window_start = max(value_start - _LONGEST_ANCHOR, 0)
    words = list(_WORD.finditer(text, window_start, value_start))
    start = words[-1].start() if words else window_start
    anchor = text[start:value_start]
    if not anchor or _holds_secret(text, start, value_start, redactor) or is_distinctive(anchor):
        return None
    return anchor


def _holds_secret(text: str, start: int, end: int, redactor: Redactor) -> bool:
    return redactor.excerpt(text, start, end) != text[start:end]


def _generalised(anchor: str) -> str:
    """Return a pattern for the anchor that allows other numbers and white space, which a live response may have."""
    pattern = ""
    for run in _VARYING_OR_FIXED.finditer(anchor):
        if run["digits"]:
            pattern += r"\d+"
        elif run["space"]:
            pattern += r"\s+"
        else:
            pattern += _escaped(run[0])
    return pattern


def _group_for(wanted: str, following: str, is_path_segment: bool) -> str:
    """Return a group that captures a value like the wanted one, and stops at the text that follows it.

    `following` is the start of that text. It is empty if the value ends the text.
    """
    if wanted.isdecimal() and not following[:1].isalpha():
        return r"(\d+)"
    if is_path_segment and re.fullmatch(r"[\w~%-]+", wanted, re.ASCII):
        return r"([\w~%-]+)"
    if not following:
        return r"([\s\S]+)"  # all the rest, line breaks included
    if following[0].isspace() and not any(map(str.isspace, wanted)):
        return r"(\S+)"
    if following[0] not in wanted:
        return f"([^{_escaped(following[0])}]+)"  # such as `([^"]+)`
    # The next character occurs in the value too, so the group takes as little as it can: `([\s\S]+?)",` for `a\"b`.
    return rf"([\s\S]+?){_generalised(following)}"


def _escaped(text: str) -> str:
    """Return a pattern for the text. Unlike `re.escape`, it escapes only what it must, and so stays readable."""
    return _SPECIAL.sub(r"\\\g<0>", text)
