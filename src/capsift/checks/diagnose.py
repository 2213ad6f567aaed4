"""Runs the network and HTTP checks that suit a capture. A delay that both report becomes a single finding."""

from typing import NamedTuple

from capsift.errors import CapsiftError
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.transactions.table import attach_transactions, may_have_http, transactions_file
from capsift.redaction.reply_types import OwnText
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from .causes import with_causes_first
from .findings import MAX_EVIDENCE, Finding
from .grouping import distinct
from .http.context import HttpContext
from .http.proxy_changes import mention_changes
from .network.context import NetworkContext
from .registry import HTTP_CHECKS, NETWORK_CHECKS, CannotCheck
from .runner import CheckResults, must_reach_caller, run_checks

_CONNECTION_OF_FRAME = """
SELECT transport, stream, client, server, server_port
FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""
_NETWORK_DELAY_KINDS = (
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


class _Connection(NamedTuple):
    transport: str
    stream: int
    client: str
    server: str
    server_port: int


def diagnose(source: Source) -> CheckResults:
    """Run the network checks if the source has packets, and the HTTP checks if it has exchanges."""
    if source.packets is not None:
        return _diagnose_packets(source, source.packets.index)
    results = CheckResults()
    traffic = HttpContext(source)
    run_checks(HTTP_CHECKS.values(), traffic, results)
    mention_changes(results.findings, traffic)
    return results


def _diagnose_packets(source: Source, index: PacketIndex) -> CheckResults:
    results = CheckResults()
    traffic = None
    try:
        traffic = _http_in_packets(source, index)
    except (CannotCheck, CapsiftError) as error:
        if must_reach_caller(error):
            raise
        results.not_checked[OwnText("http")] = str(error)
    packets = NetworkContext(index)
    # The network checks query the table `transactions`: the requests of every protocol, HTTP's from the store.
    get_store = (lambda: source.store) if traffic else None
    attach_transactions(packets.index, transactions_file(index, get_store))
    run_checks(NETWORK_CHECKS.values(), packets, results)
    if traffic:
        # Picked before the HTTP checks add their findings, since both layers have the kind `slow_server`.
        network_delays = [finding for finding in results.findings if finding.kind in _NETWORK_DELAY_KINDS]
        run_checks(HTTP_CHECKS.values(), traffic, results)
        results.findings = _merge_layers(results.findings, network_delays, source.store, index)
    results.findings = with_causes_first(results.findings, packets)
    return results


def _http_in_packets(source: Source, index: PacketIndex) -> HttpContext:
    """Return the context for HTTP checks on a packet capture. Raises CannotCheck if it has no HTTP exchanges.

    Reassembling the exchanges is slow, so the packet index is first asked whether there can be any.
    """
    if not may_have_http(index) or not source.store.count:
        raise CannotCheck("the capture has no readable HTTP exchange")
    return HttpContext(source)


def _merge_layers(
    findings: list[Finding], delays: list[Finding], store: ExchangeStore, index: PacketIndex
) -> list[Finding]:
    """Merge each slow HTTP request into the network delay that explains it, and return the remaining findings.

    The other HTTP findings gain the addresses and frames of their first request.
    """
    kept = []
    for finding in findings:
        connection = _locate_in_packets(finding, store, index)
        if connection:
            delay = _explaining_delay(finding, connection, delays)
            if delay:
                _merge_into(delay, finding)
                continue
            finding.summary += f" Client {connection.client}, server {connection.server}."
        kept.append(finding)
    return kept


def _locate_in_packets(finding: Finding, store: ExchangeStore, index: PacketIndex) -> _Connection | None:
    """Give an HTTP finding the hosts and frames of its first request, and return that request's connection.

    Returns None for any other finding, and for a request that is in no connection.
    """
    # HTTP checks cite requests by index alone, while network checks cite frames.
    is_http_finding = finding.evidence.indexes and not finding.evidence.frames
    if not is_http_finding:
        return None
    exchange = store.head(finding.evidence.indexes[0])
    frames = exchange.request_frames[:1] + exchange.response_frames[:1]
    if not frames:
        return None
    rows = index.rows(_CONNECTION_OF_FRAME, [frames[0]])
    if not rows:
        return None
    connection = _Connection._make(rows[0])
    finding.hosts = distinct([connection.client, connection.server, exchange.target.host])
    finding.evidence.frames = frames
    return connection


def _explaining_delay(finding: Finding, connection: _Connection, delays: list[Finding]) -> Finding | None:
    """Return the network delay that accounts for this slow HTTP request, or None."""
    if connection.transport != "tcp" or finding.kind not in _HTTP_DELAY_KINDS:
        return None
    ends = distinct([connection.client, connection.server])  # on loopback they are one
    for delay in delays:
        is_same_pair = delay.hosts[: len(ends)] == ends
        is_same_port = delay.evidence.numbers.get("port") == connection.server_port
        is_same_slow_server = delay.kind == finding.kind == "slow_server" and is_same_pair and is_same_port
        is_same_connection = connection.stream in delay.evidence.numbers.get("streams", ())
        is_long_round_trip = delay.kind == "high_latency" and is_same_pair and finding.kind == "slow_request"
        if is_same_slow_server or is_same_connection or is_long_round_trip:
            return delay
    return None


def _merge_into(delay: Finding, slow_request: Finding) -> None:
    """Add the slow request to the delay's evidence. Only the first one merged is also added to its summary."""
    if not delay.evidence.indexes:
        delay.summary += f" {slow_request.summary}"
    indexes = delay.evidence.indexes + slow_request.evidence.indexes
    delay.evidence.indexes = indexes[:MAX_EVIDENCE]
