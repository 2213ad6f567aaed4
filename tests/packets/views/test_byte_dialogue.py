import subprocess

import pytest

from tests.packets.views.scene import PAGE
from tests.support.client import column
from tests.support.files import corpus
from tests.support.wire import all_pages, dumped_bytes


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
