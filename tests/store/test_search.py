import pytest

import capsift as library
from tests.support.client import column
from tests.support.files import SESSION_HAR, entry, write_har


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


def test_a_hostile_regex_ends(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"a": "a" * 50_000 + "!"}))
    assert capsift.search_traffic(path, "(a+)+b", "regex")["total"] == 0
    assert capsift.get_request(path, 0, json_path="$[?match(@, '(a+)+b')]")["response"]["body"]["content"] == {}


def test_heads_are_found_in_any_block_also_escaped_or_by_an_anchor(capsift, tmp_path, monkeypatch):
    monkeypatch.setattr("capsift.store.search._ROWS_JOINED", 2)
    names = ["a", "red+fox", "red%20fox", "b", "c", "d", "r%65d%20fox"]
    path = write_har(tmp_path, *[entry(f"https://a.test/?q={name}") for name in names])
    assert column(capsift.search_traffic(path, "red fox", "text", "url"), "index") == [1, 2, 6]
    assert column(capsift.search_traffic(path, "q=c$", "regex", "url"), "index") == [4]


def test_a_decoded_head_gives_no_false_header_no_miss_and_no_secret(capsift, tmp_path):
    escaped = {"Referer": "https://a.test/?q=%72%65%64%20fox", "Authorization": "Bearer Qm7xT2+kLp9Zr4+Vb8Nw1sYd=="}
    path = write_har(
        tmp_path,
        entry("https://a.test/c++%20guide", headers=escaped),
        entry(headers={"Referer": "https://a.test/?q=blue+owl", "X-Note": "hi"}),
        entry(headers={"X-Note": "hi%0AX-Debug:%20on"}),
    )
    assert capsift.search_traffic(path, "X-Debug", "header")["total"] == 0
    assert column(capsift.search_traffic(path, "c++ guide"), "index") == [0]
    assert column(capsift.search_traffic(path, "blue owl"), "index") == [1]
    assert column(capsift.search_traffic(path, "fox", "words"), "index") == [0]
    assert column(capsift.search_traffic(path, "c++%20guide", "words"), "index") == [0]
    (snippet,) = column(capsift.search_traffic(path, "red fox"), "snippet")
    assert "%64%20fox" in snippet and "REDACTED" in snippet and "kLp9Zr4" not in snippet
    with library.open(path) as capture:
        (hit,) = capture.search_traffic("red fox")
    assert hit.text[hit.start : hit.end] == "%72%65%64%20fox"


@pytest.mark.parametrize(
    ("query", "before_match", "match"),
    [
        ("cat", "bobcat, my_", "cat"),
        ("cat*", "Top ", "Cat"),
        ('"red fox"', "red van, a ", "red fox"),
        ("über", "darüber, ", "Über"),
        ("青川", "园", "青川"),
        ("青川*", "园", "青川"),
        ("iphone", "购买", "iPhone"),
    ],
)
def test_a_hit_for_words_points_at_the_word_or_phrase(tmp_path, query, before_match, match):
    text = "Top Category: a bobcat, my_cat, a red van, a red fox, darüber, Über, 园青川金, 购买iPhone手机"
    with library.open(write_har(tmp_path, entry(reply=text, reply_type="text/plain; charset=utf-8"))) as capture:
        (hit,) = capture.search_traffic(query, mode="words")
    assert hit.text[: hit.start].endswith(before_match)
    assert hit.text[hit.start : hit.end] == match
