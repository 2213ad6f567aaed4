"""Finds the response that gave an id or a name which is too short or too plain to prove that by itself.

`7` is in many responses by chance. So the evidence is where it first appears in its context, such as `/issues/7`.
Throughout, `sent` is the value's field in the request, and an `offer` is a field of an earlier response with that
value. A *write* is a request that may change something, such as a POST. A field's *context* is a key for what its value
names: `issues/` for `/issues/7`, or `issue_id`. Its *subjects* are the words for that thing: `issue` for both.
"""

from itertools import takewhile
from typing import NamedTuple

from capsift.content.field import Field
from capsift.content.walk import Node
from capsift.model import SIDES, Exchange, Side
from capsift.redaction.value_shapes import reads_as_words

from .coincidence import names_agree
from .created_objects import CreatedObjects
from .exchange_history import History
from .id_mentions import MIN_DIGITS_WITHOUT_A_NAME, Mention, mentions_of, share_a_subject, subjects_of
from .login_sessions import Sessions
from .request_kinds import has_succeeded

_NO_OBJECT = ("", "0", "-1", "true", "false", "null")
# A number under one of these names, or without a name, may refer to an object although it is not named as an id.
_REFERRING_NAMES = ("parent", "target", "object", "item", "params", "args", "")
_MIN_RANDOM_NAME_LENGTH = 5


class IdOrigin(NamedTuple):
    """The place in a response from which a request took a value."""

    place: Mention
    created_by: Exchange | None
    """The write that created the object, if the capture has it."""


class _SidedMention(NamedTuple):
    side: Side
    mention: Mention


class IdentifierFinder:
    def __init__(self, history: History, sessions: Sessions) -> None:
        self._history = history
        self._sessions = sessions
        self._objects = CreatedObjects(history, sessions)

    def origin_in_write(self, sent: Mention) -> IdOrigin | None:
        """Return where a response gave the value as the id or the name of an object that an earlier write created."""
        if sent.field.value in _NO_OBJECT:
            return None
        recent = self._history.recent(sent.exchange)
        return self._origin_among(sent, recent) or self._in_write_of_another(sent, recent)

    def _in_write_of_another(self, sent: Mention, own_recent: list[Exchange]) -> IdOrigin | None:
        """Return where another client was given the id of its new object, if no response gave it to the sender."""
        if not sent.may_be_id:
            return None
        was_given_to_sender = any(mentions_of(self._history, sent.field.value, own, "response") for own in own_recent)
        if was_given_to_sender:
            return None
        at_server = self._history.recent_at_server(sent.exchange)
        if all(self._history.is_own(exchange, sent.exchange) for exchange in at_server):
            return None
        origin = self._origin_among(sent, at_server)
        return origin if origin and self._is_same_kind(sent, origin.place) else None

    def _origin_among(self, sent: Mention, recent: list[Exchange]) -> IdOrigin | None:
        """Return where one of these exchanges gave the value for a new object.

        The answers to writes are searched, up to the value's first mention in the same context: later ones came too
        late to have given it. If that mention is itself in a response, such as a list, it is the fallback.
        """
        first = self._first_in_same_context(sent, recent)
        if first is None:
            return self._in_answer_to_write(sent, recent)

        first_exchange = first.mention.exchange
        before_first = list(takewhile(lambda exchange: exchange.index != first_exchange.index, recent))
        if first.side == "request":
            return self._in_answer_to_write(sent, before_first)
        through_first = [*before_first, first_exchange]
        return self._in_answer_to_write(sent, through_first) or self._in_later_list(sent, first.mention)

    def _in_answer_to_write(self, sent: Mention, candidates: list[Exchange]) -> IdOrigin | None:
        """Return the last place in which the answer to a write names a new object by the sent value."""
        for position in reversed(range(len(candidates))):
            answer = candidates[position]
            write = self._history.redirects.first_hop(answer)  # the answer may be the page to which a write redirected
            if self._sessions.is_successful_write(write):
                offer = self._new_id_in(answer, write, sent, earlier=candidates[:position])
                if offer:
                    return IdOrigin(self._in_location(sent.field.value, write) or offer, write)
        return None

    def _new_id_in(self, answer: Exchange, write: Exchange, sent: Mention, earlier: list[Exchange]) -> Mention | None:
        """Return where the answer gives the sent value as the id of the write's new object."""
        for offer in mentions_of(self._history, sent.field.value, answer, "response"):
            if self._is_new_objects_id(offer, write) and self._refers_to(sent, offer, earlier):
                return offer
        return None

    def _in_location(self, value: str, write: Exchange) -> Mention | None:
        """Return the id's place in the write's Location, which is surer than one in the page that it leads to."""
        for offer in mentions_of(self._history, value, write, "response"):
            if offer.field.where.startswith("header:location|") and offer.may_be_id:
                return offer if self._is_new_objects_id(offer, write) else None
        return None

    def _in_later_list(self, sent: Mention, first: Mention) -> IdOrigin | None:
        """Return the value's first mention, if that is in a page or a list that shows what a write has created."""
        names_object = sent.may_be_id or sent.is_in_url or sent.names_an_object
        if not names_object:
            return None
        if not self._is_particular(first, self._history.redirects.first_hop(first.exchange)):
            return None
        creator = self._objects.creator_of(first.field.value, first.exchange)
        if creator is None:
            return None
        return IdOrigin(first, creator)

    def origin_of_row_id(self, number: str, page: Exchange, request: Exchange) -> IdOrigin | None:
        """Return where a response gave the number as a new object's id, if the page has it as an id too.

        The number is part of the name of a field, as 7 is of `select_7`.
        """
        for offer in mentions_of(self._history, number, page, "response"):
            origin = self.origin_in_write(Mention(offer.node, request)) if offer.may_be_id else None
            if origin:
                return origin
        return None

    def origin_in_read(self, sent: Mention) -> IdOrigin | None:
        """Return the place of an id that an API call or a page's hidden field gave, as for a draft."""
        if sent.field.value in _NO_OBJECT:
            return None
        for exchange in self._history.recent(sent.exchange):
            in_request = mentions_of(self._history, sent.field.value, exchange, "request")
            if any(mention.context == sent.context for mention in in_request):
                return None  # the client knew the id before any response gave it
            if self._sessions.answers_ordinary_write(exchange) and not has_succeeded(exchange):
                continue
            offer = self._offer_in(exchange, sent, in_request)
            if offer:
                return IdOrigin(offer, None)
        return None

    def _offer_in(self, exchange: Exchange, sent: Mention, in_request: list[Mention]) -> Mention | None:
        """Return where the response gives the sent id as data.

        `in_request` are the id's mentions in the same exchange's request, which the response may only be repeating.
        """
        for offer in mentions_of(self._history, sent.field.value, exchange, "response"):
            is_echo = any(mention.is_in_url or mention.context == offer.context for mention in in_request)
            if not is_echo and _is_data(offer) and self._names_agree(sent, offer):
                return offer
        return None

    def _names_agree(self, sent: Mention, offer: Mention) -> bool:
        """Return whether both places name the value as the identifier of the same kind of thing."""
        if offer.field.steps[0].kind == "html":
            return sent.may_be_id and offer.is_named_as_id and share_a_subject(self._history, sent, offer)
        return names_agree(sent.field, sent.exchange, offer.field, offer.exchange)

    def _first_in_same_context(self, sent: Mention, exchanges: list[Exchange]) -> _SidedMention | None:
        """Return the first field of these exchanges that has the sent value in the same context, with its side."""
        for exchange in exchanges:
            for side in SIDES:
                for mention in mentions_of(self._history, sent.field.value, exchange, side):
                    if mention.context == sent.context:
                        return _SidedMention(side, mention)
        return None

    def _is_new_objects_id(self, offer: Mention, write: Exchange) -> bool:
        """Return whether this field of the answer to a write is the id or the name of the object that it created."""
        if self._is_echo(offer, write) or not _is_data(offer):
            return False
        if offer.is_in_url:
            return self._is_particular(offer, write)
        is_whole_answer = offer.field.kind in ("json", "line") and not offer.field.name
        return offer.names_an_object or is_whole_answer

    def _is_echo(self, offer: Mention, write: Exchange) -> bool:
        """Return whether the answer only repeats what the write sent.

        A number may be equal by chance, so it counts only if it was sent in the URL, in the same context, or as `id`.
        """
        in_write = mentions_of(self._history, offer.field.value, write, "request")
        if not offer.field.value.isdecimal():
            return bool(in_write)
        return any(each.is_in_url or each.context == offer.context or each.field.name == "id" for each in in_write)

    def _is_particular(self, offer: Mention, write: Exchange) -> bool:
        """Return whether the value may name one object. In a URL, a word such as `edit` is only a part of the route."""
        if not offer.is_in_url:
            return True
        value = offer.field.value
        has_digit = any(character.isdecimal() for character in value)
        looks_random = len(value) >= _MIN_RANDOM_NAME_LENGTH and not reads_as_words(value)
        if has_digit or looks_random:
            return True
        if write.status == 201 and _is_last_segment(offer):
            return True
        # It may be the slug of a text that the write sent, as `my-title` is of "My title".
        return any(
            _letters_and_digits(value) == _letters_and_digits(text) for text in self._history.body_values(write.index)
        )

    def _refers_to(self, sent: Mention, offer: Mention, earlier: list[Exchange]) -> bool:
        """Return whether the sent value means the object that `offer` names. `earlier` came before the offer."""
        return self._is_same_kind(sent, offer) or self._has_no_other_meaning(sent, earlier)

    def _is_same_kind(self, sent: Mention, offer: Mention) -> bool:
        """Return whether both places name the same kind of object."""
        if sent.context == offer.context:
            return True
        return bool(subjects_of(self._history, sent) & self._subjects_in_answer(offer))

    def _subjects_in_answer(self, offer: Mention) -> set[str]:
        """Return the offer's subjects. A field near the top of an API's answer also has those of the request's URL."""
        subjects = subjects_of(self._history, offer)
        is_api_data = not offer.is_in_url and offer.field.steps[0].kind != "html"
        if is_api_data and offer.is_near_top:  # `number` in the answer from /issues is an issue's
            subjects |= Mention(_unnamed(offer.node), offer.exchange).subjects(request_nodes=[])
        return subjects

    def _has_no_other_meaning(self, sent: Mention, earlier: list[Exchange]) -> bool:
        """Return whether the value can refer to an object, and the earlier exchanges knew no other object by it.

        A text must not appear in them at all. A number may, as a count for example, but not as a possible id.
        """
        value = sent.field.value
        earlier_mentions = []
        for exchange in earlier:
            for side in SIDES:
                earlier_mentions += mentions_of(self._history, value, exchange, side)
        if not value.isdecimal():
            return not earlier_mentions
        is_reference = sent.may_be_id or sent.field.name in _REFERRING_NAMES or len(value) >= MIN_DIGITS_WITHOUT_A_NAME
        return is_reference and not any(mention.may_be_id for mention in earlier_mentions)


def _is_last_segment(mention: Mention) -> bool:
    position = mention.field.steps[-1].key  # a segment's position counts from 1: it is 2 for the `7` of `/issues/7`
    return position == mention.url.path.count("/")


def _unnamed(node: Node) -> Node:
    """Return the node without its name, so that its subject is that of its request."""
    field = node.field
    return node._replace(field=Field(field.steps, "", field.value))


def _is_data(offer: Mention) -> bool:
    """Return whether the response gives it as data: outside HTML, or as an attribute of an `<input>` or a `<meta>`.

    A link, or text, is only one of many things that a page shows.
    """
    steps = offer.field.steps
    if not steps:
        return False
    if steps[0].kind == "html":
        is_whole_attribute = len(steps) == 2  # the element, and then its attribute
        return is_whole_attribute and str(steps[0].key).startswith(("input[", "meta["))
    return all(step.kind != "html" for step in steps)


def _letters_and_digits(text: str) -> str:
    """Return the text's letters and digits, in lower case."""
    return "".join(filter(str.isalnum, text.casefold()))
