"""Decides whether a value that both a response and a later request hold could be there by chance."""

import re

from capsift.content.field import Field
from capsift.model import Exchange, Url
from capsift.redaction.secret_names import suspicion_of
from capsift.redaction.value_shapes import UUID, is_opaque

from .word_stems import stems

_MIN_SIGNIFICANT_DIGITS = 5
_MIN_NON_ASCII_CHARACTERS = 4
_MIN_DIGITS_WITHIN_A_TEXT = 8
# A name that ends as an identifier's does: `note_id`, `nextCursor`.
_IDENTIFIER_NAME = re.compile(r"(?i)(?:id|ids|slug|key|code|sku|cursor|ref|handle|number|version|next|etag|nonce)$")
# Six characters or more that mix letters and digits, or that are upper-case words with hyphens: `ab12cd`, `EU-WEST`.
_CODE = re.compile(r"(?=.{6})(?:(?=.*\d)(?=.*[A-Za-z])[\w-]+|[A-Z]+(?:-[A-Z]+)+)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
# One long number or several, as a view state may be: `-1234567890:987654321`.
_LONG_NUMBERS = re.compile(r"-?\d{9,}(?:[:_-]+\d{9,})*")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}={0,2}")


def is_distinctive(value: str) -> bool:
    """Return whether the value is too particular to be a constant, or to turn up twice by chance."""
    if value.isdecimal():
        return len(value.rstrip("0")) >= _MIN_SIGNIFICANT_DIGITS
    if not value.isascii():
        return len(value) >= _MIN_NON_ASCII_CHARACTERS
    if UUID.fullmatch(value) or _EMAIL.fullmatch(value) or _LONG_NUMBERS.fullmatch(value):
        return True
    is_url = "://" in value or (value.startswith("/") and not _is_base64(value))
    return is_opaque(value) and not is_url and " " not in value


def _is_base64(value: str) -> bool:
    """Return whether the value is base64 rather than a path. Both may start with a slash."""
    if not _BASE64.fullmatch(value) or len(value) % 4:
        return False
    has_word = any(segment.isalpha() and segment.islower() for segment in value.split("/"))
    return value.endswith("=") or "+" in value or not has_word


def is_beyond_chance(sent: Field, request: Exchange, offered: Field, producer: Exchange) -> bool:
    """Return whether the request took the field `sent` from the field `offered` of the producer's response.

    `offered` holds the sent value, as its whole value or within a longer text. Nothing in a style sheet or in a
    script's code counts. A distinctive value counts either way, except that a short number must be the whole field.
    Any other value must be the whole field, under names that agree.
    """
    mime = producer.response.mime
    is_app_code = mime == "text/css" or ("script" in mime and offered.kind != "json")
    if is_app_code:
        return False
    is_whole_field = offered.value == sent.value
    if is_distinctive(sent.value):
        is_short_number = sent.value.isdecimal() and len(sent.value) < _MIN_DIGITS_WITHIN_A_TEXT
        return is_whole_field or not is_short_number
    return is_whole_field and names_agree(sent, request, offered, producer)


def names_agree(sent: Field, request: Exchange, offered: Field, producer: Exchange) -> bool:
    """For a plain word or a small number, return whether both sides name it as the same thing's identifier."""
    name = sent.name.lower()
    has_same_name = name == offered.name.lower()
    if name and has_same_name and _CODE.fullmatch(sent.value):  # such as `ab12cd`
        return True
    is_offered_in_location_path = offered.where.startswith("header:location|path:")
    if sent.kind == "path" and is_offered_in_location_path:  # the 7 of `Location: /notes/7`
        return sent.value.isdecimal() and _lies_under_location(request, producer)
    is_offered_as_identifier_or_secret = _IDENTIFIER_NAME.search(offered.name) or suspicion_of(offered.name)
    if not is_offered_as_identifier_or_secret:
        return False
    # A bare `id` or a segment of a path could be anything's, so there the words around both must share a subject.
    has_telling_name = name != "id" and not _is_path_segment(sent)
    if has_same_name and has_telling_name:
        return True
    offered_subjects = stems(offered.where) | stems(producer.target.path)
    return bool(offered_subjects & _subjects_of(sent, request))


def _lies_under_location(request: Exchange, redirect: Exchange) -> bool:
    """Return whether the request's path starts with the redirect's, as `/notes/7/edit` does with `/notes/7`."""
    location = Url.parse(redirect.response.header("location"))
    return request.target.path.startswith(location.path)


def _is_path_segment(field: Field) -> bool:
    """Return whether the field is a segment of the request's own path, not of a URL inside another field."""
    return field.kind == "path" and len(field.steps) == 1


def _subjects_of(sent: Field, request: Exchange) -> set[str]:
    """Return the words for what the field identifies: `note` for both `/notes/7` and `note_id=7`."""
    path = request.target.path
    if _is_path_segment(sent):
        position = int(str(sent.steps[0].key))  # the key is the segment's index in `path.split("/")`
        previous_segment = path.split("/")[position - 1]
        return stems(previous_segment)
    if sent.name.lower() == "id":
        return stems(sent.where) | stems(path)
    if _IDENTIFIER_NAME.search(sent.name):
        return stems(sent.where)
    return set()
