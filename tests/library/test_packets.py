import pytest

import capsift
from capsift.errors import InvalidParameter, NotFound, UnsupportedFormat
from tests.support.files import SESSION_HAR
from tests.support.wire import Wire, dumped_bytes, request, response

PASSWORD = "plumtree7"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Frame 7 has the password, and frame 12 the request."""
    wire = Wire()
    wire.tcp(21).talk(b"220 hi", b"USER ann", b"331 more", b"PASS " + PASSWORD.encode(), b"230 in")
    wire.tcp().client(request("/page")).server(response(b"hello"))
    return wire.write(tmp_path_factory.mktemp("wire") / "library.pcap")


@pytest.fixture
def capture(shared, file):
    with capsift.open(file, settings=shared.settings) as opened:
        yield opened


@pytest.mark.tshark
def test_packets_are_listed_whole_and_unmasked(capture):
    everything = capture.list_packets()
    assert everything.columns == ["time", "source", "destination", "protocol", "length", "info"]
    assert [row.frame for row in everything.rows] == list(everything.frames) == list(range(1, 14))
    assert PASSWORD in everything.rows[6].cells[-1]

    narrowed = capture.list_packets(filter="ftp.request.arg", fields=["ftp.request.arg", "tcp.port"])
    assert list(narrowed.rows) == [(5, ["ann", [50001, 21]]), (7, [PASSWORD, [50001, 21]])]
    assert narrowed.position_of(6) == 1


@pytest.mark.tshark
def test_a_packet_is_unmasked(capture):
    packet = capture.get_packet(7, layers=["ftp"], bytes=True)
    assert packet.layers[:5] == ["frame", "eth", "ip", "tcp", "ftp"]
    assert any(PASSWORD in line for line in packet.tree)
    assert PASSWORD.encode() in dumped_bytes("\n".join(packet.hex_dump))
    with pytest.raises(NotFound):
        capture.get_packet(99)


@pytest.mark.tshark
def test_a_stream_is_unmasked_until_it_is_redacted(capture):
    dialogue = capture.follow_stream("tcp", 0, search="PASS")
    assert (dialogue.client.address, dialogue.server.port) == ("10.0.0.1", 21)
    (row,) = dialogue.rows
    assert (row.frame, row.sender, row.text) == (7, "client", f"PASS {PASSWORD}\r\n")
    assert capture.redact(row.text).startswith("PASS <REDACTED len=9")
    assert capture.follow_stream("http", 1).rows[1].text.endswith("\n\nhello")
    with pytest.raises(InvalidParameter):
        capture.follow_stream("sctp", 0)


def test_a_har_has_no_packets():
    with capsift.open(SESSION_HAR) as capture, pytest.raises(UnsupportedFormat):
        capture.list_packets()
