import pytest

from capsift.codecs import view_cache
from capsift.codecs.decoded_text_search import views
from capsift.codecs.view_cache import RecentViews

TEXTS = [b"a%2541 &amp; 73656372657421 c2VjcmV0IQ", b"", b"plain", b"61:62:63:64 \\u0041 6162636465"]


@pytest.mark.parametrize(("limit", "value"), [("_MAX_VIEWS", 1000), ("_MAX_VIEWS", 2), ("_MAX_BYTES", 8)])
def test_every_view_is_given_each_time_whether_or_not_it_is_remembered(monkeypatch, limit, value):
    monkeypatch.setattr(view_cache, limit, value)
    recent = RecentViews()
    for text in TEXTS:
        expected = [view.data for view in views(text)]
        for _ in range(2):
            assert [view.data for view in recent.all_of(text)] == expected


def test_the_unescaped_view_is_that_of_the_text_asked_for():
    recent = RecentViews()
    recent.all_of(b"a%2541 73656372657421")
    assert recent.unescaped(b"a%2541 73656372657421").data == b"aA 73656372657421"
    assert recent.unescaped(b"b&amp;").data == b"b&"
    assert recent.unescaped(b"").data == b""
