"""Finds the expression, or *lookup*, by which a script takes a value out of a reply in its own run.

`structure_lookups` and `anchor_lookups` give the candidates, and `lookup_checks` tries them on the recorded reply.
"""

from collections.abc import Iterator

from capsift.content.decoder_input import Content
from capsift.content.decoders import read_if_not_literal
from capsift.content.field import Field
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.provenance.coincidence import is_distinctive
from capsift.provenance.exchange_history import History
from capsift.provenance.field_places import is_in_body
from capsift.provenance.value_sources import ValueSource

from .anchor_lookups import AnchorLookups
from .expressions import REPLY_TEXT
from .json_lookups import Lookup
from .lookup_checks import is_sound
from .structure_lookups import Reached, StructureLookups, Wanted
from .variables import Variables

_MAX_FIELDS = 6
_MAX_FIELDS_AT_PLACE = 2
_UNREAD_BODIES = {
    "msgpack": "a MessagePack body",
    "signalr-msgpack": "a MessagePack body",
    "cbor": "a CBOR body",
    "compressed": "a body that is compressed without a header that says so",
}


class CannotDerive(Exception):
    """A script cannot derive a value. The message says why, as the end of a caveat."""


class Extractor:
    """Finds the expression for one value of one response."""

    def __init__(self, history: History, variables: Variables, producer: Exchange, source: ValueSource) -> None:
        self._history = history
        self._variables = variables
        self._producer = producer
        self._value = source.value.replace("\r\n", "\n")  # a browser submits a page's line breaks as CRLF
        self._wanted = Wanted(self._value, producer, names_new_object=source.created_by is not None)
        self._structure = StructureLookups(self._wanted, variables)
        self._anchors = AnchorLookups(self._wanted, variables, self._structure)
        decoded = read_if_not_literal(Content.of(producer.response))
        self._body_kind = decoded.kind if decoded else ""
        """The body's format, such as "cbor", if its bytes do not hold its values literally. Otherwise it is empty."""

    def lookup(self, place: Field) -> Lookup:
        """Return the sturdiest expression that passes the checks. Raises CannotDerive.

        An expression that picks the value by its position is returned only if no other passes.
        """
        self._require_readable_by_a_script(place)
        by_position = []
        for candidate in self._candidates(place):
            if not is_sound(candidate.expression, self._wanted, self._variables):
                continue
            if not candidate.is_by_position:
                return candidate
            by_position.append(candidate)
        if not by_position:
            raise CannotDerive("neither its place nor the text around it leads to it")
        return by_position[0]

    def _require_readable_by_a_script(self, place: Field) -> None:
        """Raise CannotDerive if the place is in a kind of message that scripts do not read."""
        outermost_kind = place.steps[0].kind if place.steps else ""
        if outermost_kind == "ws":
            raise CannotDerive("it comes in a WebSocket message")
        if outermost_kind == "answer":
            raise CannotDerive("it comes in pieces, in a streamed answer")
        if self._body_kind in _UNREAD_BODIES and is_in_body(place):
            raise CannotDerive(f"it comes in {_UNREAD_BODIES[self._body_kind]}, which scripts do not decode")

    def lookup_of_field(self, node: Node) -> Lookup | None:
        """Return an expression for a field that can be reached by its structure alone."""
        reached = self._structure.walk_towards(node)
        if reached and reached[-1].text == node.field.value:
            return reached[-1].lookup
        return None

    def _candidates(self, place: Field) -> Iterator[Lookup]:
        """Yield lookups, the sturdiest first: by structure, by an anchor in a field, by an anchor in the body."""
        walks = [(node, self._structure.walk_towards(node)) for node in self._fields_to_try(place)]
        for _, reached in walks:
            if reached and reached[-1].text == self._value:
                yield reached[-1].lookup
        for node, reached in walks:
            for outer in reversed(reached):
                yield from self._anchors.within(outer, node)
        if is_distinctive(self._value) or not walks:
            body = Reached(Lookup(REPLY_TEXT), self._history.response_text(self._producer.index))
            yield from self._anchors.within(body, node=None)

    def _fields_to_try(self, place: Field) -> list[Node]:
        """Return the response's fields at this place and, for a distinctive value, the others that hold it."""
        with_value = self._history.holding(self._value, self._producer.index, "response")
        at_place = [node for node in with_value if node.field.steps == place.steps]
        if not at_place:
            at_place = self._fields_starting_like(place)
        fields = at_place[:_MAX_FIELDS_AT_PLACE]
        if is_distinctive(self._value):
            fields += [node for node in with_value if node.field.steps != place.steps]
        return fields[:_MAX_FIELDS]

    def _fields_starting_like(self, place: Field) -> list[Node]:
        """Return the fields at this place whose text starts with `place.value`.

        This finds the field when the value is only a part of its text. `place.value` may be that text cut short.
        """
        nodes = self._history.nodes(self._producer.index, "response")
        return [node for node in nodes if node.field.steps == place.steps and node.field.value.startswith(place.value)]
