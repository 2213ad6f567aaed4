"""Two requests, field by field."""

from tests.support.client import rows
from tests.support.files import entry, write_har

API = "https://app.test/api"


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
