"""Reads the name that a document's syntax gives to a value, from the text that precedes the value.

The name is `pin` after each of `pin=`, `<pin>`, `"pin": ["1", "` and the head of a multipart part named `pin`.
"""

from .lazy_regexes import regex
from .secret_names import suspicion_of

_LONGEST_LABEL = 80
# Elements that only lay their text out, and XML-RPC's integer.
_VAGUE_TAGS = frozenset("td dd li p div span b i u em strong code pre tt kbd samp font textarea br i4".split())
_WORD = regex(r"[\w-]+")

# Below, a pattern that ends in `\Z` is matched against the end of the preceding text.
_QUOTES = "\"'`"
_NAME = r"[\w$@.\[\]-]+"
_LAST_NAME = regex(rf"(?<![\w$@.\[\]-]){_NAME}\Z")
# `=`, `:`, `=>` or the like.
_ASSIGNMENT = regex(r"(?:=>|:=|!?=+|:)\Z")
# `<pin type="x">`
_OPENING_TAG = regex(r"<(?:[\w.-]+:)?(?P<name>[A-Za-z][\w.-]*+)(?P<attributes>[^<>]*+)>\s*+(?:<!\[CDATA\[)?\Z")
_NAMING_ATTRIBUTE = regex(r"""\b(?:name|key|id|class|type)=["']([^"']+)""")
# A part's name, its further headers, and the empty line before its value.
_MULTIPART_HEAD = regex(r"""\bname="?(?P<name>[^"\r\n;]++)[^\n]*+\n(?:[^\r\n]++\r?\n)*+\r?\n\Z""")
# The key of a JSON list, and the plain items that come before this one.
_LIST_HEAD = regex(r""""(?P<key>[^"]++)"\s*+:\s*+\[(?P<items>(?:\s*+(?:"[^"]*+"|[\w.-]++)\s*+,)*+)\s*+"?\Z""")


def label_by_syntax(before: str) -> str | None:
    """Return the name that the text gives to the value after it, or None if it gives none.

    The name is empty for an element that only lays the value out, such as `<td>`.
    """
    tag = _OPENING_TAG.search(before)
    if tag:
        return _label_of_element(tag["name"], tag["attributes"])
    part = _MULTIPART_HEAD.search(before)
    if part:
        return part["name"]
    assigned = _assigned_name(before)
    if assigned is not None:
        return assigned
    list_head = _LIST_HEAD.search(before)
    if list_head:
        return _label_of_item(list_head["key"], list_head["items"])
    return None


def _label_of_item(key: str, earlier_items: str) -> str:
    """Return the name of a list's item: the list's key, or the last word before the item if that announces a secret.

    In `"args": ["--password", "x"]`, the name of `x` is `--password`.
    """
    words = _WORD.findall(earlier_items)
    if words and suspicion_of(words[-1]):
        return str(words[-1])
    return key


def _label_of_element(tag: str, attributes: str) -> str:
    """Return the name that an element gives to its text.

    An attribute that announces a secret gives the name, as in `<td id="password">`. Otherwise the name is the tag, or
    an empty string if the tag only lays text out.
    """
    for name in _NAMING_ATTRIBUTE.findall(attributes):
        if suspicion_of(name):
            return str(name)
    if tag.lower() in _VAGUE_TAGS:
        return ""
    return tag


def _assigned_name(before: str) -> str | None:
    """Return the name in `name=`, `name: ` or `"name": "`."""
    head = before[-_LONGEST_LABEL:].rstrip(_QUOTES).rstrip(" \t")
    sign = _ASSIGNMENT.search(head)
    if not sign:
        return None
    before_sign = head[: sign.start()].rstrip(" \t").rstrip(_QUOTES)
    name = _LAST_NAME.search(before_sign)
    if not name:
        return None
    return name[0]
