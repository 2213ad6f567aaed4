"""What holds for all three views."""

import pytest

from tests.packets.views.scene import PAGE
from tests.support.client import column
from tests.support.files import SESSION_HAR, corpus
from tests.support.wire import Wire, all_pages, request, response


@pytest.mark.tshark
def test_connections_are_joined_across_rotated_files(shared, tmp_path):
    wire = Wire()
    wire.tcp().client(request("/page")).server(response(PAGE))
    wire.write(tmp_path / "a.pcap", 0, 5), wire.write(tmp_path / "b.pcap", 5)
    assert "needle in two" in shared.text("get_request", tmp_path, 0, "response_body")
    assert column(shared.list_packets(tmp_path, search="needle"), "frame") == [6]
    assert "http" in shared.get_packet(tmp_path, 6)["layers"]


@pytest.mark.tshark
def test_a_cut_off_capture_gives_what_it_has_and_says_so(shared, capture, tmp_path):
    data = capture.read_bytes()
    (cut := tmp_path / "cut.pcap").write_bytes(data[: data.index(b"dle in two")])
    replies = [shared.list_packets(cut), shared.follow_stream(cut, "tcp", 1), shared.list_requests(cut)]
    assert [reply["total"] for reply in replies] == [11, 4, 1]
    assert all("cut short" in reply["coverage"][0] for reply in [*replies, shared.get_packet(cut, 11)])
    assert "1 response body is cut or damaged (index 0)" in replies[2]["coverage"]


@pytest.mark.tshark
def test_wifi_keys_apply_and_stay_hidden(shared):
    capture = shared.open_capture(corpus("pcap/wifi-wpa-induction.pcap.gz"), name="wifi", wpa_keys="Induction:Coherer")[
        "name"
    ]
    assert shared.list_requests(capture)["total"] > 0
    query = {"filter": "wlan.analysis.tk", "fields": "wlan.analysis.tk", "limit": 1}
    ((frame, key),) = shared.list_packets(capture, **query, reveal=True)["rows"]
    shown = str([shared.list_packets(capture, **query), all_pages(shared.get_packet, capture, frame)])
    assert len(key) == 32 and key not in shown and key not in shown.replace(":", "")


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("list_packets", {"filter": "tcp.prot == 80"}, "InvalidParameter: The display filter is not valid"),
        ("list_packets", {"fields": "http.hots"}, "Did you mean http.host?"),
        ("list_packets", {"search": "xyz", "mode": "hex"}, "InvalidParameter: A hex search"),
        ("list_packets", {"search": "(", "mode": "regex"}, "InvalidParameter: The regex is not valid"),
        ("list_packets", {"around": 99}, "NotFound: There is no frame 99"),
        ("get_packet", {"frame": 0}, "frames run from 1 to 24"),
        ("get_packet", {"frame": 4, "layers": "tcp"}, "It has: frame, eth, ip, udp, data"),
        ("follow_stream", {"protocol": "tcp", "stream": 9}, "NotFound: There is no tcp stream 9: they run from 0 to 3"),
        ("follow_stream", {"protocol": "tcp", "stream": 0}, "carried no data"),
        ("follow_stream", {"protocol": "http", "stream": 2}, "has no HTTP"),
        ("follow_stream", {"protocol": "quic", "stream": 0}, "no decrypted QUIC connection"),
    ],
)
def test_bad_input_is_no_empty_success(shared, capture, tool, arguments, said):
    assert said in shared.error(tool, capture, **arguments)


def test_a_har_has_no_packets(shared):
    assert shared.error("list_packets", SESSION_HAR).startswith("UnsupportedFormat")
