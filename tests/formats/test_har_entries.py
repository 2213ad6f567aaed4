from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.settings import Settings
from tests.support.files import entry, write_har


def test_headers_keep_order_and_repeats_and_cookies_come_from_either_place(capsift, tmp_path):
    made = entry(
        headers=[(":path", "/"), ("A", "1"), ("B", "2"), ("A", "3")], reply_headers={"Set-Cookie": "a=1\nb=2; Secure"}
    )
    made["request"]["cookies"] = [{"name": "lang", "value": "en"}]
    shown = capsift.get_request(write_har(tmp_path, made), 0)
    assert shown["request"]["headers"] == [["A", "1"], ["B", "2"], ["A", "3"], ["Cookie", "lang=en"]]
    assert [cookie["name"] for cookie in shown["response"]["cookies"]] == ["a", "b"]


def test_chromes_report_of_a_broken_websocket_is_its_error_and_no_message(tmp_path):
    frames = [
        {"type": "receive", "opcode": 1, "data": "hello"},
        {"type": "error", "opcode": -1, "data": "Invalid frame header"},
    ]
    path = write_har(tmp_path, entry(status=101, _webSocketMessages=frames))
    (exchange,) = capture_files.read(path, ReadContext(Settings()))
    assert [message.data for message in exchange.messages] == [b"hello"]
    assert exchange.error == "Invalid frame header"
