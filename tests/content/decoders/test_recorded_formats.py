"""Every decoder, on what real programs sent. `tests/data/decoders` says which."""

import json
import re

import cbor2
import msgspec
import pytest

import capsift as library
from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.content.searchable_text import readable_form
from tests.support.client import rows
from tests.support.files import ROOT

FORMATS = ROOT / "tests" / "data" / "decoders" / "formats.har"
SECRET = re.compile(r"\w+-Pw\d\dx|\w+7Tk29xQ")
DOCUMENT = {"name": "Ann Café", "place": "harbour", "price": 10.5, "tags": ["a", None, True], "by_id": {"7": "seven"}}


@pytest.fixture(scope="module")
def exchanges(shared):
    with library.open(FORMATS, settings=shared.settings) as capture:
        return list(capture.exchanges())


def contents(exchange):
    bodies = [Content.of(message) for _, message in exchange.sides()]
    return [each for each in bodies + [Content(message.data) for message in exchange.messages] if each.data]


def all_text(exchanges):
    texts = []
    for exchange in exchanges:
        for content in contents(exchange):
            texts += [content.data, readable_form(content) or b""]
    return b"\n".join(texts).decode(errors="replace")


def at_port(exchanges, port):
    return [exchange for exchange in exchanges if exchange.target.port == port]


@pytest.mark.parametrize(("index", "kind"), [(0, "msgpack"), (2, "cbor"), (4, "json"), (6, "json")])
def test_binary_documents_in_bodies_and_messages(shared, index, kind):
    body = shared.get_request(FORMATS, index)["response"]["body"]
    message = shared.get_websocket_messages(FORMATS, 8)["messages"][index]
    for shown in (body, message):
        assert shown["kind"] == kind
        assert shown.get("compression") == {4: "gzip", 6: "zlib"}.get(index)
        assert shown["content"].items() >= DOCUMENT.items()
    selected = shared.get_request(FORMATS, index, json_path="$.tags[0]")["response"]["body"]
    assert selected["content"] == {"$['tags'][0]": "a"}


@pytest.mark.parametrize(
    ("port", "kind", "expected"),
    [
        (5602, "socket.io", '{"type":"ack","namespace":"/shop","id":1,"data":[{"ok":false,"error":"no stock"}]}'),
        (5602, "socket.io", '{"type":"attachment","base64":"cGxhaW4gbm90ZQ=="}'),
        (5603, "socket.io", '"data":["news",{"price":10.5},"harbour"]'),
        (5604, "msgpack", '"data":["news",{"price":10.5},"harbour"]'),
        (5605, "socket.io-v2", '"name":"Ann Café 🙂"'),
        (5601, "signalr", '{"type":2,"invocationId":"3","item":1}'),
        (5601, "sse", '{"data":[{"type":3,"invocationId":"0","result":{'),
        (5606, "signalr-msgpack", '[{"type":3,"invocationId":"1","error":"no stock of tea"}]'),
        (5606, "signalr-msgpack", '"item":0},{"type":3,"invocationId":"3"},{"type":6}]'),
        (5607, "stomp", '{"command":"SUBSCRIBE","headers":{"id":"sub-0","destination":"/topic/a:b"}}'),
        (5608, "sockjs", '"body":{"item":"harbour tea"'),
        (5609, "react-rows", '"2":{"import":["12",["3","3.js"],"Cart"]},"hints":["/a.css","style"],"1":"harbour café'),
    ],
)
def test_each_protocol_is_read(exchanges, port, kind, expected):
    shown = []
    for exchange in at_port(exchanges, port):
        shown += [as_text(decoded.shown()) for decoded in map(decode, contents(exchange)) if decoded.kind == kind]
    assert any(expected in text for text in shown)


@pytest.mark.parametrize(
    "data",
    [
        b'{"minorVersion":0}\x1e\x02\x91\x06',
        b'\x80"' + msgspec.msgpack.encode([2, {}, "1", "a" * 4344]),  # the length 4352 ends in a quotation mark
    ],
    ids=["handshake", "length"],
)
def test_binary_signalr_that_starts_like_json_is_read(data):
    assert decode(Content(data)).kind == "signalr-msgpack"


def test_no_reply_shows_a_password_or_a_token(shared, exchanges):
    assert len(set(SECRET.findall(all_text(exchanges)))) > 30
    replies = [shared.text("search_traffic", FORMATS, query) for query in ("-Pw", "7Tk29")]
    for exchange in exchanges:
        replies.append(shared.text("get_request", FORMATS, exchange.index))
        if exchange.messages:
            replies.append(shared.text("get_websocket_messages", FORMATS, exchange.index))
    assert SECRET.findall("".join(replies)) == []


def test_a_sanitised_export_keeps_each_format_and_no_secret(shared, exchanges, tmp_path):
    assert not shared.export_session(FORMATS, tmp_path / "clean.har", sanitize=True).get("dropped")
    with library.open(tmp_path / "clean.har") as capture:
        cleaned = list(capture.exchanges())
        login = msgspec.msgpack.decode(cleaned[0].response.body.data)
        assert capture.trace_value(login["token"]).used_in[0].where == "header:x-ref"
    assert SECRET.findall(all_text(cleaned)) == []
    for before, after in zip(exchanges, cleaned, strict=True):
        assert [decode(each).kind for each in contents(after)] == [decode(each).kind for each in contents(before)]
    assert cbor2.loads(cleaned[2].response.body.data)["avatar"] == b"\x00\xff\x01"


@pytest.mark.parametrize(
    ("token", "origin", "use"),
    [
        ("msg", "msgpack:token", "header:x-ref"),
        ("cbo", "cbor:token", "header:x-ref"),
        ("gzi", "json:token", "header:x-ref"),
        ("zli", "json:token", "header:x-ref"),
        ("pol", "json:[0].token", "json:[1].token"),
        ("old", "json:[0].token", "json:[1].token"),
        ("pak", "ws:4|msgpack:data[0].token", "ws:5|msgpack:data[1].token"),
        ("stm", "ws:3|json:token", "ws:4|json:token"),
        ("rsc", "row:1|json:token", "json:[0]"),
    ],
)
def test_a_token_is_traced(shared, token, origin, use):
    with library.open(FORMATS, settings=shared.settings) as capture:
        trace = capture.trace_value(f"{token}7Tk29xQ")
    assert (trace.origin.side, trace.origin.where, trace.used_in[0].where) == ("response", origin, use)


def test_search_reads_decoded_content(shared):
    hits = rows(shared.search_traffic(FORMATS, "Ann Café"))
    assert {0, 2, 4, 6, 8} <= {hit["index"] for hit in hits}


def test_failures_inside_a_200(shared):
    errors = [row["error"] for row in rows(shared.list_requests(FORMATS, status="failed", sort="index"))]
    assert errors == [
        *["no stock"] * 5,
        "not an admin",
        "no stock",
        "An unexpected error occurred invoking 'Order' on the server. HubException: no stock of tea",
        "no stock",
        "Invalid credentials",
        "the server threw an error, with the digest 2871",
    ]


@pytest.mark.parametrize(("index", "reason"), [(1, "MessagePack"), (3, "CBOR"), (5, "compressed")])
def test_a_script_says_that_it_cannot_take_a_value_from_a_binary_body(shared, index, reason):
    script = shared.generate_script(FORMATS, index)
    assert any(reason in caveat and "scripts do not decode" in caveat for caveat in script["caveats"])
    assert not SECRET.search(json.dumps(script))


def test_a_script_takes_values_from_text_protocols(shared, exchanges):
    order = at_port(exchanges, 5602)[3]
    throw = at_port(exchanges, 5609)[2]
    for exchange in (order, throw):
        script = shared.generate_script(FORMATS, exchange.index)
        assert re.search(r"token = .*search\(", script["script"])
        assert not SECRET.search(json.dumps(script))
