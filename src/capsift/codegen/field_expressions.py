"""Python expressions that rebuild a field of a request, with variables in the places of its inputs."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from capsift.codecs.codec import CODECS, Codec
from capsift.codecs.encodings.basic import BASIC
from capsift.codecs.encodings.percent import PERCENT
from capsift.content.encoded_fields import decoded_field
from capsift.content.field import ENCODED, Field, JsonPath, Step, name_in
from capsift.content.json_content import parse_json
from capsift.content.text import well_formed
from capsift.content.walk import children
from capsift.provenance.inputs import is_in_body
from capsift.provenance.value_sources import Input

from .codec_expressions import NoExpression, encoding_expression
from .variables import Variables, joined


def percent_encoded(expression: str) -> str:
    return encoding_expression(PERCENT, expression)


class FieldExpressions:
    def __init__(self, inputs: list[Input], variables: Variables, notes: list[str]) -> None:
        """Caveats are appended to `notes`."""
        self._inputs = [each for each in inputs if each.source.kind != "constant"]
        self._variables = variables
        self._notes = notes

    def inputs_in(self, field: Field) -> list[Input]:
        """Return the inputs, other than constants, that are this field or lie inside it."""
        if not field.steps:
            return [each for each in self._inputs if is_in_body(each.field)]
        inputs = []
        for candidate in self._inputs:
            steps = candidate.field.steps
            is_namesake = steps == field.steps and candidate.field.value != field.value
            if steps[: len(field.steps)] == field.steps and not is_namesake:
                inputs.append(candidate)
        return inputs

    def text(self, field: Field) -> str:
        """Return an expression that gives the field's value as text."""
        expression = self._value(field)
        if expression in self._variables.numbers:
            return f"str({expression})"
        return expression

    def _value(self, field: Field) -> str:
        """Return an expression that gives the field's value as text or as a number."""
        inputs = self.inputs_in(field)
        if not inputs:
            return self._variables.literal(field.value, name_in(field.where))
        steps_inside = inputs[0].field.steps[len(field.steps) :]
        if not steps_inside:
            return self._variables.expression(inputs[0].source)
        if steps_inside[0].kind == ENCODED:
            rebuilt = self._encoded(field, CODECS[str(steps_inside[0].key)])
        else:
            rebuilt = self._from_children(field)
        return rebuilt or self.template(field.value, field)

    def _encoded(self, field: Field, codec: Codec) -> str | None:
        """Return an expression that encodes the field's content as the capture has it, if the codec can be written."""
        inner = decoded_field(field, codec)
        if inner is None:
            return None
        variant = None
        with CODECS.guarding(codec.name), suppress(ValueError):
            variant = codec.variant_of(field.value.encode())
        try:
            expression = encoding_expression(variant or codec, self.text(inner))
        except NoExpression:
            return None
        if variant is None:
            self._notes.append(f"one of its inputs is in an unusual form of {codec.name}, and is sent in the usual one")
        return expression

    def _from_children(self, field: Field) -> str | None:
        """Return an expression that puts the field together from its parts, if the program knows its syntax."""
        inner = list(children(field))
        if not inner:
            return None
        first = inner[0]
        match first.kind:
            case "scheme":
                scheme = first.steps[-1].key
                return joined([repr(f"{scheme} "), self.text(first)])
            case "quoted":
                prefix, quote_mark, _ = field.value.partition('"')
                return joined([repr(prefix + quote_mark), self.text(first), repr(quote_mark)])
            case "basic":
                user, password = inner
                return encoding_expression(BASIC, f"{self.text(user)} + ':' + {self.text(password)}")
            case "json" if field.value.lstrip().startswith(("{", "[")):
                return self.json_text(parse_json(field.value), field)
            case "form":
                return self.form(inner, field.value)
        return None

    def form(self, fields: list[Field], as_captured: str) -> str:
        """Return an expression for a query or a URL-encoded form."""
        captured_pairs = [pair for pair in as_captured.split("&") if pair]
        if not all(map(_survives_urlencode, captured_pairs)):
            parts = [self._pair_as_captured(pair, field) for pair, field in zip(captured_pairs, fields, strict=True)]
            return f"'&'.join([{', '.join(parts)}])"

        pairs = [(self._variables.key(field.name), self._value(field)) for field in fields]
        has_repeated_names = len(dict(pairs)) < len(pairs)
        if has_repeated_names:
            items = ", ".join(f"({name}, {value})" for name, value in pairs)
            return f"urlencode([{items}])"
        items = ", ".join(f"{name}: {value}" for name, value in pairs)
        return "urlencode({" + items + "})"

    def _pair_as_captured(self, pair: str, field: Field) -> str:
        if not self.inputs_in(field):
            return self._variables.literal(pair)
        name, equals_sign, _ = pair.rpartition("=")
        return joined([self._variables.literal(name + equals_sign), percent_encoded(self._value(field))])

    def json_text(self, document: Any, holder: Field) -> str:
        """Return an expression for the JSON document that the field `holder` holds."""
        return f"json_text({self._json_node(document, holder, ())})"

    def _json_node(self, node: Any, holder: Field, path: JsonPath) -> str:
        if isinstance(node, dict):
            members = []
            for key, member in node.items():
                name = self._variables.key(well_formed(key))
                members.append(f"{name}: {self._json_node(member, holder, (*path, key))}")
            return "{" + ", ".join(members) + "}"
        if isinstance(node, list):
            items = [self._json_node(item, holder, (*path, position)) for position, item in enumerate(node)]
            return "[" + ", ".join(items) + "]"
        if node is None or isinstance(node, bool):
            return repr(node)
        leaf = Field((*holder.steps, Step("json", path)), "", well_formed(str(node)))
        if isinstance(node, str):
            return self.text(leaf)
        return self._json_number(node, leaf)

    def _json_number(self, number: Any, leaf: Field) -> str:
        expression = self._value(leaf)
        if expression in self._variables.numbers:
            return expression
        is_constant = expression == repr(leaf.value)
        if is_constant and (isinstance(number, int) or repr(float(number)) == leaf.value):
            return leaf.value  # Python writes this literal back exactly as it was captured
        return f"Number({expression})"

    def template(self, text: str | bytes, holder: Field) -> str:
        """For a format that the program cannot rebuild, return the captured text with the inputs spliced in."""
        data = text.encode() if isinstance(text, str) else text
        replacements: dict[bytes, str] = {}
        for request_input in self.inputs_in(holder):
            forms = self._forms_of(request_input, holder)
            if not any(form in data for form in forms):
                self._notes.append(
                    "one of its inputs is encoded in a way that cannot be rebuilt, and is sent as captured"
                )
            replacements.update(forms)
        replacements.pop(b"", None)

        parts: list[str] = []
        for piece in _split_at(data, replacements):
            is_input = len(parts) % 2 == 1
            if isinstance(text, str):
                parts.append(replacements[piece] if is_input else self._variables.literal(piece.decode()))
            else:
                parts.append(f"{replacements[piece]}.encode()" if is_input else self._variables.literal(piece))
        return joined(parts)

    def _forms_of(self, request_input: Input, holder: Field) -> dict[bytes, str]:
        """Return the ways in which the holder's text may have the input, each with the expression that gives it."""
        field = request_input.field
        forms = {field.value.encode(): f"str({self._variables.expression(request_input.source)})"}
        encoded_forms = forms
        for step in reversed(field.steps[len(holder.steps) :]):
            if step.kind != ENCODED:
                break
            encoded_forms = _in_every_variant(CODECS[str(step.key)], encoded_forms)
        forms = encoded_forms | forms
        # Where percent-encoding changes nothing, the plain expression wins.
        return _in_every_variant(PERCENT, forms) | forms


def _in_every_variant(codec: Codec, forms: dict[bytes, str]) -> dict[bytes, str]:
    """Encode both the texts and their expressions. Where variants give the same text, the more usual one wins."""
    encoded: dict[bytes, str] = {}
    with CODECS.guarding(codec.name), suppress(NoExpression, ValueError):
        for variant in codec.variants():
            for text, expression in forms.items():
                encoded.setdefault(variant.encode(text), encoding_expression(variant, expression))
    return encoded


def _survives_urlencode(pair: str) -> bool:
    """Return whether `urlencode` would reproduce the pair.

    `urlencode` would change a name without a value, and text in a character set other than UTF-8.
    """
    return "=" in pair and "\N{REPLACEMENT CHARACTER}" not in unquote(pair)


def _split_at(data: bytes, forms: Collection[bytes]) -> list[bytes]:
    """Return other text and these forms by turns. The longest form wins, and a number counts only where it is whole."""
    if not forms:
        return [data]
    patterns = []
    for form in sorted(forms, key=len, reverse=True):
        if form.isdigit():
            patterns.append(rb"(?<![0-9])%b(?![0-9])" % form)
        else:
            patterns.append(re.escape(form))
    return re.split(b"(%b)" % b"|".join(patterns), data)
