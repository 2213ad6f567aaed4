import pytest

from capsift.packets.views import dissection
from tests.support.wire import all_pages, dumped_bytes, request


@pytest.mark.tshark
def test_a_packet_s_tree_and_bytes(shared, capture):
    shown = shared.get_packet(capture, 9, layers="http", bytes=True)
    assert shown["layers"] == ["frame", "eth", "ip", "tcp", "http"]
    assert "  Host: app.test\\r\\n  [http.host]" in shown["lines"]
    assert dumped_bytes("\n".join(shown["lines"])).endswith(request("/page"))
    assert not any("tcp.srcport" in line for line in shown["lines"])


@pytest.mark.tshark
def test_an_excerpt_gives_the_tree_of_the_whole_capture(shared, capture, monkeypatch):
    whole = all_pages(shared.get_packet, capture, 12, bytes=True)
    monkeypatch.setattr(dissection, "_MAX_FRAMES_TO_READ_FROM_START", 0)
    assert all_pages(shared.get_packet, capture, 12, bytes=True) == whole
    assert "  Request in frame: 9  [http.request_in]" in whole
