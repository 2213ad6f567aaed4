"""Every view of a connection names the same end as its client."""

import pytest

from tests.support.client import column, rows
from tests.support.wire import ACK, CLIENT, SERVER, SYN, Wire, request, response

pytestmark = pytest.mark.tshark


def test_follow_stream_and_connections_agree(capsift, tmp_path):
    wire = Wire()
    # The client's ports are 50001 and up. None of these has a whole handshake.
    wire.tcp(60000, handshake=False).client(b"ask").server(b"answer")
    wire.tcp(41000, handshake=False).server(b"push").client(b"thanks")
    wire.tcp(9000, handshake=False).server(b"push").client(b"thanks")
    wire.tcp(60000, handshake=False).segment(CLIENT, flags=ACK).server(b"push").client(b"thanks")
    wire.tcp(60000, handshake=False).segment(SERVER, flags=SYN | ACK).client(b"ask").server(b"answer")
    wire.udp(60000, (CLIENT, b"ask"), (SERVER, b"answer"))
    wire.udp(7777, (SERVER, b"push"), (CLIENT, b"thanks"))
    wire.udp(60000, (CLIENT, b""), (SERVER, b"push"), (CLIENT, b"thanks"))
    capture = wire.write(tmp_path / "midway.pcap")
    connections = rows(capsift.query_sql(capture, "SELECT transport, stream, client, client_port FROM connections"))
    assert [row["client"] for row in connections] == ["10.0.0.1", "192.0.2.1", *["10.0.0.1"] * 6]
    for row in connections:
        followed = capsift.follow_stream(capture, stream=row["stream"], protocol=row["transport"])
        assert followed["client"] == f"{row['client']}:{row['client_port']}"
        said = {line["text"] for line in rows(followed) if line["sender"] == "client"}
        assert said <= ({"ask", "thanks"} if row["client"] == "10.0.0.1" else {"push"}) and said


def test_the_end_that_sends_requests_is_the_client(capsift, tmp_path):
    wire = Wire()
    link = wire.tcp(41000, handshake=False).server(response(b"to an earlier request"))
    link.client(request("/next")).server(response(b"next"))
    capture = wire.write(tmp_path / "midway.pcap")
    assert capsift.query_sql(capture, "SELECT client, server_port FROM connections")["rows"] == [["10.0.0.1", 41000]]
    for protocol in ("tcp", "http"):
        followed = capsift.follow_stream(capture, stream=0, protocol=protocol)
        assert followed["client"] == "10.0.0.1:50001"
        assert column(followed, "sender") == ["server", "client", "server"]
