"""Applies one rule to one exchange: finds the values that it points at, and puts their plain text in their place."""

from typing import NamedTuple

from msgspec.structs import replace

from capsift.content.decoder_input import MAX_NESTING, Content
from capsift.content.decoders import decode, is_media
from capsift.content.field import Field
from capsift.content.form_syntax import form_pairs, pair_fields
from capsift.content.text import to_bytes
from capsift.model import SIDES, Body, BodyState, Exchange, Message, Side

from . import encoded_bytes
from .aes import Parameters
from .encoded_bytes import Reading, given_readings, readings_of
from .encrypted_fields import Neighbours, field_name
from .field_replacement import Replacement, replaced_in_document, replaced_in_pairs, replacement_for
from .outcomes import NotDecrypted, Outcome
from .plaintext import is_json, text_of
from .plaintext_type import with_own_type
from .rules import PREFIX, Place, place_in
from .value_decryptor import ValueDecryptor

_JSON_IN_BASE64 = "eyJ"
"""How a JSON object starts in base64: `{"` and a letter."""


class MatchedValue(NamedTuple):
    """A value that a rule pointed at."""

    rule_number: int
    outcome: Outcome
    side: Side
    message_number: int | None
    """The number of the WebSocket message that holds the value, or None if the value is in a query or a body."""
    where: str
    text: str
    """The value as it was captured, or an empty string if the value is binary."""

    @property
    def place(self) -> tuple[Side, int | None, str]:
        return self.side, self.message_number, self.where


class RulePass:
    """Applies one rule to one exchange, and changes that exchange in place.

    A rule with a `field` points at the fields of that name. A rule without one points at whole bodies and messages.
    """

    def __init__(self, decryptor: ValueDecryptor, exchange: Exchange, max_unpacked_bytes: int) -> None:
        self._decryptor = decryptor
        self._rule = decryptor.rule
        self._field_name = field_name(decryptor.rule.field)
        self._exchange = exchange
        self._unpacked_bytes_left = max_unpacked_bytes
        self._values: list[MatchedValue] = []
        self.companions: set[str] = set()
        """The IVs, tags, aads and salts that were taken from the exchange."""
        self.envelopes: list[str] = []
        """The base64 texts that hold JSON with a ciphertext."""
        # The part of the exchange that is being worked on.
        self._side: Side = "request"
        self._message_number: int | None = None

    def run(self) -> list[MatchedValue]:
        """Return the values that the rule pointed at."""
        for side in SIDES:
            if self._rule.side not in ("", side):
                continue
            self._side = side
            self._message_number = None
            if side == "request" and self._rule.field:
                self._decrypt_query()
            if self._field_name.kind != "query":
                self._decrypt_body(self._exchange.side(side))
                self._decrypt_websocket_messages()
        return self._values

    def _decrypt_query(self) -> None:
        query = self._exchange.target.query
        replacements = self._replacements(list(pair_fields("query", query)), outer="", depth=0)
        if replacements:
            by_value = {parameter.value: replacement for parameter, replacement in replacements}
            plain = replaced_in_pairs(query, by_value)
            self._exchange.url = self._exchange.url.replace(f"?{query}", f"?{plain}", 1)

    def _decrypt_body(self, message: Message) -> None:
        body = message.body
        content = Content.of(message)
        if not body.data or _is_real_media(content):
            return
        if body.state is BodyState.CUT:
            self._record_cut_body(body)
            return
        plain = self._plain_content(content)
        if plain:
            state = BodyState.WHOLE if plain.data else BodyState.EMPTY
            message.body = Body(plain.data, state, plain.charset, self._note_after(body))
            message.content_type = plain.content_type

    def _record_cut_body(self, body: Body) -> None:
        may_hold_ciphertext = not self._rule.field or to_bytes(self._field_name.last_word) in body.data
        if may_hold_ciphertext:
            self._record(Outcome.CUT, "body", b"")

    def _note_after(self, encrypted: Body) -> str:
        """Return the note for a decrypted body. It keeps the earlier note, unless that calls the body undecodable."""
        what = "fields decrypted" if self._rule.field else "decrypted"
        note = f"{what} by rule {self._decryptor.number} (AES-{self._rule.mode.upper()})"
        if encrypted.note and not encrypted.undecodable:
            return f"{encrypted.note}; {note}"
        return note

    def _decrypt_websocket_messages(self) -> None:
        messages = self._exchange.messages
        for number, message in enumerate(messages):
            if message.side != self._side or message.kind == "close" or not message.data:
                continue
            self._message_number = number
            plain = self._plain_content(Content(message.data))
            if plain:
                kind = message.kind if plain.is_text else "binary"
                messages[number] = replace(message, data=plain.data, kind=kind)

    def _plain_content(self, content: Content) -> Content | None:
        """Return a body or a message with its plain text, or None if nothing in it was decrypted."""
        if self._rule.field:
            if content.data.startswith(_JSON_IN_BASE64.encode()):
                return self._with_plain_document(content.text.strip(), outer="", depth=0)
            return self._with_plain_fields(content, outer="", depth=0)
        plain = self._decrypt(content.data, "body", self._parameters(field=None, neighbours=None))
        if plain is None:
            return None
        return with_own_type(plain, content)

    def _with_plain_document(self, value: str, outer: str, depth: int) -> Content | None:
        """Return the JSON that a value holds as text or in base64, with the rule's fields decrypted, or None.

        A value in base64 that holds a ciphertext is added to `envelopes`.
        """
        first_position = len(self._values)
        plain = self._with_plain_fields(Content(_json_in(value) or b"", "application/json"), outer, depth)
        values_inside = self._values[first_position:]
        has_ciphertext = any(inner.outcome is not Outcome.NOT_ENCRYPTED for inner in values_inside)
        if has_ciphertext and value.startswith(_JSON_IN_BASE64):
            self.envelopes.append(value)
        return plain

    def _with_plain_fields(self, content: Content, outer: str, depth: int) -> Content | None:
        """Return the content with the rule's fields decrypted, or None if there are none or they cannot be replaced.

        `outer` is the place of the field that holds the content, or empty for a whole body or message.
        """
        decoded = decode(content)
        if decoded.kind in ("binary", "text"):
            return None
        first_position = len(self._values)
        replacements = self._replacements(list(decoded.fields()), outer, depth)
        if not replacements:
            return None
        plain = replaced_in_document(decoded, replacements)
        if plain is None:
            self._mark_not_replaceable(first_position)
        return plain

    def _mark_not_replaceable(self, first_position: int) -> None:
        """Change the outcome of each decrypted value from this position on."""
        for position, value in enumerate(self._values[first_position:], first_position):
            if value.outcome is Outcome.DECRYPTED:
                self._values[position] = value._replace(outcome=Outcome.NOT_REPLACEABLE)

    def _replacements(self, candidates: list[Field], outer: str, depth: int) -> list[tuple[Field, Replacement]]:
        """Return what takes the place of each field that was decrypted, or that holds a document with such a field."""
        neighbours = Neighbours(candidates)
        replacements = []
        for candidate in candidates:
            replacement = self._replacement(candidate, neighbours, outer, depth)
            if replacement:
                replacements.append((candidate, replacement))
        return replacements

    def _replacement(self, field: Field, neighbours: Neighbours, outer: str, depth: int) -> Replacement | None:
        """Return the field's plain text, or its inner document with the plain texts. None leaves the field as it is."""
        is_empty = not field.value and not field.content
        if field.is_number or is_empty or depth >= MAX_NESTING:
            return None
        holds_json_text = _json_in(field.value) and not field.content
        if holds_json_text:
            inner = self._with_plain_document(field.value, _place_inside(field, outer), depth + 1)
            return Replacement(inner.text) if inner else None
        if self._field_name.matches(field):
            return self._decrypt_field(field, neighbours, outer)
        if field.content:
            inner = self._with_plain_fields(field.content, _place_inside(field, outer), depth + 1)
            return Replacement(inner.text, data=inner.data) if inner else None
        return None

    def _decrypt_field(self, field: Field, neighbours: Neighbours, outer: str) -> Replacement | None:
        ciphertext = field.content.data if field.content else to_bytes(_with_plus_signs(field))
        plain = self._decrypt(ciphertext, outer + field.where, self._parameters(field, neighbours))
        if plain is None:
            return None
        return replacement_for(plain, self._exchange.side(self._side).content_type)

    def _decrypt(self, value: bytes, where: str, parameters: Parameters) -> bytes | None:
        """Return the value's plain text, or None if it is not decrypted. Either way, its outcome is recorded."""
        try:
            plaintext = self._decryptor.decrypt(value, parameters, self._unpacked_bytes_left)
        except NotDecrypted as failure:
            if failure.outcome is Outcome.TOO_LARGE:
                # The failed attempt spends the budget. Otherwise every later value could unpack as many bytes again.
                self._unpacked_bytes_left = 0
            self._record(failure.outcome, where, value)
            return None
        if plaintext.was_compressed:
            self._unpacked_bytes_left -= len(plaintext.data)
        self._record(Outcome.DECRYPTED, where, value)
        return plaintext.data

    def _record(self, outcome: Outcome, where: str, value: bytes) -> None:
        text = (text_of(value) or "").strip().strip('"')
        self._values.append(
            MatchedValue(self._decryptor.number, outcome, self._side, self._message_number, where, text)
        )

    def _parameters(self, field: Field | None, neighbours: Neighbours | None) -> Parameters:
        """Return the IV and the like for the ciphertext in this field or, without one, in the whole content."""
        return Parameters(
            ivs=self._readings(self._rule.iv, field, neighbours),
            tags=self._readings(self._rule.tag, field, neighbours),
            aads=self._readings(self._rule.aad, field, neighbours),
            salts=self._readings(self._rule.salt, field, neighbours),
        )

    def _readings(self, setting: str, field: Field | None, neighbours: Neighbours | None) -> list[Reading]:
        """Return the readings of a rule's IV, tag, aad or salt, which is a value or names a place in the exchange."""
        if setting in ("", PREFIX):  # PREFIX says that the IV is at the start of the ciphertext itself
            return []
        place = place_in(setting)
        if place is None:
            return given_readings(setting)
        text = self._text_at(place, field, neighbours)
        if not text:
            return []
        self.companions.add(text.strip())
        return readings_of(text.strip())

    def _text_at(self, place: Place, field: Field | None, neighbours: Neighbours | None) -> str:
        """Return what the exchange has in this place, or an empty string. `field` is that of the ciphertext."""
        if place.kind == "header":
            name = place.name.lower()
            # A response may use the IV of its request.
            return self._exchange.side(self._side).header(name) or self._exchange.request.header(name)
        if place.kind == "query":
            query = dict(form_pairs(self._exchange.target.query))
            return query.get(place.name, "").replace(" ", "+")
        if field is None or neighbours is None:
            return ""
        neighbour = neighbours.nearest(field_name(place.name), field)
        return _with_plus_signs(neighbour) if neighbour else ""


def _place_inside(field: Field, outer: str) -> str:
    """Return what the places within a field start with, such as `json:payload|`."""
    if field.where == "body":  # content such as a compressed body or that of a STOMP frame has no place of its own
        return outer
    return f"{outer}{field.where}|"


def _json_in(value: str) -> bytes | None:
    """Return the JSON that a value holds as text or in base64, or None. Apps wrap a ciphertext and its IV that way."""
    if value.startswith(("{", "[")):
        return to_bytes(value)
    if not value.startswith(_JSON_IN_BASE64):
        return None
    data = encoded_bytes.decoded(value.strip(), "base64") or b""
    return data if is_json(text_of(data) or "") else None


def _with_plus_signs(field: Field) -> str:
    """Return the field's value. Apps often leave the `+` of base64 unescaped in a form, where it reads as a space."""
    if field.kind in ("form", "query"):
        return field.value.replace(" ", "+")
    return field.value


def _is_real_media(content: Content) -> bool:
    """Return whether the content is the picture, sound or font that its type says, and so is not encrypted."""
    import filetype

    return is_media(content) and filetype.guess_mime(content.data) is not None
