"""What can hold no secret is shown without reading the other connections, and the same whenever it is asked for."""

import random
import ssl

import pytest

from capsift.packets.views.opaque import is_opaque_stream
from tests.support.files import corpus
from tests.support.indexes import index_of, select, wireshark
from tests.support.tls import Secured
from tests.support.wire import Wire, dumped_bytes, request, response

pytestmark = pytest.mark.tshark

PASSWORD = "plum7"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Frame 1, a SYN, has the password of stream 0 in its comment. Streams 1 and 6 are ciphertext."""
    folder, wire = tmp_path_factory.mktemp("opaque"), Wire()
    wire.tcp(21).talk(b"220 hi", b"USER ann\r\nPASS " + PASSWORD.encode(), b"230 in")
    links = [
        wire.tcp(443),
        wire.tcp(443).client(request("app.test:443", method="CONNECT")).server(response(length=False)),
        wire.tcp(443).client(b"\5\1\2\1\3ann\5" + PASSWORD.encode()),
    ]
    for link in links:
        Secured(link, folder / "keys.log", ssl.TLSVersion.TLSv1_3).talk(request("/"), response())
    wire.tcp(443).client(b"\x17\3\3\0\5" + PASSWORD.encode())
    for sealed in (f"a cipher that hides nothing: {PASSWORD} and so on".encode(), random.Random(1).randbytes(3000)):
        wire.tcp(443, handshake=False).server(b"\x17\3\3" + len(sealed).to_bytes(2) + sealed)
    wireshark("editcap", "-a", f"1:try {PASSWORD}", wire.write(folder / "plain.pcap"), folder / "opaque.pcapng")
    return folder / "opaque.pcapng"


def test_no_connection_is_read_for_them(capsift, capture, private_home):
    ((hello, last),) = select(
        capsift, capture, "SELECT min(frame), (SELECT max(frame) FROM packets) FROM tls WHERE stream = 1"
    )

    def replies():
        frames = [capsift.get_packet(capture, 2), capsift.get_packet(capture, hello, layers="tls")]
        frames.append(capsift.get_packet(capture, last))
        return [*frames, *(capsift.follow_stream(capture, "tcp", stream) for stream in (1, 6))]

    before = replies()
    assert "app.test" in str(before[1]) and "app.test" in str(before[3])
    assert "no decrypted QUIC" in capsift.error("follow_stream", capture, "quic", 0)
    assert not list(private_home.rglob("payloads*"))
    assert "try <REDACTED len=5" in (commented := str(capsift.get_packet(capture, 1))) and PASSWORD not in commented
    assert replies() == before


def test_anything_in_the_clear_is_still_masked(shared, capture):
    with index_of(shared, capture) as index:
        assert not any(is_opaque_stream(index, "tcp", stream, list) for stream in (0, 2, 3, 4))
        ((unsealed,),) = index.rows("SELECT frame FROM packets WHERE stream = 5")
    assert "nothing: <REDACTED len=5" in str(shared.follow_stream(capture, "tcp", 5))
    dump = "\n".join(shared.get_packet(capture, unsealed, layers="tls", bytes=True)["lines"])
    assert b"nothing: \0\0\0\0\0 and" in dumped_bytes(dump)


def test_keys_end_it(shared, capture):
    name = shared.open_capture(capture, name="opened", keylog=capture.with_name("keys.log"))["name"]
    with index_of(shared, name) as index:
        assert not is_opaque_stream(index, "tcp", 1, list)


def test_quic_without_keys(capsift):
    with index_of(capsift, corpus("pcap/quic-ping.pcap")) as index:
        assert is_opaque_stream(index, "udp", 0, list)
