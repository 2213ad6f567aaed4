"""A long text with few escapes is searched in another way than a short one, with the same result."""

from hypothesis import given
from hypothesis import strategies as st

from capsift.codecs.decoded_text_search import unescaped
from capsift.codecs.decoded_views import View

PARTS = [b"%41", b"%25", b"%5C", b"\\", b"n", b"\\u00e9", b"&amp;", b"lt;", b"&#65;", b"%", b"A" * 64, b"\r\n", b"\n"]
PADDING = b" " * 20_000


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=20).map(b"".join))
def test_padding_changes_neither_the_reading_nor_its_offsets(text):
    short = unescaped(View(text))[-1]
    long = unescaped(View(text + PADDING))[-1]
    assert long.data == short.data + PADDING
    for position in range(len(short.data)):
        assert long.locate(position, position + 1) == short.locate(position, position + 1)
