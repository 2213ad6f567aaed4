import base64
import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.content.searchable_text import readable_form
from tests.support.content import fields, grpc_frame
from tests.support.files import EXAMPLES

TYPES = (
    "application/json text/html text/xml text/event-stream application/x-protobuf application/grpc-web-text "
    "application/grpc multipart/form-data;boundary=b application/x-www-form-urlencoded"
).split()
JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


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


def test_a_page_in_a_form_does_not_set_the_character_set():
    form = {"html": '<meta charset="iso-8859-1">Köln'}
    assert decode(Content(urlencode(form).encode(), "application/x-www-form-urlencoded")).shown() == form


def test_a_legacy_form_is_searched_as_it_is_shown():
    content = Content(b"city=K%F6ln+West&n=1", "application/x-www-form-urlencoded; charset=iso-8859-1")
    assert readable_form(content).decode() == "city=Köln West&n=1"


def test_a_connect_stream_ends_in_json():
    data = grpc_frame(b"\x0a\x01a") + grpc_frame(b'{"error": {"code": "aborted"}}', 0x02)
    shown = decode(Content(data, "application/connect+proto")).shown()
    assert shown == {"messages": [{"1": "a"}, {"error": {"code": "aborted"}}]}


def test_grpc_web_text_comes_in_padded_pieces():
    pieces = [grpc_frame(b"\x0a\x01a"), grpc_frame(b"\x0a\x03bcd"), grpc_frame(b"grpc-status: 5\r\n", 0x80)]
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


@pytest.mark.parametrize("parameters", ['Name="cv"; FileName="é.txt"', "name=cv; filename*=utf-8''%C3%A9.txt"])
def test_a_part_keeps_its_names_however_they_are_written(parameters):
    body = f"--b\r\nContent-Disposition: form-data; {parameters}\r\n\r\nhi\r\n--b--\r\n"
    (part,) = decode(Content(body.encode(), "multipart/form-data; boundary=b")).parts
    assert (part.name, part.filename) == ("cv", "é.txt")


def test_grpc_web_text_counts_what_follows_a_damaged_piece():
    whole = base64.b64encode(grpc_frame(b"\x0a\x03abc"))
    decoded = decode(Content(whole + b"!!!=" + whole, "application/grpc-web-text"))
    assert len(decoded.messages) == 1
    assert decoded.leftover == len(b"!!!=" + whole)


def form_with(disposition, data, content_type="text/plain"):
    head = f"--b\r\nContent-Disposition: form-data; {disposition}\r\nContent-Type: {content_type}\r\n\r\n"
    return Content(head.encode() + data + b"\r\n--b--\r\n", "multipart/form-data; boundary=b")


@pytest.mark.parametrize(
    "disposition, name, filename",
    [
        (r'name="f"; filename="a\"b.txt"', "f", 'a"b.txt'),
        (r'name="f"; filename="C:\docs\a.txt"', "f", r"C:\docs\a.txt"),
        (r'name="f\"; filename="a;b"', "f\\", "a;b"),
        ('name=f; filename=""', "f", ""),
    ],
)
def test_a_backslash_in_a_part_name_escapes_only_a_quote(disposition, name, filename):
    (part,) = decode(form_with(disposition, b"x")).parts
    assert (part.name, part.filename) == (name, filename)


def test_an_uploaded_email_is_one_file_and_its_encoded_text_is_still_read():
    email = b"Subject: hi\nContent-Type: text/plain\nContent-Transfer-Encoding: base64\n\n" + base64.b64encode(
        b"pin 4821"
    )
    decoded = decode(form_with('name="mail"; filename="a.eml"', email, "message/rfc822"))
    (part,) = decoded.parts
    assert (part.name, part.filename, part.content.data) == ("mail", "a.eml", email)
    assert "pin 4821" in [field.value for field in decoded.fields()]
