import base64
import gzip
import json
import zlib

import brotli
import pytest

from capsift.codecs.compression import zstd
from tests.support.client import column
from tests.support.files import entry, write_har


def body(capsift, tmp_path, made, side="response"):
    return capsift.get_request(write_har(tmp_path, made), 0)[side]["body"]


DOCUMENT = json.dumps({"city": "Zürich 北京", "items": list(range(30))}, ensure_ascii=False).encode()


def test_base64_flags_on_both_sides_right_and_wrong(capsift, tmp_path):
    made = entry(send=b"a=1&b=2", send_type="application/x-www-form-urlencoded", reply="not base64 at all!")
    made["response"]["content"]["encoding"] = "base64"
    assert body(capsift, tmp_path, made, "request")["content"] == {"a": "1", "b": "2"}
    assert (
        body(capsift, tmp_path, made).items()
        >= {"text": "not base64 at all!", "note": "flagged as base64 but is not; kept as text"}.items()
    )
    unflagged = entry(reply=base64.b64encode(b"\x08\x96\x01").decode(), reply_type="application/x-protobuf")
    assert body(capsift, tmp_path, unflagged)["content"] == {"1": 150}


@pytest.mark.parametrize(
    ("header", "data"),
    [
        ("GZIP", gzip.compress(DOCUMENT, mtime=0)),
        ("gzip", DOCUMENT),
        ("br", DOCUMENT),
        ("deflate", zlib.compress(DOCUMENT)),
        ("deflate", zlib.compress(DOCUMENT, wbits=-15)),
        ("br", brotli.compress(DOCUMENT)),
        ("zstd", zstd.compress(DOCUMENT)),
        ("br", gzip.compress(DOCUMENT, mtime=0)),
        ("gzip, br", brotli.compress(gzip.compress(DOCUMENT, mtime=0))),
        ("rot47", DOCUMENT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_content_encoding_is_only_a_claim(capsift, tmp_path, header, data):
    made = entry(reply=data, reply_type="application/json", reply_headers={"Content-Encoding": header})
    assert body(capsift, tmp_path, made)["content"] == json.loads(DOCUMENT)


@pytest.mark.parametrize("value", ["a%40b.test", "a@b.test"], ids=["chrome", "firefox"])
def test_a_form_is_rebuilt_from_params_without_encoding_twice(capsift, tmp_path, value):
    made = entry(method="POST")
    made["request"]["postData"] = {
        "mimeType": "application/x-www-form-urlencoded",
        "params": [{"name": "user", "value": value}],
    }
    shown = body(capsift, tmp_path, made, "request")
    assert (shown["content"], shown["note"]) == ({"user": "a@b.test"}, "rebuilt from the exporter's params")


@pytest.mark.parametrize(
    ("content", "state"),
    [
        ({"size": 0}, "empty"),
        ({"size": 900}, "not_captured"),
        ({"size": 900, "text": "abc"}, "cut"),
        ({"size": 3, "text": "abc"}, "whole"),
    ],
)
def test_a_body_says_which_state_it_is_in(capsift, tmp_path, content, state):
    made = entry()
    made["response"]["content"] = content
    assert body(capsift, tmp_path, made)["state"] == state
    assert bool(capsift.search_traffic(tmp_path / "test.har", "absent")["coverage"]) == (
        state in ("cut", "not_captured")
    )


@pytest.mark.parametrize(
    ("content_type", "label"), [("text/html; charset=gbk", ""), ("text/html", '<meta charset="gbk">')]
)
def test_other_character_sets_are_searched_and_traced(capsift, tmp_path, content_type, label):
    page = entry(reply=f"{label}<p>欢迎光临本店</p>".encode("gbk"), reply_type=content_type)
    path = write_har(tmp_path, page, entry(send={"shop": "欢迎光临本店"}))
    assert column(capsift.search_traffic(path, "光临"), "index") == [0, 1]
    assert column(capsift.search_traffic(path, "光临", "words"), "index") == [0, 1]
    assert capsift.trace_value(path, "欢迎光临本店")["origin"]["where"] == "html:p"


def test_lone_surrogates_become_replacement_characters(capsift, tmp_path):
    path = write_har(
        tmp_path, entry("https://app.test/\udc80", headers={"X-A": "a\ud800"}, reply='{"a": "\\udc80 \udc80"}')
    )
    shown = capsift.get_request(path, 0)
    assert (shown["url"], shown["request"]["headers"]) == ("https://app.test/\ufffd", [["X-A", "a\ufffd"]])
    assert shown["response"]["body"]["content"] == {"a": "\ufffd \ufffd"}


def test_parts_are_rebuilt_with_the_boundary_that_they_are_read_by(capsift, tmp_path):
    parameters = ["Boundary=b", "x-boundary=z; boundary=b", "boundary=b ; charset=utf-8"]
    for number, parameter in enumerate(parameters):
        made = entry(method="POST")
        params = [{"name": "user", "value": "ann"}]
        made["request"]["postData"] = {"mimeType": f"multipart/form-data; {parameter}", "params": params}
        har = write_har(tmp_path, made, name=f"{number}.har")
        assert capsift.get_request(har, 0)["request"]["body"]["content"] == {"user": "ann"}


def test_a_quote_in_a_rebuilt_part_is_escaped_as_browsers_do(capsift, tmp_path):
    made = entry(method="POST")
    params = [{"name": "plan", "fileName": 'a 5" disk.txt', "value": "hi"}]
    made["request"]["postData"] = {"mimeType": "multipart/form-data; boundary=b", "params": params}
    assert body(capsift, tmp_path, made, "request")["content"]["plan"]["filename"] == "a 5%22 disk.txt"


@pytest.mark.parametrize(("sent", "value"), [("q=a+b", "a b"), ("q=a%2Bb", "a+b")], ids=["chrome", "firefox"])
def test_the_length_tells_whether_a_plus_in_params_is_a_space(capsift, tmp_path, sent, value):
    made = entry(method="POST", headers={"Content-Length": str(len(sent))})
    params = [{"name": "q", "value": "a+b"}]
    made["request"]["postData"] = {"mimeType": "application/x-www-form-urlencoded", "params": params}
    assert body(capsift, tmp_path, made, "request")["content"] == {"q": value}


@pytest.mark.parametrize("listed", ["a&b", "a%26b"], ids=["decoded", "encoded"])
def test_params_with_brackets_in_their_names_are_a_form(capsift, tmp_path, listed):
    made = entry(method="POST")
    params = [{"name": "[0].Name", "value": listed}]
    made["request"]["postData"] = {"mimeType": "application/x-www-form-urlencoded", "params": params}
    assert body(capsift, tmp_path, made, "request")["content"] == {"[0].Name": "a&b"}
