import base64
import itertools
import random

import pytest

from capsift.codecs.byte_edits import apply_edits
from capsift.codecs.decoded_text_search import views
from capsift.codecs.encodings.hex import Hex
from capsift.provenance.search_target import Target

VALUE = b"Zx81kq?>>~Lm3Pq92Aa"
ALPHABETS = {
    "hex": lambda data: data.hex().encode(),
    "HEX": lambda data: data.hex().upper().encode(),
    "base64": base64.b64encode,
    "base64url": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
}


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(ALPHABETS, repeat=2)))
def test_a_value_is_found_and_overwritten_through_two_alphabets(outer, inner):
    def text_with(value):
        return b"see " + ALPHABETS[outer](ALPHABETS[inner](value)) + b" there"

    assert len(Target(VALUE.decode()).find_in(text_with(VALUE)).via) == 2
    view = next(view for view in views(text_with(VALUE)) if VALUE in view.data)
    edited = apply_edits(text_with(VALUE), view.overwrite(view.data.index(VALUE), b"Yy"))
    assert edited == text_with(b"Yy" + VALUE[2:])


@pytest.mark.parametrize("value", [b"4821", b"48213", b"plum-7", VALUE])
@pytest.mark.parametrize("padding", range(20_000, 20_004))
def test_a_large_text_is_decoded_twice_only_around_what_may_be_base64(padding, value):
    twice = base64.b64encode(ALPHABETS["base64url"](value))
    text = (b"var a = b(c); " * 2000)[:padding] + b'"' + twice + b'"; var d;'
    all_views = list(views(text))
    (view,) = [view for view in all_views if value in view.data]
    span = view.locate(view.data.index(value), view.data.index(value) + len(value))
    assert text[span.start : span.end] == twice
    assert sum(len(view.data) for view in all_views) < 5 * len(text)


def test_the_fast_search_for_hex_finds_the_runs_of_its_pattern():
    generator = random.Random(1)
    pieces = [b"ab", b"0", b"1F2e3d", b":", b" ", b"x", b"61:", b"62 "]
    for _ in range(500):
        text = b"".join(generator.choices(pieces, k=30))
        expected = [run.span() for run in Hex.run.finditer(text)]
        assert [run.span() for run in Hex()._runs(text)] == expected
