"""Failures of the path, of names and of lower protocols, each beside the healthy traffic that resembles it.

All scenes share one capture, so that tshark runs once.
"""

import ssl
import struct
from types import SimpleNamespace

import pytest
import trustme

from lab.make_pcap import ACK, CLIENT, FIN, PSH, RST, SERVER
from tests.support.scenes import about, all_findings, play, unmatched_evidence

pytestmark = pytest.mark.tshark

CERTIFICATE = trustme.CA().issue_cert("api.test")
KINDS = {"idle_timeout", "mtu", "tls_failure", "dns_failure", "search_domains", "unreachable", "protocol_error"}
KINDS |= {"connection_reset", "packet_loss"}
FINISHED_FLIGHT_BYTES = 80
SCTP = 132
INIT, INIT_ACK, ABORT, ERROR, COOKIE_ECHO = 1, 2, 6, 9, 10
HELLO = b"\x16\x03\x01\x00\x2d\x01\x00\x00\x29\x03\x03" + bytes(33) + b"\x00\x02\x13\x01\x01\x00"
SCENES = {}


def shows(grade="", words="", ignoring=""):
    """The scene yields one finding, with this "kind severity confidence" and these words; or none."""

    def register(scene):
        SCENES[scene] = grade, words, ignoring
        return scene

    return register


# Idle time-outs


def idled(stage, seconds, at=0):
    link = stage.link(at).open()
    link.send(CLIENT, stage.tls_record(300))
    link.send(SERVER, stage.tls_record(500))
    link.at += seconds
    return link


def unheard(link, side, data, pauses=(0.2, 0.4, 0.8, 1.6)):
    link.segment(side, PSH | ACK, data)
    for pause in pauses:
        link.at += pause
        link.seq[side] -= len(data)
        link.segment(side, PSH | ACK, data)


def foreign_reset(stage, link, side):
    stage.ttl = 65
    link.segment(side, RST | ACK)
    stage.ttl = 64


@shows("idle_timeout medium likely", "idling for 300.0 s: the client then sent 5 packets", ignoring="packet_loss")
def dropped_after_idling(stage):
    unheard(idled(stage, 300), CLIENT, stage.tls_record(100))
    stage.visit(310)


@shows("idle_timeout medium possible", "or the client went away", ignoring="packet_loss")
def late_push_is_dropped(stage):
    unheard(idled(stage, 300), SERVER, stage.tls_record(100))


@shows("idle_timeout medium likely", "TTL is not the server's")
def firewall_resets_the_next_request(stage):
    link = idled(stage, 60)
    link.segment(CLIENT, PSH | ACK, stage.tls_record(100))
    foreign_reset(stage, link, SERVER)


@shows("idle_timeout medium possible", "or the server restarted")
def nat_lost_its_mapping(stage):
    link = idled(stage, 60)
    link.segment(CLIENT, PSH | ACK, stage.tls_record(100))
    link.segment(SERVER, RST)


@shows("idle_timeout low likely", "the server got a reset")
def firewall_resets_unprompted(stage):
    foreign_reset(stage, idled(stage, 60), CLIENT)


@shows("connection_reset medium confirmed")
def server_crashes_on_a_later_request(stage):
    link = idled(stage, 60)
    link.send(CLIENT, stage.tls_record(100))
    link.segment(SERVER, RST | ACK)


@shows(ignoring="packet_loss")
def a_longer_silence_did_no_harm(stage):
    link = idled(stage, 600)
    link.send(CLIENT, stage.tls_record(100))
    link.at += 10
    unheard(link, CLIENT, stage.tls_record(100))


@shows(ignoring="packet_loss")
def the_server_went_down(stage):
    unheard(idled(stage, 60), CLIENT, stage.tls_record(100))
    stage.probe(70, 443)


@shows()
def acknowledgements_were_not_recorded(stage):
    link = idled(stage, 60)
    for _ in range(5):
        link.segment(CLIENT, PSH | ACK, stage.tls_record(100))
        link.at += 5


# MTU holes, seen from the receiver


def missing_answer(stage):
    """A connection whose answer is not in the capture, and the sequence number at which that began."""
    link = stage.link().open()
    link.send(CLIENT, stage.tls_record(300))
    start = link.seq[SERVER]
    link.segment(SERVER, ACK, bytes(2920), lost=True)
    return link, start


def stuck_segment(link, flags, awaited):
    sent, link.seq[SERVER] = link.seq[SERVER], awaited
    link.segment(CLIENT, flags)
    link.seq[SERVER] = sent


@shows("mtu high likely", "2920 bytes from")
def only_the_tail_arrives(stage):
    link, start = missing_answer(stage)
    link.segment(SERVER, PSH | ACK, bytes(200))
    stuck_segment(link, ACK, start)
    link.at += 10
    stuck_segment(link, FIN | ACK, start)


@shows("mtu high likely", "never reached")
def the_close_reveals_the_hole(stage):
    link, start = missing_answer(stage)
    link.at += 10
    stuck_segment(link, FIN | ACK, start)
    link.segment(SERVER, ACK)


@shows()
def only_the_recorder_missed_the_answer(stage):
    link, _ = missing_answer(stage)
    link.at += 10
    link.close()


# TLS


def shaken(stage, at=0, version=ssl.TLSVersion.TLSv1_3):
    before = len(stage.packets)
    link, _ = stage.handshake("api.test", CERTIFICATE, version)
    stage.packets[before:] = [(time + at, frame) for time, frame in stage.packets[before:]]
    link.at += at
    return link


@shows("tls_failure medium likely", "2 TLS sessions")
def client_closes_after_each_handshake(stage):
    for at in (0, 1):
        link = shaken(stage, at)
        link.send(CLIENT, stage.tls_record(19))
        link.close()


@shows("tls_failure low possible", "No data was sent")
def client_closes_after_one_handshake(stage):
    shaken(stage).close()


@shows("tls_failure medium likely", "No data was sent")
def client_closes_after_tls12_handshakes(stage):
    for at in (0, 1):
        shaken(stage, at, ssl.TLSVersion.TLSv1_2).close()


@shows("tls_failure medium likely", "The client sent a record of an alert's size")
def encrypted_alert_from_the_client(stage):
    link = shaken(stage)
    # Take back the client's Finished and its acknowledgement.
    del stage.packets[-2:]
    link.seq[CLIENT] -= FINISHED_FLIGHT_BYTES
    link.send(CLIENT, stage.tls_record(19))
    link.close()


@shows("tls_failure medium likely", "client certificate")
def encrypted_alert_from_the_server(stage):
    link = shaken(stage)
    link.send(CLIENT, stage.tls_record(200))
    link.send(SERVER, stage.tls_record(19))
    link.segment(SERVER, FIN | ACK)


@shows("tls_failure info possible", "health checks")
def tls_health_check(stage):
    for at in range(0, 20, 5):
        shaken(stage, at).close()


@shows()
def spare_connections(stage):
    shaken(stage).close()
    used = shaken(stage)
    used.send(CLIENT, stage.tls_record(200))
    used.send(SERVER, stage.tls_record(900))
    used.close()


@shows()
def preconnect_that_is_never_used(stage):
    link = shaken(stage)
    link.at += 10
    link.close()


def hello_answered_by(stage, port, answer):
    link = stage.link(port=port).open()
    link.send(CLIENT, HELLO)
    link.send(SERVER, answer)
    link.close()


@shows("tls_failure high confirmed", "plain HTTP")
def plain_http_on_the_https_port(stage):
    hello_answered_by(stage, 443, b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")


@shows("tls_failure high likely", "another protocol")
def tls_to_a_starttls_port(stage):
    hello_answered_by(stage, 587, b"220 mail.test ESMTP\r\n")


# DNS


def look_up_at(stage, resolver, at, name, **answer):
    """A look-up at another resolver than the stage's."""
    before = len(stage.packets)
    stage.look_up(at, name, **answer)
    usual, other = stage.packed(stage.resolver), stage.packed(resolver)
    stage.packets[before:] = [(time, frame.replace(usual, other)) for time, frame in stage.packets[before:]]


@shows("dns_failure medium confirmed", "after a wait of up to 5.0 s")
def first_resolver_is_dead(stage):
    look_up_at(stage, stage.inside(7), 0, "shop.test", rcode=None)
    stage.look_up(5, "shop.test", stage.server)


@shows("dns_failure low confirmed", "at once")
def both_resolvers_are_asked_at_once(stage):
    for at in range(3):
        stage.look_up(at, "shop.test", stage.server)
        look_up_at(stage, stage.inside(7), at + 0.001, "shop.test", rcode=None)


@shows("dns_failure low confirmed", "dbb.svc.cluster.local")
def missing_name_in_a_local_zone(stage):
    stage.look_up(0, "dbb.svc.cluster.local", rcode=3)


def search(stage, at, delay):
    for step, domain in enumerate(("svc.cluster.local", "cluster.local")):
        stage.look_up(at + step * delay, f"api.test.{domain}", rcode=3, delay=delay)
    stage.look_up(at + 2 * delay, "api.test", stage.server, delay=delay)


@shows("search_domains medium confirmed", "1.2 s over 3 look-ups, 0.4 s of the 0.6 s")
def search_domains_at_a_far_resolver(stage):
    for at in (0, 10, 20):
        search(stage, at, delay=0.2)


@shows()
def search_domains_at_a_near_resolver(stage):
    search(stage, 0, delay=0.002)


# ARP and neighbour discovery


@shows("unreachable medium likely", "got no answer in 2.0 s")
def neighbour_is_down(stage):
    stage.visit(0)
    for at in range(3):
        stage.ask_for(at, stage.inside(5), stage.client)


@shows()
def neighbour_answers(stage):
    for at in range(3):
        stage.ask_for(at, stage.inside(5), stage.client)
        stage.claim(at + 0.001, stage.inside(5), stage.inside(5), told=stage.client)


@shows()
def announcements_and_rare_requests(stage):
    for at in range(3):
        stage.ask_for(at, stage.client, stage.client)
        stage.ask_for(at * 60, stage.inside(5), stage.client)


# Pings and RTP


def pings(stage, lost, size=lambda number: 56):
    for number in range(10):
        data = bytes(size(number))
        stage.ping(number, number, data, None if number in lost else data)


@shows("packet_loss medium likely", "3 of 10 pings")
def pings_are_lost(stage):
    pings(stage, {1, 4, 8})


@shows("packet_loss medium likely", "in a row, over 3.0 s")
def outage(stage):
    pings(stage, {3, 4, 5, 6})


@shows("mtu medium likely", "none with 1400 or more")
def large_pings_are_lost(stage):
    pings(stage, {7, 8, 9}, lambda number: number * 200)


@shows("unreachable low possible", "10 of 10 pings")
def no_ping_is_answered(stage):
    pings(stage, range(10))


@shows()
def host_ignores_pings(stage):
    stage.visit(0)
    pings(stage, range(10))


@shows()
def first_ping_is_lost(stage):
    pings(stage, {0})


@shows()
def traceroute_by_pings(stage):
    for hop in range(1, 7):
        stage.ttl = hop
        stage.ping(hop, hop, bytes(32), bytes(32) if hop == 6 else None)
    stage.ttl = 64


def call(stage, numbers):
    family = f"IP{stage.version} {stage.server}"
    offer = f"v=0\r\no=- 1 1 IN {family}\r\ns=-\r\nc=IN {family}\r\nt=0 0\r\nm=audio 40000 RTP/AVP 0\r\n"
    head = f"SIP/2.0 200 OK\r\nCall-ID: {stage.scene}\r\nCSeq: 1 INVITE\r\nContent-Type: application/sdp\r\n"
    stage.udp(0, stage.server, 5060, stage.client, 5060, f"{head}Content-Length: {len(offer)}\r\n\r\n{offer}".encode())
    for position, number in enumerate(numbers):
        header = struct.pack("!BBHII", 0x80, 0, number % 65536, number * 160, 77)
        stage.udp(1 + position * 0.02, stage.client, 40002, stage.server, 40000, header + bytes(160))


@shows("packet_loss medium likely", "lacked 10 of 100 packets")
def media_is_lost_across_the_wrap_around(stage):
    call(stage, [number for number in range(65500, 65600) if number % 10 != 5])


@shows()
def media_is_reordered_and_renumbered(stage):
    call(stage, [*(number ^ 1 for number in range(40)), *range(1000, 1040), *range(30000, 30040)])


# BGP, SCTP and Wireshark's own errors


def notification(stage, code, subcode):
    link = stage.link(port=179).open()
    link.send(SERVER, b"\xff" * 16 + struct.pack("!HBBB", 21, 3, code, subcode))
    link.close()


@shows("protocol_error high confirmed", "4/0: hold timer expired")
def bgp_hold_timer(stage):
    notification(stage, 4, 0)


@shows("protocol_error high confirmed", "too many prefixes")
def bgp_prefix_limit(stage):
    notification(stage, 6, 1)


@shows("protocol_error high confirmed", "7/1: bad ROUTE-REFRESH")
def bgp_bad_route_refresh(stage):
    notification(stage, 7, 1)


@shows()
def bgp_connection_collision(stage):
    notification(stage, 6, 7)


def chunk(stage, at, side, kind, cause=None, server=None, tags=(1, 2)):
    """All scenes use one pair of ports, as M3UA does. `tags` are the client's and the server's."""
    body = struct.pack("!IIHHI", tags[side], 65535, 1, 1, 1) if kind in (INIT, INIT_ACK) else b""
    if cause:
        body = struct.pack("!HH", cause, 4)
    ends = [stage.client, server or stage.server]
    header = struct.pack("!HHII", 2905, 2905, 0 if kind == INIT else tags[1 - side], 0)
    stage.ip(at, ends[side], ends[1 - side], SCTP, header + struct.pack("!BBH", kind, 0, 4 + len(body)) + body)


@shows("protocol_error medium confirmed", "refused 1 SCTP INIT")
def sctp_port_is_closed(stage):
    chunk(stage, 0, CLIENT, INIT)
    chunk(stage, 0.01, SERVER, ABORT)


@shows("protocol_error medium confirmed", "once: protocol violation")
def sctp_abort(stage):
    chunk(stage, 0, CLIENT, INIT)
    chunk(stage, 0.01, SERVER, INIT_ACK)
    chunk(stage, 5, CLIENT, ABORT, cause=13)


@shows("protocol_error medium likely", "answered none of 3 SCTP INITs")
def sctp_peer_is_silent(stage):
    for at in (0, 3, 9):
        chunk(stage, at, CLIENT, INIT)
    chunk(stage, 1, CLIENT, INIT, server=stage.outside(1), tags=(3, 4))
    chunk(stage, 1.01, SERVER, INIT_ACK, server=stage.outside(1), tags=(3, 4))


@shows()
def sctp_peer_answers_from_another_address(stage):
    for at in (0, 3):
        chunk(stage, at, CLIENT, INIT)
    chunk(stage, 3.01, SERVER, INIT_ACK, server=stage.outside(1))


@shows()
def sctp_answers_were_not_recorded(stage):
    for at in (0, 3):
        chunk(stage, at, CLIENT, INIT)
    chunk(stage, 3.02, CLIENT, COOKIE_ECHO)


@shows()
def sctp_extension_is_declined(stage):
    chunk(stage, 0, CLIENT, INIT)
    chunk(stage, 0.01, SERVER, INIT_ACK)
    chunk(stage, 0.02, CLIENT, ERROR, cause=8)


def ssh_with_malformed_key_exchange(stage, later_turns):
    link = stage.link(port=22).open()
    link.send(CLIENT, b"SSH-2.0-a\r\n")
    link.send(SERVER, b"SSH-2.0-b\r\n")
    link.send(CLIENT, struct.pack("!IBB", 28, 4, 20) + bytes(16) + struct.pack("!I", 9999) + bytes(6))
    for _ in range(later_turns):
        for side in (SERVER, CLIENT):
            link.send(side, struct.pack("!IBB", 12, 10, 21) + bytes(10))


@shows("protocol_error info possible", "Wireshark found errors in 1 of")
def handshake_that_neither_wireshark_nor_the_peer_understands(stage):
    ssh_with_malformed_key_exchange(stage, later_turns=1)


@shows()
def handshake_that_only_wireshark_does_not_understand(stage):
    ssh_with_malformed_key_exchange(stage, later_turns=4)


@shows("protocol_error low possible", "errors in 3 of 3 packets of ntp")
def malformed_messages(stage):
    for at in range(3):
        stage.udp(at, stage.client, 123, stage.server, 123, b"\x23" + bytes(10))


@pytest.fixture(scope="module", params=[4, 6], ids=["ipv4", "ipv6"])
def played(request, shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "failures.pcap"
    hosts = play(SCENES, path, request.param)
    findings = [finding for finding in all_findings(shared.diagnose, path) if finding["kind"] in KINDS]
    return SimpleNamespace(path=path, hosts=hosts, findings=findings)


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_scene(played, scene):
    grade, words, ignoring = SCENES[scene]
    found = [each for each in about(played.findings, played.hosts[scene.__name__]) if each["kind"] != ignoring]
    grades = [f"{each['kind']} {each['severity']} {each['confidence']}" for each in found]
    assert grades == ([grade] if grade else []), found
    for finding in found:
        assert words in finding["summary"] and finding["time"] and finding["evidence"]["frames"]


def test_filters_show_their_evidence(played, shared):
    assert unmatched_evidence(shared.settings, played.path, played.findings) == []
