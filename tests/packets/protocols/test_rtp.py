"""The jitter of an RTP stream is that of its audio."""

import struct

import pytest

from lab.make_pcap import Network
from tests.support.client import rows

pytestmark = pytest.mark.tshark

PCMU, TELEPHONE_EVENT = 0, 101
TICKS_PER_PACKET = 160
SDP = (
    "v=0\r\no=- 1 1 IN IP4 10.0.0.9\r\ns=-\r\nc=IN IP4 10.0.0.9\r\nt=0 0\r\n"
    "m=audio 40000 RTP/AVP 0 101\r\na=rtpmap:101 telephone-event/8000\r\n"
)
ANSWER = (
    "SIP/2.0 200 OK\r\nCall-ID: 1\r\nCSeq: 1 INVITE\r\n"
    f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}"
)


def call_with_a_key_press(path):
    """Packets are 20 ms apart. Ten of them are the key press, and the audio after it comes 8 ms later than before."""
    key_press = range(20, 30)
    net = Network()
    net.udp(0, "10.0.0.9", 5060, "10.0.0.1", 5060, ANSWER.encode())
    for number in range(50):
        if number in key_press:
            payload_type, ticks = TELEPHONE_EVENT, key_press.start * TICKS_PER_PACKET
            payload = struct.pack("!BBH", 5, 10, (number + 1) * TICKS_PER_PACKET - ticks)
        else:
            payload_type, ticks = PCMU, number * TICKS_PER_PACKET
            payload = bytes(TICKS_PER_PACKET)
        delay_s = 0.008 if number >= key_press.stop else 0
        header = struct.pack("!BBHII", 0x80, payload_type, number, ticks, 77)
        net.udp(1 + number * 0.02 + delay_s, "10.0.0.1", 40002, "10.0.0.9", 40000, header + payload)
    net.write(path)
    return path


def test_a_key_press_adds_no_jitter_and_is_no_loss(shared, tmp_path):
    (stream,) = rows(shared.analyze_protocol(call_with_a_key_press(tmp_path / "call.pcap"), "rtp"))
    assert (stream["codec"], stream["packets"], stream["lost"]) == ("PCMU", 50, 0)
    assert stream["max_jitter_ms"] == pytest.approx(8 / 16, abs=0.002)
