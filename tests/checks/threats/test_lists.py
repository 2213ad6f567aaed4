"""Threat lists as people save them, what they match, and URLhaus as played by a loopback server."""

import gzip
import io
import json
import logging
import os
import zipfile
from types import SimpleNamespace

import pytest
import trustme

from capsift.checks.network import filters
from capsift.checks.threats import lists, urlhaus
from capsift.settings import Settings
from lab.make_pcap import CLIENT, SERVER
from tests.support import wire
from tests.support.client import rows
from tests.support.files import entry, write_har
from tests.support.scenes import Stage, all_findings, unmatched_evidence
from tests.support.servers import serving

KEY = "0c1d2e3f-key/of-the-test"
JA3 = "0123456789abcdef0123456789abcdef"
EXPORT = (
    "# URLhaus\n# id,dateadded,url,url_status,last_online,threat,tags,urlhaus_link,reporter\n"
    '"1","2026-01-01 10:00:00","http://files.test/a,b.exe","online","2026-01-02 10:00:00","malware_download","exe,rat",'
    '"https://urlhaus.test/url/1/","someone"\n'
)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("csv.txt", data)
    return buffer.getvalue()


def values(tmp_path, data, name="list.txt"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [entry.value for entry in lists.load(Settings(), tmp_path / name).entries]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Evil.Test.\n*.bad.test # note\n||ads.test^\nbücher.test",
            ["evil.test", "bad.test", "ads.test", "xn--bcher-kva.test"],
        ),
        ("127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0\ta.test b.test # two", ["a.test", "b.test"]),
        (
            "192.0.2.7:8080\n192.0.2.0/24 ; SBL1\n2001:DB8:0::1\n[2001:db8::2]:443",
            ["192.0.2.7", "192.0.2.0/24", "2001:db8::1", "2001:db8::2"],
        ),
        ("hxxps://evil[.]test:443/a,b#top\n192.0.2.7:81/bins/x", ["evil.test/a,b", "192.0.2.7:81/bins/x"]),
        (f"{JA3.upper()},2020-01-01,Trojan\nevil.test,phishing", [JA3, "evil.test"]),
        ("id;added;url\n1;01.01.2026 10:00;http://files.test/x", ["files.test/x"]),
        (json.dumps({"fingerprints": [{"ja3": JA3, "label": "rat.exe"}]}), [JA3]),
        ("# nothing yet\n", []),
    ],
)
def test_forms_of_list(tmp_path, text, expected):
    assert values(tmp_path, text) == expected


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        zipped,
    ],
)
def test_urlhaus_export_as_saved(tmp_path, save):
    assert values(tmp_path, save(EXPORT), "recent.csv") == ["files.test/a,b.exe"]


def summaries(data):
    return {finding["evidence"]["numbers"]["indicator"]: finding["severity"] for finding in data}


@pytest.mark.tshark
def test_matches_in_packets(capsift, tmp_path, private_home):
    stage, path = Stage(), tmp_path / "listed.pcap"
    stage.link(port=80).open().get("files.test", "/a.exe?token=sesame", b"MZ")
    stage.link(port=80, server=stage.outside(1)).open().get("shared.test", "/harmless", b"ok")
    stage.look_up(0, "c2.evil.test", stage.outside(2))
    stage.visit(1, server=stage.outside(2))
    stage.look_up(0, "asked.test", stage.outside(3))
    stage.look_up(0, "notevil.test", stage.outside(4))
    stage.visit(0, server="203.0.113.9")
    link = stage.link(port=8080, server=stage.outside(5)).open()
    link.send(CLIENT, wire.PREFACE + wire.frame(4, 0) + wire.Http2().get(1, "/two"))
    link.send(SERVER, wire.frame(4, 0) + wire.Http2().reply(1, b"ok"))
    stage.handshake("tls.test", trustme.CA().issue_cert("tls.test"))
    stage.write(path)
    (ja3,) = (row["ja3"] for row in rows(capsift.query_sql(path, "FROM tls WHERE ja3 NOT NULL", reveal=True)))
    (folder := private_home / ".wireshark-mcp" / "fingerprints").mkdir(parents=True)
    (folder / "mine.json").write_text(json.dumps({"fingerprints": [{"ja3": ja3, "label": "Mine"}]}))
    (tmp_path / "bad.txt").write_text(
        "http://files.test/a.exe\nhttp://shared.test/bad.exe\nhttp://app.test/two\nevil.test\nasked.test\n203.0.113.0/28"
    )
    found = all_findings(capsift.detect_threats, path, checks=["threat_list"], lists=[str(tmp_path / "bad.txt")])
    assert summaries(found) == {
        **dict.fromkeys(["files.test/a.exe", "app.test/two", "evil.test", "203.0.113.0/28"], "high"),
        "asked.test": "medium",
        ja3: "medium",
        "shared.test": "low",
    }
    assert "sesame" not in str(found)
    assert unmatched_evidence(capsift.settings, path, found) == []


@pytest.mark.tshark
def test_captured_text_stays_text_in_a_filter(capsift, tmp_path):
    stage, name = Stage(), 'a" || ip || "${x}.test'
    stage.look_up(0, name, stage.server)
    stage.write(tmp_path / "odd.pcap")
    evidence = {"frames": [1, 2], "filter": f"dns.qry.name == {filters.text(name)}"}
    assert unmatched_evidence(capsift.settings, tmp_path / "odd.pcap", [{"evidence": evidence}]) == []


@pytest.fixture
def har(tmp_path):
    return write_har(tmp_path, entry("https://app.test/"), entry("http://files.test/a,b.exe"))


def test_a_bad_list(capsift, tmp_path, har):
    (prose := tmp_path / "notes.txt").write_text("Dear diary\nnothing happened")
    (good := tmp_path / "good.txt").write_text("app.test\nnot an entry")
    assert capsift.error("detect_threats", har, lists=[str(prose)]).startswith("UnsupportedFormat: notes.txt is not")
    assert capsift.error("detect_threats", har, lists=[str(tmp_path / "gone")]).startswith("FileNotFound")
    confined = capsift.with_settings(allowed_dirs=(str(tmp_path),))
    assert confined.error("detect_threats", har, lists=[__file__]).startswith("PermissionDenied")
    data = capsift.with_settings(threat_lists=(str(prose), str(good))).detect_threats(har)
    assert summaries(data["findings"]) == {"app.test": "high"}
    assert data["not_checked"][0]["check"] == "threat_list notes.txt" and "1 line was not" in str(data["coverage"])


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
