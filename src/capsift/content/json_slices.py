"""Divides a large JSON body into slices that can be scanned as bytes and parsed one by one.

A walk of every field costs about 0.2 s a megabyte. With slices, only those that may hold what is sought are walked.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import re2
from msgspec import Raw, Struct

from .decoder_input import Content
from .decoders import is_read_before
from .decoders.json import Json
from .field import Field, JsonPath
from .json_content import has_named_value, json_fields, parse_json, without_needless_escapes

SMALLEST_SLICED = 1 << 15
"""A smaller body is not worth dividing."""

_SLICE_BYTES = 1 << 12
# Each level of dividing reads its bytes once more.
_MAX_LEVELS = 12
_CONTAINER_START = re.compile(rb"\s*[\[{]")
# A *group* is four letters of base64, which decode to three bytes. This pattern fits a group whose bytes are printable
# ASCII, such as `YWJj` for `abc`. Only some letters can then stand in each of the first three places.
GROUP_OF_TEXT = r"[I-Za-f][C-HS-Xi-nyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][\w+/-]"
# Any number of arbitrary groups, and then three groups of text in a row.
_TEXT_IN_BASE64 = rf"(?:[\w+/-]{{4}})*(?:{GROUP_OF_TEXT}){{3}}"
# `{`, `[` or `<`, and five more characters of ASCII.
_DOCUMENT_IN_HEX = r"(?:7[bB]|5[bB]|3[cC])(?:[02-7][0-9A-Fa-f]){5}"
# What precedes a value within a string: a quote, `=` (perhaps escaped), a slash, a tag's end or a space.
_START_OF_VALUE = r"""(?:["'=/> ]|%3[dD])"""
# `eyJ` is how a JSON object starts in base64.
_ENCODED_TEXT = re2.compile(rf"eyJ|{_START_OF_VALUE}(?:{_TEXT_IN_BASE64}|{_DOCUMENT_IN_HEX})".encode())
_members_decoder: msgspec.json.Decoder[list[Raw] | dict[str, Raw]] = msgspec.json.Decoder(list[Raw] | dict[str, Raw])


class JsonSlice(Struct, gc=False):
    """Members that follow each other in one list or object."""

    path: JsonPath
    """The path of that list or object."""
    name: str
    """The nearest key in `path`, or "". The items of a list take it as their field name."""
    first_position: int
    """The position of the slice's first member in that list or object."""
    sibling_count: int
    """How many members the whole list or object has."""
    data: bytes
    """The members, as a list or an object of their own, and without needless escapes."""
    has_scalars: bool
    """Whether any of the members is neither a list nor an object."""

    def may_hold_encoded_text(self) -> bool:
        """Return whether a value looks like text in base64 or hex, which a scan cannot read but the walk decodes."""
        return _ENCODED_TEXT.search(self.data) is not None

    def fields(self) -> Iterator[Field]:
        """Yield the slice's part of the body's fields."""
        members = parse_json(self.data.decode())
        if isinstance(members, dict):
            yield from json_fields(members, path=self.path)
            return
        for position, item in enumerate(members, self.first_position):
            yield from json_fields(item, path=(*self.path, position), name=self.name)


def json_slices(content: Content) -> list[JsonSlice] | None:
    """Return the slices of a large body of plain JSON, in document order. Returns None for any other content."""
    data = content.data
    if len(data) < SMALLEST_SLICED or not _CONTAINER_START.match(data):
        return None
    # JSON is plain if it is in UTF-8 and no more specific decoder takes it.
    is_plain_json = content.is_text and not is_read_before(Json, content) and _is_utf8(content)
    if not is_plain_json:
        return None
    # What msgspec refuses may still be JSON to the decoder, which is more lenient.
    with suppress(ValueError, RecursionError):
        return list(_slices_of(Raw(data), (), ""))
    return None


def _is_utf8(content: Content) -> bool:
    """Return whether the bytes are the content's text in UTF-8. The cheapest tests come first."""
    is_declared_utf16 = "utf-16" in f"{content.charset} {content.content_type}".lower()
    if content.data.isascii() and not is_declared_utf16:
        return True
    if content.charset == "utf-8":
        return _decodes(content.data)
    return content.text.encode() == content.data


def _decodes(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _slices_of(container: Raw, path: JsonPath, name: str) -> Iterator[JsonSlice]:
    """Return the slices of a list or an object. A large member of it is divided in turn."""
    members = _members_decoder.decode(container)
    if isinstance(members, dict):
        return _slices_of_object(members, path, name)
    return _slices_of_list(members, path, name)


def _slices_of_object(members: dict[str, Raw], path: JsonPath, name: str) -> Iterator[JsonSlice]:
    keys = list(members)
    values = list(members.values())

    def slice_of(start: int, end: int) -> JsonSlice:
        part = values[start:end]
        data = _encoded(dict(zip(keys[start:end], part, strict=True)))
        return JsonSlice(path, name, start, len(values), data, _has_scalars(part))

    if has_named_value(members):  # {"name": …, "value": …} must stay together
        yield slice_of(0, len(values))
        return
    for start, end, is_large_container in _groups(values, may_descend=len(path) < _MAX_LEVELS):
        if is_large_container:
            yield from _slices_of(values[start], (*path, keys[start]), keys[start])
        else:
            yield slice_of(start, end)


def _slices_of_list(items: list[Raw], path: JsonPath, name: str) -> Iterator[JsonSlice]:
    def slice_of(start: int, end: int) -> JsonSlice:
        part = items[start:end]
        return JsonSlice(path, name, start, len(items), _encoded(part), _has_scalars(part))

    if _may_be_named_pair(items, path):
        yield _as_item_of_its_list(slice_of(0, len(items)))
        return
    for start, end, is_large_container in _groups(items, may_descend=len(path) < _MAX_LEVELS):
        if is_large_container:
            yield from _slices_of(items[start], (*path, start), name)
        else:
            yield slice_of(start, end)


def _encoded(members: list[Raw] | dict[str, Raw]) -> bytes:
    return without_needless_escapes(msgspec.json.encode(members))


def _has_scalars(values: list[Raw]) -> bool:
    return not all(map(_is_container, values))


class _Group(NamedTuple):
    """A range of members: either enough small ones for a slice, or one large list or object."""

    start: int
    end: int
    is_large_container: bool = False


def _groups(values: list[Raw], *, may_descend: bool) -> Iterator[_Group]:
    """Divide the members into groups of about `_SLICE_BYTES`. With `may_descend`, a larger container stands alone.

    With slices of 4 kB, lists of 3, 2, 1, 9 and 1 kB give the groups (3, 2), (1), the large (9), and (1).
    """
    group_start = 0
    group_bytes = 0
    for position, value in enumerate(values):
        group_bytes += len(value)
        if group_bytes < _SLICE_BYTES:
            continue
        stands_alone = may_descend and len(value) > _SLICE_BYTES and _is_container(value)
        if stands_alone:
            if group_start < position:  # the small members before it
                yield _Group(group_start, position)
            yield _Group(position, position + 1, is_large_container=True)
        else:
            yield _Group(group_start, position + 1)
        group_start = position + 1
        group_bytes = 0
    if group_start < len(values):
        yield _Group(group_start, len(values))


def _may_be_named_pair(items: list[Raw], path: JsonPath) -> bool:
    """Return whether the first item may name the second, like each pair in `[["password", …], …]`."""
    is_in_a_list = bool(path) and isinstance(path[-1], int)
    return len(items) == 2 and is_in_a_list and not _is_container(items[0])


def _as_item_of_its_list(pair: JsonSlice) -> JsonSlice:
    """Return a slice of the outer list that holds only this pair.

    The walk reads two items as a name and a value only when their list is itself an item of a list.
    """
    return JsonSlice(
        path=pair.path[:-1],
        name=pair.name,
        first_position=int(pair.path[-1]),
        sibling_count=1,
        data=b"[%b]" % pair.data,
        has_scalars=True,
    )


def _is_container(value: Raw) -> bool:
    return memoryview(value)[0] in b"[{"
