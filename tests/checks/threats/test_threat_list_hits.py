"""What the entries of threat lists match."""

import json

import pytest
import trustme

from lab.make_pcap import CLIENT, SERVER
from tests.support import wire
from tests.support.client import rows
from tests.support.files import entry, write_har
from tests.support.scenes import Stage, all_findings, unmatched_evidence


@pytest.fixture
def har(tmp_path):
    return write_har(tmp_path, entry("https://app.test/"), entry("http://files.test/a,b.exe"))


def severities(data):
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
    assert severities(found) == {
        **dict.fromkeys(["files.test/a.exe", "app.test/two", "evil.test", "203.0.113.0/28"], "high"),
        "asked.test": "medium",
        ja3: "medium",
        "shared.test": "low",
    }
    assert "sesame" not in str(found)
    assert unmatched_evidence(capsift.settings, path, found) == []


def test_other_traffic_to_the_bare_address_of_a_listed_url(capsift, tmp_path):
    har = write_har(tmp_path, entry("http://192.0.2.7/a"), entry("http://shared.test/a"))
    (listed := tmp_path / "bad.txt").write_text("http://192.0.2.7/bins/x\nhttp://shared.test/bins/x")
    found = all_findings(capsift.detect_threats, har, checks=["threat_list"], lists=[str(listed)])
    assert severities(found) == {"192.0.2.7": "medium", "shared.test": "low"}


def test_a_bad_list(capsift, tmp_path, har):
    (prose := tmp_path / "notes.txt").write_text("Dear diary\nnothing happened")
    (good := tmp_path / "good.txt").write_text("app.test\nnot an entry")
    assert capsift.error("detect_threats", har, lists=[str(prose)]).startswith("UnsupportedFormat: notes.txt is not")
    assert capsift.error("detect_threats", har, lists=[str(tmp_path / "gone")]).startswith("FileNotFound")
    confined = capsift.with_settings(allowed_dirs=(str(tmp_path),))
    assert confined.error("detect_threats", har, lists=[__file__]).startswith("PermissionDenied")
    data = capsift.with_settings(threat_lists=(str(prose), str(good))).detect_threats(har)
    assert severities(data["findings"]) == {"app.test": "high"}
    assert data["not_checked"][0]["check"] == "threat_list notes.txt" and "1 line was not" in str(data["coverage"])


def test_a_listed_host_that_holds_a_secret_is_masked(capsift, tmp_path):
    login = entry("https://app.test/login", send={"user": "ann", "password": "quince77plum"})
    har = write_har(tmp_path, login, entry("http://quince77plum.evil.test/"), entry("http://other.test/"))
    (listed := tmp_path / "bad.txt").write_text("quince77plum.evil.test\nother.test")
    found = all_findings(capsift.detect_threats, har, checks=["threat_list"], lists=[str(listed)])
    masked, readable = sorted(severities(found))
    assert masked.startswith("<REDACTED len=12") and masked.endswith(">.evil.test")
    assert readable == "other.test"
    assert "quince77plum" not in str(found)
