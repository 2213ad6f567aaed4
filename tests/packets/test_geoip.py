import pytest

from tests.support.client import rows
from tests.support.files import SESSION_HAR
from tests.support.leaky_capture import leaky_capture


@pytest.mark.tshark
def test_geoip_comes_from_the_operators_file(shared, tmp_path_factory, tmp_path):
    writer = pytest.importorskip("mmdb_writer").MMDBWriter()
    record = {"country": {"iso_code": "IS"}, "city": {"names": {"en": "Akureyri"}}, "autonomous_system_number": 64500}
    server = "192.0.2.1"
    writer.insert_network(pytest.importorskip("netaddr").IPSet([server]), record)
    writer.to_db_file(str(tmp_path / "places.mmdb"))
    located = shared.with_settings(geoip_db=(str(tmp_path / "places.mmdb"),)).get_session_stats(
        leaky_capture(tmp_path_factory), "endpoint"
    )
    assert [(r["address"], r["city"], r["asn"]) for r in rows(located) if r["country"]] == [(server, "Akureyri", 64500)]
    wrong = shared.with_settings(geoip_db=(str(SESSION_HAR),))
    assert "no MaxMind database" in wrong.error("get_session_stats", leaky_capture(tmp_path_factory), "endpoint")
