"""The rows of React Server Components (text/x-component): a page's tree, or the result of a server action."""

import base64
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.decoder_input import Content
from capsift.content.error_envelopes import message_of
from capsift.content.field import Field, Step
from capsift.content.json_content import json_fields, parse_json
from capsift.content.json_numbers import write_json
from capsift.content.pairs_as_mapping import as_mapping
from capsift.content.text import to_bytes
from capsift.content.value_rewriter import Rewriter, rewritten_value

from . import Decoder, decoder

# A row starts with an id in hex. Text and typed arrays then have a tag and a length in hex, as in `2:T5,hello`.
# Any other row is a line of JSON, perhaps after a tag, as in `1:I["a.js"]`.
_HEAD = re.compile(
    rb"(?P<id>[0-9a-f]*+):(?:(?P<counted>[TAOoUSsLlGgMmVb])(?P<length>[0-9a-f]{1,8}),|(?P<tag>H\w|[A-Zrx])?)"
)
_TEXT_TAG = "T"
_ERROR_TAG = "E"
_HINT_TAG_PREFIX = "H"  # as in `HL`, which tells the browser to preload a file
_TAG_NAMES = {"I": "import", "E": "error", "D": "debug", "W": "console"}
# `$@1` is a promise of row 1, and `$1` is that row.
_REFERENCE = re.compile(r"\$@?([0-9a-f]+)")
# Next.js throws errors with these digests to redirect, to show its 404 page or to render elsewhere.
_CONTROL_FLOW = ("NEXT_", "BAILOUT_", "DYNAMIC_SERVER_USAGE", "HANGING_PROMISE")


class Row(NamedTuple):
    id: str
    tag: str
    payload: bytes
    has_length: bool
    """Whether the row states its length, as text and typed arrays do. Any other row is a line of JSON."""
    value: Any
    """The text, the bytes of a typed array in base64, or the parsed JSON. It is None for a tag with no payload."""


@decoder(order=32)
class ReactRows(Decoder):
    kind = "react-rows"

    def __init__(self, content: Content, rows: list[Row], rest: bytes) -> None:
        super().__init__(content)
        self.rows = rows
        self._rest = rest
        """What follows the last row that could be read."""

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return mime == "text/x-component"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        rows, end = _rows_in(content.data)
        return cls(content, rows, content.data[end:]) if rows else None

    @property
    def is_whole(self) -> bool:
        return not self._rest.strip()

    def read_fields(self) -> Iterator[Field]:
        for row in self.rows:
            step = Step("row", row.id)
            if row.has_length:
                yield Field((step,), "", row.value)
                continue
            for field in json_fields(row.value):
                field.steps = (step, *field.steps)
                yield field
        if not self.is_whole:
            yield Field((Step("row", "unread"),), "", self._rest.decode(errors="replace"))

    def render(self) -> dict[str, Any]:
        pairs = []
        for row in self.rows:
            if row.tag in ("", _TEXT_TAG):
                pairs.append((row.id, row.value))
            elif row.tag.startswith(_HINT_TAG_PREFIX):
                pairs.append(("hints", row.value))
            else:
                pairs.append((row.id, {_TAG_NAMES.get(row.tag, row.tag): row.value}))
        if not self.is_whole:
            pairs.append(("unread", self._rest.decode(errors="replace")))
        return as_mapping(pairs)

    def documents(self) -> list[Any]:
        return [row.value for row in self.rows]

    def replies(self) -> list[Any]:
        """Return what may be a server action's result: row 0 and its members, following references such as `$@1`."""
        untagged_values = {row.id: row.value for row in self.rows if not row.tag}
        root = untagged_values.get("0")
        replies = [root]
        for member in _members_of_root(root):
            reference = _REFERENCE.fullmatch(member) if isinstance(member, str) else None
            if reference:
                replies.append(untagged_values.get(reference[1]))
            else:
                replies.append(member)
        return replies

    def error(self) -> str:
        for row in self.rows:
            if row.tag != _ERROR_TAG or not isinstance(row.value, dict):
                continue
            digest = str(row.value.get("digest", ""))
            if not digest.startswith(_CONTROL_FLOW):
                return message_of(row.value) or f"the server threw an error, with the digest {digest or 'left out'}"
        return ""

    def rewritten(self, rewriter: Rewriter) -> bytes:
        written = []
        for row in self.rows:
            payload = self._rewritten_payload(row, rewriter)
            written.append(f"{row.id}:{row.tag}".encode())
            if row.has_length:
                written.append(b"%x,%b" % (len(payload), payload))
            else:
                written.append(payload + b"\n")
        return b"".join(written)

    def _rewritten_payload(self, row: Row, rewriter: Rewriter) -> bytes:
        is_typed_array = row.has_length and row.tag != _TEXT_TAG
        if is_typed_array:  # its value is its bytes in base64
            return from_base64(rewriter.text(row.value, "")) or b""
        value = rewritten_value(row.value, rewriter)
        if value == row.value:
            return row.payload
        return to_bytes(value if row.has_length else write_json(value))


def _members_of_root(root: Any) -> list[Any]:
    """Return where row 0 may hold an action's result: in any value of an object, or in the first item of a list."""
    if isinstance(root, dict):
        return list(root.values())
    if isinstance(root, list):
        return root[:1]
    return [root]


def _rows_in(data: bytes) -> tuple[list[Row], int]:
    """Return the rows up to the first that is cut or damaged, and the position after them."""
    rows: list[Row] = []
    position = 0
    while True:
        try:
            row, position = _read_row(data, position)
        except ValueError:
            return rows, position
        rows.append(row)


def _read_row(data: bytes, start: int) -> tuple[Row, int]:
    """Return the row that starts here, and the position after it. Raises ValueError if there is no whole row."""
    head = _HEAD.match(data, start)
    if not head:
        raise ValueError("no row")
    if head["counted"]:
        return _read_counted_row(data, head)
    return _read_json_row(data, head)


def _read_counted_row(data: bytes, head: re.Match[bytes]) -> tuple[Row, int]:
    tag = head["counted"].decode()
    end = head.end() + int(head["length"], 16)
    if end > len(data):
        raise ValueError("cut short")
    payload = data[head.end() : end]
    value = payload.decode() if tag == _TEXT_TAG else base64.b64encode(payload).decode()
    return Row(head["id"].decode(), tag, payload, has_length=True, value=value), end


def _read_json_row(data: bytes, head: re.Match[bytes]) -> tuple[Row, int]:
    tag = (head["tag"] or b"").decode()
    end = data.find(b"\n", head.end())
    if end < 0:
        end = len(data)  # an editor or an exporter may have removed the last line's end
    payload = data[head.end() : end]
    is_tag_alone = tag and not payload.strip()
    value = None if is_tag_alone else parse_json(payload.decode())
    return Row(head["id"].decode(), tag, payload, has_length=False, value=value), end + 1
