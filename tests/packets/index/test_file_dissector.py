"""Cutting a capture into shards changes no answer."""

import io

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.layers.rtp import RTP
from scapy.layers.vxlan import VXLAN

from capsift.packets.index import file_dissector
from capsift.packets.index.duplicate_candidates import RepeatFinder
from capsift.packets.index.link_headers import ETHERNET
from lab.make_pcap import make_pcap
from tests.support.files import EXAMPLES, corpus
from tests.support.indexes import all_tables, index_of, opened, select, tshark_fields, wireshark, write_packets

# In these, what is found between two hosts can depend on others: QUIC, ICMP, names and broadcasts.
ACROSS_HOSTS = "browser-h2-h3-amazon.cap.gz dns-icmp.pcapng.gz http-retransmissions.pcap vlan.cap.gz".split()
BACKGROUND = [IP(src=f"10.1.0.{n}", dst="10.2.0.1") / TCP(sport=40000, dport=80) / b"data" for n in range(1, 9)]
MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}


@pytest.fixture
def sharded(capsift, monkeypatch, tmp_path):
    """Index a capture in shards, check it against one pass, and give the number of shards that it kept."""

    def compare(capture, whole=capsift):
        expected = all_tables(whole, opened(whole, capture))
        monkeypatch.setattr(file_dissector, "shard_count", lambda *_: 2)
        other = capsift.with_settings(db_path=str(tmp_path / "sharded"))
        name = opened(other, capture)
        assert all_tables(other, name) == expected
        with index_of(other, name) as index:
            return index.summary.shards

    return compare


@pytest.mark.tshark
def test_the_generated_capture_keeps_wiresharks_numbers(capsift, sharded, tmp_path):
    make_pcap(10, capture := tmp_path / "office.pcap")
    assert sharded(capture) == 2
    ours = select(capsift, capture, "SELECT frame, length, transport, stream FROM packets")
    theirs = tshark_fields(capture, "frame.number", "frame.len", "tcp.stream", "udp.stream")
    assert ours == [(int(n), int(size), "tcp" if tcp else "udp", int(tcp or udp)) for n, size, tcp, udp in theirs]


@pytest.mark.tshark
@pytest.mark.parametrize("name", ACROSS_HOSTS)
def test_a_real_capture_gives_the_same_tables_in_shards(shared, sharded, name):
    assert sharded(corpus(f"pcap/{name}"), shared) == 2


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_duplicates_and_one_way_traffic_are_the_same_in_shards(capsift, sharded, tmp_path):
    packets = []
    for syn in BACKGROUND:
        ack = IP(src=syn.src, dst=syn.dst) / TCP(sport=40000, dport=80, flags="A", seq=1, ack=1)
        forwarded = ack.copy()
        forwarded.ttl -= 1
        packets += [Ether(**MACS) / packet for packet in (syn, ack, forwarded)]
    write_packets(capture := tmp_path / "flawed.pcap", packets)
    assert sharded(capture) == 2
    copies = select(capsift, capture, "SELECT frame, duplicate_of FROM packets WHERE duplicate_of NOT NULL")
    assert copies == [(frame, frame - 1) for frame in range(3, 25, 3)]
    assert select(capsift, capture, "SELECT DISTINCT packets, one_way FROM connections") == [(2, True)]


def test_offloaded_ipv6_segments_without_a_length_are_told_apart():
    finder = RepeatFinder(repeats := io.BytesIO())
    for frame, seq in enumerate([1, 3001, 3001], start=1):
        segment = IPv6(src="2001:db8::1", dst="2001:db8::2", plen=0) / TCP(seq=seq) / bytes(3000)
        finder.add(frame, ETHERNET, bytes(Ether(**MACS) / segment))
    assert repeats.getvalue() == b"3,2,0\n"


@pytest.mark.tshark
def test_tunnels_fragments_and_icmp_errors_are_sharded_with_their_streams(capsift, sharded, tmp_path):
    syn = IP(src="10.1.0.1", dst="10.2.0.1") / TCP(sport=40000, dport=80)
    syn6 = IPv6(src="2001:db8::1", dst="2001:db8::2") / TCP(sport=40001, dport=443)
    inner = Ether(**MACS) / IP(src="172.16.0.1", dst="172.16.0.2") / UDP(sport=41000, dport=9)
    packets = [
        IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=50000, dport=4789) / VXLAN() / inner,
        *BACKGROUND,
        IP(src="10.9.9.9", dst="10.1.0.1") / ICMP(type=3, code=4, nexthopmtu=1200) / syn,
        IP(src="10.9.9.9", dst="10.7.0.1") / ICMP(type=11) / IP(src="10.7.0.1", dst="10.8.0.1") / UDP(dport=33434),
        Ether(**MACS) / Dot1Q(vlan=7) / syn6,
        IPv6(src="2001:db8::9", dst="2001:db8::1") / ICMPv6PacketTooBig(mtu=1280) / syn6,
        IP(src="192.0.2.3", dst="192.0.2.4") / IPv6(src="2001:db8::5", dst="2001:db8::6") / TCP(sport=40002, dport=22),
        *fragment(IP(src="10.3.0.1", dst="10.3.0.2") / UDP(sport=41001, dport=9) / bytes(3000), 1400),
    ]
    capture = write_packets(tmp_path / "mixed.pcap", packets)
    assert sharded(capture) == 2
    query = "SELECT src, dst, transport, stream, outer_src, quoted_dst, icmp_mtu, vlan FROM packets WHERE frame IN "
    assert select(capsift, capture, query + "(1, 10, 12, 13, 14, 17)") == [
        ("172.16.0.1", "172.16.0.2", "udp", 1, "192.0.2.1", None, None, None),
        ("10.9.9.9", "10.1.0.1", "icmp", None, None, "10.2.0.1", 1200, None),
        ("2001:db8::1", "2001:db8::2", "tcp", 8, None, None, None, 7),
        ("2001:db8::9", "2001:db8::1", "icmpv6", None, None, "2001:db8::2", 1280, None),
        ("2001:db8::5", "2001:db8::6", "tcp", 9, "192.0.2.3", None, None, None),
        ("10.3.0.1", "10.3.0.2", "udp", 3, None, None, None, None),
    ]


@pytest.mark.tshark
def test_a_flow_seen_inside_and_outside_a_tunnel_is_one_stream(capsift, sharded, tmp_path):
    tunnelled = [IP(src="192.0.2.1", dst="192.0.2.2") / GRE() / packet for packet in BACKGROUND]
    capture = write_packets(tmp_path / "both.pcap", BACKGROUND + tunnelled)
    assert sharded(capture) == 2
    assert select(capsift, capture, "SELECT stream FROM packets") == [(number % 8,) for number in range(16)]


@pytest.mark.tshark
@pytest.mark.parametrize(("port", "shards"), [(5060, 2), (15060, 1)])
def test_a_call_stays_with_its_media_between_other_hosts(capsift, sharded, tmp_path, port, shards):
    sdp = "v=0\r\no=- 1 1 IN IP4 10.5.0.1\r\ns=-\r\nc=IN IP4 10.5.0.1\r\nt=0 0\r\nm=audio 30000 RTP/AVP 0\r\n"
    invite = (
        "INVITE sip:b@test SIP/2.0\r\nCall-ID: 1\r\nCSeq: 1 INVITE\r\nFrom: <sip:a@test>\r\nTo: <sip:b@test>\r\n"
        f"Content-Type: application/sdp\r\nContent-Length: {len(sdp)}\r\n\r\n{sdp}"
    )
    media = IP(src="10.5.0.2", dst="10.5.0.1") / UDP(sport=30002, dport=30000)
    packets = [
        IP(src="10.4.0.1", dst="10.4.0.2") / UDP(sport=port, dport=port) / invite,
        *BACKGROUND,
        *(media / RTP(sequence=n % 65536, timestamp=n * 160, sourcesync=7) / bytes(160) for n in (65534, 65535, 65538)),
    ]
    capture = write_packets(tmp_path / "call.pcap", packets)
    assert sharded(capture) == shards
    assert capsift.analyze_protocol(capture, "rtp")["rows"][0][3:6] == ["PCMU", 3, 2]


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_embedded_secrets_reach_every_shard(capsift, sharded, tmp_path):
    capture = tmp_path / "embedded.pcapng"
    others = write_packets(tmp_path / "others.pcap", BACKGROUND * 80)
    wireshark("mergecap", "-a", "-w", tmp_path / "merged.pcapng", others, EXAMPLES / "session.pcapng")
    wireshark("editcap", "--inject-secrets", f"tls,{EXAMPLES / 'keys.log'}", tmp_path / "merged.pcapng", capture)
    assert sharded(capture) == 2
    assert select(capsift, capture, "SELECT count(*) FROM tls WHERE decrypted") == [(5,)]


@pytest.mark.parametrize(("frames", "width", "shards"), [(500, 2, 1), (43_000, 2, 2), (43_000, 8, 8), (500_000, 2, 8)])
def test_shards_are_bounded_and_fill_the_workers(frames, width, shards):
    assert file_dissector.shard_count(frames, 0, width) == shards
