import hashlib
import shutil

import pytest

from tests.cases.reading import report_of, stored_bytes
from tests.support.files import entry, write_har


def test_a_case_is_tied_to_the_hash_and_resumed(capsift, har):
    first, again = capsift.investigate(har), capsift.investigate(har)
    assert first["capture"]["sha256"] == hashlib.sha256(har.read_bytes()).hexdigest()
    assert (first["resumed"], again["resumed"], again["case"]) == (False, True, first["case"])
    assert [row[0] for row in capsift.investigate()["rows"]] == [first["case"]]


def test_a_moved_capture_resumes_its_case(capsift, har, case):
    capsift.update_case(case, hypothesis="The token is rejected")
    moved = har.rename(har.with_name("renamed.har"))
    assert capsift.investigate(case=case)["capture"]["state"] == "missing"
    assert "investigate(capture)" in capsift.error("update_case", case, note="x")
    assert report_of(capsift, case)["hypotheses"]
    resumed = capsift.investigate(moved)
    assert (resumed["case"], resumed["capture"]["source"], len(resumed["hypotheses"])) == (case, str(moved), 1)
    assert capsift.update_case(case, note="x")["entry"]["id"] == "N1"


def test_a_changed_capture_does_not_pass_for_the_old_one(capsift, har, case):
    write_har(har.parent, entry("https://other.test/"))
    assert "SHA-256 differs" in capsift.error("update_case", case, finding="x", indexes=[0])
    assert "SHA-256 differs" in capsift.error("investigate", har, "login_failure", case)
    assert "has changed since" in capsift.generate_report(case)["report"]
    fresh = capsift.investigate(har)
    assert fresh["case"] != case
    assert f"Case {case} is about another content" in " ".join(fresh["coverage"])


@pytest.mark.tshark
def test_a_set_of_packet_files_is_one_capture(capsift, intrusion, tmp_path):
    shutil.copy(intrusion[1].path, tmp_path / "a.pcap")
    case = capsift.investigate(tmp_path)["case"]
    assert capsift.investigate(case=case)["capture"]["state"] == "unchanged"
    shutil.copy(intrusion[1].path, tmp_path / "b.pcap")
    assert capsift.investigate(case=case)["capture"]["state"] == "changed"


@pytest.mark.tshark
def test_wifi_keys_are_not_stored_and_are_asked_for_again(capsift, intrusion, private_home):
    case = capsift.investigate(capsift.open_capture(intrusion[1].path, wpa_keys=["meadow-lark:home"])["name"])["case"]
    capsift.update_case(case, note="the key is meadow-lark")
    assert b"meadow-lark" not in stored_bytes(private_home)
    capsift.reset_store(confirm=True)
    assert "Call open_capture with them again" in capsift.error("update_case", case, note="x")


def test_downloads_that_differ_only_in_their_query_are_told_apart(capsift, har, monkeypatch):
    def download(url, target, settings):
        shutil.copy(write_har(har.parent, entry(url)), target)

    monkeypatch.setattr("capsift.sources.resolver.download", download)
    case = capsift.investigate(capsift.open_capture("https://files.test/get?id=1")["name"])["case"]
    capsift.open_capture("https://files.test/get?id=2")
    assert capsift.investigate(case=case)["capture"]["state"] == "unchanged"
    assert capsift.update_case(case, note="x")["entry"]["id"] == "N1"


def test_a_case_does_not_undo_the_secrets_that_were_declared_after_it(capsift, har, case, private_home):
    name = capsift.open_capture(har, secrets=["badhost"])["name"]
    capsift.update_case(case, note="it came from badhost")
    assert b"badhost" not in stored_bytes(private_home)
    assert "badhost" not in str(capsift.list_requests(name))
