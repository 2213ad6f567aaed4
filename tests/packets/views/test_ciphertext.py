"""TLS without keys is shown as it is, but whatever lies in the clear beside it is masked."""

import random
import ssl

import pytest

from tests.support.indexes import select, wireshark
from tests.support.tls import Secured
from tests.support.wire import Wire, dumped_bytes, request, response

pytestmark = pytest.mark.tshark

PASSWORD = "plum7"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Frame 1, a SYN, has the password of stream 0 in its comment. Streams 1 and 6 are ciphertext."""
    folder, wire = tmp_path_factory.mktemp("ciphertext"), Wire()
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
    wireshark("editcap", "-a", f"1:try {PASSWORD}", wire.write(folder / "plain.pcap"), folder / "ciphertext.pcapng")
    return folder / "ciphertext.pcapng"


def test_a_handshake_without_keys_shows_its_names(shared, capture):
    ((hello,),) = select(shared, capture, "SELECT frame FROM tls WHERE stream = 1")
    assert "app.test" in str(shared.get_packet(capture, hello, layers="tls"))
    assert "app.test" in str(shared.follow_stream(capture, "tcp", 1))
    assert sum(row[2] for row in shared.follow_stream(capture, "tcp", 6, limit=9)["rows"]) == 3005


def test_a_frame_s_comment_is_masked(shared, capture):
    commented = str(shared.get_packet(capture, 1))
    assert "try <REDACTED len=5" in commented and PASSWORD not in commented


@pytest.mark.parametrize("stream", [0, 3, 4])
def test_a_password_in_the_clear_is_masked_on_any_port(shared, capture, stream):
    assert PASSWORD in str(shared.follow_stream(capture, "tcp", stream, reveal=True))
    assert PASSWORD not in str(shared.follow_stream(capture, "tcp", stream))


def test_a_record_that_is_not_encrypted_is_masked(shared, capture):
    ((frame,),) = select(shared, capture, "SELECT frame FROM packets WHERE stream = 5")
    assert "nothing: <REDACTED len=5" in str(shared.follow_stream(capture, "tcp", 5))
    dump = "\n".join(shared.get_packet(capture, frame, layers="tls", bytes=True)["lines"])
    assert b"nothing: \0\0\0\0\0 and" in dumped_bytes(dump)
