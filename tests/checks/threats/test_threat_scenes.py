"""Each threat check on a scene where it must fire, and on look-alikes where nothing may.

The scenes of all checks share one capture, so that tshark runs once and no check fires on another's scene.
"""

import base64
import itertools
from types import SimpleNamespace

import pytest

from lab.make_pcap import ACK, CLIENT, FIN, PSH, RST, SERVER, SYN
from tests.support.scenes import about, all_findings, play, unmatched_evidence

SCENES = {}
PASSWORD = "tr0ub4dor-horse"
PATTERN = bytes(range(256)) * 6


def shows(expected="", words="", **numbers):
    """`expected` is the severity and kind of the scene's one finding, which has these words and about these numbers."""

    def register(scene):
        SCENES[scene] = expected, words, numbers
        return scene

    return register


def ticks(stage, count, period, jitter=0.0):
    return itertools.accumulate(period * stage.rng.uniform(1 - jitter, 1 + jitter) for _ in range(count))


def encoded(stage, size):
    return base64.b32encode(stage.rng.randbytes(size)).decode().lower().rstrip("=")


@shows("high beacon", period_s=120)
def beacon_with_heavy_jitter(stage):
    for at in ticks(stage, 30, 120, 0.5):
        stage.visit(at, sent=stage.rng.randint(200, 220))


@shows("high beacon", period_s=20)
def beacon_with_pauses_and_tasks(stage):
    for number, at in enumerate(ticks(stage, 40, 20, 0.1)):
        stage.visit(at + 900 * (number // 15), sent=9000 if number % 9 == 0 else 200)


@shows("medium beacon", period_s=600)
def beacon_seen_eight_times(stage):
    for at in ticks(stage, 8, 600, 0.05):
        stage.visit(at)


@shows("high beacon", '"moving.test"', count=24)
def beacon_to_a_name_that_moves(stage):
    for at in ticks(stage, 24, 60, 0.1):
        server = stage.outside(stage.rng.randrange(6))
        stage.look_up(at, "moving.test", server)
        stage.visit(at + 0.01, server=server)


@shows("high beacon", "UDP port 4444", period_s=45)
def beacon_over_udp(stage):
    for at in ticks(stage, 20, 45, 0.2):
        stage.udp(at, stage.client, 50000, stage.server, 4444, stage.rng.randbytes(40))


@shows("high beacon", "within one connection", period_s=30)
def beacon_inside_one_connection(stage):
    link = stage.link().open()
    for link.at in ticks(stage, 30, 30, 0.2):
        link.send(CLIENT, stage.tls_record(150))
        link.send(SERVER, stage.tls_record(60))


@shows("medium beacon")
def beacon_inside_the_network(stage):
    for at in ticks(stage, 20, 60, 0.2):
        stage.visit(at, server=stage.inside(1))


@shows("high beacon", "UDP port 123")
def beacon_on_the_time_port(stage):
    for at in ticks(stage, 20, 64):
        stage.udp(at, stage.client, 50000, stage.server, 123, b"\x23" + stage.rng.randbytes(200))


@shows("info polling", "connectivity checks")
def connectivity_check(stage):
    for at in ticks(stage, 10, 300):
        stage.link(at, 80).open().get("captive.apple.com", "/", b"Success")


@shows("info polling", "12 clients use")
def service_that_everyone_uses(stage):
    for number in range(1, 12):
        stage.visit(number, client=stage.inside(number))
    for at in ticks(stage, 20, 60):
        stage.visit(at)


@shows("info polling", "attempts failed")
def retries_of_a_dead_server(stage):
    for at in ticks(stage, 20, 60):
        stage.probe(at, 443, RST)


@shows("info polling", "health checks and metrics")
def monitoring_agent(stage):
    for at in ticks(stage, 12, 60):
        stage.visit(at, server=stage.inside(1), port=10051)


@shows("info polling", "carry no data")
def health_probe_with_jitter(stage):
    for at in ticks(stage, 20, 30, 0.2):
        stage.link(at).open().close()


def heartbeats(stage, message, port):
    link = stage.link(1, port).open()
    for link.at in ticks(stage, 25, 30):
        link.send(CLIENT, message)
        link.send(SERVER, message)


@shows("info polling", "keep a connection alive")
def keep_alive_of_a_chat(stage):
    stage.look_up(0, "chat.test", stage.server)
    heartbeats(stage, stage.tls_record(90), 443)


@shows("high beacon", "within one connection")
def heartbeat_in_an_unknown_protocol(stage):
    heartbeats(stage, b"host-17|idle|" * 7, 4444)


@shows()
def time_service_and_heartbeats(stage):
    link = stage.link().open()
    for link.at in ticks(stage, 30, 64):
        stage.udp(link.at, stage.client, 123, stage.server, 123, b"\x23" + bytes(47))
        link.send(CLIENT, stage.tls_record(34))
        link.send(SERVER, stage.tls_record(34))


@shows()
def person_reading_a_site(stage):
    for at in ticks(stage, 40, 40, 0.6):
        stage.visit(at, sent=stage.rng.randint(200, 2000))


@shows()
def video_segments(stage):
    for at in ticks(stage, 10, 6):
        link = stage.link(at).open()
        link.send(CLIENT, stage.tls_record(300))
        link.send(SERVER, stage.tls_record(16000) * 7)


@shows("high dns_tunnel", '"evil.co.uk"', names=60)
def tunnel_under_a_public_suffix(stage):
    for at in ticks(stage, 60, 1, 0.9):
        stage.look_up(at, f"{stage.rng.randbytes(28).hex()}.x.evil.co.uk", stage.server)


@shows("medium dns_tunnel")
def tunnel_with_short_labels(stage):
    stage.visit(0)
    for at in ticks(stage, 150, 1, 0.9):
        stage.look_up(at, f"{encoded(stage, 8)}.quiet.test", rcode=3)


@shows("medium dns_tunnel", "TXT answers")
def download_through_txt_records(stage):
    for number in range(120):
        stage.look_up(number, f"{number}.stage.test", text=encoded(stage, 100))


@shows()
def hashed_cdn_names(stage):
    for at in itertools.accumulate(stage.rng.expovariate(0.2) for _ in range(60)):
        stage.look_up(at, f"{stage.rng.randbytes(16).hex()}.cdn.test", stage.server)
        stage.visit(at + 0.01)


@shows()
def many_names_that_are_no_tunnel(stage):
    for number in range(120):
        stage.look_up(number, f"d{encoded(stage, 8)}.cloudfront.net", stage.server)
        stage.look_up(number, f"{number}.2.0.192.in-addr.arpa", rcode=3)
        stage.look_up(number, f"{number}.2.0.192.blocklist.test", rcode=3)
        stage.look_up(number, f"{stage.word()}.corp.test", stage.server)


@shows("high icmp_tunnel", "content keeps changing")
def data_in_pings(stage):
    for number in range(20):
        stage.ping(number, number, data := stage.rng.randbytes(800), data)


@shows("medium icmp_tunnel", "differ in size")
def replies_that_are_no_echo(stage):
    for number in range(20):
        stage.ping(number, number, b"poll", b"x" * 900)


@shows()
def pings_of_every_size(stage):
    for number, size in enumerate([40] * 20 + [1384] * 20 + list(range(100, 1400, 50))):
        stage.ping(number, number, data := stage.rng.randbytes(16) + PATTERN[:size], data)


@shows("high port_scan", "these answered: 22, 80", ports=200)
def syn_scan(stage):
    for port in range(1, 201):
        link = stage.probe(port / 100, port, SYN if port in (22, 80) else RST)
        if port in (22, 80):
            link.segment(CLIENT, RST)


@shows("medium port_scan", ports=25)
def slow_scan_of_a_silent_host(stage):
    for port in range(25):
        stage.probe(port * 120, 1000 + port)


@shows("medium port_scan", "without a SYN")
def xmas_scan(stage):
    for port in range(1, 41):
        stage.probe(port, port, RST, flags=FIN | PSH | 32)


@shows("medium port_scan", "UDP ports")
def udp_scan(stage):
    for port in range(2000, 2040):
        stage.udp(port / 100, stage.client, 50000, stage.server, port, b"")


@shows("medium port_scan", "TCP port 445", targets=60)
def sweep_for_one_port(stage):
    for number in range(1, 61):
        stage.probe(number / 10, 445, RST * (number % 2), server=stage.inside(number))


@shows("medium host_sweep", targets=50, answering=5)
def ping_sweep(stage):
    for number in range(1, 51):
        stage.ping(number / 10, number, b"ping", None if number % 10 else b"ping", stage.inside(number))


@shows()
def busy_client_and_traceroute(stage):
    for number in range(40):
        stage.visit(number / 10, server=stage.outside(number))
        stage.ping(number, number, b"ping", b"ping", stage.outside(number))
        link = stage.link(number / 10, 40000 + number, server=stage.inside(1)).open()
        link.send(SERVER, b"a file by passive FTP")
        stage.udp(number, stage.client, 50000, stage.server, 33434 + number, bytes(32))


@shows()
def client_whose_network_is_down(stage):
    for number in range(40):
        stage.look_up(number, f"www.{stage.word()}.test", stage.outside(number))
        stage.probe(number + 0.1, 443, server=stage.outside(number))


@shows()
def load_balancer_that_probes_half_open(stage):
    for number in range(1, 23):
        for at in (0, 4, 8, 12, 16):
            stage.probe(at + number / 100, 8080, SYN, server=stage.inside(number)).segment(CLIENT, RST)


def scattered(stage, number):
    """An outside address in a subnet of its own."""
    return f"100.{stage.scene + 128}.{number}.1" if stage.version == 4 else f"2001:db8:c:{stage.scene:x}:{number:x}::1"


@shows()
def node_of_a_peer_to_peer_network(stage):
    for number in range(60):
        called, caller = scattered(stage, number), scattered(stage, 100 + number)
        stage.udp(number / 20, stage.client, 7000, called, 7000, b"hello")
        if number % 4 == 0:
            stage.udp(number / 20 + 0.1, called, 7000, stage.client, 7000, b"hello to you")
            stage.udp(4.9, stage.client, 7000, caller, 7000, b"thanks")
        for vote in range(6):
            stage.udp(vote / 2, caller, 7000, stage.client, 7000, stage.rng.randbytes(100))


@shows()
def download_from_a_swarm(stage):
    for number in range(32):
        if number % 4:
            stage.probe(number, 6999, server=scattered(stage, number))
        else:
            link = stage.link(number, 6999, server=scattered(stage, number)).open()
            link.send(CLIENT, b"a piece, please")
            link.send(SERVER, bytes(12000))


@shows("medium port_scan", "TCP port 23")
def worm_that_tries_random_addresses(stage):
    for number in range(40):
        stage.probe(number, 23, server=scattered(stage, number))


def datagrams_to_a_collector(stage, count, payload):
    for number in range(count):
        stage.udp(4 * number / count, stage.client, 40000 + number % 25, stage.inside(1), 8125, payload)


@shows()
def metrics_from_many_sockets(stage):
    datagrams_to_a_collector(stage, 400, b"\x08\x96\x01\x12")


@shows()
def metrics_as_text_at_a_floods_rate(stage):
    datagrams_to_a_collector(stage, 2600, b"api.hits:1|c")


@shows("medium flood", "on port 8125")
def filler_at_the_same_rate(stage):
    datagrams_to_a_collector(stage, 2600, b"X" * 12)


@shows("high flood", "SYNs", sources=1200)
def syn_flood(stage):
    for number in range(1200):
        stage.probe(number / 400, 80, SYN, client=stage.inside(number))


@shows("medium flood", "pings")
def ping_flood(stage):
    for number in range(600):
        stage.ping(number / 300, number, PATTERN[:56])


@shows("medium flood", "unanswered UDP")
def udp_flood_to_random_ports(stage):
    for number in range(500):
        stage.udp(number / 300, stage.client, 50000, stage.server, stage.rng.randrange(2000, 30000), bytes(600))


@shows("medium flood", "had not asked for")
def reflection(stage):
    for number in range(200):
        stage.udp(number / 100, stage.outside(number % 20 + 1), 123, stage.client, 40000, b"\x97" + bytes(467))


@shows()
def rush_of_real_clients_and_a_stream(stage):
    for number in range(250):
        stage.link(number / 100, client=stage.inside(number)).open()
    for number in range(600):
        stage.udp(number / 200, stage.server, 40000, stage.client, 40002, bytes(300))


@shows("high arp_spoofing", "unsolicited replies")
def poisoning(stage):
    stage.ask_for(0, stage.client, stage.inside(1))
    stage.claim(0.1, stage.client, stage.client, told=stage.inside(1))
    for at in range(100, 120, 2):
        stage.claim(at, stage.client, stage.inside(66), told=stage.inside(1))


@shows("medium arp_spoofing", "given to two hosts by mistake")
def fight_over_an_address(stage):
    if stage.version == 6:  # a link-local address beside it is no second claim
        for owner in range(2):
            stage.claim(0, f"fe80::{stage.scene:x}:{owner + 1}", stage.inside(owner))
    for at in range(6):
        stage.claim(at, stage.client, stage.inside(at % 2))


@shows()
def fail_over_and_proxy_arp(stage):
    stage.claim(0, stage.client, stage.client)
    stage.claim(0, stage.inside(1), stage.inside(1))
    for at in range(100, 105):
        stage.claim(at, stage.client, stage.inside(1))
    for number in range(10, 15):
        stage.ask_for(number, stage.inside(number), stage.inside(2))
        stage.claim(number + 0.1, stage.inside(number), stage.inside(1), told=stage.inside(2))


@shows()
def fail_over_and_back_with_bursts_of_announcements(stage):
    routers = stage.inside(1), stage.inside(2)
    for router in routers:
        stage.claim(0, router, router)
    for at, owner in ((1, 0), (4, 1), (9, 1), (16, 0), (21, 0)):
        for repeat in range(5):
            stage.claim(at + repeat / 100, stage.client, routers[owner])


def transfer(stage, side, records, **ends):
    link = stage.link(**ends).open()
    for _ in range(records):
        link.segment(side, ACK, stage.tls_record(16000) * 3)
        link.segment(1 - side, ACK)


@shows("medium large_upload", sent_bytes=5_300_000)
def upload(stage):
    transfer(stage, CLIENT, 110)


@shows()
def download_and_local_backup(stage):
    transfer(stage, SERVER, 30)
    transfer(stage, CLIENT, 30, server=stage.inside(1))


def ssh(stage, port):
    link = stage.link(port=port).open()
    link.send(SERVER, b"SSH-2.0-OpenSSH_9.6\r\n")
    link.send(CLIENT, b"SSH-2.0-OpenSSH_9.6\r\n")


@shows("medium odd_port", "SSH", port=443)
def ssh_on_the_https_port(stage):
    ssh(stage, 443)


@shows("low odd_port", "HTTP", port=4444)
def http_on_a_high_port(stage):
    stage.link(port=4444).open().get("odd.test", "/", b"ok")


@shows()
def tls_sent_to_a_plain_web_server(stage):
    link = stage.link(port=80).open()
    link.send(CLIENT, b"\x16\x03\x01\x00\x40" + bytes(64))
    link.send(SERVER, b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")


@shows()
def usual_ports(stage):
    ssh(stage, 22)
    stage.link(port=8080).open().get("app.test", "/", b"ok")
    stage.link(port=4444, server=stage.inside(1)).open().get("dev.test", "/", b"ok")


def ftp(stage, user, password):
    link = stage.link(port=21).open()
    for turn, line in enumerate(["220 hello", f"USER {user}", "331 go on", f"PASS {password}", "230 welcome"]):
        link.send(1 - turn % 2, line.encode() + b"\r\n")


@shows("high cleartext_login", 'of "ada"')
def ftp_login(stage):
    ftp(stage, "ada", PASSWORD)


@shows()
def anonymous_ftp(stage):
    ftp(stage, "anonymous", "guest@example.test")


@shows()
def scram_login_without_the_servers_half(stage):
    link = stage.link(port=5432).open()
    link.send(CLIENT, b"\0\0\0\x12\0\3\0\0user\0ada\0\0")
    link.send(CLIENT, b"p\0\0\0\x21SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc")


@pytest.fixture(scope="module", params=[4, 6], ids=["ipv4", "ipv6"])
def played(request, shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "threats.pcap"
    hosts = play(SCENES, path, request.param)
    return SimpleNamespace(path=path, hosts=hosts, findings=all_findings(shared.detect_threats, path))


@pytest.mark.tshark
@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_scene(played, scene):
    expected, words, numbers = SCENES[scene]
    found = about(played.findings, played.hosts[scene.__name__])
    assert ", ".join(f"{finding['severity']} {finding['kind']}" for finding in found) == expected, found
    for finding in found:
        assert words in finding["summary"] and finding["time"] and finding["evidence"]["frames"]
        assert finding["kind"] == "polling" or finding["mitre"].startswith("T1")
        assert {name: finding["evidence"]["numbers"][name] for name in numbers} == pytest.approx(numbers, rel=0.15)


@pytest.mark.tshark
def test_nothing_is_found_beside_the_scenes(played):
    assert len(played.findings) == sum(bool(expected) for expected, *_ in SCENES.values())


@pytest.mark.tshark
def test_filters_show_their_evidence(played, shared):
    assert unmatched_evidence(shared.settings, played.path, played.findings) == []


@pytest.mark.tshark
def test_one_check_runs_alone_and_shows_no_password(played, shared):
    data = shared.detect_threats(played.path, checks="cleartext_login", reveal=True)
    assert data["checked"] == ["cleartext_login"] and data["total"] == 1 and PASSWORD not in str(data)
