import pytest

from capsift.packets.tshark import programs
from capsift.packets.views import field_listing
from tests.support.client import column, rows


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
    monkeypatch.setattr(field_listing, "_MIN_FRAMES_TO_READ", 4)
    pages = [shared.list_packets(capture, fields="ip.id", limit=3, offset=offset) for offset in (0, 3, 21)]
    assert [(column(page, "frame"), page["total"]) for page in pages] == [
        ([1, 2, 3], 24),
        ([4, 5, 6], 24),
        ([22, 23, 24], 24),
    ]
