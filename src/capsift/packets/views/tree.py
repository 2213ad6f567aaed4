"""One frame's dissection and bytes, from tshark's PDML and hex dump."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from capsift.packets.tshark.secret_fields import is_secret_field
from capsift.redaction.marks import OwnText

from .frame_redaction import HIDDEN, FrameRedaction, Shown

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_SOURCE = re.compile(r"(.+) \(\d+ bytes?\):")
_DUMP_LINE = re.compile(r"[0-9a-f]{4,8}  ((?:[0-9a-f]{2} ){1,16})")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x[01]?[0-9a-f];")
_BYTES = re.compile(r"[0-9a-f]{2}(?::[0-9a-f]{2})*")
_UNPACKED = re.compile(r"(?i)(?:un|de)compressed")
_LABEL_BYTES = 36


class Source(NamedTuple):
    """The frame, or bytes that tshark made from it by decrypting, reassembling or unpacking."""

    name: str
    shown: Shown


def dumped(dump: str) -> list[tuple[str, bytearray]]:
    found: list[tuple[str, bytearray]] = []
    for line in dump.splitlines():
        if digits := _DUMP_LINE.match(line):
            found = found or [("Frame", bytearray())]
            found[-1][1].extend(bytes.fromhex(digits[1]))
        elif heading := _SOURCE.fullmatch(line):
            found.append((heading[1], bytearray()))
    return found


def _raw(field: "Element") -> bytes:
    digits = field.get("unmaskedvalue") or field.get("value") or ""
    return bytes.fromhex(digits) if re.fullmatch(r"(?:[0-9a-f]{2})+", digits) else b""


class Packet:
    def __init__(self, pdml: bytes, dump: str, veil: FrameRedaction, renumber: dict[str, dict[int, int]]) -> None:
        """tshark saw an excerpt; `renumber` leads from its frame and stream numbers to those of the capture."""
        from defusedxml.ElementTree import fromstring

        document = fromstring(_NOT_XML.sub("\ufffd", pdml.decode(errors="replace")))
        self._veil, self._renumber = veil, renumber
        self._layers = [layer for layer in document.iterfind("packet/proto") if layer.get("name") != "geninfo"]
        payloads = [f for f in document.iter("field") if f.get("name") in ("tcp.payload", "udp.payload")]
        payload_at = int(payloads[-1].get("pos", 0)) if payloads else None
        self.sources = [
            Source(
                name, veil.data(bytes(data), is_plain=not number or bool(_UNPACKED.search(name)), payload_at=payload_at)
            )
            for number, (name, data) in enumerate(dumped(dump))
        ]
        for field in document.iter("field") if not veil.redactor.reveal else ():
            if is_secret_field(field.get("name", "")) and len(raw := _raw(field)) > 1:
                for number, at in self._places(field):
                    name, shown = self.sources[number]
                    self.sources[number] = Source(name, shown.overlaid(at, b"\1" * len(raw)))
        self._with_secrets = [source.shown for source in self.sources if source.shown.has_secret]

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(name for layer in self._layers if (name := _layer_name(layer))))

    def tree(self, layers: list[str]) -> Iterator[OwnText]:
        for layer in self._layers:
            if not layers or _layer_name(layer) in layers:
                yield from self._lines(layer, 0)

    def dump(self) -> Iterator[OwnText]:
        for name, shown in self.sources:
            yield self._veil.text(f"{name} ({len(shown.data)} bytes)")
            yield from shown.dump()

    def _lines(self, node: "Element", depth: int) -> Iterator[OwnText]:
        if node.get("hide") == "yes":
            return
        is_shown = node.get("name") != "fake-field-wrapper"
        if is_shown:
            name = node.get("name", "") if node.tag == "field" and len(node) == 0 else ""
            yield OwnText("  " * depth + self._label(node) + (f"  [{name}]" if name and name != "text" else ""))
        for child in node:
            yield from self._lines(child, depth + is_shown)

    def _places(self, field: "Element") -> Iterator[tuple[int, int]]:
        """PDML gives a position, but not in which source."""
        raw, at = _raw(field), int(field.get("pos", 0))
        return ((n, at) for n, source in enumerate(self.sources) if raw and source.shown.data.startswith(raw, at))

    def _label(self, field: "Element") -> str:
        veil, name, value = self._veil, field.get("name", ""), field.get("show", "")
        label = self._renumbered(name, field.get("showname") or value or name, value)
        title, raw = label.partition(": ")[0] if ": " in label else name or "Text", _raw(field)
        if veil.redactor.reveal:
            return label
        title = veil.text(title, self._with_secrets)
        if is_secret_field(name) and value and len(field) == 0 and not value.isdecimal():
            return f"{title}: {veil.redactor.placeholder(value)}"
        shown = Shown(raw, bytes(len(raw)))
        for number, at in self._places(field):
            shown = shown.overlaid(0, self.sources[number].shown.mask[at : at + len(raw)])
        if _BYTES.fullmatch(value) and value.replace(":", "") == raw.hex() and (shown.has_secret or len(raw) > 8):
            if not shown.has_secret and not re.search(r"[0-9a-f]{16}", label):
                return veil.text(label, self._with_secrets)
            # In hex, any bytes look like a secret; the bytes themselves have been judged.
            return f"{title}: {shown.part(0, _LABEL_BYTES).hex()}{'…' * (len(raw) > _LABEL_BYTES)}"
        is_spelt_out = veil.on_its_own(raw).mask == shown.mask if shown.has_secret else True
        if is_spelt_out or len(field) or field.tag == "proto":
            masked = veil.text(label, self._with_secrets, name)
            if not shown.has_secret or len(field) or "<REDACTED" in masked or not raw.isascii():
                return masked
        return f"{title}: {_with_placeholders(shown)}"

    def _renumbered(self, name: str, label: str, value: str) -> str:
        if (numbers := self._renumber.get(name)) and value.isdecimal():
            return re.sub(rf"\b{value}\b", str(numbers.get(int(value), value)), label, count=1)
        if self._renumber and (name == "frame" or name.endswith((".segments", ".fragments"))):
            frames = self._renumber["frame.number"]
            return re.sub(r"(?<=^Frame )\d+|(?<=#)\d+", lambda found: str(frames.get(int(found[0]), found[0])), label)
        return label


def _layer_name(layer: "Element") -> str:
    return "data" if layer.get("name") == "fake-field-wrapper" else layer.get("name", "")


def _with_placeholders(shown: Shown) -> str:
    text, at = "", 0
    for start, end in shown.runs():
        text, at = text + shown.part(at, start).ascii() + HIDDEN, end
    return text + shown.part(at, len(shown.data)).ascii()
