import shutil
import sqlite3
from contextlib import closing

import pytest

from capsift.cases.finding_identity import fingerprint, known_ids
from capsift.cases.model import Observation
from capsift.checks.findings import Evidence, Finding
from tests.cases.reading import report_of
from tests.support.files import EXAMPLES, ROOT


def test_running_again_keeps_ids_and_verdicts(capsift, har):
    case = capsift.investigate(har, "login_failure")["case"]
    capsift.update_case(case, id="F1", status="refuted")
    assert [(f["id"], f["status"]) for f in capsift.investigate(har, "login_failure")["findings"]] == [
        ("F1", "refuted")
    ]
    assert len(report_of(capsift, case)["runs"]) == 1


def finding(summary, hosts=("app.test",), indexes=(0,), **numbers):
    return Finding("cookie_flags", "low", "confirmed", summary, Evidence([*indexes], numbers=numbers), hosts=[*hosts])


def ids_of(new, stored):
    entries = [Observation(each, "diagnose", id=f"F{number}") for number, each in enumerate(stored, start=1)]
    ids = known_ids(new, entries)
    return [ids.get(fingerprint(each)) for each in new]


def test_reworded_findings_on_the_same_evidence_keep_their_own_ids():
    stored = [finding('Sets "a" badly.'), finding('Sets "b" badly.')]
    new = [finding('"b" lacks Secure.'), finding('"c" lacks Secure.'), finding('"a" of "app.test" lacks Secure.')]
    assert ids_of(new, stored) == ["F2", None, "F1"]


def test_a_finding_that_is_repeated_word_for_word_has_the_first_claim():
    assert ids_of([finding("New."), finding("Old.")], [finding("Old.")]) == [None, "F1"]


@pytest.mark.parametrize("difference", [{"hosts": ["other.test"]}, {"indexes": [1]}, {"indicator": "b.test"}])
def test_other_hosts_or_evidence_make_another_finding(difference):
    stored = [finding("Old.", indicator="a.test")]
    assert ids_of([finding("New.", **{"indicator": "a.test", **difference})], stored) == [None]


def test_an_analysts_findings_on_the_same_evidence_stay_apart(capsift, case):
    texts = ["It failed", "It was slow", "It failed"]
    assert [capsift.update_case(case, finding=text, indexes=[1])["entry"]["id"] for text in texts] == ["F1", "F2", "F1"]


@pytest.mark.parametrize(
    ("case", "capture"), [("shop", "session.har"), pytest.param("wire", "plain.pcapng", marks=pytest.mark.tshark)]
)
def test_a_released_case_gets_no_twins_from_reworded_checks(capsift, private_home, case, capture):
    data = private_home / "store" / "data"
    shutil.copytree(ROOT / "tests" / "data" / "store-0.1.0" / "data", data)
    with closing(sqlite3.connect(data / "cases" / f"case-{case}.db")) as db, db:
        # Whichever summaries have really changed since, now all differ.
        summary = "'$.finding.summary'"
        reworded = f"json_set(entry, {summary}, 'Once: ' || json_extract(entry, {summary}))"
        db.execute(f"UPDATE entries SET entry = {reworded}, identity = id WHERE id GLOB 'F*'")
    before = capsift.investigate(EXAMPLES / capture, case=case)["findings"]
    capsift.update_case(case, id="F2", status="refuted")

    after = capsift.investigate(EXAMPLES / capture, "triage", case)["findings"]
    assert {each["id"]: each["kind"] for each in after} == {each["id"]: each["kind"] for each in before}
    assert [each["id"] for each in after if each["status"] == "refuted"] == ["F2"]
    assert [each["kind"] for each in after if each["summary"].startswith("Once")] == ["analyst_finding"]
