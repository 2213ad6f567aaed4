"""Rebuilds a field of a request as its recorded text with *holes*: the places that a script fills with its own values.

The text outside the holes stays as it was recorded. An *input* is a part of the request whose value has a source of
its own, such as an earlier response or the user. A field's *steps* are the way to it from the outside of the message.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from capsift.codecs.codec import CODECS, Codec
from capsift.codecs.encodings.http_basic import BASIC
from capsift.content.encoded_fields import decoded_field
from capsift.content.field import ENCODED, Field, Step, name_in
from capsift.content.walk import children
from capsift.provenance.field_places import is_in_body
from capsift.provenance.request_chain import Link
from capsift.provenance.request_inputs import FIELD_NAME
from capsift.provenance.value_sources import Input

from .evaluation import Scope, result_of
from .expressions import Expression, Recode, call, joined
from .field_positions import Span, Syntax, raw_offsets, spans_of, whole_value_pattern
from .input_expressions import Holes
from .scriptable_codecs import is_scriptable
from .submitted_form_expressions import LiveForm

Escaper = Callable[[Expression], Expression]

_NEEDS_NO_ESCAPES = re.compile(r"[0-9a-fA-F-]+")
_MAY_STAY_IN_URL = "!$'()*,/:;=?@[]{}\"|"


class Piece(NamedTuple):
    """A stretch of recorded text: a constant, or a hole."""

    text: str
    fill: Callable[[], Expression] | None = None
    """Gives the hole's expression. It is called only for holes that are used, since it declares their variables."""
    is_typed: bool = False
    """Whether the user typed it and it is no credential. Its default is the recorded text, so it may stay constant."""
    may_be_secret: bool = False
    """Whether it may hold a credential, so that its recorded escapes must not show in the script."""
    is_plain: bool = False
    """Whether it is of a kind that has only letters, digits, `-` and `_`, and so needs no escapes."""


class Templates:
    """Builds the templates for the fields of one request."""

    def __init__(self, link: Link, holes: Holes, notes: list[str]) -> None:
        """Caveats about the request are appended to `notes`."""
        self._link = link
        self._holes = holes
        self._variables = holes.variables
        self._notes = notes
        submission = link.context.submission
        self.form = LiveForm(link, submission, holes) if submission else None
        """The form that the request submits, if any."""
        self._is_signed = any(sent.source.basis == "signature" for sent in link.inputs)
        varying = [sent for sent in link.inputs if self._varies(sent)]
        self._places_without_hole = {_place_of(sent) for sent in varying if sent.source.basis != "typed"}
        """The places of the inputs that still need a hole. Typed text can do without one."""
        self._varying_inside = _by_enclosing_place(varying)

    def _varies(self, request_input: Input) -> bool:
        """Return whether the input needs a hole.

        In a signed request, typed text stays as it was signed. A signature cannot be computed: it stays as recorded
        unless it must be hidden, and then its hole is left empty.
        """
        source = request_input.source
        if request_input.field.kind == FIELD_NAME:
            return False
        if source.basis == "typed":
            return not self._is_signed
        if source.basis == "signature":
            return self._variables.redactor.would_hide(source.value)
        if source.basis == "document":  # a response's document that the request writes back
            return False
        if source.basis == "computed":  # an Authorization header, which the script's authentication computes
            return False
        return source.kind != "constant"

    def is_unused(self, request_input: Input) -> bool:
        """Return whether the input varies, is not typed text, and no expression has filled a hole for it so far."""
        return _place_of(request_input) in self._places_without_hole

    def inputs_in(self, field: Field) -> list[Input]:
        """Return the inputs that need a hole, and that are this field or lie inside it."""
        inputs = []
        for candidate in self._varying_inside.get(field.steps, []):
            # In `tag=a&tag=b`, two fields have the same steps.
            is_sibling = candidate.field.steps == field.steps and candidate.field.value != field.value
            if not is_sibling:
                inputs.append(candidate)
        return inputs

    def value(self, field: Field) -> Expression:
        """Return an expression for the field's value as text."""
        return self.expression(self.pieces(field), name_in(field.where))

    def expression(self, pieces: list[Piece], name: str = "") -> Expression:
        """Return the pieces joined, with their holes filled, and with a parameter for any secret in their constants.

        Pass a field's `name` if the pieces are its whole value. If there is no hole, the name helps to tell a secret.
        """
        parts = []
        constant = ""
        for piece in pieces:
            if piece.fill:
                parts += [self._variables.literal(constant), piece.fill()]
                constant = ""
            else:
                constant += piece.text
        is_whole_field = not parts
        parts.append(self._variables.literal(constant, name if is_whole_field else ""))
        return joined(parts)

    def pieces(self, field: Field) -> list[Piece]:
        """Return the field's text as constants and holes."""
        text = field.value
        if not text and field.content:
            text = field.content.text  # a body, a WebSocket message or a binary part has content in place of a value
        inputs = self.inputs_in(Field(field.steps, field.name, text))
        if not inputs:
            return [Piece(text)]
        # A field is parsed in only one way, so the first input's next step shows how all of them lie in it.
        steps_inside = inputs[0].field.steps[len(field.steps) :]
        if not steps_inside:
            return [self._hole(inputs[0])]
        kind, key = steps_inside[0]
        if kind == ENCODED:
            return self._encoded(field, CODECS[str(key)])
        if kind == "basic":  # the `user:password` of HTTP Basic authentication
            user, password = children(field)
            return self._recoded(text, BASIC, [*self.pieces(user), Piece(":"), *self.pieces(password)])
        if kind == "part":  # a value somewhere in a longer text, and not a part of a multipart body
            return self._with_parts(text, inputs)
        return self.with_holes(text, list(children(field)))

    def _hole(self, request_input: Input) -> Piece:
        source = request_input.source

        def fill() -> Expression:
            self._places_without_hole.discard(_place_of(request_input))
            return self._filling(request_input)

        text = request_input.field.value
        is_token = source.recipe == "random" or source.recipe.endswith("base64url")
        is_plain = source.kind != "user" and (is_token or bool(_NEEDS_NO_ESCAPES.fullmatch(text)))
        is_typed = source.basis == "typed"
        may_be_secret = source.kind == "user" and not is_typed
        return Piece(text, fill, is_typed=is_typed, may_be_secret=may_be_secret, is_plain=is_plain)

    def _filling(self, request_input: Input) -> Expression:
        if request_input.source.basis == "signature":
            return ""
        from_form = self.form.expression(request_input) if self.form else None
        return from_form or self._holes.expression(request_input.source, self._link)

    def _encoded(self, field: Field, codec: Codec) -> list[Piece]:
        """Return one hole that encodes the decoded field's pieces as the capture has them."""
        inner = decoded_field(field, codec)
        if inner is None or not is_scriptable(codec):
            return [Piece(field.value)]
        variant = None
        with CODECS.guarding(codec.name), suppress(ValueError):
            variant = codec.variant_of(field.value.encode())
        if variant is None:
            self._notes.append(f"one of its inputs is in an unusual form of {codec.name}, and is sent in the usual one")
        return self._recoded(field.value, variant or codec, self.pieces(inner))

    def _recoded(self, text: str, codec: Codec, inner: list[Piece]) -> list[Piece]:
        """Return one hole that encodes the inner pieces. Any of them may be a secret."""
        return [Piece(text, lambda: Recode("encode", codec, self.expression(inner)), may_be_secret=True)]

    def _with_parts(self, text: str, inputs: list[Input]) -> list[Piece]:
        """Return the pieces of a text without syntax, with a hole wherever it has an input's value."""
        by_value = {part.field.value: part for part in inputs}
        longest_first = sorted(by_value, key=len, reverse=True)
        any_input = "|".join(_pattern_for(by_value[value], text) for value in longest_first)
        stretches = re.split(f"({any_input})", text)
        pieces = []
        for number, stretch in enumerate(stretches):
            is_input = number % 2 == 1  # re.split puts the matches between the other stretches
            pieces.append(self._hole(by_value[stretch]) if is_input else Piece(stretch))
        return pieces

    def with_holes(self, text: str, fields: list[Field]) -> list[Piece]:
        """Return the pieces of a text that these fields were parsed from."""
        pieces = []
        position = 0
        for span in spans_of(fields, text):
            if self.inputs_in(span.field) and span.start >= position:
                pieces += [Piece(text[position : span.start]), *self.as_written(span, text[span.start : span.end])]
                position = span.end
        return [*pieces, Piece(text[position:])]

    def as_written(self, span: Span, raw: str) -> list[Piece]:
        """Return the field's pieces with the escapes of the text around it. `raw` is the field as that text has it."""
        pieces = self.pieces(span.field)
        if span.syntax == "plain":
            return pieces
        if len(pieces) == 1:
            return [self._escaped(pieces[0], raw, span.syntax)]
        offsets = raw_offsets(raw, span.syntax)  # from an offset in the value's bytes to one in `raw`
        escaped = []
        start = 0
        for piece in pieces:
            end = start + len(piece.text.encode())
            if start not in offsets or end not in offsets:  # it is not in UTF-8
                return [Piece(raw)]
            escaped.append(self._escaped(piece, raw[offsets[start] : offsets[end]], span.syntax))
            start = end
        return escaped

    def _escaped(self, piece: Piece, raw: str, syntax: Syntax) -> Piece:
        """Return the piece with its escaped text `raw`. A hole gets the escaper that gives `raw` from its value.

        If none does, typed text stays a constant, and any other hole gets the most usual escaper.
        """
        fill = piece.fill
        if fill is None:
            return Piece(raw)
        if piece.is_plain:
            return piece._replace(text=raw)
        # Which of its characters a secret left unescaped would tell something about it.
        escapers = _escapers(syntax, example="" if piece.may_be_secret else raw)
        scope = Scope({}, self._link.exchange)
        as_recorded = [escape for escape in escapers if result_of(escape(piece.text), scope) == raw]
        if piece.is_typed and not as_recorded:
            return Piece(raw)
        escape = as_recorded[0] if as_recorded else escapers[0]
        return piece._replace(text=raw, fill=lambda: escape(fill()))


def _pattern_for(part: Input, text: str) -> str:
    """Return a pattern for the input's places in the text. A typed `dev` has none in `devices`."""
    as_word = rf"(?<!\w){re.escape(part.field.value)}(?!\w)"
    if part.source.basis == "typed" and re.search(as_word, text):
        return as_word
    return whole_value_pattern(part.field.value)


def _by_enclosing_place(inputs: list[Input]) -> dict[tuple[Step, ...], list[Input]]:
    """Return, for the steps of each field, the inputs that are that field or lie inside it."""
    by_place: dict[tuple[Step, ...], list[Input]] = defaultdict(list)
    for request_input in inputs:
        steps = request_input.field.steps
        if is_in_body(request_input.field):
            by_place[()].append(request_input)  # the body itself has no steps
        for depth in range(1, len(steps) + 1):
            by_place[steps[:depth]].append(request_input)
    return by_place


def _place_of(request_input: Input) -> tuple[tuple[Step, ...], str]:
    return request_input.field.steps, request_input.field.value


def _escapers(syntax: Syntax, example: str) -> list[Escaper]:
    """Return the ways to escape a value, the most usual first.

    In a URL or a form, they leave unescaped the punctuation that `example` leaves unescaped: the `/` of `a/b%3Ac`.
    """
    if syntax == "json":
        in_ascii = [_encoder(variant) for variant in CODECS["json-escape"].variants()]
        return [lambda value: call("json_escaped", value), *in_ascii]
    if syntax == "xml":
        return [_encoder(CODECS["html-entity"])]
    safe = "".join(character for character in _MAY_STAY_IN_URL if character in example)
    escapers: list[Escaper] = [lambda value: call("quote", value, safe)]
    if syntax == "form":
        escapers.append(lambda value: call("quote_plus", value, safe))
    return escapers


def _encoder(codec: Codec) -> Escaper:
    return lambda value: Recode("encode", codec, value)
