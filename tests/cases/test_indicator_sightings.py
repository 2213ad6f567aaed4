from types import SimpleNamespace

import pytest

from capsift.cases.indicator_sightings import sighted_indicator
from capsift.model import Exchange


@pytest.mark.parametrize(
    ("requested", "wanted", "is_sighted"),
    [
        ("http://a.test/x", "a.test/x", True),
        ("https://a.test/x", "a.test/x", True),
        ("http://a.test:8080/x", "a.test/x", False),
        ("http://a.test:8080/x", "a.test:8080/x", True),
        ("https://a.test/x", "a.test:8080/x", False),
        ("http://a.test/go?to=http://b.test/", "a.test/go?to=http://b.test/", True),
    ],
)
def test_a_url_without_a_scheme_is_sighted_only_where_it_was_requested(requested, wanted, is_sighted):
    contents = SimpleNamespace(requests=[Exchange("GET", requested)])
    indicator = sighted_indicator(contents, wanted)
    assert (indicator and indicator.value) == (requested if is_sighted else None)
