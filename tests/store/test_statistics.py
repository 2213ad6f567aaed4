from tests.support.client import column, rows
from tests.support.files import SESSION_HAR


def test_statistics(shared):
    stats = shared.get_session_stats(SESSION_HAR, by="status", filter="host=api.shop.test")
    assert (stats["requests"], stats["errors"]) == (4, 1)
    assert [(row["status"], row["requests"]) for row in rows(stats)] == [(200, 3), (401, 1)]
    assert sum(column(shared.get_session_stats(SESSION_HAR, by="time", interval=1), "requests")) == 52
