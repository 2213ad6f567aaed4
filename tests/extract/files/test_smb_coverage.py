"""An SMB file is complete only if its reads or writes cover all of it."""

import struct
from itertools import count
from pathlib import Path

import pytest

from tests.support.wire import CLIENT, SERVER, Wire

pytestmark = pytest.mark.tshark

CONTENT = bytes(range(1, 251)) * 2


class Smb2:
    def __init__(self, link):
        self.link, self.ids, self.handle = link, count(1), b""

    def call(self, command, asked, answered, *, lost=False):
        number = next(self.ids)
        for is_response, body in enumerate((asked, answered)):
            header = b"\xfeSMB" + struct.pack("<HHIHHIIQIIQ16x", 64, 1, 0, command, 1, is_response, 0, number, 0, 1, 1)
            send = self.link.server if is_response else self.link.client
            send(struct.pack("!I", len(header + body)) + header + body, lost=lost)

    def open(self, name, size):
        name, self.handle = name.encode("utf-16-le"), b"%08d%08d" % (self.link.stream, next(self.ids))
        opened = struct.pack("<H2xI32xQQI4x16s8x", 89, 1, 4096, size, 0x20, self.handle)
        self.call(5, struct.pack("<H42xHH8x", 57, 120, len(name)) + name, opened)

    def read(self, start, end):
        asked = struct.pack("<H2xIQ16s17x", 49, 4096, start, self.handle)
        self.call(8, asked, struct.pack("<HBxI8x", 17, 80, end - start) + CONTENT[start:end])

    def write(self, start, end, lost=False):
        asked = struct.pack("<HHIQ16s16x", 49, 112, end - start, start, self.handle) + CONTENT[start:end]
        self.call(9, asked, struct.pack("<H2xI8x", 17, end - start), lost=lost)

    def close(self):
        self.call(6, struct.pack("<H6x16s", 24, self.handle), struct.pack("<H58x", 60))


class Smb1:
    def __init__(self, link):
        self.link, self.ids, self.handle = link, count(1), link.stream + 1

    def call(self, command, asked, answered):
        number = next(self.ids)
        for flags, (words, data) in zip((0, 0x80), (asked, answered), strict=True):
            header = b"\xffSMB" + struct.pack("<BIBH12xHHHH", command, 0, flags, 0x4001, 1, 1, 1, number)
            message = header + bytes([len(words) // 2]) + words + struct.pack("<H", len(data)) + data
            send = self.link.server if flags else self.link.client
            send(struct.pack("!I", len(message)) + message)

    def open(self, name, size):
        name = name.encode() + b"\0"
        opened = struct.pack("<B3xBHI32xIQQ5x", 0xFF, 0, self.handle, 1, 0x20, 4096, size)
        self.call(0xA2, (struct.pack("<B4xH41x", 0xFF, len(name)), name), (opened, b""))

    def read(self, start, end):
        asked = struct.pack("<B3xHIH8x", 0xFF, self.handle, start, end - start)
        self.call(0x2E, (asked, b""), (struct.pack("<B9xHH10x", 0xFF, end - start, 59), CONTENT[start:end]))


READS = {
    "whole": [(0, 200), (200, 500)],
    "backwards": [(200, 500), (0, 200)],
    "hole": [(0, 100), (400, 500)],
    "tail": [(400, 500)],
    "head": [(0, 100)],
}


@pytest.fixture(scope="module")
def found(shared, tmp_path_factory):
    """For each name, whether each file is marked incomplete, and whether it is in truth."""
    folder, wire = tmp_path_factory.mktemp("wire"), Wire()
    for dialect in (Smb1, Smb2):
        for name, ranges in READS.items():
            client = dialect(wire.tcp(445))
            client.open(f"{dialect.__name__}\\{name}.bin", len(CONTENT))
            for start, end in ranges:
                client.read(start, end)
    client = Smb2(wire.tcp(445))
    for end in (100, 500):
        client.open("twice.bin", len(CONTENT))
        client.read(0, end)
    for name in ("upload", "unfinished", "lost"):
        client = Smb2(wire.tcp(445))
        client.open(f"{name}.bin", 0)
        client.write(0, 200)
        if name != "unfinished":
            client.write(200, 500, lost=name == "lost")
            client.link.segment(SERVER).segment(CLIENT)
            client.close()
    files = shared.extract_files(wire.write(folder / "smb.pcap"), directory=folder / "out", limit=100)["files"]
    return {file["name"]: (file.get("incomplete", False), Path(file["path"]).read_bytes() != CONTENT) for file in files}


@pytest.mark.parametrize("dialect", ["Smb1", "Smb2"])
@pytest.mark.parametrize("name", READS)
def test_a_download(found, dialect, name):
    is_partial = name not in ("whole", "backwards")
    assert found[f"{dialect}\\{name}.bin"] == (is_partial, is_partial)


def test_each_opening_of_a_file_is_judged_by_itself(found):
    assert (found["twice.bin"], found["twice(1).bin"]) == ((True, True), (False, False))


@pytest.mark.parametrize(("name", "is_partial"), [("upload", False), ("unfinished", True), ("lost", True)])
def test_an_upload(found, name, is_partial):
    assert found[f"{name}.bin"] == (is_partial, is_partial)
