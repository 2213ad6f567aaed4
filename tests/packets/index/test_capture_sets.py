"""Rotated files open as one capture, on this machine or on a cluster."""

import os
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from capsift.packets.index import file_dissector, shard_cutter, shard_executor
from capsift.packets.index.file_layout import Layout
from lab.make_pcap import SERVER, Connection, Network, make_pcap
from tests.support.client import Capsift
from tests.support.files import EXAMPLES
from tests.support.indexes import all_tables, frames_of, index_of, opened, select, wireshark


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """A folder of three files, and the tables of the capture that they were cut from."""
    root = tmp_path_factory.mktemp("office")
    packets = make_pcap(10, root / "office.pcap")["packets"]
    (root / "ring").mkdir()
    wireshark("editcap", "-F", "pcap", "-c", packets // 3 + 1, root / "office.pcap", root / "ring" / "part.pcap")
    capsift = Capsift(db_path=str(root / "store"))
    return root / "ring", all_tables(capsift, opened(capsift, root / "office.pcap"))


@pytest.fixture
def dissected(monkeypatch):
    """The names of the files that tshark is given."""
    names, dissect_file = [], file_dissector.dissect_file

    def spy(task, *arguments):
        names.append(task.layout.source.name)
        dissect_file(task, *arguments)

    monkeypatch.setattr(file_dissector, "dissect_file", spy)
    return names


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_growing_folder_is_one_capture_and_only_new_files_are_read(capsift, office, dissected, tmp_path):
    ring, expected = office
    (folder := tmp_path / "ring [a=1]").mkdir()
    (folder / "notes.txt").write_text("no capture")
    # Names that sort against the order of time, as a ring buffer's do once it wraps.
    first, second, third = ((file.read_bytes(), name) for file, name in zip(sorted(ring.iterdir()), "cab", strict=True))
    for data, name in (first, second):
        (folder / name).write_bytes(data)
    assert capsift.open_capture(folder)["files"] == 2
    dissected.clear()
    (folder / third[1]).write_bytes(third[0])
    assert all_tables(capsift, folder) == expected
    assert dissected == ["b"]


@pytest.mark.tshark
def test_a_tls_session_is_decrypted_across_files(capsift, shared, tmp_path):
    wireshark("editcap", "-c", 240, EXAMPLES / "session.pcapng", tmp_path / "part.pcapng")
    whole = opened(shared, EXAMPLES / "session.pcapng")
    name = opened(capsift, tmp_path / "part_*.pcapng", keylog=EXAMPLES / "keys.log")
    assert all_tables(capsift, name) == all_tables(shared, whole)
    with index_of(capsift, name) as index, index.excerpt(frames := frames_of(index, 1)) as excerpt:
        assert frames[0] < 240 < frames[-1]
        printed = wireshark("tshark", "-r", excerpt.file, *index.arguments, "-Yhttp2", "-Tfields", "-eframe.number")
        assert {excerpt.original(int(number)) for number in printed.split()} == set(index.matching("http2")) & {*frames}


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_connection_is_joined_over_a_file_in_which_it_is_silent(capsift, tmp_path):
    (folder := tmp_path / "ring").mkdir()
    net = Network()
    link = Connection(net, 0, "10.0.0.1", "10.0.0.9", 5000).open()
    net.udp(10, "10.0.0.3", 40000, "10.0.0.4", 9, b"between")
    link.at = 20
    link.send(SERVER, b"late")
    link.close()
    net.ports.clear()  # so the next connection has the same ends
    Connection(net, 30, "10.0.0.1", "10.0.0.9", 5000).open()
    net.write(tmp_path / "all.pcap")
    wireshark("editcap", "-i", 9, tmp_path / "all.pcap", folder / "part.pcap")
    assert capsift.open_capture(folder)["files"] == 4
    query = "SELECT stream, client, packets, state FROM connections WHERE transport = 'tcp'"
    assert select(capsift, folder, query) == [(0, "10.0.0.1", 8, "closed"), (1, "10.0.0.1", 3, "open")]


def test_a_folder_without_captures_is_refused(capsift, tmp_path):
    assert "holds no pcap or pcapng file" in capsift.error("open_capture", tmp_path)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two workers."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, **options) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", f"--local-directory={tmp_path}"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_cluster_gives_the_same_tables_from_copies_and_from_ranges(capsift, office, cluster, monkeypatch):
    """At first the workers find another file under the capture's path. Then they share it, and one is killed."""
    (ring, expected), (address, workers) = office, cluster
    remote = capsift.with_settings(scheduler=address)
    with monkeypatch.context() as patch:
        patch.setattr(shard_executor, "sample_digest", lambda _: f"as process {os.getpid()} sees it")
        patch.setattr(shard_cutter, "byte_ranges", None)
        assert all_tables(remote, opened(remote, ring)) == expected
    remote.close_capture(ring)
    monkeypatch.setattr(Layout, "distribute", None)
    done, killed = threading.Event(), []

    def kill_the_first_to_run_tshark():
        while not done.is_set():
            for worker in workers:
                if psutil.Process(worker.pid).children():
                    worker.kill()
                    killed.append(worker)
                    return
            time.sleep(0.005)

    (killer := threading.Thread(target=kill_the_first_to_run_tshark)).start()
    try:
        assert all_tables(remote, opened(remote, ring)) == expected
    finally:
        done.set()
        killer.join()
    assert len(killed) == 1


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_scheduler_that_does_not_answer_is_named(capsift):
    pytest.importorskip("distributed")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        remote = capsift.with_settings(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}", timeout_ms=200)
        assert remote.error("open_capture", EXAMPLES / "grpc.pcapng").startswith("NetworkError: No Dask scheduler")
