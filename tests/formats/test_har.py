"""HAR files as exporters and people really write them."""

import base64
import gzip
import json
import zipfile
import zlib

import brotli
import pytest

from capsift.codecs.compression import zstd
from tests.support.client import column
from tests.support.files import entry, har_text, symlink, write_har

DOCUMENT = json.dumps({"city": "Zürich 北京", "items": list(range(30))}, ensure_ascii=False).encode()
TWO = [entry("https://app.test/a", reply={"city": "Zürich"}), entry("https://app.test/b")]


def body(capsift, tmp_path, made, side="response"):
    return capsift.get_request(write_har(tmp_path, made), 0)[side]["body"]


def urls(capsift, path):
    return column(capsift.list_requests(path, sort="index"), "url")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"onInputData({text});".encode(),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text)["log"]["entries"]).encode(),
    ],
    ids=["bom", "utf-16", "gzip", "jsonp", "pretty", "bare-entries"],
)
def test_the_content_decides_not_the_name(capsift, tmp_path, saved):
    (path := tmp_path / "capture.pcap").write_bytes(saved(json.dumps(json.loads(har_text(TWO)), ensure_ascii=False)))
    assert urls(capsift, path) == ["https://app.test/a", "https://app.test/b"]
    assert capsift.get_request(path, 0)["response"]["body"]["content"] == {"city": "Zürich"}


def test_a_file_that_is_not_utf8_says_so(capsift, tmp_path):
    (path := tmp_path / "a.har").write_bytes(har_text([entry(reply="MARK")]).replace("MARK", "é").encode("cp1252"))
    assert "not valid UTF-8" in capsift.open_capture(path)["coverage"][0]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)[:-300]], ids=["plain", "gzip"])
def test_a_file_that_breaks_off_keeps_the_earlier_entries(capsift, tmp_path, pack):
    text = har_text([*TWO, entry(reply="x" * 2000)])
    (path := tmp_path / "cut.har").write_bytes(pack(text[:-500].encode()))
    listed = capsift.list_requests(path)
    assert listed["total"] == 2
    assert "2 entries only, then it breaks off" in listed["coverage"][-1]


def test_entries_larger_than_the_read_buffer(capsift, tmp_path):
    path = write_har(tmp_path, *[entry(reply="é\\" * 400_000 + f"end{number}") for number in range(3)])
    assert column(capsift.search_traffic(path, "end2"), "index") == [2]


@pytest.mark.parametrize(
    "odd", ["null", "7", "{}", '{"request": 5, "response": []}', '{"a": tru}', "[" * 5000 + "]" * 5000]
)
def test_one_odd_entry_keeps_its_place_and_sinks_nothing(capsift, tmp_path, odd):
    (path := tmp_path / "odd.har").write_text(har_text([TWO[0], "ODD", TWO[1]]).replace('"ODD"', odd))
    assert urls(capsift, path) == ["https://app.test/a", "", "https://app.test/b"]
    assert capsift.open_capture(path)["coverage"] == ["1 entry is malformed (index 1)"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2024-03-01T10:00:00.5", "2024-03-01T10:00:00.500Z"),
        ("2024-03-01T10:00:00.1234567+02:00", "2024-03-01T08:00:00.123Z"),
        ("Feb 16, 2018 4:41:28 PM", "2018-02-16T16:41:28.000Z"),
        ("01/02/2024 10:00", None),
        ("soon", None),
    ],
)
def test_times(capsift, tmp_path, written, read):
    assert capsift.get_request(write_har(tmp_path, entry(startedDateTime=written)), 0).get("started") == read


def test_playwright_zip_and_attached_bodies(capsift, tmp_path):
    attached = entry()
    attached["response"]["content"] = {"size": 8, "mimeType": "application/json", "text": "", "_file": "body.json"}
    with zipfile.ZipFile(archive := tmp_path / "trace.zip", "w") as packed:
        packed.writestr("har.har", har_text([attached]))
        packed.writestr("body.json", '{"a": 1}')
    assert capsift.get_request(archive, 0)["response"]["body"]["content"] == {"a": 1}
    beside = write_har(tmp_path, attached)
    assert capsift.get_request(beside, 0)["response"]["body"]["state"] == "not_captured"
    (tmp_path / "body.json").write_text('{"a": 2}')
    assert capsift.get_request(beside, 0)["response"]["body"]["content"] == {"a": 2}


@pytest.mark.parametrize("name", ["../private.txt", "ABSOLUTE", "link.txt"])
def test_an_attached_body_cannot_lie_outside_the_folder(capsift, tmp_path, name):
    (private := tmp_path / "private.txt").write_text("private words")
    (folder := tmp_path / "har").mkdir()
    if name == "link.txt":
        symlink(folder / name, private)
    attached = entry()
    attached["response"]["content"] = {"size": 13, "_file": name.replace("ABSOLUTE", str(private))}
    shown = capsift.get_request(write_har(folder, attached), 0)
    assert shown["response"]["body"] == {"state": "not_captured"}
    assert "outside the capture's folder" in shown["coverage"][0]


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


def test_headers_keep_order_and_repeats_and_cookies_come_from_either_place(capsift, tmp_path):
    made = entry(
        headers=[(":path", "/"), ("A", "1"), ("B", "2"), ("A", "3")], reply_headers={"Set-Cookie": "a=1\nb=2; Secure"}
    )
    made["request"]["cookies"] = [{"name": "lang", "value": "en"}]
    shown = capsift.get_request(write_har(tmp_path, made), 0)
    assert shown["request"]["headers"] == [["A", "1"], ["B", "2"], ["A", "3"], ["Cookie", "lang=en"]]
    assert [cookie["name"] for cookie in shown["response"]["cookies"]] == ["a", "b"]


def test_a_sanitised_chrome_export_is_pointed_out(capsift, tmp_path):
    stripped = write_har(tmp_path, entry(), creator="WebInspector")
    assert "with sensitive data" in capsift.cookie_map(stripped)["coverage"][0]
    whole = write_har(tmp_path, entry(headers={"Cookie": "a=1"}), name="whole.har", creator="WebInspector")
    assert capsift.cookie_map(whole)["coverage"] == []
