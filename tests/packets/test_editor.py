import gzip
import os
import shutil

import pytest
from scapy.utils import RawPcapReader

from tests.support.files import EPOCH, corpus
from tests.support.wire import CLIENT, Wire, request, response

pytestmark = pytest.mark.tshark


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Eight frames, 10 ms apart; the fifth repeats the fourth."""
    wire = Wire()
    wire.tcp().client(request("/")).repeat_last().server(response(b"hello"))
    wire.udp(7777, (CLIENT, b"one"), (CLIENT, b"two"))
    return wire.write(tmp_path_factory.mktemp("wire") / "source.pcap"), wire.packets


def read(path):
    """Milliseconds from the start, and bytes."""
    with RawPcapReader(str(path)) as reader:
        return [((meta.sec - EPOCH) * 1000 + meta.usec // 1000, data) for data, meta in reader]


@pytest.mark.parametrize(
    ("operation", "arguments", "kept"),
    [
        ("filter", {"filter": "udp"}, [7, 8]),
        ("frames", {"frames": "1-2, 4,7-"}, [1, 2, 4, 7, 8]),
        ("trim", {"start": 0.02, "end": "2026-01-05T09:00:00.050Z"}, [3, 4, 5]),
        ("deduplicate", {}, [1, 2, 3, 4, 6, 7, 8]),
    ],
)
def test_choosing_packets(shared, source, tmp_path, operation, arguments, kept):
    before, output = source[0].read_bytes(), tmp_path / "out.pcap"
    assert shared.edit_capture(source[0], operation, output, **arguments)["packets"] == len(kept)
    assert read(output) == [((frame - 1) * 10, source[1][frame - 1]) for frame in kept]
    assert (source[0].read_bytes(), list(tmp_path.iterdir())) == (before, [output])
    assert os.name == "nt" or output.stat().st_mode & 0o777 == 0o600


def test_shifting_and_merging(shared, source, tmp_path):
    shared.edit_capture(source[0], "shift", tmp_path / "early.pcap", seconds=-0.005)
    with (tmp_path / "early.pcap").open("ab") as early:
        early.write(b"cut short")  # the other capture's last packet comes after this
    shared.edit_capture(source[0], "merge", tmp_path / "both.pcap", others=[str(tmp_path / "early.pcap")])
    assert [time for time, _ in read(tmp_path / "both.pcap")] == list(range(-5, 75, 5))


def test_splitting_replaces_nothing(shared, source, tmp_path):
    made = shared.edit_capture(source[0], "split", tmp_path / "part.pcap", packets=3)
    assert [len(read(file)) for file in made["files"]] == [3, 3, 2]
    os.remove(made["files"][0])  # noqa: PTH107
    assert shared.error("edit_capture", source[0], "split", tmp_path / "part.pcap", packets=3).startswith("FileExists")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("name", "magic"), [("out.pcapng.gz", "0a0d0d0a"), ("out.pcap.GZ", "d4c3b2a1")])
@pytest.mark.one_wireshark
def test_an_output_that_is_named_gz_is_compressed_once(shared, source, tmp_path, name, magic):
    made = shared.edit_capture(source[0], "frames", tmp_path / name, frames="1-3")
    assert (made["packets"], made["path"]) == (3, str(tmp_path / name))
    assert gzip.decompress((tmp_path / name).read_bytes())[:4].hex() == magic
    assert shared.open_capture(tmp_path / name)["packets"] == 3


def test_the_parts_of_a_split_are_compressed_too_and_other_compression_is_refused(shared, source, tmp_path):
    made = shared.edit_capture(source[0], "split", tmp_path / "part.pcap.gz", packets=3)
    assert made["packets"] == 8 and all(file.endswith(".pcap.gz") for file in made["files"])
    assert [len(read(file)) for file in made["files"]] == [3, 3, 2]
    assert "gzip is the only" in shared.error("edit_capture", source[0], "frames", tmp_path / "x.pcap.lz4", frames="1")


def test_embedded_secrets_stay(shared, tmp_path):
    shared.edit_capture(corpus("pcap/tls12-dsb.pcapng"), "filter", tmp_path / "out.pcapng", filter="tcp.stream == 1")
    assert shared.list_requests(tmp_path / "out.pcapng")["total"] == 1


@pytest.mark.parametrize(
    ("operation", "arguments", "said"),
    [
        ("filter", {}, "filter needs filter"),
        ("filter", {"filter": "udp", "frames": "1"}, "filter does not take frames"),
        ("filter", {"filter": "dns"}, "NotFound: No packet matches"),
        ("frames", {"frames": "-w x"}, "numbers and ranges"),
        ("frames", {"frames": "9"}, "no frame 9"),
        ("trim", {"start": "soon"}, "is no time"),
        ("split", {"seconds": 0.000001}, "the limit is 10000"),
        ("shift", {"seconds": -2e9}, "outside the years"),
        ("shift", {"seconds": 2**32 - EPOCH - 0.03}, "outside the years"),
        ("import", {}, "holds no hex dump"),
    ],
)
def test_bad_input_writes_nothing(shared, source, tmp_path, operation, arguments, said):
    assert said in shared.error("edit_capture", source[0], operation, tmp_path / "out.pcap", **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.one_wireshark
def test_an_input_is_never_replaced_nor_a_folder_left(shared, source, tmp_path):
    copy = shutil.copy(source[0], tmp_path)
    assert "inputs are never changed" in shared.error("edit_capture", copy, "frames", copy, frames="1", overwrite=True)
    assert len(read(copy)) == 8
    confined = shared.with_settings(allowed_dirs=(str(source[0].parent),))
    assert confined.error("edit_capture", source[0], "frames", tmp_path / "x.pcap", frames="1").startswith(
        "PermissionDenied"
    )
