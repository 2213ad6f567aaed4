import base64
import gzip
import json
import struct
import zlib
from urllib.parse import urlencode

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.codecs.compression import zstd
from capsift.content.content_encoding import unpack
from capsift.content.decoders import as_text, decode, readable_form
from capsift.content.field import Content
from capsift.content.walk import body_field, descend
from capsift.model import BodyState
from tests.support.client import rows
from tests.support.files import EXAMPLES, entry, write_har

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
TYPES = (
    "application/json text/html text/xml text/event-stream application/x-protobuf application/grpc-web-text "
    "application/grpc multipart/form-data;boundary=b application/x-www-form-urlencoded"
).split()
JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def fields(data, content_type=""):
    content = Content(data.encode() if isinstance(data, str) else data, content_type)
    return {field.where: field.value for field, _, is_leaf in descend([body_field(content)]) if is_leaf}


def frame(payload, flags=0):
    return bytes([flags]) + len(payload).to_bytes(4) + payload


@given(st.binary(min_size=1), st.lists(st.sampled_from(sorted(COMPRESSORS)), min_size=1, max_size=3))
def test_any_stack_of_codings_round_trips(data, codings):
    packed = data
    for coding in codings:
        packed = COMPRESSORS[coding](packed)
    assert unpack(packed, ", ".join(codings), 1 << 20, maybe_decoded=False).data == data


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_a_bomb_is_cut_at_the_limit(coding):
    packed = brotli.compress(bytes(8 << 20), quality=1) if coding == "br" else COMPRESSORS[coding](bytes(8 << 20))
    body = unpack(packed, coding, 1 << 20)
    assert (body.state, len(body.data)) == (BodyState.CUT, 1 << 16)
    assert "max_body_mb" in body.note


def test_a_stream_that_breaks_off_keeps_its_start():
    text = " ".join(map(str, range(9000))).encode()
    body = unpack(gzip.compress(text)[:4000], "gzip", 1 << 20)
    assert body.state is BodyState.CUT
    assert len(body.data) > 4000
    assert text.startswith(body.data)


@given(st.binary() | st.text('<>{}[]":,=&%\\\n-ab1').map(str.encode), st.sampled_from(["", *TYPES]))
def test_any_bytes_decode_to_something_that_can_be_written(data, content_type):
    content = Content(data, content_type)
    assert isinstance(as_text(decode(content).shown()), str)
    assert (readable_form(content) or b"").decode() is not None
    assert all(value.encode() is not None for value in fields(data, content_type).values())


@given(st.dictionaries(st.text(), JSON), st.booleans())
def test_json_round_trips(document, escaped):
    assert decode(Content(json.dumps(document, ensure_ascii=escaped).encode(), "application/json")).shown() == document


@given(
    st.dictionaries(
        st.text("abc é&=", min_size=1), st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")), min_size=1
    )
)
def test_forms_round_trip(form):
    assert decode(Content(urlencode(form).encode(), "application/x-www-form-urlencoded; charset=utf-8")).shown() == form


@pytest.mark.parametrize(
    ("data", "content_type", "where", "value"),
    [
        (')]}\'\n{"a": [{"b.c": 1}]}', "", 'json:a[0]["b.c"]', "1"),
        ('cb({"a": "{\\"b\\": \\"x\\"}"});', "text/javascript", "json:a|json:b", "x"),
        ('{"a": 1}\n{"b": 2}\n', "application/x-ndjson", "json:b", "2"),
        ("next=https%3A%2F%2Fa.test%2F%3Fq%3Dx", "application/x-www-form-urlencoded", "form:next|query:q", "x"),
        ('<s:E xmlns:s="u"><B id="7">a &amp; b</B></s:E>', "text/xml", "xml:E/B", "a & b"),
        ('<script id="d" type="application/json">{"a": "x"}</script>', "text/html", "html:script[id=d]|json:a", "x"),
        ('data: {"a":\r\ndata: 1}\r\n\r\n', "text/event-stream", "sse:0|json:a", "1"),
        (
            '--b\r\nContent-Disposition: form-data; name="名"\r\n\r\n值\r\n--b--',
            "multipart/form-data; boundary=b",
            "multipart:名",
            "值",
        ),
        (b"\x0a\x02hi", "application/x-protobuf", "protobuf:1", "hi"),
        (frame(gzip.compress(b"\x12\x05\x0a\x03abc", mtime=0), 1), "application/grpc", "protobuf:2.1", "abc"),
    ],
)
def test_places(data, content_type, where, value):
    assert fields(data, content_type)[where] == value


def test_grpc_web_text_comes_in_padded_pieces():
    pieces = [frame(b"\x0a\x01a"), frame(b"\x0a\x03bcd"), frame(b"grpc-status: 5\r\n", 0x80)]
    shown = decode(Content(b"".join(map(base64.b64encode, pieces)), "application/grpc-web-text")).shown()
    assert shown == {"messages": [{"1": "a"}, {"1": "bcd"}], "trailers": {"grpc-status": "5"}}


@pytest.mark.parametrize("text", ["[" * 300 + "]" * 300, "[" * 100_000, "<a>" * 100_000])
def test_deep_nesting_stays_text(text):
    assert decode(Content(text.encode(), "text/html" if text[0] == "<" else "application/json")).kind == "text"


def test_binary_is_described(capsift):
    assert capsift.get_request(EXAMPLES / "session.har", 2)["response"]["body"]["content"] == {
        "binary": "image/png",
        "bytes": 70,
    }


@pytest.fixture
def orders(tmp_path):
    order = b"\x0a\x05ord_1\x12\x08hunter22\x1a\x05\x0a\x03CNY"
    rpc = entry(
        "https://shop.test/shop.Orders/Create",
        send=frame(b"\x0a\x03tea"),
        send_type="application/grpc",
        reply=frame(order),
        reply_type="application/grpc",
    )
    return write_har(tmp_path, rpc, entry(reply=order, reply_type="application/x-protobuf"))


def test_a_schema_names_the_fields_and_so_the_secrets(capsift, orders):
    schema = EXAMPLES / "proto" / "orders.proto"
    by_service = capsift.get_request(orders, 0, proto_file=schema)
    assert by_service["request"]["body"]["content"] == {"messages": [{"item": "tea"}]}
    for name in ("Order", "shop.Order"):
        shown = capsift.get_request(orders, 1, proto_file="orders.proto", proto_root=schema.parent, proto_type=name)
        order = shown["response"]["body"]["content"]
        assert (order["id"], order["total"], order["access_token"][:9]) == ("ord_1", {"currency": "CNY"}, "<REDACTED")
    assert "Set proto_type to one of: shop.CreateRequest" in capsift.error("get_request", orders, 1, proto_file=schema)


def test_the_only_message_needs_no_name_and_a_bad_schema_is_not_quoted(capsift, orders, tmp_path):
    (schema := tmp_path / "one.proto").write_text('syntax = "proto3"; message Only { string id = 1; }')
    assert capsift.get_request(orders, 1, proto_file=schema)["response"]["body"]["content"] == {"id": "ord_1"}
    schema.write_text("private words")
    message = capsift.error("get_request", orders, 1, proto_file=schema)
    assert "does not compile" in message
    assert "private" not in message


def test_endpoints_fold_ids_and_name_operations(capsift, orders, tmp_path):
    failing = entry(
        "https://a.test/graphql", send={"query": "mutation Pay { pay }"}, reply={"errors": [{"message": "no"}]}
    )
    ids = ["42", "3e2434e3-7af0-47bc-88d6-af57da711448", "u_Jvo7clXJ5pgL"]
    path = write_har(
        tmp_path, *(entry(f"https://a.test/v1/oauth2/{id_}/getUserInfo") for id_ in ids), failing, name="b.har"
    )
    assert [(row["endpoint"], row["requests"], row["errors"]) for row in rows(capsift.list_endpoints(path))] == [
        ("GET a.test/v1/oauth2/{id}/getUserInfo", 3, 0),
        ("POST a.test/graphql mutation Pay", 1, 1),
    ]


@pytest.mark.parametrize(
    ("value", "arguments", "steps", "result"),
    [
        (base64.b64encode(gzip.compress(b'{"a": 1}', mtime=0)).decode(), {}, ["base64", "gzip"], {"a": 1}),
        ("68656c6c6f", {}, ["hex"], "hello"),
        ("a%2520b", {}, ["url", "url"], "a b"),
        ("plain words", {}, [], "plain words"),
        ("CJYB", {"encoding": "protobuf"}, ["base64", "protobuf"], {"1": 150}),
        ("uryyb", {"encoding": "rot13"}, ["rot13"], "hello"),
        ("2a272e2e2d", {"encoding": "xor", "key": "42"}, ["hex", "xor"], "hello"),
        (struct.pack(">IH", 7, 9).hex(), {"encoding": "struct", "format": ">IH"}, ["hex", "struct"], [7, 9]),
    ],
)
def test_decode_value(capsift, value, arguments, steps, result):
    decoded = capsift.decode_value(value, **arguments)
    assert (decoded["steps"], decoded["result"]) == (steps, result)


def test_decode_value_finds_a_one_byte_xor_key(capsift):
    hidden = bytes(byte ^ 0x5A for byte in b"meet at the north station").hex()
    assert capsift.decode_value(hidden, "xor")["result"][0] == {"key": "5a", "text": "meet at the north station"}


def test_a_blank_xor_key_is_refused(capsift):
    assert capsift.error("decode_value", "2a272e", "xor", "  ").startswith("InvalidParameter")
