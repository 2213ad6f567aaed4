"""Judges a value that an earlier response may have given: a token, or the id of an object.

An *offer* is a place in an earlier response that holds the sent value. The *producer* is the offer that is chosen.
"""

from dataclasses import replace

from capsift.content.field import Field, Step, name_in
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.redaction.secret_names import suspicion_of

from .created_objects import CreatedObjects
from .exchange_history import History
from .id_mentions import Mention
from .login_sessions import Sessions
from .occurrences import Occurrence
from .producing_responses import ProducerFinder
from .request_kinds import is_write
from .second_recording import SecondRecording
from .secrecy import Secrecy
from .short_id_origins import IdentifierFinder, IdOrigin
from .value_sources import VAGUE_NAMES, Basis, Input, ValueSource


class ResponseValues:
    def __init__(
        self,
        history: History,
        sessions: Sessions,
        producers: ProducerFinder,
        secrecy: Secrecy,
        second: SecondRecording | None,
    ) -> None:
        self._history = history
        self._producers = producers
        self._secrecy = secrecy
        self._second = second
        self._identifiers = IdentifierFinder(history, sessions)
        self._objects = CreatedObjects(history, sessions)

    def distinctive_value(self, node: Node, request: Exchange, is_id: bool = False) -> ValueSource | None:
        """Return the source of a secret or distinctive value that an earlier response gave.

        `is_id` says that the value names an object, whatever its field is called.
        """
        field = node.field
        if not self._secrecy.is_traceable(field):
            return None
        offers = self._offers_of(field, request)
        producer = self._producers.best(offers, field.value)
        if producer is None:
            return None
        mention = Mention(node, request)
        if is_id or _may_name_object(mention):
            created = self._from_first_showing(mention, offers)
            if created:
                return created
        return from_occurrence(field, producer)

    def _offers_of(self, field: Field, request: Exchange) -> list[Occurrence]:
        """Return the places in earlier responses that hold the field's value other than by chance, in time order."""
        offers = self._producers.offers(field, request, is_certain=self._secrecy.looks_secret(field))
        # A namesake only happens to equal a word-like secret, as the path `/admin/` may equal a password. If the first
        # offer is a namesake, search again without `is_certain`, which tests every offer for chance.
        if offers and self._secrecy.is_namesake(offers[0].field):
            return self._producers.offers(field, request, is_certain=False)
        return offers

    def _from_first_showing(self, sent: Mention, offers: list[Occurrence]) -> ValueSource | None:
        """If an earlier write created the object that the value names, return the first response with it as source."""
        field = sent.field
        first_index = offers[0].index
        creator = self._objects.creator_of(field.value, self._history.store.head(first_index))
        if creator is None:
            return None
        in_first_response = [offer for offer in offers if offer.index == first_index]
        producer = self._producers.best(in_first_response, field.value)
        assert producer
        return self._objects.of_created_object(from_occurrence(field, producer), sent, creator)

    def plain_identifier(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a number or a plain word that an earlier response gave as an object's id.

        Such a value also turns up by chance. So a write, or else a read, must have given the value as an id, and the
        second recording of the flow, if there is one, must not refute that origin. Without such an origin, the second
        recording must confirm a source.
        """
        field = node.field
        is_plain = not self._secrecy.is_traceable(field) or field.value.isdecimal() or self._secrecy.is_namesake(field)
        if not is_plain:
            return None
        mention = Mention(node, request)
        for find in (self._identifiers.origin_in_write, self._identifiers.origin_in_read):
            origin = find(mention)
            if origin and not self._is_refuted(field, request, origin.place):
                return self._from_id_origin(node, request, origin)
        return self._confirmed_by_second_recording(field, request)

    def _is_refuted(self, field: Field, request: Exchange, offer: Mention) -> bool:
        """Return whether the second recording sends another value than its response offers in this place."""
        if self._second is None:
            return False
        return self._second.confirms(field, request, offer.field, offer.exchange) is False  # None: it cannot tell

    def _confirmed_by_second_recording(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a value that changes between the recordings just as one in a response does."""
        if self._second is None or not self._second.changes(field, request):
            return None
        for exchange in self._history.recent(request):
            if self._history.holding(field.value, exchange.index, "request") and is_write(exchange):
                continue  # its response would only echo the value
            for offer in self._history.holding(field.value, exchange.index, "response"):
                if self._second.confirms(field, request, offer.field, exchange):
                    return self.from_place(field, offer.field, exchange)
        return None

    def new_objects_id(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a plain value, if it is the id or the name of an object that an earlier write made."""
        origin = self._identifiers.origin_in_write(Mention(node, request))
        return self._from_id_origin(node, request, origin) if origin else None

    def new_objects_id_in_name(self, node: Node, page: Exchange, request: Exchange) -> ValueSource | None:
        """Return the source of the number in a field's name, as in `select_7`, if the number is a new object's id."""
        origin = self._identifiers.origin_of_row_id(node.field.value, page, request)
        return self._from_id_origin(node, request, origin) if origin else None

    def from_location(self, field: Field, redirect: Exchange) -> ValueSource:
        """Return the source of a part of the URL that a redirect gave."""
        if not self._secrecy.is_traceable(field) and not field.value.isdecimal():
            return ValueSource("constant", field.value, field.name)
        place = Field((Step("header", "location"), *field.steps), field.name, field.value)
        return self.from_place(field, place, redirect, "location")

    def whole_url(self, field: Field, parts: list[Input]) -> ValueSource | None:
        """Return the source of a URL or a path, if the JSON response that gave one of its parts has the whole value."""
        if not field.value.startswith(("/", "http://", "https://")) or field.kind == "header":
            return None
        for part in parts:
            producer = part.source.producer
            if producer is None:
                continue
            offers = self._history.holding(field.value, producer.index, "response")
            if offers and offers[0].field.kind == "json":
                source = self.from_place(field, offers[0].field, self._history.whole(producer.index))
                return replace(source, needs=part.source.needs, created_by=part.source.created_by)
        return None

    def _from_id_origin(self, node: Node, request: Exchange, origin: IdOrigin) -> ValueSource:
        source = self.from_place(node.field, origin.place.field, origin.place.exchange)
        if origin.created_by is None:
            return source
        return self._objects.of_created_object(source, Mention(node, request), origin.created_by)

    def from_place(self, sent: Field, place: Field, producer: Exchange, basis: Basis = "") -> ValueSource:
        """Return the source of a value that the producer's response gave in this place."""
        occurrence = Occurrence(self._history.answered_at(producer), "response", place, via=(), is_digest=False)
        return replace(from_occurrence(sent, occurrence), basis=basis)


def from_occurrence(sent: Field, producer: Occurrence) -> ValueSource:
    """Return the source of a value that a response gave at this occurrence.

    The value takes the name that the response gives it, unless that is vague and the request has one.
    """
    name = producer.field.name
    is_vague = name.lower() in VAGUE_NAMES or name.isdecimal()
    if is_vague and sent.name:
        name = sent.name
    return ValueSource("response", sent.value, name, producer, needs=(producer.index,))


def _may_name_object(mention: Mention) -> bool:
    """Return whether the value looks like an id, or lies in a URL or a longer text under no secret's name."""
    if mention.may_be_id:
        return True
    is_in_longer_text = mention.field.kind == "part"
    return (mention.is_in_url or is_in_longer_text) and not suspicion_of(name_in(mention.field.where))
