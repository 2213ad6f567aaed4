"""Turns the text that tshark prints for a field into a typed and masked value."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from capsift.content.text import looks_like_text
from capsift.packets.tshark import field_and_filter_validation, field_catalogue, field_output
from capsift.packets.tshark.secret_fields import is_secret_field
from capsift.redaction.reply_types import Redacted
from capsift.settings import Settings

from .checksum_redaction import is_checksum_field
from .frame_redaction import FrameRedaction
from .masked_bytes import HIDDEN

Value = bool | int | float | str
Cell = Value | list[Value] | None
"""A list where the field repeats in a packet, and None where the packet lacks it."""

SUMMARY_FIELDS = {
    "time": "frame.time_relative",
    "source": "_ws.col.Source",
    "destination": "_ws.col.Destination",
    "protocol": "_ws.col.Protocol",
    "length": "frame.len",
    "info": "_ws.col.Info",
}
"""The columns of Wireshark's packet list, and their fields."""

_LONGEST_CELL = 2000
_MAX_BYTES_IN_CELL = _LONGEST_CELL // 2
_INTEGER_TYPE = re.compile(r"FT_(?:U?INT\d+|FRAMENUM)")
_HEX = re.compile(r"(?:[0-9a-f]{2})++")
_WITHOUT_SEPARATORS = str.maketrans("", "", ":.- ")
_LINE_ESCAPES = str.maketrans({"\t": "\\t", "\r": "\\r", "\n": "\\n"})
# Types that are not looked up. The packet list uses the first two, and so avoids loading tshark's list of fields.
# `frame.time_epoch` is printed in seconds, whatever type Wireshark declares for it.
_FIXED_TYPES = {
    "frame.time_relative": "FT_RELATIVE_TIME",
    "frame.len": "FT_UINT32",
    "frame.time_epoch": "FT_RELATIVE_TIME",
}
_TEXT_AS_BYTES = frozenset({"http.file_data"})
"""Fields that hold text, but that Wireshark after 4.0 prints as bytes."""


class Column(NamedTuple):
    field: str
    type: str
    """Wireshark's type of the field, such as FT_UINT16. It is empty for a column of the packet list."""

    def cell(self, printed: str, redaction: FrameRedaction) -> Cell:
        if not printed:
            return None
        values = [self._value(text, redaction) for text in printed.split(field_output.REPEAT_SEPARATOR)]
        if len(values) == 1:
            return values[0]
        return values

    def _value(self, text: str, redaction: FrameRedaction) -> Value:
        """Return one occurrence of the field, typed and masked. `redaction` knows the secrets of its frame."""
        is_checksum_of_secret = is_checksum_field(self.field) and redaction.has_secret  # it could confirm a guess
        if is_checksum_of_secret or redaction.hides_whole_layer(self.field):
            return Redacted(HIDDEN)
        if self.type == "FT_BOOLEAN":
            return text in ("1", "True")
        if _INTEGER_TYPE.fullmatch(self.type) and text.removeprefix("-").isdecimal():
            return int(text)
        if self.type == "FT_RELATIVE_TIME":
            return round(float(text), 9)
        if is_secret_field(self.field):
            return redaction.redactor.placeholder(text)
        if self.type.endswith(("BYTES", "PROTOCOL")):  # the protocol `data` is printed as its bytes
            digits = text.translate(_WITHOUT_SEPARATORS)
            if _HEX.fullmatch(digits):
                return self._bytes(bytes.fromhex(digits), redaction)
        return self._text(text, redaction)

    def _bytes(self, data: bytes, redaction: FrameRedaction) -> Redacted:
        if self.field in _TEXT_AS_BYTES and looks_like_text(data):
            return self._text(data.decode(errors="replace").translate(_LINE_ESCAPES), redaction)
        masked_hex = redaction.data(data).slice(0, _MAX_BYTES_IN_CELL).hex()  # with `**` for each secret byte
        if len(data) > _MAX_BYTES_IN_CELL:
            return Redacted(f"{masked_hex}… ({len(data)} bytes)")
        return masked_hex

    def _text(self, text: str, redaction: FrameRedaction) -> Redacted:
        masked = redaction.text(text, field=self.field)
        if len(masked) > _LONGEST_CELL:
            return Redacted(f"{masked[:_LONGEST_CELL]}… ({len(text)} characters)")
        return masked


def columns_for(settings: Settings, names: Sequence[str]) -> list[Column]:
    """Return a column for each field name. Raises InvalidParameter for a field that Wireshark lacks."""
    field_and_filter_validation.check_fields(settings, [name for name in names if name not in SUMMARY_FIELDS.values()])
    return [Column(name, _type_of(settings, name)) for name in names]


def _type_of(settings: Settings, name: str) -> str:
    if name in _FIXED_TYPES:
        return _FIXED_TYPES[name]
    if name in SUMMARY_FIELDS.values():
        return ""
    return field_catalogue.field_type(settings, name) or ""
