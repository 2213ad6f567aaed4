"""query_sql reads the tables, and nothing else."""

import socket
from pathlib import Path

import pytest

from capsift.packets import sql_sandbox
from lab.make_pcap import Connection, Network
from tests.support.files import SESSION_HAR, entry, write_har

LABEL = "q7x2k9v4m1z8w3n6b5j0h2d7f4g9s1a8"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    net = Network()
    net.dns(0, "10.0.0.1", "shop.test", 1, socket.inet_aton("192.0.2.1"))
    net.dns(1, "10.0.0.1", f"{LABEL}.t.test", 16, b"\x20" + LABEL[::-1].encode())
    Connection(net, 2, "10.0.0.1", "192.0.2.1", 80).open().get("shop.test", "/cart?token=open-sesame-12", b"ok")
    net.write(path := tmp_path_factory.mktemp("sql") / "small.pcap")
    return path


@pytest.mark.tshark
def test_tables_join_and_requests_are_built_only_when_read(capsift, capture, private_home):
    capsift = capsift.with_settings(db_path=str(private_home / "it's [odd]=1"))
    query = """
        SELECT name, count(*) AS requests, sum(packets) FROM dns JOIN connections c ON list_contains(answers, c.server)
        GROUP BY name, 'from requests' ORDER BY name, requests"""
    assert capsift.query_sql(capture, query)["rows"] == [["shop.test", 1, 7]]
    assert not list(Path(capsift.settings.db_path).rglob("exchanges.db"))
    query = "SELECT path, status, stream FROM requests JOIN packets USING (frame)"
    assert capsift.query_sql(capture, query)["rows"] == [["/cart", 200, 0]]


@pytest.mark.tshark
def test_paging_and_types(shared, capture):
    data = shared.query_sql(capture, "SELECT frame, to_timestamp(floor(time)), 1.5 FROM packets;", limit=2, offset=1)
    assert data["rows"] == [[2, "2026-01-05 09:00:00+00", 1.5], [3, "2026-01-05 09:00:01+00", 1.5]]
    assert (data["total"], data["next_offset"]) == (11, 3)
    assert shared.query_sql(capture, "FROM packets", offset=99)["total"] == 11
    assert len(shared.query_sql(capture, "SHOW TABLES")["rows"]) == 5


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("secret", "value", "table"),
    [(LABEL, "name", "dns"), (LABEL[::-1], "answers[1]", "dns"), ("open-sesame-12", "url", "requests")],
)
def test_sql_never_sees_a_secret(shared, capture, secret, value, table):
    query = f"SELECT count(*) FROM {table} WHERE contains({value}, '{secret[2:10]}')"
    assert shared.query_sql(capture, query)["rows"] == [[0]]
    assert shared.query_sql(capture, query, reveal=True)["rows"] == [[1]]
    spelled = shared.query_sql(capture, f"SELECT reverse({value}) FROM {table}")["rows"]
    assert any("<REDACTED" in text[::-1] for (text,) in spelled) and secret[::-1] not in str(spelled)


def test_a_har_file_has_the_table_requests(capsift, tmp_path):
    har = write_har(tmp_path, entry("https://a.test/x", status=500), entry("https://b.test/y"))
    assert capsift.query_sql(har, "SELECT index, host FROM requests WHERE failed")["rows"] == [[0, "a.test"]]
    assert "Its one table is requests" in capsift.error("query_sql", har, "FROM packets")


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("FROM read_text('{file}')", "nothing else"),
        ("FROM glob('{folder}/*')", "nothing else"),
        ("COPY packets TO '{folder}/out.csv'", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("DROP VIEW packets", "one SELECT"),
        ("SET enable_external_access = true", "one SELECT"),
        ("LOAD httpfs", "one SELECT"),
        ("FROM details", "The tables are"),
        ("SELECT lenght FROM packets", "length"),
        ("SELEC", "syntax error"),
        ("", "one SELECT"),
    ],
)
def test_only_a_select_over_the_tables_runs(shared, capture, tmp_path, query, refusal):
    error = shared.error("query_sql", capture, query.format(file=SESSION_HAR, folder=tmp_path))
    assert error.startswith("InvalidParameter") and refusal in error
    assert not list(tmp_path.iterdir())


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("limit", "value", "query"),
    [
        ("MOST_SECONDS", 0.3, "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"),
        ("MOST_MB", 200, "SELECT length(repeat('x', 600000000))"),
    ],
)
def test_time_and_memory_are_bounded(shared, capture, monkeypatch, limit, value, query):
    with monkeypatch.context() as patch:
        patch.setattr(sql_sandbox, limit, value)
        assert shared.error("query_sql", capture, query).startswith("LimitExceeded")
    assert shared.query_sql(capture, "SELECT 1")["rows"] == [[1]]
