"""Fetching URLhaus's list, from a loopback server that plays its part."""

import logging
import os
from types import SimpleNamespace

import pytest

from capsift.checks.threats import urlhaus
from tests.support.files import entry, write_har
from tests.support.servers import serving

KEY = "0c1d2e3f-key/of-the-test"
EXPORT = (
    "# URLhaus\n# id,dateadded,url,url_status,last_online,threat,tags,urlhaus_link,reporter\n"
    '"1","2026-01-01 10:00:00","http://files.test/a,b.exe","online","2026-01-02 10:00:00","malware_download","exe,rat",'
    '"https://urlhaus.test/url/1/","someone"\n'
)


@pytest.fixture
def har(tmp_path):
    return write_har(tmp_path, entry("https://app.test/"), entry("http://files.test/a,b.exe"))


@pytest.fixture
def service(monkeypatch):
    state = SimpleNamespace(status=200, body=EXPORT.encode(), asked=[])

    async def app(scope, receive, send):
        state.asked.append(scope["path"])
        await send({"type": "http.response.start", "status": state.status, "headers": [(b"location", b"/elsewhere")]})
        await send({"type": "http.response.body", "body": state.body})

    with serving(app) as port:
        monkeypatch.setenv(urlhaus.BASE_URL_VARIABLE, f"http://127.0.0.1:{port}")
        yield state


def test_urlhaus_is_fetched_once_and_outlives_an_outage(capsift, har, service, private_home, caplog):
    caplog.set_level(logging.INFO)
    keyed = capsift.with_settings(urlhaus_key=KEY)
    for _ in range(2):
        (finding,) = keyed.detect_threats(har, urlhaus=True)["findings"]
        assert finding["evidence"]["indexes"] == [1] and "malware_download" in finding["summary"]
    assert service.asked == [f"/v2/files/exports/{KEY}/recent.csv"]
    (copy,) = private_home.rglob("urlhaus.csv")
    os.utime(copy, (0, copy.stat().st_mtime - 3 * 86400))
    service.body = b"<html>\n<h1>Down for maintenance</h1>"
    data = keyed.detect_threats(har, urlhaus=True)
    assert data["total"] == 1 and "3 days old" in str(data["coverage"]) and "not fetched again" in str(data["coverage"])
    assert KEY[:8] not in caplog.text


def test_urlhaus_is_left_alone_unless_keyed_asked_and_allowed(capsift, har, service):
    keyed = capsift.with_settings(urlhaus_key=KEY)
    assert not keyed.detect_threats(har)["findings"]
    assert "needs a key" in str(capsift.detect_threats(har, urlhaus=True)["not_checked"])
    assert "--read-only" in str(keyed.with_settings(read_only=True).detect_threats(har, urlhaus=True)["not_checked"])
    assert service.asked == []


@pytest.mark.parametrize("status", [403, 302])
def test_a_refusal_is_not_clean_and_shows_no_key(capsift, har, service, status):
    service.status, service.body = status, KEY.encode()
    data = capsift.with_settings(urlhaus_key=KEY).detect_threats(har, urlhaus=True, reveal=True)
    assert f"answered {status}" in data["not_checked"][0]["reason"] and "threat_list" not in data["checked"]
    assert KEY[:8] not in str(data) and len(service.asked) == 1
