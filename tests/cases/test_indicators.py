import pytest

from capsift.cases.indicators import is_internal
from capsift.cases.model import Indicator
from tests.support.files import entry, write_har


@pytest.mark.parametrize(
    ("indicator_type", "value", "expected"),
    [
        ("ipv4", "10.0.0.5", True),
        ("domain", "dc01.corp.local", True),
        ("url", "http://10.0.0.5:8080/poll", True),
        ("url", "http://[fd00::5]/poll", True),
        ("url", "http://NAS.LOCAL/poll", True),
        ("url", "http://localhost/poll", True),
        ("url", "http://[2606:4700::1]/poll", False),
        ("url", "http://badhost.example/etc/rc.local", False),
        ("ja3", "e7d705a3286e19ea42f587b344ee6865", False),
    ],
)
def test_a_url_is_internal_if_its_host_is(indicator_type, value, expected):
    assert is_internal(Indicator(indicator_type, value, None, None)) is expected


def test_an_internal_url_is_refused_as_an_indicator(capsift, tmp_path):
    url = "http://10.0.0.5/poll"
    case = capsift.investigate(write_har(tmp_path, entry(url)))["case"]
    assert "is internal" in capsift.error("update_case", case, finding="x", indexes=[0], indicators=[url])
