"""Runs the checks that suit a capture, and joins what the packets and the HTTP exchanges say of one delay."""

from capsift.errors import CapsiftError
from capsift.sources.pcap import PcapSource
from capsift.sources.source import Source

from . import http, network
from .findings import MOST_EVIDENCE, CheckResults, Finding
from .http.context import HttpContext
from .network.context import NetworkContext

_HTTP = ("http", "http2", "http3", "grpc", "websocket")
_HAS_HTTP = f"SELECT 1 FROM connections WHERE protocol IN {_HTTP} UNION ALL SELECT 1 FROM tls WHERE decrypted LIMIT 1"
_CONNECTION_OF = """
SELECT transport, stream, client, server FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""
_DELAYS = ("slow_server", "packet_loss", "zero_window", "mtu")


def diagnose(capture: Source) -> CheckResults:
    verdict = CheckResults()
    if not isinstance(capture, PcapSource):
        verdict.run(http.CHECKS, HttpContext(capture))
        return verdict
    verdict.run(network.CHECKS, NetworkContext(capture.packets.index))
    delays = [finding for finding in verdict.findings if finding.kind in _DELAYS]
    try:
        may_have_http = capture.packets.index.summary.protocols.keys() & _HTTP or capture.packets.index.rows(_HAS_HTTP)
        if not (may_have_http and capture.store.count):
            verdict.not_checked["http"] = "the capture has no readable HTTP exchange"
            return verdict
        traffic = HttpContext(capture)
    except CapsiftError as error:
        verdict.not_checked["http"] = str(error)
        return verdict
    verdict.run(http.CHECKS, traffic)
    verdict.findings = [finding for finding in verdict.findings if not _joined(finding, delays, capture)]
    return verdict


def _joined(finding: Finding, delays: list[Finding], capture: PcapSource) -> bool:
    """Give an HTTP finding its hosts and frames. True if it has become part of the delay that explains it."""
    if finding.evidence.frames or not finding.evidence.indexes:
        return False
    exchange = capture.store.head(finding.evidence.indexes[0])
    if not (frames := exchange.request_frames[:1] + exchange.response_frames[:1]):
        return False
    for transport, stream, client, server in capture.packets.index.rows(_CONNECTION_OF, frames[:1]):
        finding.hosts = list(dict.fromkeys([client, server, exchange.target.host]))
        finding.evidence.frames = frames
        for delay in delays if transport == "tcp" and finding.kind in ("slow_server", "slow_request") else ():
            is_same_server = delay.kind == finding.kind and delay.hosts[:2] == [client, server]
            if is_same_server or stream in delay.evidence.numbers.get("streams", ()):
                if not delay.evidence.indexes:
                    delay.summary += f" {finding.summary}"
                delay.evidence.indexes = [*delay.evidence.indexes, *finding.evidence.indexes][:MOST_EVIDENCE]
                return True
        finding.summary += f" Client {client}, server {server}."
    return False
