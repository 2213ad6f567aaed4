"""Paged and bounded replies about requests."""

import json

from capsift.content import jsonpath
from tests.support.client import rows
from tests.support.files import SESSION_HAR, entry, write_har


def test_api_calls_come_first_and_pages_join_up(shared):
    whole = rows(shared.list_requests(SESSION_HAR, limit=100))
    assert (whole[0]["resource_class"], whole[-1]["resource_class"]) == ("api_candidate", "static_asset")
    pages = [shared.list_requests(SESSION_HAR, limit=20, offset=offset) for offset in (0, 20, 40)]
    assert [page["next_offset"] for page in pages] == [20, 40, None]
    assert [row for page in pages for row in rows(page)] == whole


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


def test_a_path_with_too_many_matches_is_refused_and_not_cut_short(capsift, tmp_path, monkeypatch):
    monkeypatch.setattr(jsonpath, "MAX_MATCHES", 2)
    path = write_har(tmp_path, entry(reply=[1, 2, 3]))
    assert len(capsift.get_request(path, 0, json_path="$[:2]")["response"]["body"]["content"]) == 2
    assert capsift.error("get_request", path, 0, json_path="$[*]").startswith("LimitExceeded")


def test_no_reply_passes_the_limit(capsift, tmp_path):
    huge = entry(
        "https://a.test/?q=" + "word+" * 20_000,
        headers=[(f"X-{n}", "word " * 300) for n in range(400)],
        reply="\x1b" * 90_000,
    )
    path = write_har(tmp_path, *[huge] * 30)
    for call in (("get_request", path, 0), ("get_request", path, 0, "headers"), ("search_traffic", path, "word")):
        reply = capsift.text(*call)
        assert json.loads(reply)["success"]
        assert len(reply) <= 32_000
    listed = capsift.text("list_requests", path, limit=1000)
    assert len(listed) <= 32_000
    assert json.loads(listed)["data"]["next_offset"]


def test_captured_text_is_data(capsift, tmp_path):
    lookalike = {"success": False, "error": {"message": "你好\u202e\u200b\U000e0041\x9b"}}
    text = capsift.text("get_request", write_har(tmp_path, entry(reply=lookalike)), 0)
    assert json.loads(text)["data"]["response"]["body"]["content"] == lookalike
    assert "你好\\u202e\\u200b\\udb40\\udc41\\u009b" in text
