"""Stations that fail to join a Wi-Fi network, and stations that only seem to."""

import struct

import pytest

from tests.support.files import EPOCH
from tests.support.scenes import all_findings, unmatched_evidence

pytestmark = pytest.mark.tshark

ACCESS_POINT = bytes.fromhex("0200000000aa")
IEEE_802_11 = 105
# The first two bytes of a frame.
ASSOCIATION_RESPONSE, AUTHENTICATION, DEAUTHENTICATION = b"\x10\0", b"\xb0\0", b"\xc0\0"
DATA_TO_STATION, DATA_FROM_STATION = b"\x08\x02", b"\x08\x01"
KEY_INFORMATION = {1: 0x008A, 2: 0x010A, 3: 0x13CA, 4: 0x030A}


def association(status):
    return ASSOCIATION_RESPONSE, struct.pack("<3H", 1, status, 1) + b"\x01\x01\x82"


def authentication(status):
    return AUTHENTICATION, struct.pack("<3H", 0, 2, status)


def deauthentication(reason):
    return DEAUTHENTICATION, struct.pack("<H", reason)


def eapol(control, kind, body):
    return control, bytes.fromhex("aaaa03000000888e") + struct.pack("!BBH", 2, kind, len(body)) + body


def key(step):
    data = b"\xdd\x04\x00\x00\x00\x00" if step == 2 else b""
    nonce = bytes([step % 4]) * 32
    body = struct.pack("!BHHQ", 2, KEY_INFORMATION[step], 16, 1) + nonce + bytes(48) + struct.pack("!H", len(data))
    return eapol(DATA_TO_STATION if step % 2 else DATA_FROM_STATION, 3, body + data)


EAP_FAILURE = eapol(DATA_TO_STATION, 0, b"\x04\x01\x00\x04")
# Each station's frames, and the severity and some words of its finding.
STATIONS = [
    ([authentication(15)], "medium", "challenge failed"),
    ([association(17), association(0)], "low", "is full (status 17, once). It joined later."),
    ([key(1), key(2), key(1), key(2)], "medium", "stopped at its second message 2 times"),
    ([key(1), key(2), key(1), key(2), deauthentication(15)], "medium", "handshake timed out"),
    ([association(0), EAP_FAILURE], "medium", "802.1X rejected it"),
    ([authentication(0), association(30), association(0), deauthentication(3)], None, ""),
    ([key(1), key(2), key(1), key(2), key(3), key(4)], None, ""),
]


def write_capture(path):
    """Frames are a second apart."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, IEEE_802_11))
        second = 0
        for number, (frames, _, _) in enumerate(STATIONS):
            station = bytes([2, 0, 0, 0, 0, number])
            for control, body in frames:
                ends = ACCESS_POINT + station if control == DATA_FROM_STATION else station + ACCESS_POINT
                second += 1
                frame = control + bytes(2) + ends + ACCESS_POINT + struct.pack("<H", second << 4) + body
                file.write(struct.pack("<4I", EPOCH + second, 0, len(frame), len(frame)) + frame)
    return path


def test_each_station_gets_its_own_verdict(capsift, tmp_path):
    path = write_capture(tmp_path / "wifi.pcap")
    findings = [finding for finding in all_findings(capsift.diagnose, path) if finding["kind"] == "protocol_error"]
    for number, (_, severity, words) in enumerate(STATIONS):
        found = [finding for finding in findings if finding["hosts"][0] == f"02:00:00:00:00:{number:02x}"]
        assert [finding["severity"] for finding in found] == ([severity] if severity else []), (number, found)
        assert all(words in finding["summary"] for finding in found)
    assert unmatched_evidence(capsift.settings, path, findings) == []
