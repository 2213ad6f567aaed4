import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.layers.rip import RIP, RIPAuth, RIPEntry
from scapy.utils import wrpcap

pytestmark = pytest.mark.tshark


def test_a_router_s_password_is_listed_and_hidden_in_the_payload(capsift, tmp_path):
    password = "r0uter-pw7"
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    update = RIP(cmd=2, version=2) / RIPAuth(authtype=2, password=password) / RIPEntry(addr="10.1.0.0")
    capture = tmp_path / "rip.pcap"
    wrpcap(str(capture), [ethernet / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=520, dport=520) / update])

    (login,) = capsift.extract_credentials(capture, reveal=True)["credentials"]
    assert (login["protocol"], login["secret"]) == ("rip", password)
    listing = capsift.text("list_packets", capture, fields=["udp.payload"]).replace(":", "")
    assert "0a010000" in listing
    assert password.encode().hex() not in listing
