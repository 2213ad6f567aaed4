from capsift.tools import all_tools
from tests.support.files import SESSION_HAR


def test_bad_arguments_name_the_cause_and_the_next_step(shared, tmp_path):
    assert shared.error("open_capture", tmp_path / "gone.har").startswith("FileNotFound: There is no file")
    assert "list_captures(directory)" in shared.error("open_capture", tmp_path)
    assert "indexes run from 0 to 51" in shared.error("get_request", SESSION_HAR, 52)
    assert "RE2" in shared.error("search_traffic", SESSION_HAR, "(?<=a)b", "regex")
    assert "Did you mean host?" in shared.error("list_requests", SESSION_HAR, hots="a")
    assert "at least 0" in shared.error("list_requests", SESSION_HAR, offset=-1)
    assert "Choose from text, words" in shared.error("search_traffic", SESSION_HAR, "a", "fuzzy")
    assert "Those with messages: 43" in shared.error("get_websocket_messages", SESSION_HAR, 1)


def test_a_list_may_come_as_json_text_or_as_its_one_item():
    secrets = all_tools()["open_capture"].parameters["secrets"]
    assert secrets.convert('["plum7", "pear8"]') == ["plum7", "pear8"]
    assert secrets.convert("[plum7]") == ["[plum7]"]
