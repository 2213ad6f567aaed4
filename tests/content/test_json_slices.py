import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.content import json_slices as slicing
from capsift.content.decoder_input import Content
from capsift.content.decoders import json as json_decoder
from capsift.content.json_slices import json_slices
from capsift.content.searchable_text import readable_form
from capsift.content.walk import body_field, children

KEYS = st.sampled_from(["name", "value", "type", "id", "items", "é/"])
SCALARS = st.one_of(st.none(), st.booleans(), st.integers(), st.sampled_from(["password", "a\nb", "é", ""]))
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner))


def sliced_fields(content):
    return [field for piece in json_slices(content) for field in piece.fields()]


@given(DOCUMENTS, st.integers(1, 40), st.sampled_from([None, 1]))
def test_the_slices_have_the_fields_of_the_whole(document, slice_bytes, indent):
    pairs = [["password", document], {"name": "pin", "value": document}]
    content = Content(json.dumps({"a": document, "b": pairs}, indent=indent).encode(), "application/json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slicing, "SMALLEST_SLICED", 1)
        patch.setattr(slicing, "_SLICE_BYTES", slice_bytes)
        assert sliced_fields(content) == list(children(body_field(content)))


@given(st.text(st.sampled_from(["\\", "/", "u", "0", '"', "\n", "\x01", "é", "\U0001f600", "\ud800"])))
def test_a_large_body_reads_as_if_it_had_been_parsed(text):
    data = json.dumps({text: [text, 1.5, "é"]}, indent=1).replace("/", "\\/").encode()
    expected = readable_form(Content(data))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_decoder, "_LARGE_BYTES", 1)
        assert readable_form(Content(data)) == expected
        assert "\ud800" in text or json_decoder.Json.unparsed_text(Content(data)) == expected


def test_numbers_keep_their_text():
    content = Content(b"[" + b"10.50,-0,1E5," * 4000 + b"7]")
    assert [field.value for field in sliced_fields(content)[:3]] == ["10.50", "-0", "1E5"]


@pytest.mark.parametrize(
    ("start", "end", "content_type"),
    [
        (b"[", b"NaN]", "application/json"),
        (b"[", b"1", "application/json"),
        (b"[", b"1]\n[2]", "application/x-ndjson"),
        (b"[", b'"caf\xe9"]', "application/json; charset=latin-1"),
        (b"[", b'"caf\xc3\xa9"]', "application/json; charset=latin-1"),
        (b"callback([", b"1])", "text/javascript"),
    ],
)
def test_what_is_not_plain_json_in_utf8_is_left_to_the_decoders(start, end, content_type):
    assert json_slices(Content(start + b"1," * 20_000 + end, content_type)) is None


@pytest.mark.parametrize(
    ("value", "may_hold"),
    [
        (base64.b64encode(b"user=ada&pw=plum").decode(), True),
        (base64.urlsafe_b64encode("Zoë's password is plum".encode()).decode(), True),
        (b'{"pw":"plum"}'.hex(), True),
        ("0b1e8f0c-52f5-4c0e-9d3a-6f1f3a1c9b77", False),
        ("some ordinary words", False),
    ],
)
def test_encoded_text_is_noticed(value, may_hold):
    pieces = json_slices(Content(json.dumps([1] * 20_000 + [value]).encode()))
    assert [piece.may_hold_encoded_text() for piece in (pieces[0], pieces[-1])] == [False, may_hold]
