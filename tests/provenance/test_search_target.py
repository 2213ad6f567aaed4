import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.provenance.search_target import Target
from tests.redaction.test_redactor import ENCODINGS


@given(
    st.text(string.ascii_letters + string.digits + "+/=_.é中", min_size=4, max_size=30),
    st.sampled_from(sorted(ENCODINGS)),
)
def test_the_anchors_let_every_encoding_through(value, encoding):
    assert Target(value).find_in(f"before {ENCODINGS[encoding](value)} after".encode())


@pytest.mark.parametrize("text", ["7320175", "x32017", "1.32017", "32017.5", "ab-32017-cd", "id_32017"])
def test_part_of_another_value_is_no_match(text):
    assert not Target("32017").find_in(text.encode())


@pytest.mark.parametrize("text", ["/img/32017.png", "ids=1,32017", "id%3D32017", "line\\n32017", "(32017)"])
def test_a_whole_value_among_other_text_is_one(text):
    assert Target("32017").find_in(text.encode())
