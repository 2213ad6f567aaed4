import struct

import pytest

from capsift.exports import chart_drawing
from tests.support.files import entry, write_har
from tests.support.leaky_capture import PASSWORD, leaky_capture


@pytest.fixture
def drawn(monkeypatch):
    """The SVG shapes of the charts that were drawn."""
    all_shapes = []
    render = chart_drawing.png

    def watched(title, height, shapes):
        all_shapes.extend(shapes)
        return render(title, height, shapes)

    monkeypatch.setattr(chart_drawing, "png", watched)
    return all_shapes


@pytest.mark.tshark
@pytest.mark.parametrize("by", ["protocol", "conversation", "time", "response_time", "sequence", "tcp_stream"])
def test_a_chart_is_a_png(shared, tmp_path_factory, by):
    (png,) = shared.outcome("get_session_stats", str(leaky_capture(tmp_path_factory)), by, chart=True).images
    assert png.startswith(b"\x89PNG") and struct.unpack_from(">I", png, 16) == (960,)


def test_text_in_a_chart_is_masked_and_stays_text(capsift, drawn, tmp_path):
    token = "s3cr3t-t0ken-value"
    har = write_har(tmp_path, entry(f"https://a.test/<b>\x01/{token}", headers={"Authorization": f"Bearer {token}"}))
    assert capsift.outcome("get_session_stats", str(har), "sequence", chart=True).images
    assert "&lt;b&gt;" in "".join(drawn) and token[:6] not in "".join(drawn)


def test_a_chart_says_that_it_leaves_rows_out(capsift, monkeypatch, tmp_path):
    monkeypatch.setattr(chart_drawing, "png", lambda title, height, shapes: title.encode())
    har = write_har(tmp_path, *(entry(f"https://h{number}.test/") for number in range(51)))
    (title,) = capsift.outcome("get_session_stats", str(har), "host", chart=True, limit=100).images
    assert title == b"Requests by host (50 of 51 rows)"


@pytest.mark.tshark
@pytest.mark.parametrize("by", ["response_time", "sequence", "host"])
def test_a_password_in_a_host_name_is_masked_in_labels(shared, tmp_path_factory, drawn, by):
    assert shared.outcome("get_session_stats", str(leaky_capture(tmp_path_factory)), by, chart=True).images
    assert "REDACTED" in "".join(drawn) and PASSWORD.lower()[:6] not in "".join(drawn).lower()
