"""The texts and fields of a capture's messages, read from the store and parsed on demand."""

import html
import re

from capsift.codecs.encodings.json_escapes import JsonEscapes
from capsift.content.decoder_input import Content
from capsift.content.decoders import read_if_not_literal
from capsift.content.searchable_text import concealed_text
from capsift.content.walk import Node, descend, header_fields, walk
from capsift.model import Exchange, Message, Side
from capsift.store.reader import ExchangeStore

from .field_places import is_in_body
from .sliced_bodies import SlicedBodies, SlicedBody, longest_word, nodes_by_value

_MAY_BE_ESCAPED = re.compile(r"""[^ -~]|["'&<>/\\]""")  # in HTML or in JSON


class ParsedMessages:
    """Gives the content of an exchange by its index. Each message is parsed at most once."""

    def __init__(self, store: ExchangeStore) -> None:
        self.store = store
        self.bodies = SlicedBodies()
        self._whole: dict[int, Exchange] = {}
        self._concealed: dict[int, bytes] = {}
        self._response_texts: dict[int, str] = {}
        self._unescaped_texts: dict[int, str] = {}
        self._sliced_responses: dict[int, SlicedBody | None] = {}
        self._has_word: dict[tuple[str, int], bool] = {}
        self._nodes: dict[tuple[int, Side], list[Node]] = {}
        self._nodes_by_value: dict[tuple[int, Side], dict[str, list[Node]]] = {}

    def whole(self, index: int) -> Exchange:
        """Return the exchange with its bodies and messages. Raises NotFound if there is no such exchange."""
        if index not in self._whole:
            self._whole[index] = self.store.get(index)
        return self._whole[index]

    def response_text(self, index: int) -> str:
        """Return the response's body as text, or an empty string if it is binary."""
        if index not in self._response_texts:
            content = Content.of(self.whole(index).response)
            self._response_texts[index] = content.text if content.is_text else ""
        return self._response_texts[index]

    def text_to_search(self, index: int, wanted: str) -> str:
        """Return the response's text in which to seek `wanted`, a decoded value.

        If JSON or HTML escapes could hide the value, as `a&amp;b` hides `a&b`, the text is returned unescaped.
        """
        text = self.response_text(index)
        escapes_may_hide_it = _MAY_BE_ESCAPED.search(wanted) and wanted not in text and longest_word(wanted) in text
        if not escapes_may_hide_it:
            return text
        if index not in self._unescaped_texts:
            data = JsonEscapes.pattern.sub(lambda escape: JsonEscapes().unescape(escape[0]), text.encode())
            self._unescaped_texts[index] = html.unescape(data.decode(errors="replace"))
        return self._unescaped_texts[index]

    def sliced_response(self, index: int) -> SlicedBody | None:
        """Return the response's body in slices, or None unless it is large JSON."""
        if index not in self._sliced_responses:
            self._sliced_responses[index] = self.bodies.sliced(Content.of(self.whole(index).response))
        return self._sliced_responses[index]

    def nodes(self, index: int, side: Side) -> list[Node]:
        """Return every field of one side, at any depth. WebSocket messages are left out."""
        if (index, side) not in self._nodes:
            nodes = walk(self.whole(index), side)
            self._nodes[index, side] = [node for node in nodes if not _is_in_websocket_message(node)]
        return self._nodes[index, side]

    def body_values(self, index: int) -> list[str]:
        """Return the values of the innermost fields of the request's body."""
        return [node.field.value for node in self.nodes(index, "request") if node.is_leaf and is_in_body(node.field)]

    def holding(self, value: str, index: int, side: Side) -> list[Node]:
        """Return the fields of one side whose whole value is this one."""
        if (index, side) not in self._nodes_by_value:
            if not self._may_hold(value, index, side):
                return []
            sliced = self.sliced_response(index) if side == "response" and value else None
            if sliced:  # too large to parse whole
                return _holding_in_sliced_response(value, self.whole(index).response, sliced)
            self._nodes_by_value[index, side] = nodes_by_value(self.nodes(index, side))
        return self._nodes_by_value[index, side].get(value, [])

    def _may_hold(self, value: str, index: int, side: Side) -> bool:
        """Return False for a response that cannot hold the value, without parsing it.

        The test is a search for the value's longest run of letters and digits, which escapes leave as it is.
        """
        if side == "request":
            return True
        word = longest_word(value)
        if (word, index) not in self._has_word:
            self._has_word[word, index] = self._response_has(word, index)
        return self._has_word[word, index]

    def _response_has(self, word: str, index: int) -> bool:
        response = self.whole(index).response
        if word.encode() in response.body.data or any(word in text for _, text in response.headers):
            return True
        return word.encode() in self._concealed_text(index)

    def _concealed_text(self, index: int) -> bytes:
        """Return what a response's body holds in a compressed, binary or divided form."""
        if index not in self._concealed:
            content = Content.of(self.whole(index).response)
            self._concealed[index] = concealed_text(content) if read_if_not_literal(content) else b""
        return self._concealed[index]


def _holding_in_sliced_response(value: str, response: Message, body: SlicedBody) -> list[Node]:
    """Return the fields whose whole value is this one, in the response's headers, sliced body and trailers."""
    in_headers = descend(header_fields(response.headers))
    in_trailers = descend(header_fields(response.trailers, "trailer"))
    return [node for node in (*in_headers, *body.holding(value), *in_trailers) if node.field.value == value]


def _is_in_websocket_message(node: Node) -> bool:
    steps = node.field.steps
    return bool(steps) and steps[0].kind == "ws"
