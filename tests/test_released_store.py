"""What users stored with a released version opens whole.

`data/store-0.1.0` was written by capsift 0.1.0: two cases on the examples, a live session of the embedded proxy, and
its rules. `replies.json` holds what that version read back from it. Never edit or regenerate these files.
"""

import json
import shutil
from pathlib import Path

import pytest

from capsift.proxy.mitmproxy.backend import EmbeddedProxy
from capsift.sources.live import proxy_choice
from capsift.sources.live.read_positions import Tail, TailRead, reading
from tests.support.client import Capsift, column
from tests.support.files import ROOT, SESSION_HAR

RELEASED = ROOT / "tests" / "data" / "store-0.1.0"
REPLIES = json.loads((RELEASED / "replies.json").read_bytes())
# The rest of a report is worked out anew by each version.
STORED_PARTS = ("case", "opened", "updated", "conclusion", "findings", "hypotheses", "ruled_out", "notes", "runs")


@pytest.fixture
def released(private_home):
    shutil.copytree(RELEASED / "data", private_home / "store" / "data")
    return Capsift(db_path=str(private_home / "store"), proxy="mitmproxy")


def report_of(capsift, case, folder):
    written = capsift.generate_report(case, format="json", path=folder / "report.json", overwrite=True)
    return json.loads(Path(written["path"]).read_bytes())


@pytest.mark.parametrize("case", ["shop", "wire"])
def test_a_case_holds_all_that_it_held(released, tmp_path, case):
    report, expected = report_of(released, case, tmp_path), REPLIES["cases"][case]
    assert expected["findings"]
    for part in STORED_PARTS:
        assert report[part] == expected[part]
    assert report["capture"]["sha256"] == expected["capture"]["sha256"]
    assert [each["value"] for each in report["indicators"]] == [each["value"] for each in expected["indicators"]]


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_report_opens_with_the_analyst_s_conclusion_and_a_cause(released, format):
    text = released.generate_report("shop", format)["report"]
    assert text.index("The client must refresh its token.") < text.index("Cause") < text.index("Next step")


def test_a_case_is_resumed_and_added_to(released, tmp_path):
    assert released.investigate(SESSION_HAR)["case"] == "shop"
    released.update_case("shop", note="Added by a later version.")
    notes = [note["text"] for note in report_of(released, "shop", tmp_path)["notes"]]
    assert notes == [*(note["text"] for note in REPLIES["cases"]["shop"]["notes"]), "Added by a later version."]


def test_the_live_session_holds_its_requests_with_the_same_masked_ids(released):
    assert released.list_requests("live")["total"] == len(REPLIES["requests"]) == 3
    for index, expected in enumerate(REPLIES["requests"]):
        request = released.get_request("live", index)
        assert {**request, "coverage": None} == {**expected, "coverage": None}


def test_the_tail_goes_on_where_it_stopped(released):
    assert column(released.list_requests("live", only_new=True, sort="index"), "index") == [1, 2]


def test_the_default_proxy_finds_the_session_and_a_client_s_tail_has_all_of_it(released, monkeypatch):
    monkeypatch.setattr(proxy_choice, "charles_is_installed", lambda settings: False)
    with reading(TailRead(Tail())):
        listed = released.with_settings(proxy="auto", proxy_port=0).list_requests("live", only_new=True)
    assert column(listed, "index") == [0, 1, 2]


def test_a_client_that_starts_the_proxy_anew_takes_no_earlier_request_for_new(released, monkeypatch):
    monkeypatch.setattr(EmbeddedProxy, "set_recording", lambda proxy, enabled: None)
    with reading(TailRead(Tail())):
        assert released.set_recording(True)["earlier_requests"] == 3
        assert released.list_requests("live", only_new=True)["total"] == 0


def test_the_rules_are_all_there_under_the_same_ids(released):
    assert len(REPLIES["rules"]) == 5
    rules = released.proxy_status()["rules"]
    assert [{key: rule[key] for key in ("id", "tool", "rule")} for rule in rules] == REPLIES["rules"]


def test_the_rules_stay_whole_when_they_are_stored_in_a_newer_format(released, private_home):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    released.write_interception_rules(mocks=[{"from": "api.test/new"}])
    old = json.loads((RELEASED / "data" / "mitmproxy" / "rules.json").read_bytes())
    new = json.loads((private_home / "store" / "data" / "mitmproxy" / "rules.json").read_bytes())
    assert (old["format"], new["format"]) == (1, 2)
    assert holds(new["rules"], old["rules"]) and set(new["tools"]) == {*old["tools"], "mock"}
    left = released.write_interception_rules(remove=["tier", "api.test/new"])["rules"]
    assert [rule["id"] for rule in left] == [rule["id"] for rule in REPLIES["rules"] if rule["tool"] != "rewrite"]
