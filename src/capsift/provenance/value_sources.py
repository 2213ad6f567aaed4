"""Decides where each input of a request came from."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from capsift.content.encoded_fields import encodings_around, possible_decodings
from capsift.content.field import MAX_NESTING, Field, Step, name_in
from capsift.content.jwt import Jwt
from capsift.content.walk import children, descend
from capsift.model import Exchange
from capsift.redaction.evidence.vocabulary import names_account
from capsift.redaction.names import Suspicion, is_session_cookie, suspicion_of
from capsift.redaction.patterns import KNOWN_FORMAT
from capsift.sources.source import Source

from . import digests
from .coincidence import is_distinctive
from .generated import recipe_for
from .inputs import embedded_tokens, has_password, input_roots, is_in_body
from .occurrences import Occurrence
from .producers import ProducerFinder
from .target import MIN_LENGTH

MAX_TRACED = 300
"""How many values of one request are traced."""

_ACCOUNT_NAME = re.compile(r"(?i)user(?:.?name)?\]?$|e.?mail|login|account|phone")
_VAGUE_NAMES = ("", "id", "value", "key", "data", "secret")
_WRAPPED_KINDS = ("scheme", "quoted", "basic")
"""A field around one of these, such as `Bearer abc`, only wraps it and has no source of its own."""

SourceKind = Literal["response", "user", "generated", "digest", "unknown", "constant"]


@dataclass(frozen=True)
class ValueSource:
    """Where a value comes from."""

    kind: SourceKind
    value: str
    name: str
    """The most telling name that the value has."""
    producer: Occurrence | None = None
    """For `response`: the place that gave the value."""
    recipe: str = ""
    """For `generated`: uuid, random, seconds or milliseconds. For `digest`: such as sha256-base64url."""
    hashed: "ValueSource | None" = None
    """For `digest`: the source of the value that was hashed."""

    @property
    def root(self) -> "ValueSource":
        """The source itself or, for a digest, that of the value which was hashed."""
        if self.hashed:
            return self.hashed.root
        return self


@dataclass(frozen=True)
class Input:
    """A part of a request that has a source of its own."""

    field: Field
    source: ValueSource

    @property
    def via(self) -> list[str]:
        """The encodings around the value in its response, any digest, and the encodings around it in the request."""
        via: list[str] = []
        producer = self.source.root.producer
        if producer:
            via += producer.via
        if self.source.hashed:
            via.append(self.source.recipe.lower())
        if producer:
            via += encodings_around(self.field)
        return via


class InputFinder:
    def __init__(self, source: Source, preferred_producers: Collection[int]) -> None:
        self._store = source.store
        self._secrets = set(source.secrets())
        self._known_secrets = source.known_secrets()
        logins = source.store.evident_logins()
        self._evident_passwords = {(login.request, login.password) for login in logins}
        self._evident_accounts = {(login.request, login.account) for login in logins}
        self._producers = ProducerFinder(source.store, preferred_producers)
        self.notes: list[str] = []

    def inputs_of(self, request: Exchange) -> list[Input]:
        fields = list(input_roots(request))
        self._trace_values_in(fields, request.index)
        is_login = has_password(fields)
        inputs = []
        for field in fields:
            inputs += self._inputs_in(field, request, is_login, depth=0)
        return inputs

    def logins_behind(self, inputs: list[Input], request: Exchange) -> list[int]:
        """Return the indexes of the logins that made the request's session cookies valid."""
        logins = []
        for request_input in inputs:
            field = request_input.field
            if field.kind == "cookie" and request_input.source.producer and is_session_cookie(field.name, field.value):
                login = self._producers.last_login(field.value, request)
                if login is not None:
                    logins.append(login)
        return logins

    def _trace_values_in(self, fields: list[Field], index: int) -> None:
        """Trace all that a request holds at once, since that takes only one scan of the capture."""
        values = []
        decoded_values = []
        for field, _, is_leaf in descend(fields):
            values.append(field.value)
            decoded_values += [decoded.value for decoded in self._telling_decodings(field)]
            if is_leaf:
                values += embedded_tokens(field)
        values = self._untraced(values)
        values.sort(key=lambda value: (value not in self._secrets, not is_distinctive(value)))
        if len(values) > MAX_TRACED:
            self.notes.append(f"Request {index} has {len(values)} values; the {MAX_TRACED} likeliest were traced.")
        self._producers.trace(self._untraced(values + decoded_values)[:MAX_TRACED])

    def _untraced(self, values: list[str]) -> list[str]:
        traces = self._producers.traces
        return [value for value in dict.fromkeys(values) if len(value) >= MIN_LENGTH and value not in traces]

    def _telling_decodings(self, field: Field) -> list[Field]:
        """Return those possible decodings of the field that would not be in a response by chance."""
        decodings = possible_decodings(field)
        return [decoded for decoded in decodings if decoded.value in self._secrets or is_distinctive(decoded.value)]

    def _inputs_in(self, field: Field, request: Exchange, is_login: bool, depth: int) -> list[Input]:
        """Return the outermost parts of the field that have a source of their own."""
        inner: list[Field] = []
        if depth < MAX_NESTING:
            inner = list(children(field))
        is_wrapper = bool(inner) and inner[0].kind in _WRAPPED_KINDS
        if not field.content and not is_wrapper:
            whole = self._input(field, request, is_login)
            if whole.source.kind != "constant":
                return [whole]
            if not inner or Jwt.parse(field.value):
                return self._embedded_inputs(field, request) or [whole]
        inputs = []
        for child in inner:
            inputs += self._inputs_in(child, request, is_login, depth + 1)
        return inputs

    def _input(self, field: Field, request: Exchange, is_login: bool) -> Input:
        """Return the field as an input or, if it only encodes what a response gave, the decoded field."""
        source = self._source(field, request, is_login)
        if source.kind in ("response", "digest"):
            return Input(field, source)
        return self._encoded_input(field, request) or Input(field, source)

    def _encoded_input(self, field: Field, request: Exchange) -> Input | None:
        in_longer_text = None
        for decoded in self._telling_decodings(field):
            producer = self._producers.find(decoded, request, self._is_secret(decoded.value))
            if producer is None:
                continue
            found = Input(decoded, _from_response(decoded, producer))
            if producer.field.value == decoded.value:
                return found
            in_longer_text = in_longer_text or found
        return in_longer_text

    def _embedded_inputs(self, field: Field, request: Exchange) -> list[Input]:
        inputs = []
        for token in embedded_tokens(field):
            part = Field((*field.steps, Step("part")), "", token)
            source = self._source(part, request, is_login=False)
            if source.kind != "constant":
                inputs.append(Input(part, source))
        return inputs

    def _is_secret(self, value: str) -> bool:
        return value in self._secrets or bool(KNOWN_FORMAT.fullmatch(value.encode()))

    def _is_namesake(self, field: Field) -> bool:
        """Return whether the field is other data that equals a short or word-like secret, as `/admin/` may."""
        if field.value not in self._secrets:
            return False
        name = name_in(field.where) if field.kind == "path" else field.name
        return not any(known.has(field.value, name) for known in self._known_secrets)

    def _role_in_evident_login(self, field: Field, request: Exchange) -> str:
        """Return `password` or `username` if the user typed the field into a login that is known by evidence."""
        if not field.value or not (is_in_body(field) or field.kind == "query"):
            return ""
        key = (request.index, field.value)
        is_password = key in self._evident_passwords
        if key in self._evident_accounts and (not is_password or names_account(field.name)):
            return "username"
        return "password" if is_password else ""

    def _source(self, field: Field, request: Exchange, is_login: bool) -> ValueSource:
        value = field.value
        role = self._role_in_evident_login(field, request)
        if role:
            return ValueSource("user", value, _name_for_user(field, role))
        is_secret = self._is_secret(value) and not self._is_namesake(field)
        if is_login and value and not is_secret and _ACCOUNT_NAME.search(field.name):
            return ValueSource("user", value, field.name)
        producer = self._producers.find(field, request, is_certain=is_secret)
        if producer and is_secret and self._is_namesake(producer.field):
            producer = self._producers.find(field, request, is_certain=False)
        if producer:
            return _from_response(field, producer)
        if field.kind != "cookie":
            preimage = digests.preimage(self._store, value, request.index)
            if preimage:
                recipe = f"{preimage.algorithm}-{preimage.encoding}"
                hashed = self._source_of_hashed(preimage.field, request)
                return ValueSource("digest", value, field.name, recipe=recipe, hashed=hashed)
        fresh_recipe = recipe_for(field, request)
        if fresh_recipe:
            return ValueSource("generated", value, field.name, recipe=fresh_recipe)
        if is_secret:
            return ValueSource(self._kind_of_secret(field), value, field.name)
        return ValueSource("constant", value, field.name)

    def _kind_of_secret(self, field: Field) -> SourceKind:
        """Return the kind of source for a secret that no response gave.

        It is the user's, unless an uncaptured response may have given it.
        """
        if suspicion_of(field.name) is Suspicion.PASSWORD:
            return "user"
        trace = self._producers.traces.get(field.value)
        if trace and trace.maker == "unknown":
            return "unknown"
        return "user"

    def _source_of_hashed(self, hashed: Field, request: Exchange) -> ValueSource:
        self._producers.trace(self._untraced([hashed.value]))
        # Hashing to the digest is proof enough, however plain the value.
        producer = self._producers.find(hashed, request, is_certain=True)
        if producer:
            return ValueSource("response", hashed.value, hashed.name, producer)
        return self._source(hashed, request, is_login=False)


def _name_for_user(field: Field, role: str) -> str:
    """Return the field's name if it tells the user what to give, and otherwise its role in the login."""
    if suspicion_of(field.name) is Suspicion.PASSWORD or _ACCOUNT_NAME.search(field.name):
        return field.name
    return role


def _from_response(sent: Field, producer: Occurrence) -> ValueSource:
    """Return the source of a value that a response gave.

    The value takes the name that the response gives it, unless that is vague and the request has one.
    """
    name = producer.field.name
    is_vague = name.lower() in _VAGUE_NAMES or name.isdecimal()
    if is_vague and sent.name:
        name = sent.name
    return ValueSource("response", sent.value, name, producer)
