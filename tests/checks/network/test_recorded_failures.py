"""Failures that were recorded between real programs. The tests are skipped where the recordings are absent."""

import pytest

from tests.support.files import corpus
from tests.support.scenes import all_findings

pytestmark = pytest.mark.tshark


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("network/dns_k8s_typo.pcap", "dns_failure", "paymnets"),
        ("network/dns_dead_first.pcap", "dns_failure", "5.0 s"),
        ("network/mtu_hole_client.pcap", "mtu", "15928 bytes"),
        ("network/tls13_wrongname.pcap", "tls_failure", "3 TLS sessions"),
        ("network/tls_to_plain.pcap", "tls_failure", "plain HTTP"),
        ("network/arp_dead.pcap", "unreachable", "10.222.1.99"),
        ("network/ping_loss.pcap", "packet_loss", "15 of 30"),
        ("public/Asterisk_ZFONE_XLITE.pcap", "packet_loss", "369 of 574"),
        ("public/bgp_shutdown_communication.pcap", "protocol_error", "administrative shutdown"),
    ],
)
def test_the_known_cause_is_found(shared, name, kind, words):
    findings = all_findings(shared.diagnose, corpus(f"../faults/{name}"))
    (summary,) = (finding["summary"] for finding in findings if finding["kind"] == kind)
    assert words in summary
    assert not {"capture_gaps", "connection_reset"} & {finding["kind"] for finding in findings}
