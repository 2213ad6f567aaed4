"""What a short value, such as `7`, stands for in its place: the thing that it names, and whether it may be an id."""

import re
from typing import NamedTuple

from capsift.content.field import Field
from capsift.content.form_syntax import form_pairs
from capsift.content.walk import Node
from capsift.model import Exchange, Side, Url
from capsift.redaction.secret_names import suspicion_of, words_of

from .coincidence import is_distinctive
from .parsed_messages import ParsedMessages
from .word_stems import stems

MIN_DIGITS_WITHOUT_A_NAME = 3
"""A shorter number is too often equal by chance to count as an id, unless its name or its context says so."""

_ID_WORDS = frozenset("id ids uid uuid guid oid pk".split())
# `userid` and `itemids`, but not `valid`, `grid`, `paid` or `android`.
_ID_ENDING = re.compile(r"(?<!val)(?<!gr)(?<!pa)(?<!andro)ids?$")
_NAME_WORDS = frozenset("name path slug key number no nr handle ref filename index result".split())
_GENERIC_NAMES = _ID_WORDS | {"", "params", "args", "result", "value", "data-id"}
_NO_OBJECT = ("", "0", "-1")  # what is sent in an id's place to mean "none"
# `7`, `7-my-title`, `7.json` or `task_7`.
_NUMBERED = re.compile(r"\d+|\d+[-.][^\d.].*|[A-Za-z]+[-_]\d+")
_RESERVED_SEGMENT = re.compile(r"[._][a-z_-]+")  # such as `_search` or `.well-known`
_ROUTE_WORD = re.compile(r"[A-Za-z/_.-]{1,40}")  # such as `issues` or `index.php`
_OPERATION_NAMES = ("method", "action", "operationName")


class Mention(NamedTuple):
    """A field of a request or a response, with its exchange, from which its meaning can be told."""

    node: Node
    exchange: Exchange

    @property
    def field(self) -> Field:
        return self.node.field

    @property
    def url(self) -> Url:
        """The URL that the field is a part of, or else that of its exchange."""
        # `around` lists the enclosing fields, outermost first. Here the last is a URL, such as a Location header.
        if self.field.kind in ("path", "query") and self.node.around:
            return Url.parse(self.node.around[-1].value)
        return self.exchange.target

    @property
    def is_in_url(self) -> bool:
        """Whether it is a segment of a path or a value in a query, or a part of one."""
        # The steps lead from the message down to the field. A `part` or `quoted` step only picks a piece of a value,
        # so the last step of any other kind says where that value is.
        kinds = [step.kind for step in self.field.steps if step.kind not in ("part", "quoted")]
        return bool(kinds) and kinds[-1] in ("path", "query")

    @property
    def is_near_top(self) -> bool:
        """Whether it lies at most one object deep, as `json:id` and `json:data.id` do."""
        return self.field.where.count(".") <= 1

    @property
    def context(self) -> str:
        """A key for what the value names: `issues/` for `/issues/7`, or `issue_id`.

        Two equal values with the same context name the same thing.
        """
        if self.field.kind == "path":
            return f"{self._previous_segment()}/"
        name = self.field.name.lower()
        if name not in _GENERIC_NAMES:
            return name
        # A name such as `id` needs the route: `index.php notes id` for `/index.php?page=notes&id=7`.
        query_words = [value for _, value in form_pairs(self.url.query) if _ROUTE_WORD.fullmatch(value)]
        return " ".join([self._last_word_of_path(), *sorted(query_words), name])

    def _previous_segment(self) -> str:
        """Return the segment before this one: `issues` for the `7` of `/issues/7`. The field must be of a path."""
        position = int(str(self.field.steps[-1].key))
        segments = self.url.path.split("/")
        return segments[position - 1] if position else ""

    def _last_word_of_path(self) -> str:
        words = [segment for segment in self.url.path.split("/") if _ROUTE_WORD.fullmatch(segment)]
        return words[-1] if words else ""

    def subjects(self, request_nodes: list[Node]) -> set[str]:
        """Return the words for the thing that the value names.

        That is `note` for `/notes/7`, for `note_id=7`, and for an `id` in the response to `/notes`.
        `request_nodes` are the fields of the exchange's request, which may name an operation such as `createNote`.
        """
        if self.field.kind == "path":
            return stems(self._previous_segment())
        is_attribute = self.field.steps[-1].kind == "attribute"
        words_of_place = stems(self.field.name if is_attribute else self.field.where)
        if self.field.name.lower() not in _GENERIC_NAMES:
            return words_of_place
        operations = [node.field.value for node in request_nodes if node.field.name in _OPERATION_NAMES]
        return words_of_place | stems(" ".join([self.url.target, *operations]))

    @property
    def is_named_as_id(self) -> bool:
        words = words_of(self.field.name)
        if not words or self._is_json_rpc_id():
            return False
        return words[-1] in _ID_WORDS or bool(_ID_ENDING.search(words[-1]))

    @property
    def names_an_object(self) -> bool:
        """Whether the field's name, such as `user_id` or `slug`, says that its value is an object's id or name."""
        words = words_of(self.field.name)
        return self.is_named_as_id or (bool(words) and words[-1] in _NAME_WORDS)

    def _is_json_rpc_id(self) -> bool:
        """Return whether it is the `id` by which JSON-RPC numbers a call. That names no object."""
        if self.field.where != "json:id":
            return False
        body = self.exchange.request.body.data
        return b'"method"' in body and (b'"params"' in body or b'"jsonrpc"' in body)

    @property
    def may_be_id(self) -> bool:
        """Whether it may be an object's id, which would be different on another server or in another run.

        It must be a segment of a path or be named as an id, and its value must be numbered or distinctive.
        Credentials, API versions and reserved segments do not count.
        """
        value = self.field.value
        if value in _NO_OBJECT or not self._is_in_place_of_id():
            return False
        return bool(_NUMBERED.fullmatch(value)) or is_distinctive(value)

    def _is_in_place_of_id(self) -> bool:
        name = self.field.name
        is_credential = bool(suspicion_of(name)) or name.lower() in ("client_id", "clientid")
        if is_credential:
            return False
        if self.field.kind == "path":
            return not self._is_fixed_segment()
        return self.is_named_as_id

    def _is_fixed_segment(self) -> bool:
        """Return whether this segment of a path is an API's version, as in `/api/2`, or is reserved."""
        is_api_version = self._previous_segment() in ("api", "rest", "v") and len(self.field.value) <= len("1.0")
        return is_api_version or bool(_RESERVED_SEGMENT.fullmatch(self.field.value))


def mentions_of(messages: ParsedMessages, value: str, exchange: Exchange, side: Side) -> list[Mention]:
    """Return the fields of one side that have this value, except in cookies and incidental headers."""
    with_bodies = messages.whole(exchange.index)
    nodes = messages.holding(value, exchange.index, side)
    return [Mention(node, with_bodies) for node in nodes if not _is_incidental(node)]


def subjects_of(messages: ParsedMessages, mention: Mention) -> set[str]:
    """Return the words for what the field names, such as `note` for `/notes/7`."""
    return mention.subjects(messages.nodes(mention.exchange.index, "request"))


def share_a_subject(messages: ParsedMessages, one: Mention, other: Mention) -> bool:
    return bool(subjects_of(messages, one) & subjects_of(messages, other))


def _is_incidental(node: Node) -> bool:
    """Return whether it is in a cookie, or in a header that only repeats or measures something."""
    if not node.field.steps:
        return False
    kind, name = node.field.steps[0]
    if kind == "header":
        return name in ("referer", "content-length", "age")
    return kind in ("cookie", "set-cookie")
