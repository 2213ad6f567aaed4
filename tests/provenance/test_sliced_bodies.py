import pytest

from capsift.provenance.sliced_bodies import _pattern_for


@pytest.mark.parametrize("before", [b'"', rb"\n", b"%3D", rb"\u003d"])
def test_a_word_stands_alone_after_punctuation_or_an_escape(before):
    assert _pattern_for("ABC123").search(before + b'ABC123"')


def test_a_word_does_not_stand_alone_after_letters_that_look_like_an_escape():
    assert not _pattern_for("ABC123").search(b'u003dABC123"')
