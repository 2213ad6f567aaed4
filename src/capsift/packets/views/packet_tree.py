"""Prints one frame's dissection as a tree of labels and as hex dumps, with its secrets masked.

The tree comes from PDML, tshark's XML output.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from capsift.packets.tshark.secret_fields import is_secret_field
from capsift.redaction.reply_types import Redacted

from .checksum_redaction import hidden_label, is_checksum_field
from .dissection import Dissection
from .frame_redaction import FrameRedaction
from .masked_bytes import HIDDEN, MaskedBytes, printable
from .masked_sources import MaskedSources

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# tshark copies control characters into PDML, as they are or as references, and XML allows neither.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x[01]?[0-9a-f];")
_HEX_WITH_COLONS = re.compile(r"[0-9a-f]{2}(?::[0-9a-f]{2})*")
_LONG_HEX_RUN = re.compile(r"[0-9a-f]{16}")
# The numbers in "Frame 7: …" and in "2 Reassembled TCP Segments: #6(1400), #7(92)".
_FRAME_NUMBER_IN_LABEL = re.compile(r"(?<=^Frame )\d+|(?<=#)\d+")
_WRAPPER = "fake-field-wrapper"
"""PDML's name for the layer around data that no dissector claimed."""
_MAX_BYTES_IN_LABEL = 36
_LONGEST_SHORT_FIELD = 8


class PacketTree:
    def __init__(self, dissection: Dissection, redaction: FrameRedaction) -> None:
        from defusedxml.ElementTree import fromstring

        document = fromstring(_NOT_XML.sub("\ufffd", dissection.pdml.decode(errors="replace")))
        self._dissection = dissection
        self._redaction = redaction
        self._layers = [layer for layer in document.iterfind("packet/proto") if layer.get("name") != "geninfo"]
        self._sources = MaskedSources(dissection, document, redaction)

    @property
    def layers(self) -> list[str]:
        """The names of the frame's protocols, outermost first and each once."""
        names = dict.fromkeys(_layer_name(layer) for layer in self._layers)
        return [name for name in names if name]

    def lines(self, layers: Sequence[str]) -> Iterator[Redacted]:
        """Yield the labels of these layers, or of all if none is named, indented by depth."""
        for layer in self._layers:
            if not layers or _layer_name(layer) in layers:
                yield from self._lines(layer, depth=0)

    def hex_dumps(self) -> Iterator[Redacted]:
        for source, masked in zip(self._dissection.sources, self._sources.shown, strict=True):
            yield self._redaction.text(f"{source.name} ({len(source.data)} bytes)")
            yield from masked.hex_dump()

    def _lines(self, node: "Element", depth: int) -> Iterator[Redacted]:
        if node.get("hide") == "yes":
            return
        indent = "  " * depth
        if node.tag == "proto" and self._redaction.hides_whole_layer(_layer_name(node)):
            yield Redacted(f"{indent}{_layer_name(node)}: {HIDDEN}")
            return
        child_depth = depth
        if node.get("name") != _WRAPPER:  # the wrapper has no line, so its children take its place
            yield Redacted(indent + self._label(node) + _filter_name_suffix(node))
            child_depth += 1
        for child in node:
            yield from self._lines(child, child_depth)

    def _label(self, field: "Element") -> str:
        """Return the masked label. What the field's name says is secret is hidden whole; else its bytes decide."""
        name = field.get("name", "")
        value = field.get("show", "")
        label = self._renumbered(field.get("showname") or value or name, name, value)
        if self._redaction.redactor.reveal:
            return label
        if self._sources.hides_checksums and is_checksum_field(name):
            return hidden_label(label, name)
        if self._redaction.hides_body_field(name):
            return self._with_value(label, name, HIDDEN)
        if _is_secret_by_name(field):
            return self._with_value(label, name, self._redaction.redactor.placeholder(value))

        masked = self._sources.of_field(field)
        if _is_shown_as_bytes(value, masked):
            return self._hex_label(label, name, masked)
        return self._text_label(field, label, masked)

    def _hex_label(self, label: str, name: str, masked: MaskedBytes) -> str:
        """Return the label of a field whose value is bytes, with `**` for each secret byte."""
        # The redactor would take any long run of hex digits for a secret. So a label with such a run is also rebuilt
        # from the masked bytes, even if it has no secret.
        needs_own_digits = masked.has_secret or _LONG_HEX_RUN.search(label)
        if not needs_own_digits:
            return self._redaction.text(label, self._sources.with_secrets)
        digits: str = masked.slice(0, _MAX_BYTES_IN_LABEL).hex()
        if len(masked.data) > _MAX_BYTES_IN_LABEL:
            digits += "…"
        return self._with_value(label, name, digits)

    def _text_label(self, field: "Element", label: str, masked: MaskedBytes) -> str:
        """Return the label with its secrets masked, or rebuilt from the bytes if masking its text may miss one."""
        name = field.get("name", "")
        is_leaf_with_secret = _is_leaf(field) and masked.has_secret
        is_layer = field.tag == "proto"
        if is_leaf_with_secret and not is_layer and not self._is_found_by_search(masked):
            return self._label_from_bytes(label, name, masked)

        masked_label = self._redaction.text(label, self._sources.with_secrets, name)
        may_quote_secret = is_leaf_with_secret and masked.data.isascii()  # a label quotes text, but not binary data
        if may_quote_secret and "<REDACTED" not in masked_label:
            return self._label_from_bytes(label, name, masked)
        return masked_label

    def _label_from_bytes(self, label: str, name: str, masked: MaskedBytes) -> str:
        """Return the label with the field's visible bytes as its value."""
        return self._with_value(label, name, HIDDEN.join(map(printable, masked.visible_parts())))

    def _is_found_by_search(self, masked: MaskedBytes) -> bool:
        """Return whether a search of these bytes alone finds exactly the secrets that their mask marks."""
        return self._redaction.without_context(masked.data).mask == masked.mask

    def _with_value(self, label: str, name: str, value: str) -> str:
        """Return the label with its title masked and its value replaced by `value`."""
        title, separator, _ = label.partition(": ")
        if not separator:
            title = name or "Text"
        return f"{self._redaction.text(title, self._sources.with_secrets)}: {value}"

    def _renumbered(self, label: str, name: str, value: str) -> str:
        """Return the label with the capture's own frame and stream numbers.

        tshark may have read only an excerpt of the capture, in which it numbered the frames and streams anew.
        """
        renumbering = self._dissection.renumbering
        if name in renumbering and value.isdecimal():
            original = renumbering[name].get(int(value), value)
            return re.sub(rf"\b{value}\b", str(original), label, count=1)
        label_names_frames = name == "frame" or name.endswith((".segments", ".fragments"))
        if renumbering and label_names_frames:
            return _with_original_frames(label, renumbering["frame.number"])
        return label


def _with_original_frames(label: str, original_frames: dict[int, int]) -> str:
    def original(match: re.Match[str]) -> str:
        return str(original_frames.get(int(match[0]), match[0]))

    return _FRAME_NUMBER_IN_LABEL.sub(original, label)


def _is_secret_by_name(field: "Element") -> bool:
    value = field.get("show", "")
    # Under a secret's name, a number is a flag or a length, and a field with children is only a heading.
    may_be_secret_value = bool(value) and not value.isdecimal() and _is_leaf(field)
    return may_be_secret_value and is_secret_field(field.get("name", ""))


def _is_shown_as_bytes(value: str, masked: MaskedBytes) -> bool:
    """Return whether the value is the field's bytes in hex.

    A short one without a secret counts as text, since it may be a MAC address or just a number such as 10.
    """
    is_hex = bool(_HEX_WITH_COLONS.fullmatch(value)) and value.replace(":", "") == masked.data.hex()
    return is_hex and (masked.has_secret or len(masked.data) > _LONGEST_SHORT_FIELD)


def _filter_name_suffix(node: "Element") -> str:
    """Return a leaf's name in display filters, like "  [tcp.port]". Other nodes and bare text get no suffix."""
    name = node.get("name", "")
    if node.tag == "field" and _is_leaf(node) and name not in ("", "text"):
        return f"  [{name}]"
    return ""


def _is_leaf(node: "Element") -> bool:
    return len(node) == 0


def _layer_name(layer: "Element") -> str:
    name = layer.get("name", "")
    if name == _WRAPPER:
        return "data"
    return name
