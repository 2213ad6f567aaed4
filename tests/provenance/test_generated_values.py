"""Which values count as drawn at random by the client."""

import random
import string

import pytest

from capsift.content.field import Field, Step
from capsift.provenance.generated_values import random_recipe


def is_random(value):
    return random_recipe(Field((Step("json"),), "room", value)) == "random"


@pytest.mark.parametrize("value", ["f46q6qgg0ca", "wur0giwgbk", "ojeueztepc1t", "kyxuwazhuj"])
def test_a_short_id_is_random_even_if_it_is_pronounceable(value):
    assert is_random(value)


@pytest.mark.parametrize(
    "value",
    ["morning-keynote", "build2prod", "oauth2client", "postgresql14", "kwalczyk92", "kazakhstan", "xxxxxxxxxx"],
)
def test_a_name_is_not_random(value):
    assert not is_random(value)


def test_few_ids_in_base_36_are_taken_for_words():
    generator = random.Random(1)
    ids = ["".join(generator.choices(string.digits + string.ascii_lowercase, k=11)) for _ in range(1000)]
    assert sum(not is_random(value) for value in ids) < 25
