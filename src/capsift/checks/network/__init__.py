"""What failed and what was slow below HTTP. docs/threats.md gives each check's thresholds and limits."""

from collections.abc import Callable, Iterable

from capsift.checks.findings import Finding

from . import connectivity, dns, mtu, tcp_performance, tls
from .context import NetworkContext

# Causes come before their symptoms, which decides the order among findings of one severity.
CHECKS: dict[str, Callable[[NetworkContext], Iterable[Finding]]] = {
    "mtu": mtu.mtu_trouble,
    "packet_loss": tcp_performance.packet_loss,
    "slow_server": tcp_performance.slow_servers,
    "zero_window": tcp_performance.zero_windows,
    "high_latency": tcp_performance.high_latency,
    "dns_failure": dns.failures,
    "slow_dns": dns.slow,
    "bad_certificate": tls.bad_certificates,
    "tls_failure": tls.failures,
    "unreachable": connectivity.unreachable,
    "connection_refused": connectivity.refused,
    "connection_unanswered": connectivity.unanswered,
    "connection_reset": connectivity.resets,
    "capture_gaps": tcp_performance.capture_gaps,
}
