"""Plans a request's body: as fields or JSON data where those give the recorded bytes, and else as text with holes."""

import re
from typing import Any
from urllib.parse import quote_plus

from capsift.content.decoder_input import Content
from capsift.content.decoders import Decoder, decode
from capsift.content.decoders.form import Form
from capsift.content.decoders.json import Json
from capsift.content.decoders.multipart import Multipart
from capsift.content.field import Field
from capsift.content.form_syntax import boundary_of
from capsift.content.json_numbers import write_json
from capsift.content.walk import body_field, children
from capsift.provenance.request_chain import Link
from capsift.provenance.request_inputs import FIELD_NAME

from .concealed_secrets import conceals_a_secret
from .expressions import Expression, Items, Pairs, call, joined
from .field_positions import Span, spans_of, whole_value_pattern
from .field_templates import Templates
from .helpers import values
from .input_expressions import Holes
from .json_bodies import JsonBodies
from .plan import Body


class BodyPlanner:
    def __init__(self, link: Link, holes: Holes, templates: Templates, notes: list[str]) -> None:
        """Caveats about the request are appended to `notes`."""
        self._link = link
        self._holes = holes
        self._variables = holes.variables
        self._templates = templates
        self._notes = notes
        self._content = Content.of(link.exchange.request)
        self._root = body_field(self._content)

    def body(self) -> Body | None:
        """Return the body in its most readable form, or None if none is to be sent."""
        content = self._content
        if not content.data:
            return None
        boundary = boundary_of(content.content_type)
        self._variables.harmless.add(boundary.strip("-"))  # a multipart boundary looks random, but is no secret
        decoded = decode(content)
        if not isinstance(decoded, Json | Form) and conceals_a_secret(content, self._variables.redactor):
            self._notes.append("its body holds a secret in a form that cannot be replaced, and is left out")
            return None
        return self._structured(decoded, boundary) or self._raw(decoded)

    def _structured(self, decoded: Decoder, boundary: str) -> Body | None:
        """Return the body as JSON, a form or parts, or None if it cannot be written as one of those."""
        if isinstance(decoded, Json):
            return self._json(decoded.value)
        if isinstance(decoded, Form) and _is_utf8(self._content):
            return self._form()
        if isinstance(decoded, Multipart):
            return self._multipart(decoded, boundary)
        return None

    def _raw(self, decoded: Decoder) -> Body:
        """Return the body as its recorded text or bytes, with holes for the inputs."""
        if any(sent.field.kind == FIELD_NAME for sent in self._link.inputs):
            self._notes.append("the name of one of its fields holds a new object's id, and is sent as recorded")
        if _is_utf8(self._content) and decoded.is_literal:  # a literal format has no length or checksum beside a value
            return Body("raw", self._templates.value(self._root))
        return Body("raw", self._patched(decoded))

    def _json(self, document: Any) -> Body | None:
        """Return the body as a change to a live document or as data, or None if data would give other bytes."""
        bodies = JsonBodies(self._link, self._holes, self._templates, self._notes)
        changed = bodies.changed_document(document)
        if changed:
            return Body("raw", call("json_text", changed))
        is_compact = write_json(document).encode(errors="replace") == self._content.data
        if is_compact and isinstance(document, dict | list) and bodies.has_only_plain_numbers():
            return Body("json", bodies.data(document))
        return None

    def _form(self) -> Body | None:
        """Return the form as pairs, or None if encoding those would not give the recorded text."""
        text = self._content.text
        fields = list(children(self._root))
        if "&".join(self._encoded_pair(span, text) for span in spans_of(fields, text)) != text:
            return None
        pairs = [(self._name(field), self._templates.value(field)) for field in fields]
        return Body("form", Pairs(tuple(pairs)))

    def _encoded_pair(self, span: Span, text: str) -> str:
        """Return `name=value` as a script would encode it. `text` is the recorded form, in which the span lies."""
        field = span.field
        inputs = self._templates.inputs_in(field)
        # How a value was escaped does not matter if another one is sent in its place. Text that the user typed
        # (the basis `typed`) may be sent as recorded, so it does not count as replaced.
        is_replaced = any(part.field.steps == field.steps and part.source.basis != "typed" for part in inputs)
        value = text[span.start : span.end] if is_replaced else quote_plus(field.value)
        return f"{quote_plus(field.name)}={value}"

    def _multipart(self, decoded: Multipart, boundary: str) -> Body | None:
        """Return the parts as pairs, or None if encoding those would not give the recorded bytes."""
        if _encoded_parts(decoded, boundary) != self._content.data:
            return None
        literal = self._variables.literal
        pairs = []
        for field, (_, file_name, content) in zip(children(self._root), decoded.parts, strict=True):
            value = self._templates.value(field) if _is_utf8(content) else literal(content.data)
            if file_name is not None:
                value = Items((literal(file_name), value, literal(content.content_type)))
            pairs.append((self._name(field), value))
        return Body("multipart", Pairs(tuple(pairs)), boundary)

    def _name(self, field: Field) -> Expression:
        """Return an expression for the field's name. If the request submits a page's form, that form gives it."""
        if self._templates.form:
            return self._templates.form.field_name(field.name)
        return self._variables.literal_name(field.name)

    def _patched(self, decoded: Decoder) -> Expression:
        """Return the body with each input replaced where its bytes stand.

        This serves for a body that is not UTF-8 text, and for a format that may hold lengths. What the user typed
        stays as recorded.
        """
        fields = self._fields_to_patch()
        if not fields:
            return self._variables.literal(self._content.data)
        if not decoded.is_literal:
            kind = "body" if self._content.is_text else "binary body"
            self._notes.append(f"its {kind} is patched in place, which holds only while the values keep their length")
        parts = self._cut_at(fields)
        if len(parts) == 1:  # no match: each input is a number that occurs only within a longer one
            return joined(parts)
        return call("as_bytes", *parts)

    def _fields_to_patch(self) -> dict[bytes, Field]:
        """Return the inputs whose bytes stand in the body, by those bytes. Typed text is left out."""
        fields = {}
        for request_input in self._templates.inputs_in(self._root):
            recorded = request_input.field.value.encode()
            if recorded and recorded in self._content.data and request_input.source.basis != "typed":
                fields[recorded] = request_input.field
        return fields

    def _cut_at(self, fields: dict[bytes, Field]) -> list[Expression]:
        """Return the body's stretches in order: a field's expression where its bytes stand, and literals between."""
        longest_first = sorted(fields, key=len, reverse=True)
        any_input = "|".join(whole_value_pattern(value.decode()) for value in longest_first)
        parts: list[Expression] = []
        for number, stretch in enumerate(re.split(f"({any_input})".encode(), self._content.data)):
            is_input = number % 2 == 1  # re.split puts the matches between the other stretches
            parts.append(self._templates.value(fields[stretch]) if is_input else self._variables.literal(stretch))
        return parts


def _encoded_parts(decoded: Multipart, boundary: str) -> bytes:
    """Return the body that a script's helper makes of the recorded parts."""
    recorded: list[tuple[str, Any]] = []
    for name, file_name, content in decoded.parts:
        if file_name is None:
            recorded.append((name, content.text))
        else:
            recorded.append((name, (file_name, content.data, content.content_type)))
    return values.multipart(boundary, recorded)


def _is_utf8(content: Content) -> bool:
    return content.is_text and content.text.encode() == content.data


def as_raw(body: Body) -> Expression:
    """Return an expression for the text or the bytes that the body is sent as."""
    match body.kind:
        case "form":
            return call("urlencode", body.value)
        case "multipart":
            return call("multipart", body.boundary, body.value)
        case "json":
            return call("json_text", body.value)
    return body.value
