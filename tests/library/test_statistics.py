import pytest

import capsift
from capsift.errors import ExecutionError, InvalidParameter, UnsupportedFormat
from tests.support.files import entry, write_har
from tests.support.leaky_capture import HOST, leaky_capture


@pytest.fixture
def packets(shared, tmp_path_factory):
    with capsift.open(leaky_capture(tmp_path_factory), settings=shared.settings) as capture:
        yield capture


def test_requests_are_grouped_and_queried_whole_and_unmasked(tmp_path):
    long_url = "https://b.test/?token=open-sesame-12&q=" + "x" * 3000
    path = write_har(tmp_path, entry("https://a.test/", status=500), entry("https://a.test/"), entry(long_url))
    with capsift.open(path) as capture:
        stats = capture.get_session_stats()
        assert (stats.by, stats.totals.requests, stats.totals.errors) == ("host", 3, 1)
        assert [(row["host"], row["requests"]) for row in stats.table] == [("a.test", 2), ("b.test", 1)]
        assert list(capture.query_sql("SELECT url FROM requests WHERE index = 2")) == [{"url": long_url}]
        assert sorted(row["range"] for row in capture.query_sql("FROM range(2500)")) == list(range(2500))
        with pytest.raises(InvalidParameter, match="no grouping"):
            capture.get_session_stats("colour")
        with pytest.raises(InvalidParameter, match="Did you mean dns"):
            capture.analyze_protocol("dnss")
        with pytest.raises(UnsupportedFormat):
            capture.analyze_protocol("dns")


@pytest.mark.tshark
def test_results_of_one_capture_do_not_disturb_each_other(packets):
    of_dns = packets.get_session_stats("sequence", filter="dns")
    of_all = packets.get_session_stats("conversation")
    ftp = packets.analyze_protocol("ftp")
    packets.analyze_protocol("smb")  # it makes a table of the same name
    assert packets.analyze_protocol("ftp", "files").views.keys() == {"files"}
    assert (of_dns.totals.packets, len(of_all.table)) == (2, 3)
    assert next(iter(of_dns.table))["what"].startswith(f"DNS query {HOST}")
    assert [session["user"] for session in ftp.views["sessions"]] == ["ann"]
    assert list(packets.query_sql("SELECT name FROM dns")) == [{"name": HOST}]
    assert packets.coverage() == [
        "Wireshark found no smb here. If it runs on an unusual port, open the capture with decode_as."
    ]


@pytest.mark.tshark
def test_a_result_that_outlives_its_capture_says_so(packets):
    summary = packets.analyze_protocol("dns")
    packets.close()
    assert summary.facts["lookups"] == 1
    with pytest.raises(ExecutionError, match="has been closed"):
        list(summary.views["names"])
