"""Reads the forms that ask for a secret, from a page or from HTML inside JSON, XML or a script."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urljoin

from capsift.model import Url
from capsift.redaction.lazy_regexes import bytes_pattern, regex
from capsift.redaction.secret_names import is_plain_password

# The autofill tokens of the HTML standard that stand for a secret.
_PASSWORD_TOKENS = frozenset({"current-password", "new-password", "one-time-code"})
_CARD_TOKENS = frozenset({"cc-number", "cc-csc"})
# An optional quote: plain, escaped as in a string, or as an HTML entity.
_QUOTE = r"""(?:\\*["']|\\+u002[27]|&quot;|&#3[49];)?"""
FORM_SIGN = (
    rf"(?i:type\s*=\s*{_QUOTE}password|(?:current|new)-password|one-time-code|cc-number|cc-csc|password:?</label)"
)
"""Matches the bytes of any text that declares a secret field."""
_DECLARES_SECRET = bytes_pattern(FORM_SIGN)

_TAG_NAME = "/?form|input|button|select|textarea"
# A tag of a form or of a control, with groups for its name and its attributes. A quoted value may hold an angle
# bracket, but not the start of another of these tags. So an unclosed quote ends the attempt there, and time is linear.
_TAG = regex(
    rf"""<({_TAG_NAME})
        (\s (?: [^<>"']++ | "(?:[^"<]++|<(?!{_TAG_NAME}))*+" | '(?:[^'<]++|<(?!{_TAG_NAME}))*+' )*+ )?
        >""",
    re.VERBOSE | re.IGNORECASE,
)
# `name`, `name="value"`, `name='value'` or `name=value`.
_ATTRIBUTE = regex(r"""([^\s="'/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++)))?""")
# An escape in a JSON or script string, such as `\u003c`, `\"` or `\n`.
_STRING_ESCAPE = regex(r"""\\++(?:u00(?P<code>[2-7][0-9a-fA-F])|(?P<character>["'/])|[nrt])?""")
# `<label for="pw">Password</label`, with groups for the control's id and for the text.
_LABEL = regex(r"""<label\s[^<>]{0,200}?\bfor=["']?([^\s"'<>]++)[^<>]{0,200}+>([^<]{1,40}+)</label""", re.IGNORECASE)
_BASE_TAG = regex(r"<base\s([^<>]*+)>", re.IGNORECASE)
_PRESET_TYPES = frozenset("hidden submit button image reset checkbox radio".split())


class Form(NamedTuple):
    """The names of a form's controls, by what they are for."""

    passwords: frozenset[str]
    """Passwords and one-time codes."""
    cards: frozenset[str]
    typed: frozenset[str]
    """The other fields that the user types into."""
    presets: frozenset[str]
    """Hidden fields, buttons, switches and lists: the page gives their values."""
    is_get: bool
    """Whether its method is GET."""

    @property
    def secret_names(self) -> frozenset[str]:
        return self.passwords | self.cards


class FoundForm(NamedTuple):
    """A form, with where the page that holds it sends it."""

    form: Form
    target: str
    """Where it is sent, as `target_of` gives it."""
    is_scripted: bool
    """Whether the form has an action and a nameless password field, which only a script can name and send."""


@dataclass
class _Draft:
    """A form whose controls are still being read. `attributes` are those of its `<form>` tag."""

    attributes: dict[str, str]
    passwords: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    typed: set[str] = field(default_factory=set)
    presets: set[str] = field(default_factory=set)
    has_unnamed_password: bool = False

    def add(self, tag: str, attributes: dict[str, str]) -> None:
        """File the control's name under what the control is for."""
        names = self._names_for(tag, attributes)
        is_password_box = names is self.passwords and attributes.get("type", "").lower() == "password"
        if is_password_box and "name" not in attributes:
            self.has_unnamed_password = True
        name = attributes.get("name") or attributes.get("formcontrolname") or attributes.get("id")
        if name:
            names.add(name)

    def _names_for(self, tag: str, attributes: dict[str, str]) -> set[str]:
        """Return the set of names in which the control belongs."""
        kind = attributes.get("type", "").lower()
        autofill_tokens = set(attributes.get("autocomplete", "").lower().split())
        if tag in ("button", "select") or kind in _PRESET_TYPES:
            return self.presets
        if autofill_tokens & _CARD_TOKENS:
            return self.cards
        is_filled_with_password = autofill_tokens & _PASSWORD_TOKENS and kind != "email"
        if kind == "password" or is_filled_with_password:
            return self.passwords
        return self.typed

    def finished(self, page_url: str, base_href: str) -> FoundForm:
        is_get = self.attributes.get("method", "get").lower() == "get"
        # A page may repeat its password field as a hidden one, or as text to show what was typed.
        form = Form(
            passwords=frozenset(self.passwords),
            cards=frozenset(self.cards),
            typed=frozenset(self.typed - self.passwords),
            presets=frozenset(self.presets - self.passwords),
            is_get=is_get,
        )
        action = self.attributes.get("action") or self.attributes.get("hx-post", "")
        target = target_of(_destination(page_url, base_href, action))
        return FoundForm(form, target, is_scripted=self.has_unnamed_password and bool(action))


def _destination(page_url: str, base_href: str, action: str) -> str:
    """Return where a browser sends a form. Without an action that is the page itself, whatever its `<base>` says."""
    if not action:
        return page_url
    try:
        return urljoin(urljoin(page_url, base_href), action)
    except ValueError:
        return page_url


def target_of(url: str) -> str:
    """Return the host and the path, without a closing slash or a session id after a semicolon."""
    parsed = Url.parse(url)
    path = parsed.path.partition(";")[0].rstrip("/")
    return f"{parsed.host}{path}"


def forms_in(data: bytes, page_url: str) -> Iterator[FoundForm]:
    """Yield the forms with a secret field. The controls outside any form count as one, which is sent to the page."""
    if not _DECLARES_SECRET.search(data):
        return
    text = _unescaped(data)
    base_href = _base_href(text)
    for draft in _drafts_in(text):
        if draft.passwords or draft.cards or draft.has_unnamed_password:
            yield draft.finished(page_url, base_href)


def _base_href(text: str) -> str:
    """Return the `href` of the first `<base>` that has one, or an empty string."""
    for attribute_text in _BASE_TAG.findall(text):
        attributes = _attributes(attribute_text)
        if "href" in attributes:
            return attributes["href"]
    return ""


def _drafts_in(text: str) -> list[_Draft]:
    """Return each form with its controls. The first has the controls that lie outside any form."""
    outside = _Draft({})
    drafts = [outside]
    drafts_by_id: dict[str, _Draft] = {}
    controls_before_their_form = []
    enclosing = outside
    for tag, attributes in _tags_in(text):
        if tag == "/form":
            enclosing = outside
            continue
        if tag == "form":
            enclosing = _Draft(attributes)
            drafts.append(enclosing)
            if "id" in attributes:
                drafts_by_id[attributes["id"]] = enclosing
            continue
        # The tag is a control. One that names its form by id may lie anywhere in the page.
        owner = drafts_by_id.get(attributes["form"]) if "form" in attributes else enclosing
        if owner:
            owner.add(tag, attributes)
        else:
            controls_before_their_form.append((tag, attributes, enclosing))
    for tag, attributes, fallback in controls_before_their_form:
        drafts_by_id.get(attributes["form"], fallback).add(tag, attributes)
    return drafts


def _tags_in(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the tag and attributes of each form and control. A text field labelled `Password` gets that type."""
    password_ids = {control_id for control_id, caption in _LABEL.findall(text) if is_plain_password(caption)}
    for tag, attribute_text in _TAG.findall(text):
        attributes = _attributes(attribute_text)
        if attributes.get("id") in password_ids and attributes.get("type", "text") == "text":
            attributes["type"] = "password"
        yield tag.lower(), attributes


def _unescaped(data: bytes) -> str:
    """Undo the escapes of HTML that lies in a string or in the text of an XML element."""
    text = _STRING_ESCAPE.sub(_escaped_character, data.decode(errors="replace"))
    if "&lt;input" in text:
        text = _without_entities(text)
    return text


def _without_entities(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # a character's number with thousands of digits
        return text


def _escaped_character(escape: re.Match[str]) -> str:
    if escape["code"]:
        return chr(int(escape["code"], 16))
    return escape["character"] or " "  # a line break, a tab or a stray backslash


def _attributes(text: str) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for name, double_quoted, single_quoted, bare in _ATTRIBUTE.findall(text):
        attributes.setdefault(name.lower(), _without_entities(double_quoted or single_quoted or bare))
    return attributes
