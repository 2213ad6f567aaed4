"""Server-sent events."""

from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.error_envelopes import event_error
from capsift.content.field import Field, Step, located
from capsift.content.stream_events import is_event_stream, server_sent_events
from capsift.content.text import to_bytes

from . import Decoder, decoder

_SIGNALR_SEPARATOR = "\x1e"


@decoder(order=30)
class EventStream(Decoder):
    kind = "sse"
    is_literal = True
    holds_json = True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        return cls(content) if is_event_stream(content) else None

    def read_fields(self) -> Iterator[Field]:
        for number, event in enumerate(server_sent_events(self.content.text)):
            field = located("sse", number, event.raw_data)
            if event.raw_data.endswith(_SIGNALR_SEPARATOR):  # pass the data on to SignalR's own decoder
                field.content = self.content.part(to_bytes(event.raw_data))
            yield field
            if "id" in event.members:
                yield Field((Step("sse", number), Step("attribute", "id")), "id", event.members["id"])

    def render(self) -> list[dict[str, Any]]:
        return [event.members for event in server_sent_events(self.content.text)]

    def documents(self) -> list[Any]:
        return [event.data for event in server_sent_events(self.content.text)]

    def error(self) -> str:
        """Return the error that the last event reports, or an empty string.

        An error in an earlier event did not end the stream, so it counts as ordinary data, like a line of a log.
        """
        events = [event for event in server_sent_events(self.content.text) if event.raw_data not in ("", "[DONE]")]
        if not events:
            return ""
        return event_error(events[-1].members.get("event", ""), events[-1].data)
