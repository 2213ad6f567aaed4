import pytest

import capsift
from capsift.errors import NotFound
from capsift.packets.tcp_sequence_timeline import MAX_SLICES
from tests.support.files import corpus
from tests.support.wire import ACK, CLIENT, SERVER, Wire

pytestmark = pytest.mark.tshark

WRAPPING, TROUBLED, NO_HANDSHAKE, UPLOAD, LONG = range(5)


def acknowledge(link):
    return link.segment(CLIENT, flags=ACK)


@pytest.fixture(scope="module")
def capture(shared, tmp_path_factory):
    wire = Wire()
    acknowledge(wire.tcp(9000, first_sequence=2**32 - 3000).client(b"get").server(bytes(7000))).close()
    troubled = wire.tcp(9001).client(b"get").server(bytes(1000))
    first_copy = wire.packets[-1]
    troubled.server(bytes(1000))
    wire.packets.append(first_copy)
    acknowledge(troubled).server(bytes(500), lost=True).server(bytes(100))
    acknowledge(troubled)
    wire.packets[-1] = wire.packets[-1][:48] + bytes(2) + wire.packets[-1][50:]  # its window is 0
    acknowledge(wire.tcp(80, handshake=False).client(b"get").server(bytes(3000)))
    wire.tcp(9003).client(bytes(9000)).segment(SERVER, b"ok")
    long = wire.tcp(9004)
    for _ in range(MAX_SLICES):
        acknowledge(long.server(bytes(20)))
    folder = tmp_path_factory.mktemp("streams")
    with capsift.open(wire.write(folder / "streams.pcap"), settings=shared.settings) as opened:
        yield opened


def follow(capture, stream, more=""):
    stats = capture.get_session_stats("tcp_stream", filter=f"tcp.stream == {stream} {more}")
    return stats.direction, list(stats.table)


def test_positions_count_bytes_across_a_wrap_and_neither_syn_nor_fin(capture):
    direction, rows = follow(capture, WRAPPING)
    assert direction.sender == "192.0.2.1:9000"
    assert [row["data_to"] for row in rows if row["data_to"]] == [1400, 2800, 4200, 5600, 7000]
    assert (rows[-1]["sent_bytes"], rows[-1]["acked_bytes"], rows[-1]["window_edge"]) == (7000, 7000, 7000 + 65535)
    assert max(row["peak_in_flight_bytes"] or 0 for row in rows) == 7000


def test_trouble_is_marked_where_it_happened(capture):
    _, rows = follow(capture, TROUBLED)
    assert [row["data_from"] for row in rows if row["retransmissions"]] == [0]
    assert [row["data_from"] for row in rows if row["gaps"]] == [2500]
    assert [row["window_edge"] for row in rows if row["zero_windows"]] == [2600]


def test_a_window_of_unknown_scale_is_left_out(capture):
    _, rows = follow(capture, NO_HANDSHAKE)
    assert rows[-1]["acked_bytes"] == 3000
    assert {row["window_bytes"] for row in rows} == {None}
    assert any("handshake" in note for note in capture.coverage())


def test_the_direction_follows_the_data_or_the_filter(capture):
    assert follow(capture, UPLOAD)[0].receiver == "192.0.2.1:9003"
    assert follow(capture, UPLOAD, "&& tcp.srcport == 9003")[0].sender == "192.0.2.1:9003"


def test_the_busiest_stream_is_followed_to_its_end_in_a_bounded_number_of_rows(capture):
    stats = capture.get_session_stats("tcp_stream")
    rows = list(stats.table)
    assert stats.direction.stream == LONG
    assert len(rows) <= MAX_SLICES
    assert rows[-1]["acked_bytes"] == 20 * MAX_SLICES


def test_a_recorded_stream_has_its_window_scaled_and_its_duplicates_left_out(shared):
    with capsift.open(corpus("../faults/network/any_dups_healthy.pcap"), settings=shared.settings) as recorded:
        _, rows = follow(recorded, 0)
    assert max(row["window_bytes"] or 0 for row in rows) > 65535
    assert not any(row["retransmissions"] for row in rows)


def test_a_filter_without_tcp_is_refused(capture):
    with pytest.raises(NotFound, match="no TCP packet"):
        capture.get_session_stats("tcp_stream", filter="udp")
