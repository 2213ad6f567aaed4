"""Listing, searching and paging; bounded replies; bad input."""

import gzip
import json

import pytest

from tests.support.client import column, rows
from tests.support.files import SESSION_HAR, entry, har_text, write_har


@pytest.mark.parametrize(
    ("wanted", "indexes"),
    [
        ({"status": 500}, [45]),
        ({"status": "4xx"}, [47, 51]),
        ({"host": "id.test", "method": "post"}, [8, 11, 48]),
        ({"mime": "image"}, [2, 15]),
        ({"resource_class": "script"}, [3, 10]),
        ({"path_regex": "^/api/cart$"}, [21, 22, 23]),
        ({"min_priority": 105}, [45, 47, 51]),
    ],
)
def test_filters(shared, wanted, indexes):
    assert column(shared.list_requests(SESSION_HAR, sort="index", **wanted), "index") == indexes


def test_api_calls_come_first_and_pages_join_up(shared):
    whole = rows(shared.list_requests(SESSION_HAR, limit=100))
    assert (whole[0]["resource_class"], whole[-1]["resource_class"]) == ("api_candidate", "static_asset")
    pages = [shared.list_requests(SESSION_HAR, limit=20, offset=offset) for offset in (0, 20, 40)]
    assert [page["next_offset"] for page in pages] == [20, 40, None]
    assert [row for page in pages for row in rows(page)] == whole


@pytest.mark.parametrize(
    ("query", "mode", "scope", "indexes"),
    [
        ("RANKING backend", "text", "all", [45]),
        ("园青川", "text", "url", [19]),
        ("白湖园园金", "text", "resp_body", [24]),
        ("unavailable ranking", "words", "all", [45]),
        ("recommendations ranking", "words", "all", [45]),
        ('ranking AND "( NEAR', "words", "all", []),
        (r"sku_\w+", "regex", "req_body", [23]),
        ("If-Match", "header", "all", [23]),
        ('"welcome"', "text", "resp_body", [43]),
    ],
)
def test_search(shared, query, mode, scope, indexes):
    found = shared.search_traffic(SESSION_HAR, query, mode, scope)
    assert (column(found, "index"), found["total"]) == (indexes, len(indexes))
    assert all(column(found, "snippet"))


def test_statistics(shared):
    stats = shared.get_session_stats(SESSION_HAR, by="status", filter="host=api.shop.test")
    assert (stats["requests"], stats["errors"]) == (4, 1)
    assert [(row["status"], row["requests"]) for row in rows(stats)] == [(200, 3), (401, 1)]
    assert sum(column(shared.get_session_stats(SESSION_HAR, by="time", interval=1), "requests")) == 52


def test_a_large_body_is_paged_to_its_end_and_queried(capsift, tmp_path):
    document = {"items": [{"id": number, "name": f'"name" {number}'} for number in range(900)]}
    path = write_har(tmp_path, entry(reply=document))
    text, offset = "", 0
    while offset is not None:
        reply = capsift.text("get_request", path, 0, "response_body", offset=offset)
        assert len(reply) <= 8000
        body = json.loads(reply)["data"]["response"]["body"]
        text, offset = text + body["text"], body["next_offset"]
    assert json.loads(text) == document
    selected = capsift.get_request(path, 0, json_path="$.items[?search(@.name, ' 899$')].id")["response"]["body"]
    assert selected["content"] == {"$['items'][899]['id']": 899}


def test_no_reply_passes_the_limit(capsift, tmp_path):
    huge = entry(
        "https://a.test/?q=" + "word+" * 20_000,
        headers=[(f"X-{n}", "word " * 300) for n in range(400)],
        reply="\x1b" * 90_000,
    )
    path = write_har(tmp_path, *[huge] * 30)
    for call in (("get_request", path, 0), ("get_request", path, 0, "headers"), ("search_traffic", path, "word")):
        assert len(capsift.text(*call)) <= 32_000
    listed = capsift.text("list_requests", path, limit=1000)
    assert len(listed) <= 32_000
    assert json.loads(listed)["data"]["next_offset"]


def test_captured_text_is_data(capsift, tmp_path):
    lookalike = {"success": False, "error": {"message": "你好\u202e\u200b\U000e0041\x9b"}}
    text = capsift.text("get_request", write_har(tmp_path, entry(reply=lookalike)), 0)
    assert json.loads(text)["data"]["response"]["body"]["content"] == lookalike
    assert "你好\\u202e\\u200b\\udb40\\udc41\\u009b" in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"private words\n" * 9, "not a capture"),
        (b'{"private": "words"}', "not a HAR"),
        (b'["private words"]', "not of requests"),
        (b'{"private": words}', "JSON is damaged"),
        (b"PK\x03\x04private words", "damaged or cut off"),
    ],
)
def test_another_file_is_named_as_such_and_never_quoted(capsift, tmp_path, content, cause):
    (path := tmp_path / "x.har").write_bytes(content)
    message = capsift.error("list_requests", path)
    assert message.startswith("UnsupportedFormat")
    assert cause in message
    assert "private" not in message
    assert capsift.list_captures()["total"] == 0


def test_bad_arguments_name_the_cause_and_the_next_step(shared, tmp_path):
    assert shared.error("open_capture", tmp_path / "gone.har").startswith("FileNotFound: There is no file")
    assert "list_captures(directory)" in shared.error("open_capture", tmp_path)
    assert "indexes run from 0 to 51" in shared.error("get_request", SESSION_HAR, 52)
    assert "RE2" in shared.error("search_traffic", SESSION_HAR, "(?<=a)b", "regex")
    assert "Did you mean host?" in shared.error("list_requests", SESSION_HAR, hots="a")
    assert "at least 0" in shared.error("list_requests", SESSION_HAR, offset=-1)
    assert "Choose from text, words" in shared.error("search_traffic", SESSION_HAR, "a", "fuzzy")
    assert "Those with messages: 43" in shared.error("get_websocket_messages", SESSION_HAR, 1)


def test_a_hostile_regex_ends(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"a": "a" * 50_000 + "!"}))
    assert capsift.search_traffic(path, "(a+)+b", "regex")["total"] == 0
    assert capsift.get_request(path, 0, json_path="$[?match(@, '(a+)+b')]")["response"]["body"]["content"] == {}


def test_limits_name_their_setting(capsift, tmp_path):
    bomb = entry(reply=gzip.compress(bytes(4 << 20)), reply_headers={"Content-Encoding": "gzip"})
    path = write_har(tmp_path, bomb, entry(reply="fine"))
    small = capsift.with_settings(max_body_mb=1)
    assert "max_body_mb" in small.get_request(path, 0)["response"]["body"]["note"]
    assert small.get_request(path, 1)["response"]["body"]["text"] == "fine"
    assert "max_entries" in capsift.with_settings(max_entries=1).error("open_capture", path)
    assert "max_capture_mb" in capsift.with_settings(max_capture_mb=2).error("open_capture", path)
    (padded := tmp_path / "padded.har.gz").write_bytes(gzip.compress(har_text([])[:-3].encode() + b" " * (20 << 20)))
    assert small.error("open_capture", padded).startswith("LimitExceeded")
