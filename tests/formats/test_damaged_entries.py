"""In every format, one malformed entry costs only itself."""

import struct

import pytest

from tests.formats.test_charles import row, session
from tests.support.client import column
from tests.support.files import entry, write_har


def tnetstring(value):
    if isinstance(value, dict):
        payload, kind = b"".join(tnetstring(part) for pair in value.items() for part in pair), b"}"
    elif isinstance(value, list):
        payload, kind = b"".join(map(tnetstring, value)), b"]"
    else:
        payload, kind = str(value).encode(), b"#" if isinstance(value, int) else b","
    return b"%d:%b%b" % (len(payload), payload, kind)


def flow(path, request=None, **fields):
    sent = {"method": "GET", "scheme": "http", "host": "a.test", "port": 80, "path": path, "content": ""}
    return tnetstring({"request": {**sent, **(request or {})}, **fields})


def assert_only_the_second_is_marked(capsift, path):
    assert capsift.open_capture(path)["requests"] == 4
    replies = [capsift.get_request(path, index) for index in range(4)]
    assert ["oddity" in reply for reply in replies] == [False, True, False, False]
    assert [replies[index]["url"][-2:] for index in (0, 2, 3)] == ["/a", "/c", "/d"]
    assert "1 entry is malformed (index 1)" in replies[0]["coverage"]
    assert not any("missing" in note or "the rest" in note for note in replies[0]["coverage"])


BAD_FLOWS = {
    "header without a value": flow("/b", {"headers": [["a"]]}),
    "port as text": flow("/b", client_conn={"peername": ["::1", "x"]}),
    "short message": flow("/b", websocket={"messages": [[1]]}),
    "wrong inner length": flow("/b").replace(b"3:GET", b"9:GET"),
    "wrong type": flow("/b")[:-1] + b"?",
    "not a mapping": tnetstring(["request"]),
    "too large": flow("/b", {"content": "x" * (3 << 20)}),
}


@pytest.mark.parametrize("name", BAD_FLOWS)
def test_a_malformed_flow(capsift, tmp_path, name):
    (path := tmp_path / "flows").write_bytes(flow("/a") + BAD_FLOWS[name] + flow("/c") + flow("/d"))
    assert_only_the_second_is_marked(capsift.with_settings(max_body_mb=1), path)


def test_a_malformed_flow_keeps_its_request_line(capsift, tmp_path):
    (path := tmp_path / "flows").write_bytes(BAD_FLOWS["header without a value"])
    assert capsift.get_request(path, 0)["url"] == "http://a.test/b"


def test_a_flow_file_that_breaks_off(capsift, tmp_path):
    (path := tmp_path / "flows").write_bytes(flow("/a") + flow("/b")[:-9])
    opened = capsift.open_capture(path)
    assert opened["requests"] == 1
    assert "breaks off after 1 flows" in opened["coverage"][0]


def test_a_dns_flow_is_no_request(capsift, tmp_path):
    (path := tmp_path / "flows").write_bytes(flow("/a") + tnetstring({"type": "dns", "request": {"id": 7}}))
    opened = capsift.open_capture(path)
    assert opened["requests"] == 1
    assert "not HTTP" in opened["coverage"][0]


@pytest.mark.parametrize(
    "damage", ['"say "hi"', '{"a": [1]', '"x\\"', "nonsense"], ids=["quote", "bracket", "escape", "word"]
)
@pytest.mark.parametrize("kind", ["har", "chlsj"])
def test_damaged_json_in_one_entry(capsift, tmp_path, kind, damage):
    notes = {"/a": "", "/b": "DAMAGE", "/c": '[{"a": "}]"}]', "/d": ""}
    if kind == "har":
        path = write_har(tmp_path, *(entry(f"https://a.test{end}", comment=note) for end, note in notes.items()))
    else:
        path = session(tmp_path, *(row(end, notes=note) for end, note in notes.items()))
    path.write_text(path.read_text().replace('"DAMAGE"', damage))
    assert_only_the_second_is_marked(capsift, path)


def transaction(path, body="fine", end="</transaction>"):
    return (
        f'<transaction status="COMPLETE" method="GET" protocol="http" host="a.test" path="{path}">'
        f'<response status="200"><body>{body}</body></response>{end}'
    )


def xml_session(*transactions):
    return '<?xml version="1.0"?><charles-session>' + "\n".join(transactions) + "</charles-session>"


@pytest.mark.parametrize(
    "bad",
    [transaction("/b", "<![CDATA[\x01]]>"), transaction("/b?a&b"), transaction("/b", "<p>"), transaction("/b", end="")],
    ids=["control character", "bare ampersand", "open element", "no end"],
)
def test_a_malformed_xml_transaction(capsift, tmp_path, bad):
    path = tmp_path / "s.chlsx"
    path.write_text(xml_session(transaction("/a"), bad, transaction("/c"), transaction("/d")))
    assert_only_the_second_is_marked(capsift, path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_that_quotes_a_transaction(capsift, tmp_path, encoding):
    quoted = "<!-- \n<transaction id='1'/>"
    path = tmp_path / "s.chlsx"
    path.write_bytes(xml_session(transaction("/a", f"<![CDATA[{quoted}]]>"), transaction("/b")).encode(encoding))
    listed = capsift.list_requests(path)
    assert (sorted(column(listed, "index")), listed["coverage"]) == ([0, 1], [])
    assert capsift.get_request(path, 0)["response"]["body"]["text"] == quoted


def test_xml_that_breaks_off(capsift, tmp_path):
    (path := tmp_path / "s.chlsx").write_text(xml_session(transaction("/a"), transaction("/b"))[:-40])
    reply = capsift.get_request(path, 0)
    assert reply["url"] == "http://a.test/a"
    assert "breaks off" in reply["coverage"][0]


def java_object(name):
    """A Java stream of one object without fields."""
    return b"\xac\xed\x00\x05sr" + struct.pack(">H", len(name)) + name + bytes(8) + b"\x02\x00\x00xp"


def test_an_empty_charles_session_has_no_requests(capsift, tmp_path):
    (path := tmp_path / "empty.chls").write_bytes(java_object(b"com.xk72.charles.model.Session"))
    opened = capsift.with_settings(charles_bin="no-such-program").open_capture(path)
    assert (opened["format"], opened["requests"], opened["coverage"]) == ("chls", 0, [])


def test_another_java_stream_is_no_empty_session(capsift, tmp_path):
    (path := tmp_path / "other.chls").write_bytes(java_object(b"org.example.Thing"))
    assert capsift.with_settings(charles_bin="no-such-program").error("open_capture", path).startswith("Unsupported")
