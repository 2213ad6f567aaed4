"""Finds which of a capture's secrets its requests carry, what kind each is, and whether a server knows it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.walk import descend, roots
from capsift.model import Url
from capsift.redaction.secret_names import Suspicion, is_word_for_id, suspicion_of
from capsift.redaction.value_shapes import KNOWN_FORMAT, random_spans
from capsift.settings import Settings
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from . import trace

OWN_KINDS = ("jwt", "password", "cookie", "token")
"""The fixed results of `kind_of`. Any other result is an Authorization scheme, whose text comes from the capture."""

_HARMLESS_HEADER_ENDINGS = ("trace", "client-data", "hash", "sha256", "md5")
_SHORTEST_KNOWN_FORMAT = 16


class Secrets(NamedTuple):
    """A capture's secrets, by whether a request carries them."""

    sent: list[str]
    """Those that a request carries, in order of first use."""
    never_sent: list[str]
    by_appearance: list[str]
    """Those of `sent` that only their format or their randomness gives away."""


def find_secrets(source: Source, include_queries: bool) -> Secrets:
    """Find the capture's secrets. With `include_queries`, a random-looking value in a query counts as a secret too."""
    known = set(source.secrets())
    sent: dict[str, None] = {}  # a set that keeps its order
    for field, _, is_leaf in descend(_request_fields(source.store)):
        value = field.value
        if value in known or _has_known_format(value):
            sent[value] = None
            continue
        if is_leaf and _is_suspect_place(field, include_queries) and _is_all_random(value, source.settings):
            sent[value] = None
    by_appearance = [value for value in sent if value not in known]
    return Secrets(list(sent), sorted(known - sent.keys()), by_appearance)


def _request_fields(store: ExchangeStore) -> Iterator[Field]:
    """Yield the outermost fields of every request.

    A header that an earlier request had too, with the same value, is left out, so that it is walked only once.
    """
    in_earlier_requests: set[tuple[str, str]] = set()
    for exchange in store.heads():
        request = exchange.request
        headers_to_walk = []
        for header in request.headers:
            if header not in in_earlier_requests or _is_needed_by_body(header):
                headers_to_walk.append(header)
        in_earlier_requests.update(request.headers)
        request.headers = headers_to_walk  # the body's type is kept apart from them, in `content_type`
        yield from roots(store.with_content(exchange, only="request"), "request")


def _is_needed_by_body(header: tuple[str, str]) -> bool:
    """True for a header such as `grpc-encoding`, without which the body cannot be decoded."""
    name, _ = header
    return name.lower().endswith("-encoding")


def _is_suspect_place(field: Field, include_queries: bool) -> bool:
    if field.kind == "header":
        return _may_carry_token(field.name)
    return include_queries and field.kind == "query"


def _may_carry_token(header_name: str) -> bool:
    """True for an app's own header, unless its name says that it holds an id or a hash."""
    if not header_name.startswith("x-") or header_name.endswith(_HARMLESS_HEADER_ENDINGS):
        return False
    _, _, last_word = header_name.replace("_", "-").rpartition("-")
    return not is_word_for_id(last_word)


def _has_known_format(value: str) -> bool:
    return len(value) >= _SHORTEST_KNOWN_FORMAT and bool(KNOWN_FORMAT.fullmatch(value.encode()))


def _is_all_random(value: str, settings: Settings) -> bool:
    whole_span = (0, len(value))
    return whole_span in random_spans(value, settings.entropy_min_len, settings.entropy_bits_min)


def kind_of(value: str, fields: Iterable[Field]) -> str:
    """Return the kind of a secret: one of `OWN_KINDS`, or an Authorization scheme such as `bearer`.

    `fields` are the places that hold the secret. Unless the value is a JWT, the first field that shows a kind decides.
    """
    if Jwt.parse(value):
        return "jwt"
    for field in fields:
        if suspicion_of(field.name) is Suspicion.PASSWORD:
            return "password"
        if field.kind == "scheme":
            return str(field.steps[-1].key).lower()  # the last step's key is the scheme's name
        if field.kind in ("cookie", "set-cookie"):
            return "cookie"
    return "token"


def is_known_to(source: Source, secret: str, server: Url) -> bool:
    """Return whether the capture shows this host and port receiving or issuing the secret itself, not its digest."""
    (secret_trace,) = trace.trace(source.store, [secret])
    indexes = {occurrence.index for occurrence in secret_trace.occurrences if not occurrence.is_digest}
    for exchange in source.store.heads(indexes):
        url = exchange.target
        if url.host == server.host and url.port == server.port:
            return True
    return False
