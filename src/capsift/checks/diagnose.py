"""Runs the network and HTTP checks that suit a capture."""

from capsift.errors import CapsiftError
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.transactions.table import attach_transactions, may_have_http, transactions_file
from capsift.redaction.reply_types import OwnText
from capsift.sources.source import Source

from .cause_ordering import with_causes_first
from .http.context import HttpContext
from .http.proxy_changes import mention_changes
from .http_and_packet_merging import NETWORK_DELAY_KINDS, merge_layers
from .network.context import NetworkContext
from .registry import HTTP_CHECKS, NETWORK_CHECKS, CannotCheck
from .runner import CheckResults, must_reach_caller, run_checks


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
    network = NetworkContext(index)
    # The network checks query the table `transactions`: the requests of every protocol. Those of HTTP come from
    # the store of exchanges, and are left out if `get_store` is None.
    get_store = (lambda: source.store) if traffic else None
    attach_transactions(network.index, transactions_file(index, get_store))
    run_checks(NETWORK_CHECKS.values(), network, results)
    if traffic:
        # Picked before the HTTP checks add their findings, since both layers have the kind `slow_server`.
        network_delays = [finding for finding in results.findings if finding.kind in NETWORK_DELAY_KINDS]
        run_checks(HTTP_CHECKS.values(), traffic, results)
        results.findings = merge_layers(results.findings, network_delays, source.store, index)
    results.findings = with_causes_first(results.findings, network)
    return results


def _http_in_packets(source: Source, index: PacketIndex) -> HttpContext:
    """Return the context for HTTP checks on a packet capture. Raises CannotCheck if it has no HTTP exchanges.

    Reassembling the exchanges is slow, so the packet index is first asked whether there can be any.
    """
    if not may_have_http(index) or not source.store.count:
        raise CannotCheck("the capture has no readable HTTP exchange")
    return HttpContext(source)
