"""Failures that were recorded between real programs. The tests are skipped where the recordings are absent."""

import subprocess

import pytest

from capsift.packets.tshark import programs
from tests.support.files import corpus
from tests.support.scenes import all_findings

pytestmark = pytest.mark.tshark

RECORDINGS = [
    ("network/dns_k8s_typo.pcap", "dns_failure", "paymnets"),
    ("network/dns_ndots_wan.pcap", "search_domains", "0.3 s of the 0.4 s"),
    ("network/dns_dead_first.pcap", "dns_failure", "5.0 s"),
    ("network/idle_reset.pcap", "idle_timeout", "5.9 s"),
    ("network/idle_blackhole.pcap", "idle_timeout", "5.8 s"),
    ("network/mtu_hole_client.pcap", "mtu", "15928 bytes"),
    ("network/tls13_wrongname.pcap", "tls_failure", "3 TLS sessions"),
    ("network/tls_to_plain.pcap", "tls_failure", "plain HTTP"),
    ("network/arp_dead.pcap", "unreachable", "10.222.1.99"),
    ("network/ping_loss.pcap", "packet_loss", "15 of 30"),
    ("public/Asterisk_ZFONE_XLITE.pcap", "packet_loss", "369 of 574"),
    ("public/bgp_shutdown_communication.pcap", "protocol_error", "administrative shutdown"),
]


@pytest.fixture(scope="module")
def findings(shared, tmp_path_factory):
    """The findings on all recordings, which are joined so that tshark runs once."""
    files = [corpus(f"../faults/{name}") for name, _, _ in RECORDINGS]
    joined = tmp_path_factory.mktemp("recorded") / "failures.pcapng"
    subprocess.run([programs.locate(shared.settings, "mergecap"), "-w", joined, *files], check=True)
    return all_findings(shared.diagnose, joined)


@pytest.mark.parametrize(("name", "kind", "words"), RECORDINGS)
def test_the_known_cause_is_found(findings, name, kind, words):
    summaries = [finding["summary"] for finding in findings if finding["kind"] == kind]
    assert any(words in summary for summary in summaries), (name, summaries)


def test_no_cause_is_taken_for_a_gap_in_the_capture_or_a_plain_reset(findings):
    assert not {"capture_gaps", "connection_reset"} & {finding["kind"] for finding in findings}
