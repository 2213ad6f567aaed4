"""Round trips, look-alikes and hostile input for the binary formats and the text protocols."""

import base64
import gzip
import json
import random
import zlib

import cbor2
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.component_failures import FailureLog
from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.content.searchable_text import readable_form
from tests.support.content import fields
from tests.support.files import entry, write_har

pack = msgspec.msgpack.encode
TEXT = st.text(st.characters(codec="utf-8"), max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=8,
)
SAMPLES = [
    (pack({"name": "Ann", "list": [1, 2.5, b"\xff\x00", gzip.compress(b"inner")]}), "application/msgpack"),
    (cbor2.dumps({"name": "Ann", "set": {1}, "tag": cbor2.CBORTag(99, [2**70])}), "application/cbor"),
    (b"\x0d\x95\x01\x80\xc0\xa4Send\x91\xa2hi\x02\x91\x06", ""),
    (b'{"type":1,"arguments":[]}\x1e{"type":6}\x1e', ""),
    (b'SEND\ndestination:/a\\cb\ncontent-length:7\n\n{"a":1}\0\n', ""),
    (b'a["SEND\\n\\nhi\\u0000"]\n', ""),
    (b'42/shop,7["a",1]\x1e2\x1ebAQID', ""),
    (b'9:42["a",1]2:40', ""),
    (b'0:{"a":"$@1"}\n2:T2,hi:HL["/a"]\n1:E{"digest":"1"}\n', "text/x-component"),
    (zlib.compress(b'{"a":1}'), ""),
    (b'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{"}}]}}]}\n\n', ""),
]


class Unchanged:
    def text(self, value, name):
        return value

    def content(self, content, name):
        return content.data


def shown(data, content_type=""):
    return decode(Content(data, content_type)).shown()


def kind(data, content_type=""):
    return decode(Content(data, content_type)).kind


@given(VALUES)
def test_documents_round_trip_in_every_format(value):
    document = {"value": value}
    text = json.dumps(document).encode()
    assert shown(pack(document), "application/x-msgpack") == document
    assert shown(cbor2.dumps(document), "application/cbor") == document
    assert shown(gzip.compress(text)) == shown(zlib.compress(text), "text/plain") == document
    assert shown(text + b"\x1e" + text + b"\x1e") == [document, document]
    assert shown(b'42["e",%b]' % text) == [{"type": "event", "data": ["e", document]}]
    assert shown(b"SEND\n\n%b\0" % text) == [{"command": "SEND", "headers": {}, "body": document}]
    assert shown(b"a:%b\n" % text, "text/x-component") == {"a": document}


@given(st.binary(max_size=40), TEXT)
def test_lengths_are_obeyed(data, text):
    (frame,) = decode(Content(b"SEND\ncontent-length:%d\n\n%b\0" % (len(data), data))).frames
    assert frame.body.data == data
    assert shown(b"1:T%x,%b0:1\n" % (len(text.encode()), text.encode()), "text/x-component") == {"1": text, "0": 1}


@pytest.mark.parametrize(("sample", "content_type"), SAMPLES)
def test_no_damage_makes_a_decoder_fail(sample, content_type):
    assert kind(sample, content_type) not in ("text", "binary")
    chance = random.Random(1)
    with FailureLog() as failures:
        for _ in range(200):
            data = bytearray(sample)
            position = chance.randrange(len(data))
            data[position : position + chance.choice([0, 1, 1, 99])] = chance.randbytes(chance.randrange(2))
            content = Content(bytes(data), content_type)
            decoded = decode(content)
            json.loads(as_text([decoded.shown()]))
            readable_form(content)
            fields(content.data, content_type)
            assert isinstance(decoded.error(), str)
            if decoded.is_whole:
                decoded.rewritten(Unchanged())
    assert failures.notes == []


def test_random_bytes_are_none_of_the_formats():
    chance = random.Random(1)
    kinds = {kind(chance.randbytes(chance.choice([2, 4, 8, 16, 32, 200]))) for _ in range(10_000)}
    assert kinds <= {"binary", "text", "protobuf", "form"}


@pytest.mark.parametrize(
    "text", ["42", "40", "40/100", "1:2", "12:30", "bread", "SEND\nthe parcel", "x^2 + 1", '["SEND\\nit"]', "data:,a"]
)
def test_text_that_resembles_a_protocol_is_left_alone(text):
    assert kind(text.encode(), "text/plain") in ("text", "json")


@pytest.mark.parametrize(
    ("data", "content_type"),
    [
        (b"\x91" * 300 + b"\x01", "application/msgpack"),
        (b"\x91" * 100_000, "application/msgpack"),
        (b"\xdd\x7f\xff\xff\xff\x01", "application/msgpack"),
        (b"\x81" * 100_000 + b"\x01", "application/cbor"),
        (b"\x9b\x00\x00\x00\xff\xff\xff\xff\xff\x01", "application/cbor"),
        (b"\xd8\x1c\x81\xd8\x1d\x00", "application/cbor"),
    ],
    ids=["deep", "very deep", "long", "deep CBOR", "long CBOR", "CBOR that holds itself"],
)
def test_hostile_documents_stay_binary(data, content_type):
    assert kind(data, content_type) == "binary"


def test_references_cannot_multiply_a_cbor_document():
    value = ["leaf"]
    for _ in range(40):
        value = [value, value]
    assert kind(cbor2.dumps(value, value_sharing=True), "application/cbor") == "binary"


def test_layers_are_limited():
    packed, framed = b"the core", b"the core"
    for _ in range(40):
        packed = gzip.compress(packed)
        framed = b"SEND\ncontent-length:%d\n\n%b\0" % (len(framed), framed)
    assert shown(packed)["binary"] == "application/gzip"
    assert as_text(shown(framed)).count("command") == 8


@pytest.mark.parametrize("data", [gzip.compress(b"a" * 3_000_000), gzip.compress(b"some text")[:-8] + bytes(8)])
def test_what_cannot_be_unpacked_is_said_and_dropped(capsift, tmp_path, data):
    har = write_har(tmp_path, entry(reply=data))
    assert capsift.get_request(har, 0)["response"]["body"]["problem"]
    assert "could not be decompressed" in capsift.search_traffic(har, "text")["coverage"][0]
    assert capsift.export_session(har, tmp_path / "clean.har", sanitize=True)["dropped"]


def test_what_is_unpacked_counts_towards_the_limit_of_a_capture(capsift, tmp_path):
    text = json.dumps([{"number": number, "note": "the same " * 20} for number in range(6000)])
    har = write_har(tmp_path, entry(reply=gzip.compress(text.encode())))
    assert "max_capture_mb" in capsift.with_settings(max_capture_mb=1).error("list_requests", har)


def test_a_secret_within_nested_formats_or_as_a_number_is_replaced(capsift, tmp_path):
    body = pack({"pin": 48291736, "inner": gzip.compress(cbor2.dumps({"password": "PlumTart42x"}))})
    har = write_har(tmp_path, entry(send=body), entry(reply="PlumTart42x 48291736"))
    assert capsift.get_request(har, 1)["response"]["body"]["text"].count("REDACTED") == 2
    capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    sent = json.loads((tmp_path / "clean.har").read_bytes())["log"]["entries"][0]["request"]["postData"]["text"]
    cleaned = msgspec.msgpack.decode(base64.b64decode(sent))
    assert isinstance(cleaned["pin"], int) and cleaned["pin"] != 48291736
    assert cbor2.loads(gzip.decompress(cleaned["inner"]))["password"].isdecimal()
    for language in ("python", "curl"):
        assert any("secret" in caveat for caveat in capsift.generate_script(har, 0, language)["caveats"])


@pytest.mark.parametrize("packed", [lambda value: gzip.compress(json.dumps([value] * 3).encode()), pack])
def test_a_packed_part_of_a_form_is_searched_and_cleaned(capsift, tmp_path, packed):
    part = packed({"password": "PlumTart42x", "place": "harbour"})
    body = b'--b\r\nContent-Disposition: form-data; name="log"; filename="log"\r\n\r\n%b\r\n--b--\r\n' % part
    har = write_har(tmp_path, entry(send=body, send_type="multipart/form-data; boundary=b"))
    clean = tmp_path / "clean.har"
    capsift.export_session(har, clean, sanitize=True)
    assert [capsift.search_traffic(har, word)["total"] for word in ("harbour", "PlumTart")] == [1, 1]
    assert [capsift.search_traffic(clean, word)["total"] for word in ("harbour", "PlumTart")] == [1, 0]


def test_what_is_sent_as_a_picture_is_not_unpacked():
    assert kind(gzip.compress(b'{"password": "PlumTart42x"}'), "image/png") == "binary"


def test_a_script_says_that_it_cannot_put_a_value_into_a_compressed_body(capsift, tmp_path):
    order = {"order": "ord7f31c9e02ad4"}
    har = write_har(tmp_path, entry(reply=order), entry(send=gzip.compress(json.dumps([order] * 3).encode())))
    assert any("order" in caveat for caveat in capsift.generate_script(har, 1)["caveats"])


def test_decode_value_reads_messagepack(capsift):
    value = base64.b64encode(pack({"port": "Oban", "days": 2})).decode()
    assert '{"port":"Oban","days":2}' in capsift.text("decode_value", value)
