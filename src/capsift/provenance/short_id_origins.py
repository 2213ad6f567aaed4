"""Finds the response that gave an id or a name which is too short or too plain to prove that by itself.

`7` is in many responses by chance. So the evidence is where it first appears in its context, such as `/issues/7`.
Throughout, `sent` is the value's field in the request, and an `offer` is a field of an earlier response with that
value. A *write* is a request that may change something, such as a POST.
"""

import re
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from capsift.content.walk import Node
from capsift.model import SIDES, Exchange, Side
from capsift.redaction.value_shapes import reads_as_words

from .coincidence import names_agree
from .exchange_history import History, has_succeeded, is_same_url
from .id_mentions import Mention
from .login_sessions import Sessions
from .request_inputs import is_in_body
from .value_sources import VAGUE_NAMES, ValueSource

_NO_OBJECT = ("", "0", "-1", "true", "false", "null")
_REFERRING_NAMES = ("parent", "target", "object", "item", "params", "args", "")
_MIN_DIGITS_WITHOUT_A_NAME = 3
_MIN_LABEL_LENGTH = 3
_MIN_RANDOM_NAME_LENGTH = 5
_MAX_RELATED_WRITES = 8
# Such as the time that `?_=1767225600000` adds to get past a cache.
_LONG_NUMBER = re.compile(r"\d{10,}")
_LABEL_REACH = 2000
"""How many characters may lie between an id and the name that the user gave its object."""


class IdOrigin(NamedTuple):
    """The place in a response from which a request took a value."""

    place: Mention
    created_by: Exchange | None
    """The write that created the object, if the capture has it."""


class IdentifierFinder:
    def __init__(self, history: History, sessions: Sessions) -> None:
        self._history = history
        self._sessions = sessions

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
        was_given_to_sender = any(self._mentions(sent.field.value, own, "response") for own in own_recent)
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
        side_and_first = self._first_in_same_context(sent, recent)
        if side_and_first is None:
            return self._in_answer_to_write(sent, recent)

        side, first = side_and_first
        before_first = list(takewhile(lambda exchange: exchange.index != first.exchange.index, recent))
        if side == "request":
            return self._in_answer_to_write(sent, before_first)
        return self._in_answer_to_write(sent, [*before_first, first.exchange]) or self._in_later_list(sent, first)

    def _in_answer_to_write(self, sent: Mention, candidates: list[Exchange]) -> IdOrigin | None:
        """Return the last place in which the answer to a write names a new object by the sent value."""
        value = sent.field.value
        for position in reversed(range(len(candidates))):
            answer = candidates[position]
            write = self._history.first_hop(answer)
            if not self._sessions.is_successful_write(write):
                continue
            for offer in self._mentions(value, answer, "response"):
                if self._is_new_objects_id(offer, write) and self._refers_to(sent, offer, candidates[:position]):
                    return IdOrigin(self._in_location(value, write) or offer, write)
        return None

    def _in_location(self, value: str, write: Exchange) -> Mention | None:
        """Return the id's place in the write's Location, which is surer than one in the page that it leads to."""
        for offer in self._mentions(value, write, "response"):
            if offer.field.where.startswith("header:location|") and offer.may_be_id:
                return offer if self._is_new_objects_id(offer, write) else None
        return None

    def _in_later_list(self, sent: Mention, first: Mention) -> IdOrigin | None:
        """Return the value's first mention, if that is in a page or a list that shows what a write has created."""
        names_object = sent.may_be_id or sent.is_in_url or sent.names_an_object
        if not names_object:
            return None
        if not self._is_particular(first, self._history.first_hop(first.exchange)):
            return None
        creator = self.creator_of(first.field.value, first.exchange)
        if creator is None:
            return None
        return IdOrigin(first, creator)

    def origin_of_row_id(self, number: str, page: Exchange, request: Exchange) -> IdOrigin | None:
        """Return the place of a new object's id that a page also has in the name of a field, as in `select_7`."""
        for offer in self._mentions(number, page, "response"):
            origin = self.origin_in_write(Mention(offer.node, request)) if offer.may_be_id else None
            if origin:
                return origin
        return None

    def origin_in_read(self, sent: Mention) -> IdOrigin | None:
        """Return the place of an id that an API call or a page's hidden field gave, as for a draft."""
        if sent.field.value in _NO_OBJECT:
            return None
        for exchange in self._history.recent(sent.exchange):
            requested = self._mentions(sent.field.value, exchange, "request")
            if any(mention.context == sent.context for mention in requested):
                return None  # the client knew the id before any response gave it
            if self._sessions.answers_ordinary_write(exchange) and not has_succeeded(exchange):
                continue
            offer = self._offer_in(exchange, sent, requested)
            if offer:
                return IdOrigin(offer, None)
        return None

    def _offer_in(self, exchange: Exchange, sent: Mention, requested: list[Mention]) -> Mention | None:
        """Return where the response gives the sent id as data. `requested` are its mentions in the request itself."""
        for offer in self._mentions(sent.field.value, exchange, "response"):
            is_echo = any(mention.is_in_url or mention.context == offer.context for mention in requested)
            if not is_echo and _is_data(offer) and self._names_agree(sent, offer):
                return offer
        return None

    def _names_agree(self, sent: Mention, offer: Mention) -> bool:
        """Return whether both places name the value as the identifier of the same kind of thing."""
        if offer.field.steps[0].kind == "html":
            has_same_subject = bool(self._subjects(sent) & self._subjects(offer))
            return sent.may_be_id and offer.is_named_as_id and has_same_subject
        return names_agree(sent.field, sent.exchange, offer.field, offer.exchange)

    def creator_of(self, value: str, first_shown_in: Exchange) -> Exchange | None:
        """Return the write that created the object whose id this response is the first to show.

        That is the write which the response answers, or else the latest write whose new text it shows beside the id,
        or else the last write, if the same list was fetched before that and so lacked the id.
        """
        first_hop = self._history.first_hop(first_shown_in)
        if self._sessions.is_successful_write(first_hop):
            return first_hop
        earlier = self._history.recent(first_hop)
        writes = [exchange for exchange in earlier if self._sessions.is_successful_write(exchange)]
        for write in reversed(writes):
            if self._shows_label_beside(value, first_shown_in, write):
                return write
        visits = [visit for visit in earlier if visit.method == "GET" and _is_same_list(visit, first_shown_in)]
        if visits and writes and self._history.sent_at(visits[-1]) < self._history.sent_at(writes[-1]):
            return writes[-1]
        return None

    def _shows_label_beside(self, value: str, page: Exchange, write: Exchange) -> bool:
        """Return whether the page shows the value near a new text from the write, such as the title that was typed."""
        for label in self.new_texts_in(write):
            text = self._history.text_to_search(page.index, label)
            for match in re.finditer(re.escape(label), text):
                surroundings = text[max(match.start() - _LABEL_REACH, 0) : match.end() + _LABEL_REACH]
                if value in surroundings:
                    return True
        return False

    def new_texts_in(self, write: Exchange) -> list[str]:
        """Return the texts in a write's body that no earlier response has."""
        recent = self._history.recent(write)
        new_texts = []
        for value in self._body_values(write):
            is_text = len(value) >= _MIN_LABEL_LENGTH and not value.isdecimal()
            responses = (self._history.text_to_search(earlier.index, value) for earlier in recent)
            if is_text and not any(value in response for response in responses):
                new_texts.append(value)
        return new_texts

    def of_created_object(self, source: ValueSource, sent: Mention, creator: Exchange) -> ValueSource:
        """Return the source, changed to need the write that created the named object and the later writes to it.

        A vague name is replaced by one from the path: `issue_id` for `/issues/7`.
        """
        name = source.name
        if name.lower() in VAGUE_NAMES and sent.field.kind == "path":
            collection = sent.context.rstrip("/")
            name = f"{collection.removesuffix('s')}_id"
        needs = (*source.needs, *self._writes_about(sent, since=creator))
        return replace(source, name=name, needs=needs, created_by=creator.index)

    def _writes_about(self, sent: Mention, since: Exchange) -> list[int]:
        """Return the writes, from `since` on, that act on the object which the sent value names."""
        later_writes = []
        for exchange in self._history.recent(sent.exchange):
            is_later = self._history.sent_at(exchange) > self._history.sent_at(since)
            if is_later and self._sessions.is_successful_write(exchange):
                mentions = self._mentions(sent.field.value, exchange, "request")
                if any(self._names_same_object(sent, mention) for mention in mentions):
                    later_writes.append(exchange.index)
        return [since.index, *later_writes[-_MAX_RELATED_WRITES:]]

    def _names_same_object(self, sent: Mention, other: Mention) -> bool:
        """Return whether another request's field with the same value names the same object.

        It must be an outermost field, in the URL or named like an id or a name. A small number, which may be equal
        by chance, must also share its context or a subject with `sent`.
        """
        is_outermost = len(other.field.steps) == 1 and _is_near_top(other)
        is_reference = other.is_in_url or other.names_an_object
        if not is_outermost or not is_reference:
            return False
        is_small_number = sent.field.value.isdecimal() and len(sent.field.value) < _MIN_DIGITS_WITHOUT_A_NAME
        if is_small_number:
            return other.context == sent.context or bool(self._subjects(sent) & self._subjects(other))
        return True

    def _mentions(self, value: str, exchange: Exchange, side: Side) -> list[Mention]:
        """Return the fields of one side that have this value, except in cookies and incidental headers."""
        whole = self._history.whole(exchange.index)
        nodes = self._history.holding(value, exchange.index, side)
        return [Mention(node, whole) for node in nodes if not _is_incidental(node)]

    def _first_in_same_context(self, sent: Mention, exchanges: list[Exchange]) -> tuple[Side, Mention] | None:
        """Return the first field of these exchanges that has the sent value in the same context, with its side."""
        for exchange in exchanges:
            for side in SIDES:
                for mention in self._mentions(sent.field.value, exchange, side):
                    if mention.context == sent.context:
                        return side, mention
        return None

    def _subjects(self, mention: Mention) -> set[str]:
        """Return the words for what the field names, such as `note` for `/notes/7`."""
        return mention.subjects(self._history.nodes(mention.exchange.index, "request"))

    def _body_values(self, write: Exchange) -> list[str]:
        nodes = self._history.nodes(write.index, "request")
        return [node.field.value for node in nodes if node.is_leaf and is_in_body(node.field)]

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
        in_write = self._mentions(offer.field.value, write, "request")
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
        return any(_letters_and_digits(value) == _letters_and_digits(text) for text in self._body_values(write))

    def _refers_to(self, sent: Mention, offer: Mention, earlier: list[Exchange]) -> bool:
        """Return whether the sent value means the object that `offer` names. `earlier` came before the offer."""
        return self._is_same_kind(sent, offer) or self._has_no_other_meaning(sent, earlier)

    def _is_same_kind(self, sent: Mention, offer: Mention) -> bool:
        """Return whether both places name the same kind of object."""
        return sent.context == offer.context or bool(self._subjects(sent) & self._subjects_in_answer(offer))

    def _subjects_in_answer(self, offer: Mention) -> set[str]:
        """Return the offer's subjects. A field near the top of an API's answer also has those of the request's URL."""
        subjects = self._subjects(offer)
        is_api_data = not offer.is_in_url and offer.field.steps[0].kind != "html"
        if is_api_data and _is_near_top(offer):  # `number` in the answer from /issues is an issue's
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
                earlier_mentions += self._mentions(value, exchange, side)
        if not value.isdecimal():
            return not earlier_mentions
        is_reference = sent.may_be_id or sent.field.name in _REFERRING_NAMES or len(value) >= _MIN_DIGITS_WITHOUT_A_NAME
        return is_reference and not any(mention.may_be_id for mention in earlier_mentions)


def _is_near_top(mention: Mention) -> bool:
    """Return whether it lies at most one object deep, as `json:id` and `json:data.id` do."""
    return mention.field.where.count(".") <= 1


def _is_last_segment(mention: Mention) -> bool:
    position = mention.field.steps[-1].key
    return position == mention.url.path.count("/")


def _unnamed(node: Node) -> Node:
    """Return the node without its name, so that its subject is that of its request."""
    field = node.field
    return node._replace(field=type(field)(field.steps, "", field.value))


def _is_incidental(node: Node) -> bool:
    """Return whether it is in a cookie, or in a header that only repeats or measures something."""
    if not node.field.steps:
        return False
    kind, name = node.field.steps[0]
    if kind == "header":
        return name in ("referer", "content-length", "age")
    return kind in ("cookie", "set-cookie")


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


def _is_same_list(one: Exchange, other: Exchange) -> bool:
    """Return whether the URLs are the same but for long numbers, which may be the time."""
    first, second = (_LONG_NUMBER.sub("", exchange.url) for exchange in (one, other))
    return is_same_url(first, second)


def _letters_and_digits(text: str) -> str:
    """Return the text's letters and digits, in lower case."""
    return "".join(filter(str.isalnum, text.casefold()))
