import json

import pytest

from capsift.store.statistics import interval_for
from tests.support.client import column, rows
from tests.support.files import SESSION_HAR


def test_statistics(shared):
    stats = shared.get_session_stats(SESSION_HAR, by="status", filter="host=api.shop.test")
    assert (stats["requests"], stats["errors"]) == (4, 1)
    assert [(row["status"], row["requests"]) for row in rows(stats)] == [(200, 3), (401, 1)]
    assert sum(column(shared.get_session_stats(SESSION_HAR, by="time", interval=1), "requests")) == 52


@pytest.mark.parametrize("span_s", [0, 39.9, 40, 200, 40 * 86400, 80 * 86400])
def test_the_default_interval_gives_at_most_40_buckets(span_s):
    last_bucket = int(span_s / interval_for(span_s))
    assert last_bucket < 40


def test_a_request_on_a_boundary_belongs_to_the_bucket_that_starts_there(shared, tmp_path):
    request = {"method": "GET", "url": "https://a.test/"}
    entries = [
        {"startedDateTime": f"2024-05-01T10:00:00.{tenth}00Z", "request": request, "response": {"status": 204}}
        for tenth in range(10)
    ]
    har = tmp_path / "poll.har"
    har.write_text(json.dumps({"log": {"entries": entries}}))
    assert column(shared.get_session_stats(har, by="time"), "requests") == [1] * 10
