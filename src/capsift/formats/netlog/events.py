"""Streams the events of a NetLog, with names in place of the numbers that differ between releases of Chrome."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.json_content import as_object
from capsift.errors import UnsupportedFormat
from capsift.formats.json_stream import Broken, JsonStream
from capsift.formats.malformed_entries import WRONG_SHAPE
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import number, text, timestamp

BEGIN = 1
END = 2
DAMAGED_NOTE = "Some events of the log are damaged. Requests, or parts of them, may be missing."
_LONGEST_PRODUCER = 100


@dataclass(slots=True)
class Event:
    name: str
    source: int
    phase: int
    """BEGIN, END, or 0 for an event that has no duration."""
    time: float
    """Seconds since the epoch."""
    params: dict[str, Any]

    @property
    def dependency(self) -> int:
        """The other source that the event refers to, or 0."""
        return whole_number(as_object(self.params.get("source_dependency")).get("id", 0))

    def data(self) -> bytes | None:
        """Return the bytes that were transferred, or None if the log has only their count."""
        if "bytes" in self.params:
            return from_base64(self.params["bytes"])
        if "hex_encoded_bytes" in self.params:  # older releases
            return bytes.fromhex(self.params["hex_encoded_bytes"])
        if number(self.params.get("byte_count")) == 0:
            return b""
        return None


class EventLog:
    def __init__(self, document: JsonStream, context: ReadContext) -> None:
        self._document = document
        self._context = context
        self._constants: dict[str, Any] = {}
        self._error_names: dict[Any, str] = {}

    @property
    def has_raw_bytes(self) -> bool:
        """Whether the log says that it was recorded with the transferred bytes. Older logs do not say."""
        return self._constants.get("logCaptureMode") in ("Everything", "IncludeSocketBytes")

    def error_name(self, code: int) -> str:
        """Return the name as DevTools shows it, such as `net::ERR_CONNECTION_REFUSED`."""
        return f"net::{self._error_names.get(code, code)}"

    def events(self, wanted: Collection[str]) -> Iterator[Event]:
        """Yield the events with these names. If the log breaks off, that is noted and the events end.

        Raises UnsupportedFormat if the log's constants cannot be read.
        """
        try:
            for key in self._document.keys():  # noqa: SIM118
                if key == "events":
                    if not self._constants:
                        break  # to the error below
                    yield from self._named_events(wanted)
                elif key == "constants":
                    self._read_constants(as_object(self._document.value()))
                else:
                    self._document.value()  # skip it
        except Broken as why:
            self._context.note(f"The log is unfinished: {why}. Whatever followed is missing.")
        if not self._constants:
            raise UnsupportedFormat(
                "The NetLog's table of event names (`constants`) is missing, damaged or not at its start, and no event "
                "can be read without it. Open the file as Chrome wrote it, or record it again at chrome://net-export."
            )

    def _read_constants(self, constants: dict[str, Any]) -> None:
        if not as_object(constants.get("logEventTypes")):
            return
        self._constants = constants
        self._error_names = _by_number(constants.get("netError"))
        client = as_object(constants.get("clientInfo"))
        producer = f"{text(client.get('name'))} {text(client.get('version'))}"
        self._context.producer = producer.strip()[:_LONGEST_PRODUCER]

    def _named_events(self, wanted: Collection[str]) -> Iterator[Event]:
        names = _by_number(self._constants["logEventTypes"])
        clock_offset_ms = self._clock_offset_ms()
        for stored in self._document.items():
            try:
                name = names[whole_number(stored["type"])]
                if name not in wanted:
                    continue
                time_ms = clock_offset_ms + whole_number(stored["time"])
                source = whole_number(stored["source"]["id"])
                phase = whole_number(stored["phase"])
                event = Event(name, source, phase, time_ms / 1000, as_object(stored.get("params")))
            except WRONG_SHAPE:
                self._context.note(DAMAGED_NOTE)
            else:
                yield event

    def _clock_offset_ms(self) -> int:
        """Return what to add to an event's time to count it from the epoch. If it is unknown, note that and give 0."""
        clock_offset_s = timestamp(self._constants.get("timeTickOffset"))
        if clock_offset_s is None:
            self._context.note(
                "The log does not say when its clock started, so its dates are wrong; durations are not."
            )
        return round((clock_offset_s or 0) * 1000)


def _by_number(table: Any) -> dict[Any, str]:
    """Invert one of the log's tables, which give the number for each name."""
    names = {}
    for name, code in as_object(table).items():
        with suppress(*WRONG_SHAPE):
            names[whole_number(code)] = text(name)
    return names


def whole_number(value: Any) -> int:
    """Return a number that may be written as text. Raises one of WRONG_SHAPE for any other value."""
    return int(float(value))
