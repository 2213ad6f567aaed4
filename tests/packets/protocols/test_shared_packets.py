"""Messages that share a packet keep their own values in a summary."""

import struct

import pytest

from tests.support.client import rows
from tests.support.wire import Wire

pytestmark = pytest.mark.tshark


def modbus(wire):
    def message(number, body):
        return struct.pack("!HHHB", number, 0, len(body) + 1, 1) + body

    report_id, write, read = b"\x11", struct.pack("!BHH", 6, 7, 70), struct.pack("!BHH", 3, 5000, 1)
    link = wire.tcp(502).client(message(1, report_id) + message(2, write) + message(3, read))
    link.server(message(2, write) + message(3, b"\x83\x02"))


def smb(wire):
    def message(number, command, body, is_response=False):
        header = b"\xfeSMB" + struct.pack("<HHIHHIIQIIQ16x", 64, 0, 0, command, 1, is_response, 0, number, 0, 1, 1)
        return struct.pack("!I", len(header + body)) + header + body

    def create(number, name):
        return message(number, 5, struct.pack("<H42xHH8x", 57, 120, 2 * len(name)) + name.encode("utf-16-le"))

    def created(number, handle):
        return message(number, 5, struct.pack("<H62x16s8x", 89, handle), is_response=True)

    def use(number, command, handle):
        return message(number, command, struct.pack("<H14x16s17x", 49, handle))

    link = wire.tcp(445).client(create(1, "in.txt") + create(2, "out.txt")).server(created(2, b"o") + created(1, b"i"))
    link.client(use(3, 8, b"i") + use(4, 9, b"o") + use(5, 8, b"i"))


def s7comm(wire):
    def job(function, blocks, data=b""):
        items = b"".join(b"\x12\x0a\x10\x02\0\1" + struct.pack("!H", block) + b"\x84\0\0\0" for block in blocks)
        parameters = bytes([function, len(blocks)]) + items
        body = b"\2\xf0\x80" + struct.pack("!BBHHHH", 0x32, 1, 0, 1, len(parameters), len(data)) + parameters + data
        return struct.pack("!HH", 0x300, len(body) + 4) + body

    wire.tcp(102).client(job(4, [1, 2]) + job(5, [3], b"\0\4\0\x08\1"))


def dnp3(wire):
    def with_crc(block):
        crc = 0
        for byte in block:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ (0xA6BC if crc & 1 else 0)
        return block + struct.pack("<H", crc ^ 0xFFFF)

    def message(station, function, objects=b""):
        body = bytes([0xC0, 0xC0, function]) + objects
        return with_crc(struct.pack("<2sBBHH", b"\5\x64", len(body) + 5, 0xC4, station, 1)) + with_crc(body)

    wire.tcp(20000).client(message(3, 1, b"\x1e\1\x17\1\x09") + message(4, 13))


EXPECTED = [
    (modbus, "functions", "function addresses exceptions", [
        ["Report Slave ID", None, None],
        ["Write Single Register", [7], None],
        ["Read Holding Registers", [5000], ["Illegal data address"]],
    ]),
    (smb, "files", "file reads writes", [["in.txt", 2, 0], ["out.txt", 0, 1]]),
    (s7comm, "memory", "db reads writes", [[1, 1, 0], [2, 1, 0], [3, 0, 1]]),
    (dnp3, "controls", "to_station function points", [[4, "Cold Restart", None]]),
]  # fmt: skip


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    wire = Wire()
    for build, *_ in EXPECTED:
        build(wire)
    return wire.write(tmp_path_factory.mktemp("protocols") / "shared.pcap")


@pytest.mark.parametrize(("build", "view", "columns", "expected"), EXPECTED, ids=[row[0].__name__ for row in EXPECTED])
def test_each_message_keeps_its_own_values(shared, capture, build, view, columns, expected):
    found = rows(shared.analyze_protocol(capture, build.__name__, view))
    cells = [[None if row[name] == [] else row[name] for name in columns.split()] for row in found]
    assert sorted(cells, key=str) == sorted(expected, key=str)
