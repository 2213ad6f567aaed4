"""Each check of packets on a scene where it must fire, and on look-alikes where nothing may.

The scenes of all checks share one capture, so that tshark runs once and no check fires on another's scene.
"""

import ssl
import struct
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import trustme

from lab.make_pcap import ACK, CLIENT, PSH, RST, SERVER, SYN
from tests.support.scenes import Stage, about, all_findings, play, unmatched_evidence

pytestmark = pytest.mark.tshark

AUTHORITY = trustme.CA()
JSON = "Content-Type: application/json\r\n"
SCENES = {}


def shows(kinds="", words="", **numbers):
    """The scene yields exactly these kinds. The first of them has these words and about these numbers."""

    def register(scene):
        SCENES[scene] = kinds.split(), words, numbers
        return scene

    return register


def certificate(name, until=2100):
    return AUTHORITY.issue_cert(
        name, not_before=datetime(2020, 1, 1, tzinfo=UTC), not_after=datetime(until, 1, 1, tzinfo=UTC)
    )


def asking(stage, port=443, **ends):
    link = stage.link(port=port, **ends).open()
    link.send(CLIENT, stage.tls_record(300))
    return link


def again(link, side, data, after):
    link.at += after
    link.seq[side] -= len(data)
    link.segment(side, PSH | ACK, data)


@shows("slow_server", '"GET erp.test/query" took', wait_s=4, server_s=4, receiver_s=0)
def slow_http_server_is_reported_once(stage):
    link = stage.link(port=80).open()
    link.get("erp.test", "/query", b"done", think=4)
    link.close()


@shows("slow_server", "on port 80, the longest of 2", wait_s=4)
def longest_wait_for_an_unread_request_is_not_named_after_another(stage):
    link = stage.link(port=80).open()
    link.get("erp.test", "/query", b"done", think=2)
    link.close()
    unread = stage.link(10, 80).open()
    unread.send(CLIENT, b"\x01\x02status")
    unread.at += 4
    unread.send(SERVER, b"\x01\x02fine")
    unread.close()


def job_queue(stage, producer_pauses_s):
    """A worker that waits 4 s for a job in an unknown protocol, and a producer that writes after these pauses."""
    worker = stage.link(port=11300, rtt=0.001).open()
    worker.send(CLIENT, b"reserve\r\n")
    producer = stage.link(port=11300, client=stage.inside(1), rtt=0.001).open()
    for pause in producer_pauses_s:
        producer.at += pause
        producer.send(CLIENT, b"put job\r\n")
        producer.send(SERVER, b"INSERTED\r\n")
    worker.at = producer.at
    worker.send(SERVER, b"RESERVED job\r\n")


@shows("slow_server", "as a worker waits at a queue")
def worker_waits_for_a_job(stage):
    job_queue(stage, producer_pauses_s=[4])


@shows("slow_server", "0.0 s to the receiver.", wait_s=4)
def slow_answer_of_a_busy_service(stage):
    job_queue(stage, producer_pauses_s=[0.05] * 78)


@shows("slow_server", "the longest of 11")
def slow_server_on_loopback_is_reported_once(stage):
    for number in range(11):
        link = stage.link(number * 10, 80, server=stage.client).open()
        link.get("local.test", "/query", b"done", think=2 + number / 10)
        link.close()


@shows("slow_server", '"db.test" (', wait_s=2.5, idle_s=20)
def slow_later_answer_under_tls(stage):
    stage.look_up(0, "db.test", stage.server)
    link = asking(stage)
    link.send(SERVER, stage.tls_record(500))
    link.at += 20
    link.send(CLIENT, stage.tls_record(300))
    link.at += 2.5
    link.send(SERVER, stage.tls_record(40))
    link.close()


@shows("slow_server", wait_s=5)
def slow_answer_behind_session_tickets(stage):
    link, tickets = stage.handshake("api.test", certificate("api.test"), ssl.TLSVersion.TLSv1_3)
    link.send(CLIENT, stage.tls_record(300))
    link.send(SERVER, tickets)
    link.at += 5
    link.send(SERVER, stage.tls_record(2000))


def query(sql):
    return b"Q" + (len(sql) + 5).to_bytes(4, "big") + sql + b"\0"


READY_FOR_QUERY = b"Z\0\0\0\5I"


@shows("no_response", "gave up after 5.0 s", wait_s=5)
def query_is_never_answered(stage):
    link = stage.link(port=5432).open()
    link.send(CLIENT, query(b"select 1"))
    link.segment(SERVER, ACK)
    link.at += 5
    link.close()


@shows()
def client_cancels_a_query_at_once(stage):
    link = stage.link(port=5432).open()
    link.send(CLIENT, query(b"select 1"))
    link.segment(SERVER, ACK)
    link.close()


@shows("n_plus_one", '"select * from notes where id = ?"', count=30)
def query_in_a_loop(stage):
    link = stage.link(port=5432).open()
    for number in range(30):
        link.send(CLIENT, query(b"select * from notes where id = %d" % number))
        link.at += 0.01
        link.send(SERVER, READY_FOR_QUERY)
    link.close()


@shows()
def query_is_polled(stage):
    link = stage.link(port=5432).open()
    for _ in range(30):
        link.send(CLIENT, query(b"select 1"))
        link.send(SERVER, READY_FOR_QUERY)
        link.at += 0.5
    link.close()


@shows("round_trips", "40 times in a row", count=40)
def many_turns_on_a_long_path(stage):
    link = stage.link(port=7000, rtt=0.1).open()
    for _ in range(40):
        link.send(CLIENT, b"next")
        link.send(SERVER, b"item")
    link.close()


@shows("slow_client", "in the middle of a request", stalled_s=4)
def client_stops_within_its_request(stage):
    link = stage.link(port=80).open()
    link.send(CLIENT, b"POST /up HTTP/1.1\r\nHost: files.test\r\nContent-Length: 4\r\n\r\nab")
    link.at += 4
    link.send(CLIENT, b"cd")
    link.send(SERVER, b"HTTP/1.1 204 No Content\r\n\r\n")
    link.close()


def ask(stage, at, client, path, status, sent="", got="", body=""):
    """One HTTP exchange of the scene's client with this number. `sent` and `got` are header lines."""
    link = stage.link(at, 80, client=stage.inside(client)).open()
    link.send(CLIENT, f"GET {path} HTTP/1.1\r\nHost: scene{stage.scene}.test\r\n{sent}\r\n".encode())
    link.send(SERVER, f"HTTP/1.1 {status} X\r\n{got}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    link.close()


@shows("failed_requests")
def two_clients_have_their_own_cookies(stage):
    ask(stage, 0, 1, "/", 200, got="Set-Cookie: sid=8f3kQ9zLmN2p; HttpOnly\r\n")
    ask(stage, 1, 0, "/me", 401)


@shows("secret_over_http failed_requests")
def two_clients_have_their_own_tokens(stage):
    for client, token in enumerate(("8f3kQ9zLmN21", "7d2jP8yKlM12")):
        ask(stage, client, client, "/token", 200, got=JSON, body=f'{{"access_token": "{token}"}}')
    ask(stage, 2, 0, "/me", 403, sent="Authorization: Bearer 8f3kQ9zLmN21\r\n")


@shows("rate_limit", "a pause of 5 s.")
def two_clients_have_their_own_pauses(stage):
    ask(stage, 0, 0, "/feed", 429, got="Retry-After: 5\r\n")
    ask(stage, 1, 1, "/feed", 200)


@shows()
def user_thinks_between_requests(stage):
    link = stage.link(port=80).open()
    for page in range(3):
        link.get("docs.test", f"/{page}", b"text")
        link.at += 15
    link.close()


@shows()
def server_says_goodbye_to_an_idle_client(stage):
    link = asking(stage)
    link.send(SERVER, stage.tls_record(3000))
    link.send(CLIENT, stage.tls_record(30))
    link.at += 60
    link.send(SERVER, stage.tls_record(19))
    link.close()


@shows("packet_loss", "were lost", retransmissions=8, loss_s=2.4, server_s=0)
def lossy_download(stage):
    asking(stage).send(SERVER, stage.tls_record(60000) + stage.tls_record(60000), lose_every=10)


def resent_tails(stage, is_reported):
    link = asking(stage)
    for _ in range(4):
        data = stage.tls_record(500)
        link.segment(SERVER, PSH | ACK, data)
        again(link, SERVER, data, 0.02)
        end = link.seq[SERVER]
        duplicate_sack = struct.pack("!4B2I", 1, 1, 5, 10, end - len(data), end)
        link.segment(CLIENT, ACK, options=duplicate_sack if is_reported else b"")


@shows("packet_loss", "most of which had arrived")
def tail_loss_probes_that_the_receiver_reports_as_duplicates(stage):
    resent_tails(stage, is_reported=True)


@shows("packet_loss", "were lost: 4 segments")
def tail_loss_probes_that_repair_a_loss(stage):
    resent_tails(stage, is_reported=False)


def radius_request(stage, tries):
    request = struct.pack("!BBH", 1, 7, 25) + bytes(range(16)) + b"\x01\x05bob"
    for attempt in range(tries):
        stage.udp(2 * attempt, stage.client, 50000, stage.server, 1812, request)


@shows("no_response", '"Access-Request"')
def udp_request_is_repeated_to_a_silent_server(stage):
    radius_request(stage, tries=3)


@shows()
def udp_request_whose_answer_may_not_have_been_captured(stage):
    radius_request(stage, tries=1)


@shows("packet_loss", retransmissions=2, loss_s=3, server_s=0)
def lost_request_is_no_slow_server(stage):
    link, request = stage.link().open(), stage.tls_record(300)
    link.segment(CLIENT, PSH | ACK, request)
    again(link, CLIENT, request, 1)
    again(link, CLIENT, request, 2)
    link.send(SERVER, stage.tls_record(500))


@shows()
def mirror_port_shows_each_packet_twice(stage):
    before = len(stage.packets)
    stage.visit(0, received=30000)
    stage.packets += [(at + 0.00001, frame) for at, frame in stage.packets[before:]]


@shows()
def reordering(stage):
    link = asking(stage)
    link.at += link.rtt
    for _ in range(6):
        link.segment(SERVER, ACK, stage.tls_record(1000))
        link.segment(SERVER, ACK, stage.tls_record(1000))
        (early, first), (late, second) = stage.packets[-2:]
        stage.packets[-2:] = (early, second), (late, first)
        link.segment(CLIENT, ACK)


@shows()
def recorder_misses_packets(stage):
    link = asking(stage)
    for number in range(20):
        link.segment(SERVER, ACK, stage.tls_record(1000), lost=number % 4 == 1)
    link.segment(CLIENT, ACK)


@shows()
def tcp_keep_alives(stage):
    link = asking(stage)
    link.send(SERVER, stage.tls_record(500))
    for _ in range(8):
        again(link, CLIENT, b"\0", 45)
        link.segment(SERVER, ACK)


@shows("zero_window", "zero 2 times", stalled_s=4, receiver_s=4, server_s=0)
def server_stops_reading_an_upload(stage):
    link = asking(stage)
    for _ in range(2):
        link.send(CLIENT, stage.tls_record(5000))
        for _ in range(2):
            link.segment(SERVER, ACK, window=0)
            link.at += 1
        link.segment(SERVER, ACK)
    link.send(SERVER, stage.tls_record(200))


@shows()
def window_closes_for_an_instant(stage):
    link = asking(stage)
    link.send(SERVER, stage.tls_record(5000))
    link.segment(CLIENT, ACK, window=0)
    link.segment(CLIENT, ACK)
    link.at += 10
    link.close()


@shows("high_latency", rtt_s=1.2)
def far_server_is_no_slow_server(stage):
    stage.visit(0, rtt=1.2)


@shows("mtu", "black hole", segment_bytes=1405)
def black_hole(stage):
    link, data = stage.link().open(), stage.tls_record(1400)
    link.segment(CLIENT, PSH | ACK, data)
    for pause in (0.3, 0.6, 1.2, 2.4):
        again(link, CLIENT, data, pause)


@shows("mtu", "1400 bytes")
def black_hole_at_the_receiver_as_sequence_numbers_wrap(stage):
    link = stage.link()
    link.seq[SERVER] = 2**32 - 1500
    link.open()
    awaited = link.seq[SERVER]
    link.segment(SERVER, ACK, bytes(1400), lost=True)
    for _ in range(2):
        link.segment(SERVER, PSH | ACK, bytes(200))
        next_seq = link.seq[SERVER] % 2**32
        link.seq[SERVER] = awaited
        link.segment(CLIENT, ACK)
        link.seq[SERVER] = next_seq
        link.at += 2


@shows("mtu", "reported an MTU of 1300", mtu=1300)
def too_big(stage):
    stage.icmp_error(0, (3, 4), (2, 0), mtu=1300)


@shows("unreachable", "a filter forbids it")
def forbidden(stage):
    stage.icmp_error(0, (3, 13), (1, 1))


@shows("unreachable")
def code_2(stage):
    stage.icmp_error(0, (3, 2), (1, 2))


@shows()
def traceroute_arrives(stage):
    stage.icmp_error(0, (3, 3), (1, 4), port=33440)


@shows("connection_refused", "port 5432", count=3)
def closed_port(stage):
    for at in range(3):
        stage.probe(at, 5432, RST)


@shows("connection_refused", "by 30 clients", count=30)
def server_refuses_everyone(stage):
    for number in range(30):
        stage.probe(number, 443, RST, client=stage.inside(number))


@shows("connection_unanswered", count=1)
def dropped_syns(stage):
    link = stage.probe(0, 443)
    for pause in (1, 2, 4):
        link.at, link.seq[CLIENT] = link.at + pause, link.seq[CLIENT] - 1
        link.segment(CLIENT, SYN)


@shows("connection_reset", "a device in between")
def reset_by_a_middlebox(stage):
    link = asking(stage)
    stage.ttl = 250
    link.segment(SERVER, RST | ACK)
    stage.ttl = 64


@shows("connection_reset", "gave up")
def client_gives_up(stage):
    link = asking(stage)
    link.at += 30
    link.segment(CLIENT, RST | ACK)


@shows()
def resets_as_a_way_to_close(stage):
    for side, idle in ((CLIENT, 0), (SERVER, 60)):
        link = asking(stage)
        link.send(SERVER, stage.tls_record(500))
        link.at += idle
        link.segment(side, RST | ACK)


@shows("dns_failure", "SERVFAIL to 1 look-up")
def resolver_fails(stage):
    stage.look_up(0, "broken.test", rcode=2)


@shows("dns_failure", "did not answer")
def resolver_is_silent(stage):
    stage.look_up(0, "silent.test", rcode=None, tries=3)


@shows("dns_failure", '"www.typo.test"')
def name_does_not_exist(stage):
    stage.look_up(0, "www.typo.test", rcode=3)
    stage.look_up(0.1, "www.other.test", stage.server)


@shows()
def search_domains(stage):
    stage.look_up(0, "www.shop.test.corp.test", rcode=3)
    stage.look_up(0.01, "www.shop.test", stage.server)
    stage.look_up(1, "wpad.corp.test", rcode=3)


@shows("slow_dns", longest_s=2.5)
def slow_resolver(stage):
    stage.look_up(0, "late.test", stage.server, delay=2.5)


@shows("bad_certificate", "expired on 2021-01-01")
def expired_certificate(stage):
    stage.handshake("old.test", certificate("old.test", until=2021))


@shows("bad_certificate", 'is for "*.shop.test"')
def wildcard_covers_one_label(stage):
    stage.handshake("a.b.shop.test", certificate("*.shop.test"))


@shows()
def good_certificate(stage):
    stage.handshake("www.shop.test", certificate("*.shop.test"), authority=AUTHORITY)[0].close()


@shows("tls_failure", '"Unknown CA"')
def client_refuses_the_authority(stage):
    stage.handshake("new.test", certificate("new.test"), authority=trustme.CA())


@pytest.fixture(scope="module", params=[4, 6], ids=["ipv4", "ipv6"])
def played(request, shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "network.pcap"
    hosts = play(SCENES, path, request.param)
    return SimpleNamespace(path=path, version=request.param, hosts=hosts, findings=all_findings(shared.diagnose, path))


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_scene(played, scene):
    kinds, words, numbers = SCENES[scene]
    found = about(played.findings, played.hosts[scene.__name__])
    assert [finding["kind"] for finding in found] == kinds, found
    for finding in found[:1]:
        assert words in finding["summary"] and finding["time"] and finding["evidence"]["frames"]
        assert {name: finding["evidence"]["numbers"][name] for name in numbers} == pytest.approx(numbers, abs=0.1)


def test_filters_show_their_evidence(played, shared):
    assert unmatched_evidence(shared.settings, played.path, played.findings) == []


def test_a_wait_for_a_job_is_info_and_a_slow_answer_is_not(played):
    (waiting,) = about(played.findings, played.hosts["worker_waits_for_a_job"])
    (slow,) = about(played.findings, played.hosts["slow_answer_of_a_busy_service"])
    assert (waiting["severity"], slow["severity"]) == ("info", "medium")


def test_code_2_is_an_unsupported_protocol_only_in_ipv4(played):
    (finding,) = about(played.findings, played.hosts["code_2"])
    assert ("the protocol is not supported" if played.version == 4 else "no route") in finding["summary"]


def test_the_recorders_loss_is_told_from_the_networks(played):
    (gaps,) = (finding for finding in played.findings if finding["kind"] == "capture_gaps")
    assert gaps["evidence"]["numbers"] == {"gaps": 5}


def test_what_encryption_hides_is_not_called_clean(capsift, tmp_path):
    stage = Stage()
    stage.visit(0)
    stage.write(tmp_path / "opaque.pcap")
    data = capsift.diagnose(tmp_path / "opaque.pcap")
    assert not data["findings"] and "packet_loss" in data["checked"]
    assert {each["check"] for each in data["not_checked"]} == {"bad_certificate", "http"}
