import pytest

from tests.support.client import column
from tests.support.files import SESSION_HAR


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
