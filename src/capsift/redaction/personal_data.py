"""Finds e-mail addresses and phone numbers, in every encoding."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

from capsift.codecs.decoded_text_search import views
from capsift.codecs.decoded_views import View
from capsift.codecs.unescaping import UnescapedView
from capsift.content.host_names import has_public_suffix

from .finder import Hit
from .lazy_regexes import bytes_pattern, regex

# An ASCII letter or digit, or a Latin, Greek or Cyrillic letter in UTF-8.
_LETTER = rb"(?:[A-Za-z0-9]|[\xc3-\xd3][\x80-\xbf])"
# `@example.com`, with a group for the domain.
_DOMAIN = regex(rb"@((?:(?:%s|-){1,63}+\.){1,8}(?:xn--[a-z0-9]++|[A-Za-z]{2,24}+))(?![\w(])" % _LETTER)
# The local part is matched backwards from the `@`, so this pattern reads from right to left. It takes an ASCII
# character of a name, a UTF-8 letter with its two bytes swapped, or the apostrophe of `o'neil` or `d'arcy`.
_REVERSED_LOCAL_PART = regex(rb"(?:[\w.+-]|[\x80-\xbf][\xc3-\xd3]|(?<=[A-Za-z])'(?=[OoDd]\b))++")
_MAX_LOCAL_PART = 128
_PRIVATE_SUFFIXES = frozenset("test example invalid localhost local localdomain internal corp lan home".split())
# What follows the `@` in `logo@2x.mov` or `package@1.2.3-rc.md`.
_SCALE_OR_VERSION = regex(rb"[0-9.]+x\.[a-z]+\Z|v?[0-9]+\.[0-9]+\.[0-9]")
# The start of a URL, up to its user name or its password.
_URL_LOGIN = regex(rb"://(?:[\w.+@-]*:[\w.+-]*)?\Z")
# What follows an address that is itself the user name in a URL.
_REST_OF_LOGIN = regex(rb"(?::[\w.+-]{0,200})?@")
_MIN_RECODED_ADDRESS = 10
"""A *recoded* view was decoded from base64 or hex. It is mostly noise, in which a shorter address occurs by chance."""

# The start of another number or of a date, before which a number ends: ` +` or ` 2024-05-17`.
_NEXT_VALUE = rb" \+| (?:19|20)\d\d-[01]\d-[0-3]\d(?!\d)"
# `+44 20 7946 0958`. The plus must not follow a word or a bracket, as it does in a sum.
# A plus between digits is a form's space.
_INTERNATIONAL = regex(rb"\+(?<![\w)\]]\+)[1-9](?:(?!%s)[ .()+-]{0,2}[0-9]){7,14}+(?!\w|[:.-][0-9])" % _NEXT_VALUE)
_PHONE_WORDS = (
    "phone|telephone|tel|mobile|cell|cellphone|fax|msisdn|whatsapp|telefon|telefone|telefono|telefoon|celular|handy"
)
# The pattern is matched against bytes, so what is optional needs a group even if it is one character.
_EAST_ASIAN_LABEL = "(?:手机|电话|電話)(?:号|号码|番号)?"
# A label is a name whose last word is a phone word, as in `home_phone` or `homePhone`. A plural, "number", a digit or
# a bracket may follow: `phones`, `tel_no`, `phone2`, `user[phone]`. `hotel` and `phone_id` are no labels.
_LABEL = (
    rf"(?:(?:^|[^A-Za-z])(?i:{_PHONE_WORDS}|(?:home|work|mobile)phone)|[a-z](?:{_PHONE_WORDS.title()})|{_EAST_ASIAN_LABEL})"
    r"(?i:s|[ _.-]?(?:numbers?|nummer|num|no|nr))?[0-9]?\]?"
)
_QUOTE = r"""["']?"""
# What lies between a label and its number. The first line is for a separator, as in `phone: N`, `<tel>N`, `Tel. N`,
# `tel://N`, `"phones": ["N` or `"phone": {"number": "N`. The second is for a later `value`: `name="phone" value="N`.
_TO_VALUE = (
    rf"(?:{_QUOTE}\s*(?:\.?:|[=>]|：|\. )\s*(?:\[\s*|//|\{{\s*\"(?:number|value)\"\s*:\s*|(?:</?\w+>\s*){{1,3}})?"
    rf"""|["'][^<>{{}}]{{0,80}}?\bvalue{_QUOTE}\s*[:=]\s*){_QUOTE}"""
)
# At least seven digits, perhaps in groups: `(020) 7946-0958`.
_NUMBER = r"\+?\(?[0-9](?:[ .()+/-]{0,3}[0-9]){6,}"
# A label and a number, such as `"phone": "020 7946 0958`, with a group for the number.
_LABELLED = bytes_pattern(rf"{_LABEL}{_TO_VALUE}({_NUMBER})")
# The next number in a list, as after the first of `["020 7946 0958", "020 7946 0959"]`.
_NEXT_IN_LIST = regex(rf"""["']\s*,\s*["']({_NUMBER})(?=["']\s*[,\]])""".encode())
# Each side of `030 1234567 / 030 7654321`, without the spaces at its ends.
_BETWEEN_SLASHES = regex(rb"[^/ ](?:[^/]*[^/ ])?")
_LABEL_AT_END = regex(rf"{_LABEL}\Z")
_WHOLE_NUMBER = regex(_NUMBER.encode())
# A date, a decimal fraction, or an IP address.
_OTHER_NUMBER = regex(rb"\+?(?:(?:19|20)\d\d-[01]\d-[0-3]\d(?!\d).*|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3})")
_MAX_DIGITS = 15
_MIN_UNBROKEN_DIGITS = 10
_NORTH_AMERICAN_DIGITS = 11
_SHORTEST_SEARCHED_VIEW = 6


def personal_hits(data: bytes, name: str = "", views_of: Callable[[bytes], Iterable[View]] = views) -> Iterator[Hit]:
    """Yield the addresses and numbers. `name` is that of the field or header whose value the data is.

    `views_of` gives the *views* to search: the data as it is, and with its escapes or other encodings undone.
    """
    if _WHOLE_NUMBER.fullmatch(data) and _LABEL_AT_END.search(name) and _may_be_phone(data):
        yield Hit(View(data), 0, len(data), data.decode())
        return
    for view in _views_without_escapes(views_of(data)):
        if len(view.data) >= _SHORTEST_SEARCHED_VIEW:
            yield from _addresses(view)
            yield from _international_numbers(view)
            yield from _labelled_numbers(view)


def digits_of(number: bytes) -> bytes:
    return re.sub(rb"[^0-9]", b"", number)


def _views_without_escapes(text_views: Iterable[View]) -> Iterator[View]:
    """Yield the views, except each one that the next view unescapes further.

    In a view that still has escapes, the `20` of `%20` would be taken for the start of an address.
    """
    end_marker = View(b"")
    for view, following in pairwise(chain(text_views, [end_marker])):
        has_escapes = isinstance(following, UnescapedView) and following.source is view
        if not has_escapes:
            yield view


def _addresses(view: View) -> Iterator[Hit]:
    data = view.data
    for domain in _DOMAIN.finditer(data):
        start = _start_of_local_part(view, domain.start())
        if start == domain.start() or not _is_mail_domain(domain[1]):
            continue
        if view.recoded and domain.end() - start < _MIN_RECODED_ADDRESS:
            continue
        if not _is_login_and_host(data, start, domain.end()):
            yield Hit(view, start, domain.end(), data[start : domain.end()].decode(errors="replace"))


def _is_login_and_host(data: bytes, start: int, end: int) -> bool:
    """True for the `bob@example.com` of `ftp://bob@example.com`, but not of `ftp://bob@example.com:pw@host`."""
    preceding = data[max(start - _MAX_LOCAL_PART, 0) : start]
    return bool(_URL_LOGIN.search(preceding)) and not _REST_OF_LOGIN.match(data, end)


def _start_of_local_part(view: View, at_sign: int) -> int:
    """Return where the address with this `@` starts, which is `at_sign` itself if no name precedes it."""
    preceding = view.data[max(at_sign - _MAX_LOCAL_PART, 0) : at_sign]
    match = _REVERSED_LOCAL_PART.match(preceding[::-1])
    if not match:
        return at_sign
    local_part = match[0][::-1].lstrip(b".+-")  # an address does not start with punctuation
    start = at_sign - len(local_part)
    # In a form, as in `to+bob%40example.com`, a plain `+` is a space, and the address starts after the last one.
    if b"+" in local_part and _is_percent_encoded(view, at_sign):
        for position in range(at_sign - 1, start, -1):
            if view.data.startswith(b"+", position) and not _is_percent_encoded(view, position):
                return position + 1
    return start


def _is_percent_encoded(view: View, position: int) -> bool:
    encodings = view.locate(position, position + 1).via
    return "url" in encodings


def _is_mail_domain(domain: bytes) -> bool:
    if _SCALE_OR_VERSION.match(domain):
        return False
    host = domain.decode(errors="replace").lower()
    return host.rpartition(".")[2] in _PRIVATE_SUFFIXES or has_public_suffix(host)


def _international_numbers(view: View) -> Iterator[Hit]:
    for match in _INTERNATIONAL.finditer(view.data):
        number = match[0]
        digits = digits_of(number)
        is_unbroken = number == b"+" + digits
        if is_unbroken and len(digits) < _MIN_UNBROKEN_DIGITS:
            continue
        if digits.startswith(b"1") and len(digits) < _NORTH_AMERICAN_DIGITS:
            continue
        if _may_be_phone(number):
            yield Hit(view, match.start(), match.end(), number.decode())


def _labelled_numbers(view: View) -> Iterator[Hit]:
    """Yield the number after each label such as `phone`, and any that follow it in a list."""
    for first in _LABELLED.finditer(view.data):
        start, end = first.span(1)
        runs_into_word = view.data[end : end + 1].isalpha()
        if not runs_into_word:
            yield from _numbers_in(view, start, end)
        following = _NEXT_IN_LIST.match(view.data, end)
        while following:
            yield from _numbers_in(view, *following.span(1))
            following = _NEXT_IN_LIST.match(view.data, following.end(1))


def _numbers_in(view: View, start: int, end: int) -> Iterator[Hit]:
    """Yield the text as one number, as in `030 / 1234567`, or else each of the numbers that slashes separate in it."""
    text = view.data[start:end]
    if _may_be_phone(text):
        yield Hit(view, start, end, text.decode())
        return
    for part in _BETWEEN_SLASHES.finditer(view.data, start, end):
        if _WHOLE_NUMBER.fullmatch(part[0]) and _may_be_phone(part[0]):
            yield Hit(view, part.start(), part.end(), part[0].decode())


def _may_be_phone(number: bytes) -> bool:
    return len(digits_of(number)) <= _MAX_DIGITS and not _OTHER_NUMBER.fullmatch(number)
