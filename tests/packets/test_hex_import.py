import pytest
from scapy.utils import RawPcapReader

from capsift.packets.tshark import programs

pytestmark = pytest.mark.tshark


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0000  68 65 6c 6c 6f 20 61 62  hello ab\r\n0008  63                       c\r\n", "utf-16"),
        ("68656c6c6f20616263\n", "utf-8-sig"),
    ],
)
def test_importing_a_hex_dump(shared, tmp_path, text, encoding):
    (tmp_path / "dump.txt").write_bytes(text.encode(encoding))
    shared.edit_capture(tmp_path / "dump.txt", "import", tmp_path / "out.pcap", encapsulation="udp:1234,53")
    with RawPcapReader(str(tmp_path / "out.pcap")) as reader:
        ((packet, _),) = reader
    assert packet[34:38] == bytes.fromhex("04d20035") and packet[42:51] == b"hello abc"


def test_importing_gives_text2pcap_no_option_that_wireshark_3_lacks(shared, tmp_path, monkeypatch):
    run, given = programs.run, []

    def watched(settings, program, arguments, stdin=None):
        if program == "text2pcap":
            given.extend(arguments)
        return run(settings, program, arguments, stdin)

    monkeypatch.setattr(programs, "run", watched)
    (tmp_path / "dump.txt").write_text("68656c6c6f\n")
    shared.edit_capture(tmp_path / "dump.txt", "import", tmp_path / "out.pcapng", encapsulation="udp:1,2")
    assert (tmp_path / "out.pcapng").read_bytes()[:4].hex() == "0a0d0d0a"
    assert given and "-F" not in given
