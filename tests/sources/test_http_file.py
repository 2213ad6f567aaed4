from tests.support.files import entry, write_har


def test_a_sanitised_chrome_export_is_pointed_out(capsift, tmp_path):
    stripped = write_har(tmp_path, entry(), creator="WebInspector")
    assert "with sensitive data" in capsift.cookie_map(stripped)["coverage"][0]
    whole = write_har(tmp_path, entry(headers={"Cookie": "a=1"}), name="whole.har", creator="WebInspector")
    assert capsift.cookie_map(whole)["coverage"] == []
