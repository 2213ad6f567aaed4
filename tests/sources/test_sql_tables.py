"""The tables that query_sql reads, and that they are masked before it does."""

import hashlib
import socket

import pytest

from lab.make_pcap import Connection, Network
from tests.support.files import entry, write_har
from tests.support.leaky_capture import PASSWORD, leaky_capture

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
def test_tables_join_whatever_the_folder_is_called(capsift, capture, private_home):
    capsift = capsift.with_settings(db_path=str(private_home / "it's [odd]=1"))
    query = """
        SELECT name, count(*) AS requests, sum(packets) FROM dns JOIN connections c ON list_contains(answers, c.server)
        GROUP BY name, 'from requests' ORDER BY name, requests"""
    assert capsift.query_sql(capture, query)["rows"] == [["shop.test", 1, 7]]
    query = "SELECT path, status, stream FROM requests JOIN packets USING (frame)"
    assert capsift.query_sql(capture, query)["rows"] == [["/cart", 200, 0]]


@pytest.mark.tshark
def test_paging_and_types(shared, capture):
    data = shared.query_sql(capture, "SELECT frame, to_timestamp(floor(time)), 1.5 FROM packets;", limit=2, offset=1)
    assert data["rows"] == [[2, "2026-01-05 09:00:00+00", 1.5], [3, "2026-01-05 09:00:01+00", 1.5]]
    assert (data["total"], data["next_offset"]) == (11, 3)
    assert shared.query_sql(capture, "FROM packets", offset=99)["total"] == 11
    assert len(shared.query_sql(capture, "SHOW TABLES")["rows"]) == 6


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
def test_a_password_in_a_dns_name_is_masked_before_sql_sees_it(shared, tmp_path_factory):
    data = shared.query_sql(leaky_capture(tmp_path_factory), "SELECT name, reverse(name) FROM dns")
    ((name, backwards),) = data["rows"]
    assert name.startswith("<REDACTED") and name.endswith(">.leak.test")
    assert backwards == name[::-1]


@pytest.mark.tshark
def test_column_names_and_cells_that_a_query_makes_are_masked_but_hashes_are_not(shared, tmp_path_factory):
    query = f"""SELECT '{PASSWORD[:4]}' || '{PASSWORD[4:]}' AS "{PASSWORD}", sha256(type) AS hash FROM dns"""
    data = shared.query_sql(leaky_capture(tmp_path_factory), query)
    placeholder = data["columns"][0]
    assert placeholder.startswith("<REDACTED")
    assert data["rows"] == [[placeholder, hashlib.sha256(b"A").hexdigest()]]
