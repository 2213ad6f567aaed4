import pytest

from tests.support.sessions import assert_only_the_second_is_marked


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
