"""Only loopback is recorded, and only a port that the test holds."""

import json
import os
import socket
import threading

import pytest

from tests.support.client import column, rows


@pytest.fixture
def loopback(shared):
    reply = json.loads(shared.any_text("capture_packets"))
    names = [row["name"] for row in rows(reply["data"]) if "Loopback" in row["description"]] if reply["success"] else []
    if not names:
        pytest.skip("this user may not capture on loopback")
    return names[0]


@pytest.fixture
def chatter():
    """A capture filter for a socket that keeps sending to itself."""
    done = threading.Event()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))

        def send():
            while not done.wait(0.01):
                own.sendto(b"our own words", own.getsockname())

        (sender := threading.Thread(target=send)).start()
        yield f"udp and host 127.0.0.1 and port {own.getsockname()[1]}"
        done.set()
        sender.join()


def record(capsift, interface, output, **arguments):
    reply = json.loads(capsift.any_text("capture_packets", interface, output, **arguments))
    if not reply["success"] and "may not capture" in reply["error"]["message"]:
        pytest.skip("this user may not capture on loopback")
    return reply.get("data") or reply["error"]["message"]


@pytest.mark.tshark
def test_a_count_ends_the_recording(shared, loopback, chatter, tmp_path):
    output = tmp_path / "out.pcapng"
    assert record(shared, loopback, output, packets=3, seconds=60, capture_filter=chatter) == {
        "packets": 3,
        "path": str(output),
    }
    assert column(shared.follow_stream(output, "udp", 0), "text") == ["our own words"] * 3
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.tshark
def test_a_ring_keeps_the_last_files(shared, loopback, chatter, tmp_path):
    made = record(
        shared,
        loopback,
        tmp_path / "ring.pcapng",
        packets=9,
        seconds=60,
        capture_filter=chatter,
        ring_buffer="packets:2,files:2",
    )
    assert sorted(made["files"]) == sorted(map(str, tmp_path.iterdir())) and len(made["files"]) == 2


@pytest.mark.tshark
def test_time_ends_a_recording_of_silence(shared, loopback, chatter, tmp_path):
    assert (
        record(shared, loopback, tmp_path / "out.pcap", seconds=1, capture_filter=f"{chatter} and less 1")["packets"]
        == 0
    )


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"capture_filter": "tcp.port == 1"}, "is no display filter"),
        ({"seconds": 0}, "must be above 0"),
        ({"ring_buffer": "printname:stdout"}, "when to start a new file"),
    ],
)
def test_bad_input_leaves_no_file(shared, loopback, chatter, tmp_path, arguments, said):
    assert said in record(shared, loopback, tmp_path / "out.pcapng", **{"capture_filter": chatter, **arguments})
    assert not list(tmp_path.iterdir())


@pytest.mark.tshark
def test_only_a_listed_interface_is_opened(shared, loopback, tmp_path):
    assert "There is no interface" in record(shared, str(tmp_path / "a-pipe"), tmp_path / "out.pcapng")


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_missing_rights_are_explained(capsift, tmp_path):
    """The tests may run as root, so dumpcap's refusal is played by a script."""
    script = tmp_path / "dumpcap"
    script.write_text('#!/bin/sh\necho "dumpcap: You do not have permission to capture on device" >&2\nexit 1\n')
    script.chmod(0o700)
    said = capsift.with_settings(dumpcap_path=str(script)).error("capture_packets")
    assert said.startswith("PermissionDenied") and "group wireshark" in said
