"""Lookups that follow a reply's structure to a value: a header, a JSON path, a CSS selector, a protobuf field."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from capsift.codecs.codec import CODECS
from capsift.content.field import ENCODED, Field, JsonPath, Step
from capsift.content.walk import Node
from capsift.model import Exchange

from . import page_selectors
from .evaluation import Scope, result_of
from .expressions import REPLY_TEXT, Cookie, Expression, Item, Join, Recode, ReplyPart, call
from .helpers import values
from .json_lookups import JsonLookups, Lookup
from .scriptable_codecs import is_scriptable
from .variables import Variables

_CALLS_BY_KIND = {"query": "parameter", "fragment": "parameter", "form": "parameter", "path": "segment"}
_LISTS_BY_KIND = {"sse": "events", "line": "lines"}


class Wanted(NamedTuple):
    """A recorded value that a script must find again in a live reply."""

    value: str
    producer: Exchange
    """The exchange whose response has it."""
    names_new_object: bool
    """Whether it is the id or the name of an object that the script creates."""


class Reached(NamedTuple):
    """A field on the way to the value, with the expression that gives it."""

    lookup: Lookup
    text: str
    """What the lookup gives on the recorded reply."""
    is_html: bool = False
    depth: int = 0
    """How many steps lead from the outside of the reply to the field."""


class StructureLookups:
    def __init__(self, wanted: Wanted, variables: Variables) -> None:
        self._wanted = wanted
        self._variables = variables
        self._scope = Scope(variables.recorded, wanted.producer)

    def walk_towards(self, node: Node) -> list[Reached]:
        """Return the fields around the node's field, the outermost first, and then that field itself.

        The list ends early, and may be empty, if a field has no lookup that gives its recorded value.
        """
        fields = [*node.around, node.field]
        reached: list[Reached] = []
        for field, inner_field in zip_longest(fields, fields[1:]):
            lookup = self._step_from(reached[-1], field) if reached else Lookup(_outermost(field))
            if lookup is None:
                break
            text = self._recorded_text(lookup, field)
            if text is None:
                break
            is_html = inner_field is not None and _is_element_of(inner_field, field)
            reached.append(Reached(lookup, text, is_html, depth=len(field.steps)))
        return reached

    def _recorded_text(self, lookup: Lookup, field: Field) -> str | None:
        """Return what the lookup gives on the recorded reply, or None if that is not the field's value."""
        text = result_of(lookup.expression, self._scope)
        agrees_with_field = field.content or text == field.value  # a body has no value to compare
        return str(text) if text is not None and agrees_with_field else None

    def _step_from(self, outer: Reached, field: Field) -> Lookup | None:
        """Return the lookup of a field within the outer field. It inherits the outer lookup's `is_by_position`."""
        lookup = self._step(outer, field, field.steps[outer.depth :])
        if lookup is None:
            return None
        return Lookup(lookup.expression, lookup.is_by_position or outer.lookup.is_by_position)

    def _step(self, outer: Reached, field: Field, steps: tuple[Step, ...]) -> Lookup | None:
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
        if not isinstance(step.key, tuple):
            return None
        json_text = _claims_of(live_text) if step.kind == "jwt" else live_text
        for parser in _json_parsers_for(field):
            lookup = self._follow(call(parser, json_text), step.key)
            if lookup is None:
                continue
            if field.is_number:
                return lookup._replace(expression=Join((lookup.expression,)))  # which makes it a text
            return lookup
        return None

    def _follow(self, live_document: Expression, path: JsonPath) -> Lookup | None:
        """Return a lookup of the path in parsed JSON, or None if the recorded reply has no such JSON or path."""
        document = result_of(live_document, self._scope)
        if document is None:
            return None
        lookups = JsonLookups(self._variables.typed, self._wanted.names_new_object, self._holds_no_secret)
        try:
            return lookups.follow(live_document, document, path)
        except (LookupError, TypeError):
            return None

    def _html_step(self, page: Reached, field: Field, steps: tuple[Step, ...]) -> Lookup | None:
        """Return a lookup by a CSS selector, if all its matches have one value and a later run would add no other."""
        attribute = str(steps[1].key) if len(steps) > 1 else ""
        selector = page_selectors.element_selector(steps[0], attribute)
        if selector is None:
            return None
        if len(_texts_matching(page.text, selector, attribute)) != 1 or self._may_become_list(page):
            return None
        arguments = [selector, attribute] if attribute else [selector]
        return Lookup(call("select", page.lookup.expression, *arguments))

    def _may_become_list(self, page: Reached) -> bool:
        """Return whether the page is a list, which in a later run also shows the new objects of the earlier runs."""
        return self._wanted.names_new_object and not self._is_page_of_new_object() and bool(self.rows(page))

    def _is_page_of_new_object(self) -> bool:
        """Return whether the page's own path has an id that the script has found, so that it shows no other object."""
        recorded = self._variables.recorded.values()
        found_ids = [value for value in recorded if isinstance(value, str) and value.isdecimal()]
        return any(segment in found_ids for segment in self._wanted.producer.target.path.split("/"))

    def rows(self, page: Reached) -> list[Reached]:
        """Return the rows of an HTML page that show the value's object, each with a lookup by a text in that row.

        For an object that the script creates, this text must be a name that the user gave, or no row is returned.
        """
        if not page.is_html:
            return []
        labels = {}
        if self._wanted.names_new_object:
            labels = self._variables.labels()
            if not labels:
                return []
        rows = []
        for selector, label in page_selectors.rows_around(page.text, self._wanted.value, list(labels)):
            live_label = labels.get(label, label)  # the expression for a name that the user gave, or else a literal
            expression = call("rows_with", page.lookup.expression, selector, live_label)
            rows.append(Reached(Lookup(expression), values.rows_with(page.text, selector, label)))
        return rows

    def _holds_no_secret(self, text: str) -> bool:
        return not self._variables.redactor.would_hide(text)


def _outermost(field: Field) -> Expression:
    """Return the expression for a response's body, header or cookie."""
    if not field.steps:
        return REPLY_TEXT
    kind, name = field.steps[0]
    if kind != "set-cookie":
        return ReplyPart("header", str(name))
    was_percent_encoded = bool(field.via)
    return call("unquote", Cookie(field.name)) if was_percent_encoded else Cookie(field.name)


def _is_element_of(inner: Field, outer: Field) -> bool:
    """Return whether the inner field is reached by parsing the outer one as HTML."""
    steps_between = inner.steps[len(outer.steps) :]
    return bool(steps_between) and steps_between[0].kind == "html"


def _claims_of(jwt: Expression) -> Expression:
    payload = call("search", jwt, r"\.([^.]+)")  # between the first two dots
    return Recode("decode", CODECS["base64url"], payload)


def _json_parsers_for(field: Field) -> list[str]:
    """Return the helpers that may parse the JSON around the field, the plainest first."""
    if field.is_number and not field.value.isdecimal():
        return ["exact_json"]  # `parse_json` may round the number, or write it otherwise
    return ["parse_json", "exact_json"]


def _texts_matching(html: str, selector: str, attribute: str) -> set[str | None]:
    """Return this attribute of the matching elements or, if none is named, their text."""
    elements = page_selectors.elements_matching(html, selector)
    if attribute:
        return {element.attributes.get(attribute) for element in elements}
    return {element.text().strip() for element in elements}


def _protobuf_steps(steps: tuple[Step, ...], is_number: bool) -> Lookup | None:
    """Return the lookup of a field in protobuf or gRPC, or None if its path has names in place of numbers."""
    reached: Expression = ReplyPart("bytes")
    for kind, key in steps:
        if kind == "frame" and isinstance(key, int):
            reached = Item(call("grpc_messages", reached), key)
        if isinstance(key, tuple):
            in_message = _along_protobuf_path(reached, key)
            if in_message is None:
                return None
            reached = in_message
    if is_number:
        return Lookup(Join((reached,)))  # which makes it a text
    return Lookup(call("as_text", reached))


def _along_protobuf_path(message: Expression, path: JsonPath) -> Expression | None:
    """Return an expression such as `protobuf(protobuf(message, 2)[3], 1)[0]`, or None if the path has a name."""
    reached = message
    for field_number, position in _fields_and_positions(path):
        if not field_number.isdecimal():
            return None
        reached = Item(call("protobuf", reached, int(field_number)), position)
    return reached


def _fields_and_positions(path: JsonPath) -> Iterator[tuple[str, int]]:
    """Yield each field of a protobuf path, with the position of the wanted value among that field's values.

    In the path, a field is a text and a position is an integer. So `("2", 3, "1")` gives `("2", 3)` and `("1", 0)`.
    """
    for part, following in zip_longest(path, path[1:]):
        if isinstance(part, str):
            yield part, following if isinstance(following, int) else 0
