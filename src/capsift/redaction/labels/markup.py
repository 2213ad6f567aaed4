"""Reads labels in HTML and XML, even in fragments: a caption, an element's name, or a `name` attribute.

A `Label` is a value with the name beside it. Its `Standing` says how surely the value belongs to that name: a SETTING
is written as a value, a LITERAL is a string in a program, and a MENTION only follows the name. A *sign* is a pattern
that finds the places worth parsing. Here a *caption* is a name shown on the page, such as `<th>Password</th>`.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_name_patterns import AMBIGUOUS_PATTERN
from capsift.redaction.secret_names import suspicion_of

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import OPAQUE, QUOTE, SPACE, after_telling_name, sign_starts

_OPEN = r"(?:<|&lt;)"
_CLOSE = r"(?:>|&gt;)"
# What follows a name that is a caption: perhaps a colon or an asterisk, and then a tag. The `: <` of `Password: <b>`.
_CAPTION_END = rf"(?:{QUOTE}\])?{SPACE}*(?:(?::|：|\*){SPACE}*)*{_OPEN}"
# What follows a name inside a tag: the `>` of `<password>`, or the `" value=` of `name="password" value=`.
_IN_TAG = rf"{QUOTE}?\s*/?{_CLOSE}|{QUOTE}?\s+[\w:-]+="
# For the fast scan: what follows a secret's name in markup.
AFTER_NAME = f"{_CAPTION_END}|{_IN_TAG}"
# An ambiguous name, such as `key`, often names something harmless. So it is a sign only before a machine-made text or
# an attribute: `<key>Zk8Qw3Lp` or `<key type=`.
SIGNS = (rf"{AMBIGUOUS_PATTERN}(?:{_CLOSE}{SPACE}*{OPAQUE}|\s+\w+=)",)
_CAPTION_SIGNS = (after_telling_name(_CAPTION_END),)
_TAG_SIGNS = (after_telling_name(_IN_TAG), *SIGNS)

_MAX_CAPTION = 60
_MAX_TAG = 512
_MAX_TAGS_BEFORE_VALUE = 8
# An opening or closing tag. `name` is without its namespace prefix.
_TAG = regex(rb"<(?P<closing>/?)(?:[\w.-]++:)?(?P<name>[^\s<>/!?]++)(?P<attributes>[^<>]{0,1024}+)>")
# A CDATA section, or the text up to the next tag.
_TEXT = regex(rb"\s*+<!\[CDATA\[(?P<literal>.{0,4096}?)(?:\]\]>|\Z)|[^<]{0,4096}+", re.DOTALL)
_COMMENT = regex(rb"<!--(.*?)(?:-->|\Z)", re.DOTALL)
_ATTRIBUTE = regex(rb"""(?<![\w-])([\w-]++)\s*=\s*(?:"([^"]*+)"|'([^']*+)')""")
# A debug page writes a variable as `$_ENV['NAME']`.
_SUBSCRIPT = regex(r"""[$\w.]*\[["']([\w.-]+)["']\]""")
# These mark their text as a value.
_VALUE_TAGS = frozenset(b"td dd code kbd samp tt pre b strong output textarea value string".split())
# These end the caption's row, or hold a control or another caption.
_BOUNDARY_TAGS = frozenset(
    b"tr th dt li label a button select option form table dl ul script style h1 h2 h3 h4 h5 h6 key name".split()
)
# These say nothing about what their text is.
_GENERAL_TAGS = _VALUE_TAGS | _BOUNDARY_TAGS | {b"span", b"div"}
_CAPTION_TAGS = frozenset(b"th td dt label key name".split())
# The text of these is a link, a button or a heading, and so neither a caption nor a value.
_CONTROL_TAGS = frozenset(b"a button option title h1 h2 h3".split())


def read(text: Text) -> Iterator[Label]:
    if b"<" not in text.data:
        return
    yield from _captions(text)
    for start in sign_starts(_TAG_SIGNS, text.data):
        tag = _tag_around(text.data, start)
        if tag and not tag["closing"]:
            yield from _element(text, tag)


def _tag_around(data: bytes, position: int) -> re.Match[bytes] | None:
    """Return the tag in which this position lies, if it lies in one."""
    tag_start = data.rfind(b"<", max(position - _MAX_TAG, 0), position + 1)
    if tag_start < 0:
        return None
    tag = _TAG.match(data, tag_start)
    if tag and tag.end() > position:
        return tag
    return None


def _captions(text: Text) -> Iterator[Label]:
    """Yield what follows a caption, as in `<dt>Password</dt><dd>…` or `Password: <b>…`."""
    data = text.data
    for start in sign_starts(_CAPTION_SIGNS, data):
        end = data.find(b"<", start, start + _MAX_CAPTION)
        if end < 0:
            continue
        caption = _text_before(data, end)
        name = _name_in_caption(caption)
        if suspicion_of(name):
            yield from _value_after_caption(text, end, name, has_colon=caption.endswith((":", "：")))


def _text_before(data: bytes, tag_start: int) -> str:
    """Return the end of the text between the previous tag and this one."""
    preceding = as_text(data[max(tag_start - _MAX_CAPTION, 0) : tag_start])
    return html.unescape(preceding.rpartition(">")[2]).strip()


def _name_in_caption(caption: str) -> str:
    """Return `Password` for `Welcome. Password:`, and `DB_PASS` for `$_ENV['DB_PASS']`."""
    last_sentence = caption.rstrip(":：* \N{NO-BREAK SPACE}").rpartition(". ")[2]
    return _SUBSCRIPT.sub(r"\1", last_sentence)


class _Tag(NamedTuple):
    """A tag on the way from a caption to its value."""

    match: re.Match[bytes]
    name: bytes
    """In lower case."""
    is_closing: bool
    text_after: str
    """The text up to the next tag."""


def _tags_from(data: bytes, position: int) -> Iterator[_Tag]:
    """Yield the tag at this position and those after it, as long as only text lies between them."""
    match = _TAG.match(data, position)
    while match:
        text_after, text_end = _text_at(data, match.end())
        yield _Tag(match, match["name"].lower(), bool(match["closing"]), text_after)
        match = _TAG.match(data, text_end)


@dataclass
class _WayToValue:
    """What the markup between a caption and the text after it shows about the two."""

    has_colon: bool
    closes_caption: bool = False
    """An element such as `<th>` or `<label>` ended, so the name was a caption and not a word of a sentence."""
    opens_value: bool = False
    """An element such as `<td>` or `<code>` began."""

    def is_ended_by(self, tag: _Tag) -> bool:
        """Return whether this tag shows that the caption has no value."""
        if not tag.is_closing:
            return tag.name in _BOUNDARY_TAGS
        closes_empty_value = self.opens_value and tag.name in (b"td", b"dd")
        return closes_empty_value or tag.name == b"tr" or tag.name in _CONTROL_TAGS

    def note(self, tag: _Tag) -> None:
        if tag.is_closing and tag.name in _CAPTION_TAGS:
            self.closes_caption = True
        if not tag.is_closing and tag.name in _VALUE_TAGS:
            self.opens_value = True
        if tag.text_after.startswith(":"):  # as in `<b>Password</b>: abc`
            self.has_colon = True

    def marks_as_value(self, candidate: str) -> bool:
        """Return whether the text that was reached is the caption's value, and not just the next words on the page.

        A colon is enough. Otherwise the caption's element must have ended, and the text must be in a value's element
        or be a single word.
        """
        if self.has_colon:
            return True
        return self.closes_caption and (self.opens_value or " " not in candidate)


def _value_after_caption(text: Text, position: int, name: str, has_colon: bool) -> Iterator[Label]:
    """Follow the tags from `position`, and yield the first text or `<input>` value, unless the row ends first."""
    way = _WayToValue(has_colon)
    for tag in islice(_tags_from(text.data, position), _MAX_TAGS_BEFORE_VALUE):
        if tag.name == b"input" and not tag.is_closing:
            yield from _input_value(tag.match, name)
            return
        if way.is_ended_by(tag):
            return
        way.note(tag)
        value = tag.text_after.lstrip(":*").strip()
        if value:
            yield Label(name, value, _standing(text) if way.marks_as_value(value) else Standing.MENTION)
            return


def _input_value(tag: re.Match[bytes], name: str) -> Iterator[Label]:
    attributes = _attributes(tag)
    if attributes.get("type", "text").lower() in ("text", "password"):
        yield Label(name, attributes.get("value", ""), Standing.SETTING)


def _element(text: Text, tag: re.Match[bytes]) -> Iterator[Label]:
    """Yield the element's `value` attribute or its text, under each name that the element gives it."""
    attributes = _attributes(tag)
    value = _value_of_element(text.data, tag, attributes)
    if value is None:
        return
    given_name = attributes.get("name") or attributes.get("key")
    # A general tag such as `<span>` names nothing.
    tag_name = "" if tag["name"].lower() in _GENERAL_TAGS else as_text(tag["name"])
    name = given_name or tag_name
    standing = _standing(text)
    if not name:
        # An id such as `password` may as well be that of a caption or an error message.
        name, standing = attributes.get("id", ""), Standing.MENTION
    if attributes.get("type", "").lower() == "password":
        name = "password"
    yield Label(name, value, standing)
    # The given name may only say whose secret it is, as in `<password name="admin">`.
    if given_name and suspicion_of(tag_name):
        yield Label(tag_name, value, standing)


def _value_of_element(data: bytes, tag: re.Match[bytes], attributes: dict[str, str]) -> str | None:
    """Return the element's `value` attribute or else its text. None if it has neither, or is a button or the like."""
    if "value" in attributes:
        is_preset = attributes.get("type", "").lower() in ("submit", "button", "checkbox", "radio")
        return None if is_preset else attributes["value"]
    is_self_closing = tag["attributes"].endswith(b"/")
    if is_self_closing or tag["name"].lower() in _CONTROL_TAGS:
        return None
    # The text counts only if a closing tag follows it, or if it is a single word at the end of truncated data.
    # Otherwise the tag may be a placeholder in a usage text, as in `login <password> to sign in`.
    value, end = _text_at(data, tag.end())
    is_closed = data.startswith(b"</", end)
    is_cut_off_word = end == len(data) and " " not in value
    return value if is_closed or is_cut_off_word else None


def comments(data: bytes) -> Iterator[bytes]:
    """Yield the comments, which the decoders of HTML and XML pass over."""
    for comment in _COMMENT.finditer(data):
        yield comment[1]


def _standing(text: Text) -> Standing:
    return Standing.LITERAL if text.is_script else Standing.SETTING


def _attributes(tag: re.Match[bytes]) -> dict[str, str]:
    attributes = {}
    for name, in_double_quotes, in_single_quotes in _ATTRIBUTE.findall(tag["attributes"]):
        attributes[as_text(name).lower()] = html.unescape(as_text(in_double_quotes or in_single_quotes))
    return attributes


def _text_at(data: bytes, start: int) -> tuple[str, int]:
    """Return the text up to the next tag, and where it ends."""
    match = _TEXT.match(data, start)
    if match is None:
        return "", start
    if match["literal"] is not None:
        return as_text(match["literal"]), match.end()
    return html.unescape(as_text(match[0])).strip(), match.end()
