"""Failures of DHCP, QUIC, VPNs, NTP, SNMP and MQTT, each beside the healthy traffic that resembles it.

All scenes share one capture, so that tshark runs once.
"""

import hmac
import struct
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lab.make_pcap import ACK, CLIENT, FIN, SERVER
from tests.support.scenes import UDP, Stage, about, all_findings, play, snmp_message, unmatched_evidence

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


def dhcp(stage, at, kind, options=b""):
    is_reply = kind in (OFFER, DHCP_ACK, NAK)
    given = stage.packed(stage.client) if kind in (OFFER, DHCP_ACK) else bytes(4)
    head = struct.pack("!4BI8x4s8x208s", 1 + is_reply, 1, 6, 0, stage.scene, given, stage.mac(stage.client))
    message = head + b"\x63\x82\x53\x63" + bytes([53, 1, kind]) + options + b"\xff"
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


@shows("no_response low", "A server answered later")
def late_offer_goes_to_the_client_alone(stage):
    discoveries(stage)
    server_id = bytes([54, 4]) + stage.packed(stage.server)
    dhcp(stage, 8.1, REQUEST, server_id)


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


# QUIC, VPNs and NTP


def quic_initial(connection_id, number):
    """A client's Initial packet with a Client Hello, protected as RFC 9001 says."""

    def expand(secret, label, size):
        label = b"tls13 " + label
        return hmac.digest(secret, struct.pack("!HB", size, len(label)) + label + b"\0\1", "sha256")[:size]

    salt = bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a")
    secret = expand(hmac.digest(salt, connection_id, "sha256"), b"client in", 32)
    hello = b"\x01\x00\x00\x29\x03\x03" + bytes(33) + b"\x00\x02\x13\x01\x01\x00"
    frames = (b"\x06\x00" + bytes([len(hello)]) + hello).ljust(1170, b"\0")
    head = b"\0\0\0\1\x08" + connection_id + b"\0\0" + struct.pack("!H", 0x4000 | len(frames) + 17)
    iv = expand(secret, b"quic iv", 12)
    nonce = iv[:-1] + bytes([iv[-1] ^ number])
    sealed = AESGCM(expand(secret, b"quic key", 16)).encrypt(nonce, frames, b"\xc0" + head + bytes([number]))
    mask = Cipher(algorithms.AES(expand(secret, b"quic hp", 16)), modes.ECB()).encryptor().update(sealed[3:19])
    return bytes([0xC0 ^ mask[0] & 0x0F]) + head + bytes([number ^ mask[1]]) + sealed


def quic_tries(stage, connection_ids):
    for number, connection_id in enumerate(connection_ids):
        stage.udp(2**number, stage.client, 50000, stage.server, 443, quic_initial(connection_id, number))


@shows("no_response low", "does not speak QUIC. The client reached it over TCP")
def quic_is_blocked(stage):
    quic_tries(stage, [stage.rng.randbytes(8)] * 3)
    stage.visit(5)


@shows()
def quic_answers_were_not_recorded(stage):
    quic_tries(stage, [b"own id 1", b"servers1", b"servers1"])


def wireguard_handshakes(stage, pause, is_answered):
    for number in range(4):
        initiation = b"\1\0\0\0" + stage.rng.randbytes(128) + bytes(16)
        stage.udp(number * pause, stage.client, 50000, stage.server, 51820, initiation)
        if is_answered:
            response = b"\2\0\0\0" + stage.rng.randbytes(72) + bytes(16)
            stage.udp(number * pause + 0.1, stage.server, 51820, stage.client, 50000, response)


@shows("no_response medium", "a key is wrong")
def wireguard_peer_is_silent(stage):
    wireguard_handshakes(stage, 5.2, is_answered=False)


@shows("no_response medium", "The answers do not reach it")
def wireguard_answers_are_dropped(stage):
    wireguard_handshakes(stage, 5.2, is_answered=True)


@shows()
def wireguard_renews_its_keys(stage):
    wireguard_handshakes(stage, 120, is_answered=False)


def openvpn_packets(stage, times):
    for at in times:
        stage.udp(at, stage.client, 50000, stage.server, 1194, b"\x38" + b"session1" + bytes(5))


@shows("no_response medium", "OpenVPN handshake")
def openvpn_server_is_silent(stage):
    openvpn_packets(stage, (0, 2, 6))


@shows()
def openvpn_keep_alives_in_one_direction(stage):
    openvpn_packets(stage, (0, 10, 20))


@shows()
def vpn_whose_headers_wireshark_misreads(stage):
    for at in range(3):
        stage.udp(at, stage.client, 50000, stage.server, 1194, b"\x20\xff\xff")
        stage.udp(at + 0.1, stage.server, 1194, stage.client, 50000, b"\x20\xff\xff")


def ntp_requests(stage, server):
    for number in range(3):
        stage.udp(2 * number, stage.client, 50000 + number, server, 123, b"\x23" + bytes(47))


@shows("no_response medium", "The same happened between 11 other pairs")
def no_time_server_answers(stage):
    for number in range(12):
        ntp_requests(stage, stage.outside(number))


@shows()
def time_server_answers_once(stage):
    ntp_requests(stage, stage.server)
    stage.udp(0.1, stage.server, 123, stage.client, 50000, b"\x24" + bytes(47))


def datagram_for_a_closed_port(stage, at):
    stage.udp(0, stage.server, 4000, stage.client, 50000, b"goodbye")
    quote = stage.header(stage.client, stage.server, UDP, 8) + struct.pack("!4H", 50000, 4000, 8, 0)
    stage.icmp(at, stage.server, stage.client, (3, 3), None, bytes(4) + quote)


@shows()
def last_datagram_crosses_the_close(stage):
    datagram_for_a_closed_port(stage, 0.01)


@shows("unreachable low", "the port is closed")
def port_was_closed_earlier(stage):
    datagram_for_a_closed_port(stage, 5)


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


def mqtt_reconnections(stage, old_client_is_there):
    previous = None
    for at in range(4):
        link = stage.link(at, 1883).open()
        link.send(CLIENT, b"\x10\x0d\0\4MQTT\4\2\0\x3c\0\1a")
        link.send(SERVER, b"\x20\2\0\0")
        if previous:
            previous.at = link.at
            previous.segment(SERVER, FIN | ACK)
            if old_client_is_there:
                previous.segment(CLIENT, FIN | ACK)
        previous = link


@shows("protocol_error medium", "the same client id")
def two_clients_share_an_id(stage):
    mqtt_reconnections(stage, old_client_is_there=True)


@shows()
def roaming_client_replaces_its_session(stage):
    mqtt_reconnections(stage, old_client_is_there=False)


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


def test_another_clients_request_shows_that_a_dhcp_server_works(shared, tmp_path):
    stage = Stage(4)
    discoveries(stage)
    stage.scene += 1
    dhcp(stage, 1, REQUEST, bytes([54, 4]) + stage.packed(stage.server))
    stage.write(tmp_path / "dhcp.pcap")
    assert "answered other clients" in shared.diagnose(tmp_path / "dhcp.pcap")["findings"][0]["summary"]
