"""Connections that are scanned in parts, by a worker, give what one pass in this process gives."""

import pytest

import capsift
from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.packets.reassembly import parallel_scan
from tests.support.files import EXAMPLES
from tests.support.wire import Wire, request, response

pytestmark = [pytest.mark.tshark, pytest.mark.one_wireshark]

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
LOGIN_PAGE = b"<form method=post action=/in><input name=u><input type=password name=zz></form>"


def overlapping_connections(path):
    """A login whose form comes on another connection, an FTP login, and a loss. The first connection lasts longest."""
    wire = Wire()
    kept_alive = wire.tcp().client(request("/first")).server(response(b"1"))
    wire.tcp().client(request("/in", b"u=ada&zz=plum-tart", headers=FORM)).server(response()).close()
    wire.tcp().client(request("/in")).server(response(LOGIN_PAGE, headers={"Content-Type": "text/html"})).close()
    wire.tcp(21).server(b"220 hi\r\n").client(b"USER bob\r\n").server(b"331 ok\r\n").client(b"PASS fig-roll\r\n")
    wire.tcp().client(request("/lossy")).server(response(b"a" * 9)[:-5]).server(b"aaa", lost=True).server(b"aa")
    kept_alive.client(request("/last")).server(response(b"2")).close()
    return wire.write(path)


def read_all(file, store, **options):
    with capsift.open(file, settings=capsift.Settings(db_path=str(store)), **options) as capture:
        source = capture.source
        exchanges = list(source.store.exchanges())
        return {"secrets": source.secrets(), "logins": source.logins(), "all": exchanges, "notes": source.coverage()}


def make_each_connection_a_part(monkeypatch):
    monkeypatch.setattr(parallel_scan, "PART_WEIGHT", 1)
    monkeypatch.setattr(parallel_scan, "PARTS_PER_WORKER", 1)


def test_evidence_and_order_hold_across_parts(tmp_path, workers, only_workers_read, monkeypatch):
    make_each_connection_a_part(monkeypatch)
    read = read_all(overlapping_connections(tmp_path / "a.pcap"), tmp_path / "store")
    assert {"plum-tart", "fig-roll"} <= set(read["secrets"])
    assert [exchange.target.path for exchange in read["all"]] == ["/first", "/in", "/in", "/lossy", "/last"]
    assert any("1 HTTP connection lacks packets" in note for note in read["notes"])
    assert len(workers) == 2


def test_a_decrypted_session_reads_alike(tmp_path, only_workers_read, monkeypatch):
    keylog = str(EXAMPLES / "keys.log")
    in_one_pass = read_all(EXAMPLES / "session.pcapng", tmp_path / "one", keylog=keylog)
    make_each_connection_a_part(monkeypatch)
    assert read_all(EXAMPLES / "session.pcapng", tmp_path / "parts", keylog=keylog) == in_one_pass
    assert in_one_pass["secrets"] and in_one_pass["all"]


def test_an_added_login_extractor_is_not_lost_to_a_worker(tmp_path, only_workers_read, monkeypatch):
    make_each_connection_a_part(monkeypatch)
    wire = Wire()
    wire.tcp(7000).client(b"OPEN sesame-seed")

    @stream_extractor("own", starts_with=(b"OPEN ",))
    def find(_dialogue):
        yield Attempt("own", "password", (0, 16), secret="sesame-seed")

    try:
        assert "sesame-seed" in read_all(wire.write(tmp_path / "a.pcap"), tmp_path / "store")["secrets"]
    finally:
        LOGIN_EXTRACTORS.remove("own")
