from tests.support.client import command, rows
from tests.support.files import ROOT, SESSION_HAR, entry, write_har

API = "https://app.test/api"


def test_two_runs_with_other_ids_are_the_same_flow(shared):
    compared = shared.diff_captures(SESSION_HAR, ROOT / "tests" / "data" / "second-run.har")
    assert (compared["same_flow"], compared["matched"], compared["new"], compared["gone"]) == (True, 52, 0, 0)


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


def test_two_requests_differ_by_field_less_what_always_varies(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry(
            f"{API}/a?v=1",
            headers={"X-Request-Id": "1", "Authorization": "Bearer 8f3kQ9zL"},
            send={"n": 1},
            reply_headers={"Date": "a"},
        ),
        entry(
            f"{API}/a?v=2",
            headers={"X-Request-Id": "2"},
            send={"n": 1, "m": 2},
            status=401,
            reply_headers={"Date": "b"},
        ),
    )
    compared = capsift.diff_captures(path, index=0, other_index=1)
    assert [(row["where"], row["after"]) for row in rows(compared)] == [
        ("query:v", "2"),
        ("header:authorization", None),
        ("json:m", "2"),
        ("status", "401"),
    ]
    assert rows(compared)[1]["before"].startswith("<REDACTED")
    assert compared["set_aside"] == ["request header:x-request-id", "response header:date"]
