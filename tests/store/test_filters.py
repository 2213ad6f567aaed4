import pytest

from tests.support.client import column
from tests.support.files import SESSION_HAR, entry, write_har


@pytest.mark.parametrize(
    ("wanted", "indexes"),
    [
        ({"status": 500}, [45]),
        ({"status": "4xx"}, [47, 51]),
        ({"host": "id.test", "method": "post"}, [8, 11, 48]),
        ({"mime": "image"}, [2, 15]),
        ({"resource_class": "script"}, [3, 10]),
        ({"path_regex": "^/api/cart$"}, [21, 22, 23]),
        ({"min_priority": 105}, [45, 47, 51]),
    ],
)
def test_filters(shared, wanted, indexes):
    assert column(shared.list_requests(SESSION_HAR, sort="index", **wanted), "index") == indexes


def test_a_filter_that_would_count_other_requests_than_were_meant_is_refused(shared):
    assert "twice" in shared.error("get_session_stats", SESSION_HAR, filter="status=4xx status=5xx")
    assert "api_candidate" in shared.error("get_session_stats", SESSION_HAR, filter="resource_class=api")


@pytest.mark.parametrize("host", ["shop.test", "shop.test:8443"])
def test_a_host_in_the_query_is_not_the_requests_host(shared, tmp_path, host):
    har = write_har(tmp_path, entry(f"https://{host}/"), entry(f"https://id.test/auth?redirect_uri=https://{host}/cb"))
    assert column(shared.list_requests(har, host=host), "index") == [0]


def test_a_filters_value_keeps_its_double_equals_sign(shared, tmp_path):
    har = write_har(tmp_path, entry("https://shop.test/?t=ab=="), entry("https://shop.test/?t=ab="))
    plain, doubled = (shared.get_session_stats(har, filter=f"path_regex{sign}t=ab==") for sign in ("=", "=="))
    assert plain == doubled
