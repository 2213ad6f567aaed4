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
