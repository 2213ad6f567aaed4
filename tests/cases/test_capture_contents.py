from types import SimpleNamespace

import pytest

from capsift.cases.capture_contents import is_notable


@pytest.mark.parametrize(
    ("mime", "expected"),
    [("text/x-shellscript", True), ("text/vbscript", True), ("application/x-javascript", False), ("text/html", False)],
)
def test_a_downloaded_script_is_notable_unless_it_is_a_web_pages(mime, expected):
    assert is_notable(SimpleNamespace(source="http", origin="GET /get", mime=mime)) is expected
