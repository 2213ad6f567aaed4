from tests.support.files import entry, write_har


def test_headers_keep_order_and_repeats_and_cookies_come_from_either_place(capsift, tmp_path):
    made = entry(
        headers=[(":path", "/"), ("A", "1"), ("B", "2"), ("A", "3")], reply_headers={"Set-Cookie": "a=1\nb=2; Secure"}
    )
    made["request"]["cookies"] = [{"name": "lang", "value": "en"}]
    shown = capsift.get_request(write_har(tmp_path, made), 0)
    assert shown["request"]["headers"] == [["A", "1"], ["B", "2"], ["A", "3"], ["Cookie", "lang=en"]]
    assert [cookie["name"] for cookie in shown["response"]["cookies"]] == ["a", "b"]
