import base64
import itertools

import pytest

from capsift.codecs.search import views
from capsift.codecs.views import apply_edits
from capsift.provenance.target import Target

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
