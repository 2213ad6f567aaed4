"""Failures of DHCP, QUIC, VPNs, NTP, SNMP and MQTT, each beside the healthy traffic that resembles it.

All scenes share one capture, so that tshark runs once.
"""

import struct
from types import SimpleNamespace

import pytest

from tests.support.scenes import about, all_findings, play, snmp_message, unmatched_evidence

pytestmark = pytest.mark.tshark

SCENES = {}


def shows(grade="", words=""):
    """The scene yields one finding, with this "kind severity" and these words; or none."""

    def register(scene):
        SCENES[scene] = grade, words
        return scene

    return register


# DHCP

DISCOVER, OFFER, REQUEST, DHCP_ACK, NAK = 1, 2, 3, 5, 6


def dhcp(stage, at, kind):
    is_reply = kind in (OFFER, DHCP_ACK, NAK)
    given = stage.packed(stage.client) if kind in (OFFER, DHCP_ACK) else bytes(4)
    head = struct.pack("!4BI8x4s8x208s", 1 + is_reply, 1, 6, 0, stage.scene, given, stage.mac(stage.client))
    message = head + b"\x63\x82\x53\x63" + bytes([53, 1, kind, 255])
    if is_reply:
        stage.udp(at, stage.server, 67, "255.255.255.255", 68, message)
    else:
        stage.udp(at, "0.0.0.0", 68, "255.255.255.255", 67, message)


def discoveries(stage, pause=4):
    for number in range(3):
        dhcp(stage, number * pause, DISCOVER)


@shows("no_response medium", "answered other clients, so it may have no address left")
def no_address_is_offered(stage):
    discoveries(stage)


@shows("no_response low", "A server answered later")
def dhcp_server_starts_late(stage):
    discoveries(stage)
    dhcp(stage, 8.1, OFFER)


@shows()
def offers_go_to_the_client_alone(stage):
    for at in (0, 60, 120):
        dhcp(stage, at, DISCOVER)
        dhcp(stage, at + 0.1, REQUEST)


@shows()
def server_tests_the_address_before_it_offers_it(stage):
    discoveries(stage, pause=1)
    for at in range(3):
        stage.ask_for(at + 0.01, stage.client, stage.server)
    dhcp(stage, 3.1, OFFER)


@shows("protocol_error medium", "refused 3 DHCP requests")
def every_request_is_refused(stage):
    for at in range(3):
        dhcp(stage, at, NAK)


@shows()
def old_address_is_refused_and_a_new_one_given(stage):
    every_request_is_refused(stage)
    dhcp(stage, 4, DHCP_ACK)


# SNMP and MQTT


def snmp_tries(stage, agent):
    for request_id in (1, 2):
        for at in (0, 1):
            stage.udp(5 * request_id + at, stage.client, 50000 + request_id, agent, 161, snmp_message(0, request_id))


@shows("no_response high", "12 servers, such as")
def agents_are_silent(stage):
    for number in range(12):
        snmp_tries(stage, stage.outside(number))


@shows()
def search_for_printers(stage):
    snmp_tries(stage, "255.255.255.255")


@shows()
def monitor_polls_its_agents(stage):
    for number in range(25):
        stage.udp(number, stage.client, 50000 + number, stage.outside(number), 161, snmp_message(0, 1))
        stage.udp(number + 0.01, stage.outside(number), 161, stage.client, 50000 + number, snmp_message(2, 1))


@pytest.fixture(scope="module")
def played(shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "services.pcap"
    hosts = play(SCENES, path)
    return SimpleNamespace(path=path, hosts=hosts, findings=all_findings(shared.diagnose, path))


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_scene(played, scene):
    grade, words = SCENES[scene]
    # A DHCP client has no address yet, and its finding may name the server of another scene.
    number = list(SCENES).index(scene) + 1
    client_mac = f"02:{number:02x}:0a:{number:02x}:00:01"
    found = about(played.findings, [played.hosts[scene.__name__].client, client_mac])
    assert [f"{each['kind']} {each['severity']}" for each in found] == ([grade] if grade else []), found
    for finding in found:
        assert words in finding["summary"] and finding["time"] and finding["evidence"]["frames"]


def test_polls_that_are_answered_are_no_scan(played, shared):
    assert all_findings(shared.detect_threats, played.path, checks="port_scan") == []


def test_filters_show_their_evidence(played, shared):
    assert unmatched_evidence(shared.settings, played.path, played.findings) == []
