import subprocess

import pytest

from capsift.packets.tshark import programs
from capsift.packets.views import dissection, field_listing
from tests.support.client import column, rows
from tests.support.files import SESSION_HAR, corpus
from tests.support.wire import CLIENT, SERVER, Wire, all_pages, dumped_bytes, request, response

PAGE = b"<p>" + b"filler " * 300 + b"needle in two" + b" more" * 100


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Frames 1 to 3 open stream 0, 4 and 5 are UDP, and stream 1 has a request in frame 9."""
    wire = Wire()
    wire.tcp(9000)
    wire.udp(7777, (CLIENT, b"ping"), (SERVER, b"pong \x1b[2J\x89PNG"))
    whole = response(PAGE, headers={"Content-Type": "text/html"})
    cut = whole.index(b"needle") + 3
    wire.tcp().client(request("/page")).server(whole[:cut], whole[cut:]).close()
    wire.tcp(9001).client(b"first").client(b"never seen", lost=True).client(b"third")
    wire.tcp(443).client(b"\x17\x03\x03\x00\x04\xde\xad\xbe\xef")
    return wire.write(tmp_path_factory.mktemp("wire") / "views.pcap")


@pytest.mark.tshark
def test_summary_rows_are_tshark_s(shared, capture):
    listed = rows(shared.list_packets(capture, filter="http"))
    assert [(row["frame"], row["time"], row["source"], row["protocol"], row["info"].strip()) for row in listed] == [
        (9, 0.08, "10.0.0.1", "HTTP", "GET /page HTTP/1.1"),
        (12, 0.11, "192.0.2.1", "HTTP", "HTTP/1.1 200 OK  (text/html)"),
    ]


@pytest.mark.tshark
def test_fields_keep_their_types_and_repeats(shared, capture):
    names = ["tcp.port", "tcp.flags.push", "http.host", "udp.length", "tcp.port", "tcp.flags"]
    listed = shared.list_packets(capture, filter="http.request", fields=names)
    assert listed["rows"] == [[9, [50003, 80], True, "app.test", None, [50003, 80], "0x0018"]]
    assert shared.list_packets(capture, filter="frame.number == 4", fields="udp.payload")["rows"] == [
        [4, b"ping".hex()]
    ]


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("search", "mode", "frames"),
    [
        ("NEEDLE in two", "string", [11]),
        ("89:50 4e47", "hex", [5]),
        (r"p[io]ng\b", "regex", [4, 5]),
        ("absent", "string", []),
    ],
)
def test_a_search_sees_across_segments(shared, capture, search, mode, frames):
    assert column(shared.list_packets(capture, search=search, mode=mode), "frame") == frames


@pytest.mark.tshark
def test_neighbours(shared, capture):
    assert column(shared.list_packets(capture, around=9, limit=3), "frame") == [8, 9, 10]
    assert column(shared.list_packets(capture, around=1), "frame") == list(range(1, 12))


@pytest.mark.tshark
def test_page_two_does_not_run_tshark(shared, capture, monkeypatch):
    first = shared.list_packets(capture, filter="tcp", limit=4)
    monkeypatch.setattr(programs, "started", None)
    second = shared.list_packets(capture, filter="tcp", limit=4, offset=first["next_offset"])
    assert (column(first, "frame"), column(second, "frame"), second["total"]) == ([1, 2, 3, 6], [7, 8, 9, 10], 22)


@pytest.mark.tshark
def test_the_first_pages_of_a_long_capture_read_only_its_start(shared, capture, monkeypatch):
    monkeypatch.setattr(field_listing, "_FIRST_STRETCH", 4)
    pages = [shared.list_packets(capture, fields="ip.id", limit=3, offset=offset) for offset in (0, 3, 21)]
    assert [(column(page, "frame"), page["total"]) for page in pages] == [
        ([1, 2, 3], 24),
        ([4, 5, 6], 24),
        ([22, 23, 24], 24),
    ]


@pytest.mark.tshark
def test_a_packet_s_tree_and_bytes(shared, capture):
    shown = shared.get_packet(capture, 9, layers="http", bytes=True)
    assert shown["layers"] == ["frame", "eth", "ip", "tcp", "http"]
    assert "  Host: app.test\\r\\n  [http.host]" in shown["lines"]
    assert dumped_bytes("\n".join(shown["lines"])).endswith(request("/page"))
    assert not any("tcp.srcport" in line for line in shown["lines"])


@pytest.mark.tshark
def test_an_excerpt_gives_the_tree_of_the_whole_capture(shared, capture, monkeypatch):
    whole = all_pages(shared.get_packet, capture, 12, bytes=True)
    monkeypatch.setattr(dissection, "_QUICK_ANYWAY", 0)
    assert all_pages(shared.get_packet, capture, 12, bytes=True) == whole
    assert "  Request in frame: 9  [http.request_in]" in whole


@pytest.mark.tshark
def test_following_a_stream(shared, capture):
    followed = shared.follow_stream(capture, "tcp", 1)
    assert (followed["client"], followed["server"]) == ("10.0.0.1:50003", "192.0.2.1:80")
    assert column(followed, "sender") == ["client", "server", "server", "server"]
    assert "".join(column(followed, "text")).encode().endswith(PAGE)
    assert ["needle" in text for text in column(shared.follow_stream(capture, "tcp", 1, search="Needle"), "text")] == [
        True
    ]
    assert shared.follow_stream(capture, "udp", 0)["rows"] == [
        [4, "client", 4, "ping"],
        [5, "server", 13, "pong .[2J.PNG"],
    ]
    assert column(shared.follow_stream(capture, "tcp", 2), "text") == ["first", "[10 bytes were not captured]", "third"]
    assert (
        dumped_bytes(column(shared.follow_stream(capture, "tcp", 3, format="hex"), "text")[0])[5:]
        == b"\xde\xad\xbe\xef"
    )


@pytest.mark.tshark
def test_a_stream_is_what_tshark_follows(shared):
    file = corpus("pcap/http-retransmissions.pcap")
    printed = subprocess.run(
        ["tshark", "-nqr", file, "-z", "follow,tcp,raw,1"], capture_output=True, text=True, check=True
    )
    expected = bytes.fromhex("".join(line for line in printed.stdout.splitlines() if line.startswith("\t")))
    shown = all_pages(shared.follow_stream, file, "tcp", 1, format="hex", reveal=True)
    assert dumped_bytes("\n".join(row[-1] for row in shown if row[1] == "server")) == expected != b""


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
