import gzip

import pytest

from capsift.content.walk import url_fields
from tests.support.content import fields, grpc_frame


@pytest.mark.parametrize(
    ("data", "content_type", "where", "value"),
    [
        (')]}\'\n{"a": [{"b.c": 1}]}', "", 'json:a[0]["b.c"]', "1"),
        ('cb({"a": "{\\"b\\": \\"x\\"}"});', "text/javascript", "json:a|json:b", "x"),
        ('{"a": 1}\n{"b": 2}\n', "application/x-ndjson", "json:b", "2"),
        ("next=https%3A%2F%2Fa.test%2F%3Fq%3Dx", "application/x-www-form-urlencoded", "form:next|query:q", "x"),
        ('["/cb#token=a%2Bb&state=/p?x=1"]', "", "json:[0]|url:fragment|form:token", "a+b"),
        ('["/#/reset/abc?lang=en"]', "", "json:[0]|url:fragment|path:2", "abc"),
        ('<s:E xmlns:s="u"><B id="7">a &amp; b</B></s:E>', "text/xml", "xml:E/B", "a & b"),
        ('<script id="d" type="application/json">{"a": "x"}</script>', "text/html", "html:script[id=d]|json:a", "x"),
        ("<template><template><input name=t value=x></template></template>", "text/html", "html:input[name=t]", "x"),
        ('data: {"a":\r\ndata: 1}\r\n\r\n', "text/event-stream", "sse:0|json:a", "1"),
        (
            '--b\r\nContent-Disposition: form-data; name="名"\r\n\r\n值\r\n--b--',
            "multipart/form-data; boundary=b",
            "multipart:名",
            "值",
        ),
        (
            '--b\r\nContent-Disposition: form-data; name="a;b"; filename=c\r\n\r\nx\r\n--b--',
            "multipart/form-data; boundary=b",
            "multipart:a;b",
            "x",
        ),
        ("s=" + b'{"a": "x"}'.hex(), "application/x-www-form-urlencoded", "form:s|json:a", "x"),
        ("s=" + b"lemon-tree".hex(), "application/x-www-form-urlencoded", "form:s", b"lemon-tree".hex()),
        (b"\x0a\x02hi", "application/x-protobuf", "protobuf:1", "hi"),
        (grpc_frame(gzip.compress(b"\x12\x05\x0a\x03abc", mtime=0), 1), "application/grpc", "protobuf:2.1", "abc"),
    ],
)
def test_places(data, content_type, where, value):
    assert fields(data, content_type)[where] == value


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tags%5B%5D=&a+b=", [("tags[]", ""), ("a b", "")]),
        ("abc&xabc=1", [("", "abc"), ("xabc", "1")]),
    ],
)
def test_only_a_parameter_without_an_equals_sign_is_a_bare_value(query, expected):
    assert [(field.name, field.value) for field in url_fields(f"/?{query}")] == expected
