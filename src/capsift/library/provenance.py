"""Where values, cookies and a request's inputs come from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from capsift.content.cookies import domain_matches
from capsift.errors import InvalidParameter, NotFound
from capsift.provenance import header_lookup, request_secrets, trace
from capsift.provenance.cookie_lives import Cookie, cookie_lives
from capsift.provenance.request_chain import Chain, build_chain
from capsift.provenance.search_target import MIN_LENGTH
from capsift.sources.source import STRIPPED_HEADERS_NOTE
from capsift.wording import counted

from .capture_base import CaptureBase
from .lazy_results import LazySequence
from .trace_results import TracedValue, traced_value

OTHERS_TRACED_WITH_FIRST = 8
"""How many further values of a header are traced in the same scan as its first."""
VALUES_PER_SCAN = 150
"""How many values of a long list are traced together, when that list is read."""

_LONGEST_VALUE = 100_000


@dataclass(frozen=True)
class Token:
    """A secret that travels in the capture."""

    value: str
    kind: str
    """`jwt`, `password`, `cookie`, `token`, or an Authorization scheme in lower case, such as `bearer`."""
    trace: TracedValue
    """Its origin and its uses."""


@dataclass(frozen=True)
class TokenMap:
    """The result of `token_map`."""

    tokens: Sequence[Token]
    """In order of first use. Each is traced when it is read."""
    never_sent: int
    """How many secrets are left out because no request carries them. With `all_tokens`, it is 0."""


class ProvenanceMethods(CaptureBase):
    def trace_value(self, value: str = "", header: str = "", index: int | None = None) -> TracedValue:
        """Return where a value first appeared, and every place that holds it, its encodings or its digests.

        Give `value`, which may be a masked id, or `header`, which is a header's name or `cookie:NAME`. With `index`,
        the header is taken from that exchange alone. Raises NotFound if no message has the header, and
        InvalidParameter for a value of fewer than 4 or more than 100,000 characters.
        """
        self._note_stripped_headers()
        first_value, *other_values = self._values_to_trace(value, header, index)
        # A header may have many values. A few share the first one's scan, and the rest are traced when they are read.
        first, *others_already_traced = self._traced([first_value, *other_values[:OTHERS_TRACED_WITH_FIRST]])

        def fetch_others(offset: int, count: int) -> list[TracedValue]:
            end = offset + count
            if end <= len(others_already_traced):
                return others_already_traced[offset:end]
            return self._traced(other_values[offset:end])

        return replace(first, other_values=LazySequence(len(other_values), fetch_others, VALUES_PER_SCAN))

    def cookie_map(self, name: str = "", host: str = "") -> list[Cookie]:
        """Return each cookie with its events and the requests that carried it, in order of first appearance.

        `name` is a cookie's exact name. `host` is a part of a cookie's domain, or a host that the domain covers.
        """
        self._note_stripped_headers()
        host = host.lower()
        selected = []
        for cookie in cookie_lives(self.source.store):
            is_for_host = host in cookie.domain or domain_matches(host, cookie.domain)
            if is_for_host and name in ("", cookie.name):
                selected.append(cookie)
        return selected

    def token_map(self, all_tokens: bool = False) -> TokenMap:
        """Return the secrets that requests carry, each with its origin and uses.

        `all_tokens` adds those that were issued and never sent, and random-looking values in queries.
        """
        self._note_stripped_headers()
        secrets = request_secrets.find_secrets(self.source, include_queries=all_tokens)
        # The redactor does not yet know the secrets that only their format or their randomness gives away.
        self.workspace.redactor.add_secrets(secrets.by_appearance)
        if all_tokens:
            values = secrets.sent + secrets.never_sent
            left_out = 0
        else:
            values = secrets.sent
            left_out = len(secrets.never_sent)
        traceable = [value for value in values if len(value) >= MIN_LENGTH]
        if len(traceable) < len(values):
            too_short = counted(len(values) - len(traceable), "[secret is|secrets are]")
            self._note(f"{too_short} not listed, since a value of fewer than {MIN_LENGTH} characters cannot be traced.")

        def fetch(offset: int, count: int) -> list[Token]:
            return [_token(traced) for traced in self._traced(traceable[offset : offset + count])]

        return TokenMap(LazySequence(len(traceable), fetch, VALUES_PER_SCAN), left_out)

    def trace_request(
        self,
        index: int,
        other: CaptureBase | str | os.PathLike[str] = "",
        include: Sequence[int] = (),
        exclude: Sequence[int] = (),
    ) -> Chain:
        """Return the source of each input of a request, and the chain of requests that leads to it.

        `other` is a second recording of the same flow, which settles what changes. `include` and `exclude` are
        requests that the chain must and must not have. Raises NotFound if an index is no request's.
        """
        chain = build_chain(self.source, index, self._source_of(other) if other else None, include, exclude)
        for note in chain.notes:
            self._note(note)
        return chain

    def _note_stripped_headers(self) -> None:
        if self.source.store.looks_stripped():
            self._note(STRIPPED_HEADERS_NOTE)

    def _traced(self, values: Sequence[str]) -> list[TracedValue]:
        store = self.source.store
        return [traced_value(store, found) for found in trace.trace(store, values)]

    def _values_to_trace(self, value: str, header: str, index: int | None) -> list[str]:
        """Return the value, or the header's distinct values, without those too short or too long to trace."""
        if bool(value) == bool(header):
            raise InvalidParameter("Give either value or header, such as header=authorization.")
        if header:
            values = self._header_values(header, index)
        else:
            values = [self.workspace.resolve(value).removeprefix("Bearer ")]
        usable = [value for value in values if MIN_LENGTH <= len(value) <= _LONGEST_VALUE]
        if not usable:
            raise InvalidParameter(
                f"A value to trace has at least {MIN_LENGTH} characters, since shorter ones match by chance, and at "
                f"most {_LONGEST_VALUE}. Use search_traffic for this one."
            )
        return usable

    def _header_values(self, header: str, index: int | None) -> list[str]:
        if index is None:
            values = header_lookup.header_values(self.source, header)
            searched = "No message"
        else:
            values = header_lookup.header_values(self.source, header, [index])
            searched = f"Neither side of request {index}"
        if not values:
            raise NotFound(f"{searched} has the header {header}. token_map lists the secrets that travel.")
        return values


def _token(traced: TracedValue) -> Token:
    fields = [occurrence.field for occurrence in traced.occurrences]
    return Token(traced.value, request_secrets.kind_of(traced.value, fields), traced)
