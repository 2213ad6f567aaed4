"""Ties the findings of the HTTP checks to the packets. A delay that both layers report becomes a single finding."""

from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex
from capsift.store.reader import ExchangeStore

from .findings import MAX_EVIDENCE, Finding
from .grouping import distinct

NETWORK_DELAY_KINDS = (
    "slow_server",
    "packet_loss",
    "zero_window",
    "mtu",
    "sender_stall",
    "slow_client",
    "window_limited",
    "delayed_ack",
    "high_latency",
)
_HTTP_DELAY_KINDS = ("slow_server", "slow_request")

_CONNECTION_OF_FRAME = """
SELECT transport, stream, client, server, server_port
FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""


class _Connection(NamedTuple):
    transport: str
    stream: int
    client: str
    server: str
    server_port: int


class _Request(NamedTuple):
    """An HTTP request, as the packets show it."""

    connection: _Connection
    host: str
    frames: list[int]
    """The first frame of the request, and that of its response."""


def merge_layers(
    findings: list[Finding], delays: list[Finding], store: ExchangeStore, index: PacketIndex
) -> list[Finding]:
    """Merge each slow HTTP request into the network delay that explains it, and return the remaining findings.

    `findings` are those of both layers. `delays` are the network findings among them whose kind is in
    `NETWORK_DELAY_KINDS`, and are changed in place. The HTTP findings that are not merged gain the addresses and frames
    of their first request.
    """
    kept = []
    for finding in findings:
        request = _first_request(finding, store, index)
        if request is None:
            kept.append(finding)
        elif delay := _explaining_delay(finding, request.connection, delays):
            _merge_into(delay, finding)
        else:
            _add_addresses_and_frames(finding, request)
            kept.append(finding)
    return kept


def _first_request(finding: Finding, store: ExchangeStore, index: PacketIndex) -> _Request | None:
    """Return an HTTP finding's first request. None for any other finding, and for a request in no connection."""
    # HTTP checks cite requests by index alone, while network checks cite frames.
    is_http_finding = finding.evidence.indexes and not finding.evidence.frames
    if not is_http_finding:
        return None
    exchange = store.head(finding.evidence.indexes[0])
    frames = exchange.request_frames[:1] + exchange.response_frames[:1]
    if not frames:
        return None
    connections = index.select(_Connection, _CONNECTION_OF_FRAME, [frames[0]])
    if not connections:
        return None
    return _Request(connections[0], exchange.target.host, frames)


def _explaining_delay(finding: Finding, connection: _Connection, delays: list[Finding]) -> Finding | None:
    """Return the network delay that accounts for this slow HTTP request, or None."""
    if connection.transport != "tcp" or finding.kind not in _HTTP_DELAY_KINDS:
        return None
    return next((delay for delay in delays if _explains(delay, finding, connection)), None)


def _explains(delay: Finding, slow_request: Finding, connection: _Connection) -> bool:
    """Return whether the delay is on the request's own connection, or is of a fitting kind between the same hosts."""
    numbers = delay.evidence.numbers
    if connection.stream in numbers.get("streams", ()):
        return True
    if slow_request.kind == "slow_server":
        is_fitting_kind = delay.kind == "slow_server" and numbers.get("port") == connection.server_port
    else:
        is_fitting_kind = delay.kind == "high_latency"
    # For these two kinds, `hosts` starts with the client and the server. On loopback they are one, listed once.
    ends = distinct([connection.client, connection.server])
    return is_fitting_kind and delay.hosts[: len(ends)] == ends


def _merge_into(delay: Finding, slow_request: Finding) -> None:
    """Add the slow request to the delay's evidence. Only the first one merged is also added to its summary."""
    if not delay.evidence.indexes:
        delay.summary += f" {slow_request.summary}"
    indexes = delay.evidence.indexes + slow_request.evidence.indexes
    delay.evidence.indexes = indexes[:MAX_EVIDENCE]


def _add_addresses_and_frames(finding: Finding, request: _Request) -> None:
    client, server = request.connection.client, request.connection.server
    finding.hosts = distinct([client, server, request.host])
    finding.evidence.frames = request.frames
    finding.summary += f" Client {client}, server {server}."
