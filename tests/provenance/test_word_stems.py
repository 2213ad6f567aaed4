import pytest

from capsift.provenance.word_stems import stems


@pytest.mark.parametrize(
    ("singular", "plural"),
    [("branch", "branches"), ("cache", "caches"), ("box", "boxes"), ("status", "statuses"), ("address", "addresses")],
)
def test_a_noun_and_its_plural_have_one_stem(singular, plural):
    assert stems(f"{singular}_id") == stems(f"/{plural}") != set()
