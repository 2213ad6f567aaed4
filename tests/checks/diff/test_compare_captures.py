"""Two captures of one flow."""

from tests.support.client import command
from tests.support.files import ROOT, SESSION_HAR, entry, write_har

API = "https://app.test/api"


def test_two_runs_with_other_ids_are_the_same_flow(shared):
    compared = shared.diff_captures(SESSION_HAR, ROOT / "tests" / "data" / "second-run.har")
    assert (compared["same_flow"], compared["matched"], compared["new"], compared["gone"]) == (True, 52, 0, 0)


def test_one_call_fewer_on_another_host(capsift, tmp_path):
    before = write_har(tmp_path, *[entry("https://staging.test/api/a")] * 2, name="before.har")
    (finding,) = capsift.diff_captures(before, write_har(tmp_path, entry(f"{API}/a")))["findings"]
    assert finding["severity"] == "info" and "1 more request" in finding["summary"]


def test_calls_on_another_host_are_paired_by_path_and_query_before_order(capsift, tmp_path):
    calls = [("items/1", 200), ("items/2", 404), ("find?q=a", 200), ("find?q=b", 404)]
    staging = [entry(f"https://staging.test/api/{path}", status=status) for path, status in calls]
    reordered = [entry(f"{API}/{path}", status=status) for path, status in reversed(calls)]
    compared = capsift.diff_captures(write_har(tmp_path, *staging, name="before.har"), write_har(tmp_path, *reordered))
    assert (compared["matched"], compared["total"]) == (4, 0)


def test_regressions_are_named_and_gate_a_build(capsift, tmp_path):
    before = write_har(
        tmp_path,
        entry(f"{API}/users/1", reply={"id": 1, "name": "a", "tags": [{"x": 1}], "note": None}),
        entry(f"{API}/pay", reply={}),
        entry(f"{API}/report", reply={}, ms=100),
        entry(f"{API}/old", reply={}),
        name="before.har",
    )
    after = write_har(
        tmp_path,
        entry(f"{API}/report", reply={}, ms=900),
        entry(f"{API}/users/2", reply={"id": "2", "tags": [], "note": "n"}),
        entry(f"{API}/pay", status=500),
        entry(f"{API}/new", reply={}),
    )
    found = {finding["kind"]: finding["summary"] for finding in capsift.diff_captures(before, after)["findings"]}
    assert list(found) == ["newly_failing", "shape_changed", "slower", "gone", "new"]
    assert found["shape_changed"].endswith('changed: removed "name"; retyped "id".')
    assert command("diff-captures", before, after, "--fail-on", "high", "--limit", 1, "--offset", 3).returncode == 3
    assert command("diff-captures", before, before, "--fail-on", "info").returncode == 0


def test_a_list_that_becomes_an_object_is_only_retyped(capsift, tmp_path):
    before = write_har(tmp_path, entry(f"{API}/post", reply={"tags": ["a"]}), name="before.har")
    after = write_har(tmp_path, entry(f"{API}/post", reply={"tags": {"items": ["a"]}}))
    (finding,) = capsift.diff_captures(before, after)["findings"]
    assert finding["summary"].endswith('changed: retyped "tags".')


def test_changed_keys_beyond_those_named_are_counted(capsift, tmp_path):
    before = write_har(tmp_path, entry(f"{API}/post", reply=dict.fromkeys("abcdefghi", 1)), name="before.har")
    after = write_har(tmp_path, entry(f"{API}/post", reply={"a": 1}))
    (finding,) = capsift.diff_captures(before, after)["findings"]
    assert finding["summary"].endswith('"f", "g" and 2 more.')
