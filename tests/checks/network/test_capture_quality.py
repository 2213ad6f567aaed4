"""A flaw of the recording is named, and is not taken for a fault of the network or for a threat."""

import pytest

from lab.make_pcap import ACK, CLIENT, SERVER
from tests.support.files import corpus
from tests.support.indexes import select, wireshark
from tests.support.scenes import Stage, all_findings

pytestmark = pytest.mark.tshark

HOP_LIMIT_OFFSET = 21
IGMP = 2


def written(stage, path):
    stage.write(path)
    return path


def lossy_visit(version):
    """A look-up, a ping and a download with real retransmissions."""
    stage = Stage(version)
    stage.look_up(0, "shop.test", stage.server)
    stage.ping(0.5, 1, b"ping", b"ping")
    link = stage.link(1).open()
    link.segment(CLIENT, ACK, request := stage.tls_record(300))
    link.at += 0.3
    link.seq[CLIENT] -= len(request)
    link.send(CLIENT, request)
    link.send(SERVER, stage.tls_record(60000), lose_every=10)
    link.close()
    return stage


def routed(ipv6_frame):
    copy = bytearray(ipv6_frame)
    copy[HOP_LIMIT_OFFSET] -= 1
    return bytes(copy)


def summaries(capsift, path):
    return {finding["summary"]: finding["kind"] for finding in all_findings(capsift.diagnose, path)}


def test_duplicates_change_no_finding_and_no_statistic(shared, tmp_path):
    stage, over_ipv6 = lossy_visit(4), lossy_visit(6)
    mirrored = [(at + 0.00002, frame) for at, frame in stage.packets]
    forwarded = [(at + 0.00002, routed(frame)) for at, frame in over_ipv6.packets]
    stage.packets += over_ipv6.packets
    once = written(stage, tmp_path / "once.pcap")
    count = len(stage.packets)
    stage.packets += mirrored + forwarded
    twice = written(stage, tmp_path / "twice.pcap")

    assert shared.open_capture(once).get("quality") is None
    opened = shared.open_capture(twice)
    note = opened["quality"]["duplicates"]
    assert opened["packets"] == 2 * count and note.startswith(f"{count} frames")
    expected = summaries(shared, once)
    assert list(expected.values()).count("packet_loss") == 2
    assert summaries(shared, twice) == {**expected, note: "capture_quality"}
    for by in ("protocol", "endpoint", "time"):
        assert shared.get_session_stats(twice, by=by)["rows"] == shared.get_session_stats(once, by=by)["rows"]
    query = "SELECT packets, bytes, rtt, retransmissions, (SELECT list(attempts) FROM dns) FROM connections"
    assert select(shared, twice, query) == select(shared, once, query)
    assert shared.edit_capture(twice, "deduplicate", tmp_path / "out.pcap")["packets"] == count


def test_packets_that_were_sent_again_are_no_duplicates_even_when_cut(shared, tmp_path):
    stage = Stage(6)  # IPv6 has no identification field, so these repeats are exact
    link = stage.link().open()
    for _ in range(4):
        link.send(SERVER, stage.tls_record(2000))
    for _ in range(12):
        link.segment(CLIENT, ACK)
    for number in range(50):
        stage.udp(number / 1000, stage.inside(1), 4000, stage.server, 4000, b"a flood")
    for number in range(10):
        for attempt in (0, 0.5):
            stage.udp(number + attempt, stage.inside(2), 4000, stage.server, 4000, b"request %d" % number)
    stage.look_up(0, "dead.test", rcode=None, tries=3)
    wireshark("editcap", "-s", "96", written(stage, tmp_path / "whole.pcap"), cut := tmp_path / "cut.pcap")
    quality = shared.open_capture(cut)["quality"]
    assert list(quality) == ["snap_length"] and "snap length of 96 bytes" in quality["snap_length"]


def test_only_the_traffic_with_a_missing_direction_is_spared(shared, tmp_path):
    stage = Stage()
    unheard, other = stage.client, stage.inside(1)
    stage.visit(0)
    stage.look_up(1, "fine.test", stage.server)
    download = stage.link(2, server=stage.outside(1)).open()
    for _ in range(25):
        download.segment(CLIENT, ACK, stage.tls_record(16000) * 3)
        download.segment(SERVER, ACK, stage.tls_record(16000) * 3)
    for number in range(1, 25):
        stage.ping(3, number, b"ping", b"ping", stage.outside(number))
        stage.udp(4, unheard, 5000, stage.server, 6000 + number, b"answered unseen")
    stage.packets = [(at, frame) for at, frame in stage.packets if frame[:6] != stage.mac(unheard)]
    stage.look_up(1, "dead.test", rcode=None, tries=3, client=other)
    stage.visit(20, client=other)
    path = written(stage, tmp_path / "half.pcap")

    assert list(shared.open_capture(path)["quality"]) == ["one_way", "offload"]
    failure, quality = all_findings(shared.diagnose, path)
    assert (failure["kind"], failure["hosts"][0]) == ("dns_failure", other)
    assert quality["kind"] == "capture_quality" and quality["summary"].endswith(f"that of {unheard}.")
    assert all_findings(shared.detect_threats, path) == []
    assert select(shared, path, "SELECT DISTINCT client FROM connections WHERE one_way") == [(unheard,)]


@pytest.mark.parametrize(("name", "words"), [("any_dups", "94 frames are duplicates"), ("one_direction", "direction")])
def test_healthy_recordings_show_only_their_flaw(shared, name, words):
    (finding,) = all_findings(shared.diagnose, corpus(f"../faults/network/{name}_healthy.pcap"))
    assert finding["kind"] == "capture_quality" and words in finding["summary"]


def test_duplicates_do_not_hide_a_malformed_packet_without_a_transport(shared, tmp_path):
    stage = lossy_visit(4)
    stage.packets += [(at + 0.00002, frame) for at, frame in stage.packets]
    report_without_its_records = bytes.fromhex("2200 0000 0000 0005 0400")
    stage.ip(2, stage.client, stage.server, IGMP, report_without_its_records)
    findings = summaries(shared, written(stage, tmp_path / "twice.pcap"))
    assert any("Wireshark found errors in 1 of" in summary for summary in findings)
