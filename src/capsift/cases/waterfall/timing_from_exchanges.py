"""Times a request from its recorded phases, as in a HAR file, for a capture that has no packets.

The result is a `Hop`: one bar of a report's waterfall.
"""

from capsift.cases.model import Hop, TimePart, TimeUse
from capsift.model import Exchange
from capsift.store.endpoint_names import endpoint_name
from capsift.store.reader import ExchangeStore
from capsift.store.request_rows import request_row

_USE_OF_PHASE: dict[str, TimeUse] = {
    "blocked": "client",
    "dns": "dns",
    "connect": "round_trips",
    "tls": "round_trips",
    "send": "transfer",
    "wait": "server",
    "receive": "transfer",
}


def endpoint_of(exchange: Exchange, store: ExchangeStore) -> str:
    """Return the request's name as findings give it, such as `GET shop.test/users/{id}`."""
    row = request_row(store, exchange.index)
    return endpoint_name(row.method, row.host, row.template, row.operation)


def exchange_hop(exchange: Exchange, store: ExchangeStore) -> Hop:
    hop = Hop(
        started=exchange.started or 0,
        parts=_time_parts(exchange),
        server=exchange.target.host,
        protocol="http",
        request=endpoint_of(exchange, store),
        is_answered=bool(exchange.status),
        index=exchange.index,
    )
    if exchange.status and exchange.status >= 400:
        hop.error = f"{exchange.status} {exchange.reason}".strip()
    return hop


def _time_parts(exchange: Exchange) -> list[TimePart]:
    """Return a part for each recorded phase, and an "unknown" part for the rest of the exchange's duration."""
    parts = []
    if exchange.timings:
        for phase, use in _USE_OF_PHASE.items():
            milliseconds = max(getattr(exchange.timings, phase), 0)
            parts.append(TimePart(use, milliseconds / 1000))
    duration_s = (exchange.duration_ms or 0) / 1000
    parts.append(TimePart("unknown", duration_s - sum(part.seconds for part in parts)))
    return parts
