"""Diagnosis, threat detection and comparison through the library."""

import pytest

import capsift
from capsift.errors import InvalidParameter
from tests.support.files import entry, write_har

API = "https://app.test/api"
TOKEN = "lemon43tree"


@pytest.fixture
def healthy(tmp_path):
    with capsift.open(write_har(tmp_path, entry(f"{API}/pay", reply={}), name="healthy.har")) as capture:
        yield capture


@pytest.fixture
def broken_har(tmp_path):
    reply = {"message": f"{TOKEN} is revoked"}
    request = entry(f"{API}/pay", headers={"Authorization": f"Bearer {TOKEN}"}, status=500, reply=reply)
    return write_har(tmp_path, request, name="broken.har")


def test_diagnose_gives_unmasked_findings_that_redact_masks(broken_har):
    with capsift.open(broken_har) as capture:
        (finding,) = capture.diagnose().findings
        assert (finding.kind, finding.severity) == ("failed_requests", "high")
        assert TOKEN in finding.summary
        assert TOKEN not in capture.redact(finding.summary)


def test_detect_threats_takes_paths_and_notes_its_lists(healthy, tmp_path):
    threat_list = tmp_path / "bad.txt"
    threat_list.write_text("app.test")
    results = healthy.detect_threats(checks=["beacon"], lists=[threat_list])
    assert results.checked == ["beacon", "threat_list"]
    assert [finding.kind for finding in results.findings] == ["threat_list"]
    assert "bad.txt has 1 entry" in str(healthy.coverage())


def test_an_unknown_threat_check_is_refused(healthy):
    with pytest.raises(InvalidParameter, match="Did you mean beacon"):
        healthy.detect_threats(checks=["becon"])


def test_diff_captures_takes_a_path(healthy, broken_har):
    diff = healthy.diff_captures(broken_har)
    assert [finding.kind for finding in diff.findings] == ["newly_failing"]
    assert (diff.same_flow, len(diff.matched), diff.new, diff.gone) == (False, 1, [], [])
    assert TOKEN not in healthy.redact(TOKEN)


def test_the_secrets_of_another_workspace_stay_masked_after_it_closes(healthy, broken_har):
    assert healthy.redact(TOKEN) == TOKEN
    with capsift.open(broken_har) as broken:
        diff = healthy.diff_captures(broken, index=0)
    after = {difference.where: difference.after for difference in diff.differences}
    assert after["json:message"] == f"{TOKEN} is revoked"
    assert TOKEN not in healthy.redact(after["json:message"])


def test_a_diff_needs_something_to_compare(healthy):
    with pytest.raises(InvalidParameter):
        healthy.diff_captures(index=0)
