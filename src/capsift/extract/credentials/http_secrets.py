"""Collects the secrets in the HTTP traffic of connections, without storing the exchanges.

No reply about a packet capture can be masked until these are known, so they must not wait for the exchange store or
depend on its limits. The store finds the same secrets.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextvars import copy_context

from capsift.formats.proto import Schema
from capsift.model import Exchange
from capsift.packets.http import exchanges, framers
from capsift.packets.reassembly.connections import Connection
from capsift.redaction.collector import SecretCollector
from capsift.redaction.secret import Secret
from capsift.settings import Settings

_BATCH_EXCHANGES = 200
_BATCH_BYTES = 1 << 20
_MAX_PENDING_BATCHES = 16


class HttpSecrets:
    def __init__(self, settings: Settings, schema: Schema | None, background: Executor) -> None:
        """`background` must have one thread. It searches a batch of bodies while the next batch is being parsed."""
        self._background = background
        self._pending_searches: deque[Future[list[Secret]]] = deque()
        self.account_by_password: dict[str, str] = {}
        """Set by `finish`: the account of each password that was recognised from its context, not its field's name."""
        self._secrets: set[Secret] = set()
        self._max_body_bytes = settings.max_body_bytes
        self._collector = SecretCollector(settings, schema.for_call if schema else None)
        self._waiting_exchanges = 0
        self._waiting_bytes = 0

    def add_connection(self, connection: Connection) -> None:
        for exchange in self._exchanges_in([connection]):
            self._secrets.update(self._collector.in_head(exchange))
            for body in self._collector.add(exchange):
                self._waiting_bytes += len(body.content.data)
            self._waiting_exchanges += 1
            if self._waiting_exchanges >= _BATCH_EXCHANGES or self._waiting_bytes >= _BATCH_BYTES:
                self._search_backlog()

    def finish(self, read_connections: Callable[[], Iterable[Connection]]) -> set[Secret]:
        """Return all secrets. `read_connections` is called only if the collector needs a second pass."""
        self._search_backlog()
        self._collect_results(max_pending=0)
        findings = self._collector.conclude(lambda: self._exchanges_in(read_connections()))
        self.account_by_password = {login.password: login.account for login in findings.logins}
        return self._secrets.union(findings.secrets)

    def _search_backlog(self) -> None:
        """Hand the bodies that are waiting to the background thread."""
        self._collect_results(_MAX_PENDING_BATCHES)
        backlog = self._collector.take_backlog()
        # The copied context lets the search see this call's progress and cancellation.
        search = self._background.submit(copy_context().run, self._collector.search, backlog)
        self._pending_searches.append(search)
        self._waiting_exchanges = 0
        self._waiting_bytes = 0

    def _collect_results(self, max_pending: int) -> None:
        """Wait for the oldest searches and keep their secrets, until at most `max_pending` are left."""
        while len(self._pending_searches) > max_pending:
            self._secrets.update(self._pending_searches.popleft().result())

    def _exchanges_in(self, connections: Iterable[Connection]) -> Iterator[Exchange]:
        for connection in connections:
            for layer, transaction in framers.transactions(connection):
                yield exchanges.content_of(connection, layer, transaction, self._max_body_bytes)
