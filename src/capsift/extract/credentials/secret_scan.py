"""Finds the logins and secrets in the connections of a packet capture, without storing its exchanges.

No reply about a packet capture can be masked until these are known, so they must not wait for the exchange store or
depend on its limits. In HTTP, this scan finds the same secrets as the store does.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from capsift.formats.proto_schema import Schema
from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.packets.http import exchanges, framers
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.parallel_scan import Scan
from capsift.redaction.chance_matches import is_weak
from capsift.redaction.collector import Evidence, SecretCollector
from capsift.redaction.secret import Secret
from capsift.settings import Settings
from capsift.workers.pool import is_built_in

from . import connection_logins, labelled_secrets
from .connection_logins import FoundLogins
from .extractors import LOGIN_EXTRACTORS, StreamExtractor
from .login import Login

_BATCH_EXCHANGES = 200
_BATCH_BYTES = 1 << 20


class ScanResult(NamedTuple):
    logins: list[Login]
    """Those of protocols other than HTTP. Their secrets are not repeated in `secrets`."""
    secrets: set[Secret]
    account_by_password: dict[str, str]
    """The account of each HTTP password that was recognised from its context, not its field's name."""


class _Findings(Struct):
    """What some consecutive connections or exchanges show by themselves."""

    logins: FoundLogins | None = None
    secrets: list[Secret] = []
    http_evidence: Evidence | None = None


def scan_for_secrets(packets: PacketCapture, schema: Schema | None) -> ScanResult:
    """Scan each connection by itself, and then judge what only several together can show."""
    collector = _new_collector(packets.index.settings, schema)
    logins = FoundLogins()
    secrets: set[Secret] = set()
    for findings in _scan_connections(packets, schema):
        if findings.logins:
            logins.extend(findings.logins)
        secrets.update(findings.secrets)
        if findings.http_evidence:
            secrets.update(findings.http_evidence.secrets)
            collector.weigh(findings.http_evidence)

    conclusion = collector.conclude(lambda: _read_exchanges_again(packets))
    # Some logins look like other data. Such a login is confirmed if its server is seen to demand a login.
    confirmed_logins = logins.confirmed()
    secrets.update(conclusion.secrets, _weak_passwords_with_users(confirmed_logins))
    account_by_password = {login.password: login.account for login in conclusion.logins}
    return ScanResult(logins.proven + confirmed_logins, secrets, account_by_password)


def _scan_connections(packets: PacketCapture, schema: Schema | None) -> Iterable[_Findings]:
    new_scanner = partial(_Scanner, packets.index.settings, schema)
    # A schema's classes cannot be sent to another process.
    can_use_workers = schema is None and _are_extractors_built_in()
    return packets.scan(Scan("looking for secrets", new_scanner, _Findings, can_use_workers))


def _read_exchanges_again(packets: PacketCapture) -> Iterator[Exchange]:
    for connection in packets.payloads.reporting("weighing forms and tokens"):
        yield from _exchanges_in(connection, packets.index.settings)


def _weak_passwords_with_users(confirmed: list[Login]) -> set[Secret]:
    """Return `user password` for each login whose password alone would pass for a word, and so be shown.

    These logins count only because their server demands one, perhaps in another connection. A packet view reads just
    one connection, so it must find the password by its text, which the user's name makes distinctive.
    """
    return {Secret(f"{login.user} {login.secret}") for login in confirmed if is_weak(login.secret)}


class _Scanner:
    def __init__(self, settings: Settings, schema: Schema | None) -> None:
        self._settings = settings
        self._collector = _new_collector(settings, schema)
        # How much is in the collector's backlog.
        self._waiting_exchanges = 0
        self._waiting_bytes = 0

    def __call__(self, connections: Iterable[Connection]) -> Iterator[_Findings]:
        for connection in connections:
            logins = connection_logins.logins(connection)
            secrets = list(labelled_secrets.secrets(connection))
            if logins or secrets:
                yield _Findings(logins, secrets)
            for exchange in _exchanges_in(connection, self._settings):
                self._add_to_backlog(exchange)
                if self._waiting_exchanges >= _BATCH_EXCHANGES or self._waiting_bytes >= _BATCH_BYTES:
                    yield self._examine_backlog()
        yield self._examine_backlog()

    def _add_to_backlog(self, exchange: Exchange) -> None:
        self._collector.add_head(exchange)
        for body in self._collector.add(exchange):
            self._waiting_bytes += len(body.content.data)
        self._waiting_exchanges += 1

    def _examine_backlog(self) -> _Findings:
        self._waiting_exchanges = 0
        self._waiting_bytes = 0
        return _Findings(http_evidence=self._collector.examine(self._collector.take_backlog()))


def _new_collector(settings: Settings, schema: Schema | None) -> SecretCollector:
    return SecretCollector(settings, schema.for_call if schema else None)


def _exchanges_in(connection: Connection, settings: Settings) -> Iterator[Exchange]:
    for layer, transaction in framers.transactions(connection):
        yield exchanges.content_of(connection, layer, transaction, settings.max_body_bytes)


def _are_extractors_built_in() -> bool:
    extractors = LOGIN_EXTRACTORS.values()
    return all(is_built_in(extractor.find) for extractor in extractors if isinstance(extractor, StreamExtractor))
