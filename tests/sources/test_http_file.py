import pytest

from tests.support.files import entry, write_har


def test_a_sanitised_chrome_export_is_pointed_out(capsift, tmp_path):
    stripped = write_har(tmp_path, entry(), creator="WebInspector")
    assert "with sensitive data" in capsift.cookie_map(stripped)["coverage"][0]
    whole = write_har(tmp_path, entry(headers={"Cookie": "a=1"}), name="whole.har", creator="WebInspector")
    assert capsift.cookie_map(whole)["coverage"] == []


@pytest.mark.parametrize(
    ("vary", "is_sign"),
    [("Cookie", True), ("Accept-Encoding, Cookie", True), ("cookie,Origin", True), ("X-Cookie-Law", False)],
)
def test_a_response_that_varies_by_cookie_is_a_sign_of_stripped_cookies(capsift, tmp_path, vary, is_sign):
    capture = write_har(tmp_path, entry(reply_headers={"Vary": vary, "X-Note": "no cookie"}))
    assert bool(capsift.cookie_map(capture)["coverage"]) == is_sign
