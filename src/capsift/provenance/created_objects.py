"""Ties an object on the server, such as an issue, to the write that created it and to the writes that changed it.

A *write* is a request that may change something, such as a POST. A *label* is a text by which a page shows an object,
such as the title that the user typed.
"""

import re
from dataclasses import replace

from capsift.model import Exchange

from .exchange_history import History
from .id_mentions import MIN_DIGITS_WITHOUT_A_NAME, Mention, mentions_of, share_a_subject
from .login_sessions import Sessions
from .url_comparison import is_same_url
from .value_sources import VAGUE_NAMES, ValueSource

_MIN_LABEL_LENGTH = 3
_MAX_RELATED_WRITES = 8
# Such as the time that `?_=1767225600000` adds to get past a cache.
_LONG_NUMBER = re.compile(r"\d{10,}")
_LABEL_REACH = 2000
"""How many characters may lie between an id and the name that the user gave its object."""


class CreatedObjects:
    def __init__(self, history: History, sessions: Sessions) -> None:
        self._history = history
        self._sessions = sessions

    def creator_of(self, value: str, first_shown_in: Exchange) -> Exchange | None:
        """Return the write that created the object whose id is `value`, or None.

        `first_shown_in` is the exchange whose response is the first to show the id. The creator is the first of these:

        1. The write that this response answers, directly or after redirects.
        2. The latest write that sent a new text which this response shows beside the id.
        3. The last write, if the same list was last fetched before that write, when the list still lacked the id.
        """
        first_hop = self._history.redirects.first_hop(first_shown_in)
        if self._sessions.is_successful_write(first_hop):
            return first_hop
        earlier = self._history.recent(first_hop)
        writes = [exchange for exchange in earlier if self._sessions.is_successful_write(exchange)]
        for write in reversed(writes):
            if self._shows_label_beside(value, first_shown_in, write):
                return write
        if writes and self._was_fetched_only_before(writes[-1], first_shown_in, earlier):
            return writes[-1]
        return None

    def _was_fetched_only_before(self, write: Exchange, listing: Exchange, earlier: list[Exchange]) -> bool:
        """Return whether the `earlier` exchanges fetched the same list before the write, and not since."""
        visits = [visit for visit in earlier if visit.method == "GET" and _is_same_list(visit, listing)]
        return bool(visits) and self._history.sent_at(visits[-1]) < self._history.sent_at(write)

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
        for value in self._history.body_values(write.index):
            is_text = len(value) >= _MIN_LABEL_LENGTH and not value.isdecimal()
            responses = (self._history.text_to_search(earlier.index, value) for earlier in recent)
            if is_text and not any(value in response for response in responses):
                new_texts.append(value)
        return new_texts

    def of_created_object(self, source: ValueSource, sent: Mention, creator: Exchange) -> ValueSource:
        """Return a copy of the source that also needs `creator` and the later writes to the object that it created.

        `sent` is the field in which a request sends the object's id, and `source` says where that id came from.
        If the source has a vague name, it gets one from the path: `issue_id` for `/issues/7`.
        """
        name = source.name
        if name.lower() in VAGUE_NAMES and sent.field.kind == "path":
            collection = sent.context.rstrip("/")  # the context of the 7 in `/issues/7` is `issues/`
            name = f"{collection.removesuffix('s')}_id"
        needs = (*source.needs, *self._writes_about(sent, creator))
        return replace(source, name=name, needs=needs, created_by=creator.index)

    def _writes_about(self, sent: Mention, creator: Exchange) -> list[int]:
        """Return the indexes of the creator and of the last few later writes to the object that `sent` names."""
        later_writes = []
        for exchange in self._history.recent(sent.exchange):
            is_later = self._history.sent_at(exchange) > self._history.sent_at(creator)
            if is_later and self._sessions.is_successful_write(exchange):
                mentions = mentions_of(self._history, sent.field.value, exchange, "request")
                if any(self._names_same_object(sent, mention) for mention in mentions):
                    later_writes.append(exchange.index)
        return [creator.index, *later_writes[-_MAX_RELATED_WRITES:]]

    def _names_same_object(self, sent: Mention, other: Mention) -> bool:
        """Return whether another request's field with the same value names the same object.

        `other` must be an outermost field, and either be in the URL or be named like an id or a name. A small number
        may be equal by chance. So it must also have the same context as `sent`, such as `issues/` for `/issues/7`,
        or share a subject with it.
        """
        # Outermost means inside no other field's value and at most one object deep, as `json:data.id` is.
        is_outermost = len(other.field.steps) == 1 and other.is_near_top
        is_reference = other.is_in_url or other.names_an_object
        if not is_outermost or not is_reference:
            return False
        is_small_number = sent.field.value.isdecimal() and len(sent.field.value) < MIN_DIGITS_WITHOUT_A_NAME
        if is_small_number:
            return other.context == sent.context or share_a_subject(self._history, sent, other)
        return True


def _is_same_list(one: Exchange, other: Exchange) -> bool:
    """Return whether the URLs are the same but for long numbers, which may be the time."""
    first, second = (_LONG_NUMBER.sub("", exchange.url) for exchange in (one, other))
    return is_same_url(first, second)
