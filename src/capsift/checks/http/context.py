"""The input of every HTTP check: the requests in time order, how they ended, and the credentials that they sent.

A "row" is a `RequestSummary`: the URL, status and timing of one exchange, without its headers or bodies.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

from capsift.checks.registry import CannotCheck
from capsift.model import Change, Exchange
from capsift.sources.source import Source
from capsift.store import lookups
from capsift.store.clients import Client
from capsift.store.request_summaries import RequestSummary

from .request_outcomes import Outcomes
from .sent_credentials import SentCredential, SentField, credentials_in_headers, posted_passwords

DENIED_STATUSES = (401, 403)


class HttpContext:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.store = source.store
        self.secrets = set(source.secrets())
        """The values in the capture that were recognised as secrets."""
        self.outcomes = Outcomes(self.store)
        self.timeline = self.outcomes.timeline
        self.rows = self.timeline.rows
        self.by_index = self.timeline.by_index

    def require_times(self) -> None:
        """Raise CannotCheck if the requests have no times."""
        if self.rows and not self.store.has_times:
            raise CannotCheck("the capture has no times")

    def with_headers(self, rows: Iterable[RequestSummary]) -> Iterator[tuple[RequestSummary, Exchange]]:
        """Yield each row with its exchange, loaded with headers but without bodies."""
        for head in self.timeline.heads(rows):
            yield self.by_index[head.index], head

    @cached_property
    def changes(self) -> dict[int, tuple[Change, ...]]:
        """What the recording proxy's rules did, by the request's index. A request that no rule changed is absent."""
        return lookups.changed_by_proxy(self.store)

    def is_proxys_outcome(self, row: RequestSummary) -> bool:
        """Return whether the request's outcome came from a rule of the recording proxy, such as a mock."""
        return any(change.sets_outcome for change in self.changes.get(row.idx, ()))

    def client_of(self, row: RequestSummary) -> Client:
        return self.timeline.client_of(row)

    def for_clients(self, rows: list[RequestSummary]) -> str:
        """Return words such as " for 3 clients" if several sent these requests, or else an empty string."""
        count = len({self.client_of(row).address for row in rows})
        return f" for {count} clients" if count > 1 else ""

    @cached_property
    def sent_secrets(self) -> list[SentField]:
        """Every password sent in a request body, followed by every use of a credential in a header or cookie."""
        sent = list(posted_passwords(self.timeline, self.secrets))
        for credential in self.credentials:
            sent += [SentField(row, credential.field) for row in credential.rows]
        return sent

    @cached_property
    def credentials(self) -> list[SentCredential]:
        """The secrets in request headers and cookies that authenticate the user. Tracking cookies are left out."""
        return credentials_in_headers(self.timeline, self.secrets)
