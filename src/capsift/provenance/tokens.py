"""The secrets that travel in a capture."""

import re
from collections.abc import Iterable, Iterator

from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.walk import descend, header_fields, roots
from capsift.model import Url
from capsift.redaction.names import Suspicion, suspicion_of
from capsift.redaction.patterns import KNOWN_FORMAT, random_spans
from capsift.settings import Settings
from capsift.sources.source import Source

from . import trace
from .target import MIN_LENGTH

_OWN_HEADER = re.compile(r"x-(?!.*(?:id|trace|client-data|hash|sha256|md5)$).*")


def travelling_secrets(capture: Source, include_unused: bool) -> tuple[list[str], int]:
    """The secrets that a request carries, in order of first use, and how many others there are.

    `include_unused` lists those others too: issued and never sent, or random-looking in a query.
    """
    known, settings = set(capture.secrets()), capture.settings
    sent: dict[str, None] = {}
    for field, _, is_leaf in descend(_request_fields(capture)):
        value = field.value
        is_suspect = is_leaf and _is_suspect_place(field, include_unused)
        is_random = is_suspect and _is_all_random(value, settings)
        if value in known or is_random or (len(value) >= 16 and KNOWN_FORMAT.fullmatch(value.encode())):
            sent[value] = None
    unused = sorted(known - sent.keys())
    listed = [*sent, *(unused if include_unused else ())]
    return [value for value in listed if len(value) >= MIN_LENGTH], len(unused)


def _is_all_random(value: str, settings: Settings) -> bool:
    return (0, len(value)) in random_spans(value, settings.entropy_min_len, settings.entropy_bits_min)


def _is_suspect_place(field: Field, include_queries: bool) -> bool:
    if field.kind == "header":
        return bool(_OWN_HEADER.fullmatch(field.name))
    return include_queries and field.kind == "query"


def _request_fields(capture: Source) -> Iterator[Field]:
    seen: set[tuple[str, str]] = set()
    for exchange in capture.store.heads():
        exchange.request.headers = [header for header in exchange.request.headers if header not in seen]
        seen.update(exchange.request.headers)
        yield from roots(capture.store.with_content(exchange, only="request"), "request")


def header_values(capture: Source, name: str, indexes: Iterable[int] | None) -> list[str]:
    """The distinct values of a header, or of `cookie:NAME`, without wrappers such as `Bearer`."""
    name, _, cookie = name.partition(":")
    name = name.lower()
    headers = dict.fromkeys(
        (name, value)
        for exchange in capture.store.heads(indexes)
        for _, message in exchange.sides()
        for value in message.all_headers(name)
    )
    fields = (field for field in header_fields(list(headers)) if not cookie or field.name == cookie)
    return list(dict.fromkeys(_unwrapped(field) for field in fields))


def _unwrapped(field: Field) -> str:
    wrapped = (
        inner for inner, around, _ in descend([field]) if len(around) == 1 and inner.kind in ("scheme", "quoted")
    )
    return next(wrapped, field).value


def kind_of(value: str, fields: Iterable[Field]) -> str:
    if Jwt.parse(value):
        return "jwt"
    for field in fields:
        if suspicion_of(field.name) is Suspicion.PASSWORD:
            return "password"
        if field.kind == "scheme":
            return str(field.steps[-1].key).lower()
        if field.kind in ("cookie", "set-cookie"):
            return "cookie"
    return "token"


def is_known_to(capture: Source, secret: str, server: Url) -> bool:
    """Whether the capture shows this host and port receiving or issuing the secret. Its digest does not count."""
    (found,) = trace.trace(capture.store, [secret])
    seen_at = capture.store.heads({seen.index for seen in found.occurrences if not seen.is_digest})
    return any((head.target.host, head.target.port) == (server.host, server.port) for head in seen_at)
