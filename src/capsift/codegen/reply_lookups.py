"""Finds the expression, or *lookup*, by which a script takes a value out of a reply in its own run.

Each candidate is tried on the recorded reply, and on a copy in which the value is changed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from capsift.codecs.codec import CODECS, Codec
from capsift.content.decoders import read_if_not_literal
from capsift.content.field import ENCODED, Content, Field, JsonPath, Step
from capsift.content.walk import Node
from capsift.model import Body, Exchange
from capsift.provenance.coincidence import is_distinctive
from capsift.provenance.exchange_history import History
from capsift.provenance.id_mentions import Mention
from capsift.provenance.request_inputs import is_in_body
from capsift.provenance.value_sources import ValueSource

from . import page_lookups
from .anchor_patterns import patterns_for
from .evaluation import Scope, is_scriptable, result_of
from .expressions import REPLY_TEXT, Cookie, Expression, Item, Join, Recode, ReplyPart, call, subexpressions
from .helpers import values
from .json_lookups import JsonLookups, Lookup
from .variables import Variables

_MAX_PLACES = 6
_MAX_OWN_PLACES = 2
_EXCERPT_LENGTH = 6
_LONGEST_EXCERPTED = 200
_ADDED_LENGTH = 4
_NEEDS_NO_ESCAPES = re.compile(r"[0-9a-fA-F-]+")
_CALLS_BY_KIND = {"query": "parameter", "fragment": "parameter", "form": "parameter", "path": "segment"}
_LISTS_BY_KIND = {"sse": "events", "line": "lines"}
_UNREAD_BODIES = {
    "msgpack": "a MessagePack body",
    "signalr-msgpack": "a MessagePack body",
    "cbor": "a CBOR body",
    "compressed": "a body that is compressed without a header that says so",
}


class CannotDerive(Exception):
    """A script cannot derive a value. The message says why, as the end of a caveat."""


class _Reached(NamedTuple):
    """A field on the way to the value, with the expression that gives it."""

    lookup: Lookup
    text: str
    is_html: bool = False
    depth: int = 0
    """How many steps the field has."""


class Extractor:
    """Finds the expression for one value of one response."""

    def __init__(self, history: History, variables: Variables, producer: Exchange, source: ValueSource) -> None:
        self._history = history
        self._variables = variables
        self._producer = producer
        self._value = source.value.replace("\r\n", "\n")  # a browser submits a page's line breaks as CRLF
        self._names_new_object = source.created_by is not None
        self._scope = Scope(variables.recorded, producer)
        decoded = read_if_not_literal(Content.of(producer.response))
        self._body_kind = decoded.kind if decoded else ""

    def lookup(self, place: Field) -> Lookup:
        """Return the sturdiest expression that passes the checks. Raises CannotDerive."""
        self._require_readable_by_a_script(place)
        by_position = []
        for candidate in self._candidates(place):
            if not self._is_sound(candidate.expression):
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
        reached = self._walk_towards(node)
        if reached and reached[-1].text == node.field.value:
            return reached[-1].lookup
        return None

    def _candidates(self, place: Field) -> Iterator[Lookup]:
        """Yield lookups, the sturdiest first: by structure, by an anchor in a field, by an anchor in the body."""
        walks = [(node, self._walk_towards(node)) for node in self._places(place)]
        for _, reached in walks:
            if reached and reached[-1].text == self._value:
                yield reached[-1].lookup
        for node, reached in walks:
            for outer in reversed(reached):
                yield from self._by_anchor(outer, node)
        if is_distinctive(self._value) or not walks:
            body = _Reached(Lookup(REPLY_TEXT), self._history.response_text(self._producer.index))
            yield from self._by_anchor(body, node=None)

    def _places(self, place: Field) -> list[Node]:
        """Return the response's fields at this place and, for a distinctive value, the others that hold it."""
        index = self._producer.index
        with_value = self._history.holding(self._value, index, "response")
        at_place = [node for node in with_value if node.field.steps == place.steps]
        if not at_place:
            # The value is only a part of the field's text. `place` has that text, though perhaps only its start.
            same_steps = [node for node in self._history.nodes(index, "response") if node.field.steps == place.steps]
            at_place = [node for node in same_steps if node.field.value.startswith(place.value)]
        places = at_place[:_MAX_OWN_PLACES]
        if is_distinctive(self._value):
            places += [node for node in with_value if node.field.steps != place.steps]
        return places[:_MAX_PLACES]

    def _walk_towards(self, node: Node) -> list[_Reached]:
        """Return the fields from the outside towards this one, as far as the structure alone leads."""
        fields = [*node.around, node.field]
        reached: list[_Reached] = []
        for field, inner_field in zip_longest(fields, fields[1:]):
            if reached:
                lookup = self._step_from(reached[-1], field)
            else:
                lookup = Lookup(_outermost(field))
            if lookup is None:
                break
            text = result_of(lookup.expression, self._scope)
            if text is None:
                break
            if not field.content and text != field.value:  # a body has no value to compare
                break
            is_html = inner_field is not None and _is_element_of(inner_field, field)
            reached.append(_Reached(lookup, str(text), is_html, depth=len(field.steps)))
        return reached

    def _step_from(self, outer: _Reached, field: Field) -> Lookup | None:
        """Return the lookup of a field within the outer one. It is by position if the outer one's is."""
        lookup = self._step(outer, field, field.steps[outer.depth :])
        if lookup is None:
            return None
        return Lookup(lookup.expression, lookup.is_by_position or outer.lookup.is_by_position)

    def _step(self, outer: _Reached, field: Field, steps: tuple[Step, ...]) -> Lookup | None:
        """Return the lookup for the steps from the outer field to this one, or None if scripts cannot take them."""
        live_text = outer.lookup.expression
        kind, key = steps[0]
        if kind in ("json", "jwt"):
            return self._json_step(live_text, field, steps[0])
        if kind == "html":
            return self._html_step(outer, field, steps)
        if kind in _CALLS_BY_KIND and isinstance(key, str | int):
            return Lookup(call(_CALLS_BY_KIND[kind], live_text, key))
        if kind in _LISTS_BY_KIND and isinstance(key, int) and len(steps) == 1:
            return Lookup(Item(call(_LISTS_BY_KIND[kind], live_text), key))
        if kind == ENCODED and is_scriptable(CODECS[str(key)]):
            return Lookup(Recode("decode", CODECS[str(key)], live_text))
        if kind in ("frame", "protobuf", "grpc-web") and live_text == REPLY_TEXT:
            return _protobuf_steps(steps, field.is_number)
        return None

    def _json_step(self, live_text: Expression, field: Field, step: Step) -> Lookup | None:
        """Return a lookup of the step's path in JSON or in a JWT's claims, by the plainest parser that reads it."""
        json_text = live_text
        if step.kind == "jwt":
            payload = call("search", live_text, r"\.([^.]+)")  # between the first two dots
            json_text = Recode("decode", CODECS["base64url"], payload)
        parsers = ["parse_json", "exact_json"]
        if field.is_number and not field.value.isdecimal():
            parsers.remove("parse_json")  # it may round the number, or write it otherwise
        for parser in parsers:
            document = result_of(call(parser, json_text), self._scope)
            if document is not None and isinstance(step.key, tuple):
                lookups = JsonLookups(self._variables.typed, self._names_new_object, self._holds_no_secret)
                with suppress(LookupError, TypeError):
                    expression, is_by_position = lookups.follow(call(parser, json_text), document, step.key)
                    as_text = Join((expression,)) if field.is_number else expression
                    return Lookup(as_text, is_by_position)
        return None

    def _html_step(self, page: _Reached, field: Field, steps: tuple[Step, ...]) -> Lookup | None:
        """Return a lookup by a CSS selector, if all its matches have one value and a later run would add no other."""
        attribute = str(steps[1].key) if len(steps) > 1 else ""
        selector = page_lookups.element_selector(steps[0], attribute)
        if selector is None:
            return None
        elements = page_lookups.elements_matching(page.text, selector)
        texts = {element.attributes.get(attribute) if attribute else element.text().strip() for element in elements}
        # The recorded list may show the new object alone. In a later run, it shows those of the earlier runs too.
        may_become_list = self._names_new_object and not self._is_page_of_new_object() and self._rows(page)
        if len(texts) != 1 or may_become_list:
            return None
        arguments = [selector, attribute] if attribute else [selector]
        return Lookup(call("select", page.lookup.expression, *arguments))

    def _is_page_of_new_object(self) -> bool:
        """Return whether the page's own path has an id that the script has found, so that it shows no other object."""
        recorded = self._variables.recorded.values()
        found_ids = [value for value in recorded if isinstance(value, str) and value.isdecimal()]
        return any(segment in found_ids for segment in self._producer.target.path.split("/"))

    def _rows(self, page: _Reached) -> list[_Reached]:
        """Return the rows of an HTML page that show the value's object, each with a lookup by a text in that row.

        For an object that the script creates, this text must be a name that the user gave. Without one, it has no rows.
        """
        if not page.is_html:
            return []
        labels = {}
        if self._names_new_object:
            labels = self._variables.labels()
            if not labels:
                return []
        rows = []
        for selector, label in page_lookups.rows_around(page.text, self._value, list(labels)):
            expression = call("rows_with", page.lookup.expression, selector, labels.get(label, label))
            rows.append(_Reached(Lookup(expression), values.rows_with(page.text, selector, label)))
        return rows

    def _by_anchor(self, outer: _Reached, node: Node | None) -> Iterator[Lookup]:
        """Yield lookups by the text before the value, in the outer field as a whole and in its object's rows."""
        if self._names_new_object:
            yield from self._searches_in_rows(outer, node)
            yield from self._searches(outer, node, is_narrow=False)
        else:
            yield from self._searches(outer, node, is_narrow=False)
            yield from self._searches_in_rows(outer, node)

    def _searches_in_rows(self, page: _Reached, node: Node | None) -> Iterator[Lookup]:
        for row in self._rows(page):
            yield from self._searches(row, node, is_narrow=True)

    def _searches(self, outer: _Reached, node: Node | None, is_narrow: bool) -> Iterator[Lookup]:
        """Yield lookups that search the outer field's text for the value, in each of its encodings.

        `node` is the value's field, if it has one. With `is_narrow`, the text is of the value's object alone, so its
        first match is the right one.
        """
        lead_in = ""
        if node is not None and not is_distinctive(self._value):
            lead_in = _lead_in(Mention(node, self._producer))
        for written, codec in self._written_forms(node):
            if codec and written == outer.text:  # the whole text is the encoded value, so there is nothing to search
                yield Lookup(Recode("decode", codec, outer.lookup.expression), outer.lookup.is_by_position)
            for search in self._searches_for_text(written, outer, lead_in, is_narrow):
                decoded = Recode("decode", codec, search.expression) if codec else search.expression
                yield Lookup(decoded, search.is_by_position)

    def _searches_for_text(self, written: str, outer: _Reached, lead_in: str, is_narrow: bool) -> Iterator[Lookup]:
        """Yield a lookup for each pattern that finds the text `written` in the outer field."""
        for pattern in patterns_for(outer.text, written, self._variables.redactor, lead_in):
            matches = re.findall(pattern, outer.text)
            if written not in matches:
                continue
            expression, is_by_position = self._pick(outer.lookup.expression, pattern, matches, written)
            if is_narrow and matches[0] == written:
                is_by_position = False
            yield Lookup(expression, is_by_position or outer.lookup.is_by_position)

    def _pick(self, live_text: Expression, pattern: str, matches: list[str], wanted: str) -> Lookup:
        """Return the lookup that picks the wanted one of the pattern's matches: as the highest id, or by position."""
        if self._names_new_object and all(map(str.isdecimal, matches)) and max(matches, key=int) == wanted:
            return Lookup(call("highest", live_text, pattern))
        is_ambiguous = len(set(matches)) > 1
        if matches[0] == wanted:
            return Lookup(call("search", live_text, pattern), is_ambiguous)
        position = -1 if matches[-1] == wanted else matches.index(wanted)
        return Lookup(call("search", live_text, pattern, position), is_by_position=True)

    def _written_forms(self, node: Node | None) -> Iterator[tuple[str, Codec | None]]:
        """Yield the ways in which a text may have the value, each with the codec that undoes it."""
        value = self._value
        # A live value may need the escapes of its place although the recorded one did not.
        if node and not _NEEDS_NO_ESCAPES.fullmatch(value):
            codec_of_place = CODECS.get(node.field.via)
            if codec_of_place and codec_of_place in CODECS.escapes and is_scriptable(codec_of_place):
                yield value, codec_of_place
        yield value, None
        for codec in CODECS.escapes + CODECS.alphabets:
            for written in _encoded_forms(value, codec):
                if written != value and is_scriptable(codec):
                    yield written, codec

    def _holds_no_secret(self, text: str) -> bool:
        return not self._variables.redactor.would_hide(text)

    def _is_sound(self, expression: Expression) -> bool:
        """Return whether the expression gives the value and holds no secret.

        For a distinctive value, it must also hold no part of that value, and still work when the value changes.
        """
        result = result_of(expression, self._scope)
        if not isinstance(result, str) or result.replace("\r\n", "\n") != self._value:
            return False
        constants = [operand for operand in subexpressions(expression) if isinstance(operand, str)]
        if any(self._variables.redactor.name(constant) != constant for constant in constants):
            return False
        if not is_distinctive(self._value):
            return True
        for excerpt in _excerpts_with_digits(self._value):
            if any(excerpt in constant for constant in constants):
                return False
        return self._survives_change(expression)

    def _survives_change(self, expression: Expression) -> bool:
        """Return whether the expression also finds a longer, changed value that is put into the reply.

        It passes untested if no value can be put in: a binary reply has length fields that would become wrong, and
        another reply may have the value only in an encoding.
        """
        reads_binary_format = ReplyPart("bytes") in subexpressions(expression)
        if reads_binary_format:
            return True
        changed = _changed(self._value)
        exchange = _with_replaced_value(self._producer, self._value, changed)
        if exchange is None:
            return True
        result = result_of(expression, Scope(self._variables.recorded, exchange))
        # An expression that decodes may read an encoded copy of the value, which was not replaced.
        decodes = any(isinstance(operand, Recode) for operand in subexpressions(expression))
        return bool(result == changed or (decodes and result == self._value))


def _with_replaced_value(exchange: Exchange, old: str, new: str) -> Exchange | None:
    """Return a copy whose response has the new value in its headers and body, or None if it lacks the old one."""
    response = exchange.response
    headers = [(name, text.replace(old, new)) for name, text in response.headers]
    data = response.body.data.replace(old.encode(), new.encode())
    if headers == response.headers and data == response.body.data:
        return None
    body = Body(data, response.body.state, response.body.charset)
    return replace(exchange, response=replace(response, headers=headers, body=body))


def _outermost(field: Field) -> Expression:
    """Return the expression for a response's body, header or cookie."""
    if not field.steps:
        return REPLY_TEXT
    kind, name = field.steps[0]
    if kind != "set-cookie":
        return ReplyPart("header", str(name))
    was_escaped = bool(field.via)
    return call("unquote", Cookie(field.name)) if was_escaped else Cookie(field.name)


def _is_element_of(inner: Field, outer: Field) -> bool:
    """Return whether the inner field is reached by parsing the outer one as HTML."""
    steps_between = inner.steps[len(outer.steps) :]
    return bool(steps_between) and steps_between[0].kind == "html"


def _encoded_forms(value: str, codec: Codec) -> list[str]:
    """Return the distinct texts that the codec's variants make of the value, or none if it cannot encode it."""
    forms = []
    with CODECS.guarding(codec.name), suppress(ValueError):
        forms = [variant.encode(value.encode()).decode() for variant in codec.variants()]
    return list(dict.fromkeys(forms))


def _fields_and_positions(path: JsonPath) -> Iterator[tuple[str, int]]:
    """Yield each field of a protobuf path with the position of its value: `("2", 3, "1")` gives (2, 3) and (1, 0)."""
    for part, following in zip_longest(path, path[1:]):
        if isinstance(part, str):
            yield part, following if isinstance(following, int) else 0


def _protobuf_steps(steps: tuple[Step, ...], is_number: bool) -> Lookup | None:
    """Return the lookup of a field in protobuf or gRPC, or None if its path has names in place of numbers."""
    reached: Expression = ReplyPart("bytes")
    for kind, key in steps:
        if kind == "frame" and isinstance(key, int):
            reached = Item(call("grpc_messages", reached), key)
        path = key if isinstance(key, tuple) else ()
        for field_number, position in _fields_and_positions(path):
            if not field_number.isdecimal():
                return None
            reached = Item(call("protobuf", reached, int(field_number)), position)
    if is_number:
        return Lookup(Join((reached,)))
    return Lookup(call("as_text", reached))


def _lead_in(mention: Mention) -> str:
    """Return a pattern for what stands before a short value in this place, and tells it from others like it."""
    field = mention.field
    if field.kind == "path":
        return re.escape(mention.context.removesuffix("/")) + r"\\?/"  # `issues/`, or `issues\/` in JSON
    if field.kind in ("query", "form"):
        return f"(?:{re.escape(field.name)}|{re.escape(quote(field.name))})="
    _, _, last_xml_element = str(field.steps[-1].key).rpartition("/")
    name = field.name or last_xml_element
    return re.escape(name) + r"[^<]{1,60}?(?<![A-Za-z0-9])"  # such as `note_id" value="`


def _excerpts_with_digits(value: str) -> list[str]:
    """Return the short stretches of a value that have a digit. Those without may be a fixed prefix."""
    last_start = min(len(value), _LONGEST_EXCERPTED) - _EXCERPT_LENGTH
    excerpts = [value[start : start + _EXCERPT_LENGTH] for start in range(last_start + 1)]
    return [excerpt for excerpt in excerpts if any(map(str.isdigit, excerpt))]


def _changed(value: str) -> str:
    """Return a longer value with other characters of the same kinds."""
    shifted = value.translate(str.maketrans("0123456789abcdef", "1234567891bcdefa"))
    letters = "".join(filter(str.isalnum, shifted))
    return letters[:_ADDED_LENGTH] + shifted
