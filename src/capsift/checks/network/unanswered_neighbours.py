"""Addresses on the local network for which ARP or IPv6 neighbour discovery got no answer."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import listed

from . import display_filters
from .context import NetworkContext
from .dhcp_messages_table import create_dhcp_messages
from .unanswered_neighbours_query import ARP_REQUEST, UNANSWERED, Unanswered

_SOLICITATION_TYPE = 135


@check(NETWORK_CHECKS, "unanswered_arp", order=95, kinds=["unreachable"])
def unanswered_neighbours(packets: NetworkContext) -> Iterator[Finding]:
    create_dhcp_messages(packets)  # the query reads this table
    for row in packets.select(Unanswered, UNANSWERED):
        severity, explanation = _judge(row)
        summary = f"{_describe_requests(packets, row)} {explanation}"
        evidence = frames_as_evidence(row.frames, _display_filter(row), count=row.count, span_s=row.span_s)
        hosts = distinct_texts([*row.askers, *row.addresses])
        yield Finding("unreachable", severity, "likely", summary, evidence, hosts=hosts, time=row.time)


def _describe_requests(packets: NetworkContext, row: Unanswered) -> str:
    requests = "neighbour solicitations" if row.is_ipv6 else "ARP requests"
    askers = listed([packets.describe(asker) for asker in row.askers], row.asker_count)
    addresses = listed([packets.describe(address) for address in row.addresses], row.address_count)
    return f"{row.count} {requests} by {askers} for {addresses} got no answer in {row.span_s:.1f} s."


def _display_filter(row: Unanswered) -> str:
    if row.is_sweep:
        return display_filters.any_of(f"arp.opcode == {ARP_REQUEST}", f"icmpv6.type == {_SOLICITATION_TYPE}")
    field = "icmpv6.nd.ns.target_address" if row.is_ipv6 else "arp.dst.proto_ipv4"
    return f"{field} == {row.addresses[0]}"


def _judge(row: Unanswered) -> tuple[Severity, str]:
    """Return the finding's severity, and a sentence on the likely cause."""
    if row.is_overheard:
        return "info", "The capture has only the asker's broadcasts, so it would miss an answer too."
    if row.is_sweep:
        return "low", "So many addresses suggest a sweep; see detect_threats."
    if row.was_heard_later:
        return "low", "The host was heard later."
    return "medium", "The host is down, or the address is wrong or on another network."
