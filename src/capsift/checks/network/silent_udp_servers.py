"""QUIC, VPN and time servers that stayed silent while a client kept trying to reach them over UDP."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext
from .silent_udp_servers_query import SILENT_SERVERS, SilentServer

# By protocol: what the client sent, and what may explain the silence.
_WORDING = {
    "quic": ("packets of a QUIC handshake", "A firewall drops UDP, or the server does not speak QUIC."),
    "wg": (
        "WireGuard handshakes",
        "The peer is down, a firewall drops the packets, or a key is wrong, which WireGuard does not report.",
    ),
    "openvpn": (
        "packets of an OpenVPN handshake",
        "The server is down, a firewall drops the packets, or the tls-auth or tls-crypt key is wrong.",
    ),
    "ntp": ("NTP requests", "The server is down or does not serve this client, or a firewall drops the packets."),
}


@check(NETWORK_CHECKS, "silent_udp_servers", order=26, kinds=["no_response"])
def silent_udp_servers(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(SilentServer, SILENT_SERVERS):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: SilentServer) -> Finding:
    severity: Severity = "low" if row.used_tcp or row.used_other_server else "medium"
    display_filter = f"udp.dstport == {row.port}"
    if row.pairs == 1:  # a row may stand for several pairs of a client and a server, and names only the first
        display_filter = display_filters.between(row.client, row.server, display_filter)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, span_s=row.span_s, port=row.port)
    summary = _summary(packets, row)
    return Finding("no_response", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


def _summary(packets: NetworkContext, row: SilentServer) -> str:
    summary = _describe_tries(packets, row)
    if row.used_tcp:
        summary += " The client reached it over TCP."
    if row.used_other_server:
        summary += " Another time server answered."
    if row.pairs > 1:
        summary += f" The same happened between {counted(row.pairs - 1, 'other [pair|pairs]')} of hosts."
    return summary


def _describe_tries(packets: NetworkContext, row: SilentServer) -> str:
    """Return what the client kept sending, and what may explain that."""
    client, server = packets.describe_ends(row)
    sent, explanation = _WORDING[row.protocol]
    tries = f"{row.count} {sent} that {client} sent to UDP port {row.port} in {row.span_s:.1f} s"
    if row.were_answered:
        return f"{server} answered {tries}, but that peer kept trying. The answers do not reach it, or a key is wrong."
    return f"{server} did not answer {tries}. {explanation}"
