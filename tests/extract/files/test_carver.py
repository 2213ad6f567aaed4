import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.extract.files.carver import carve
from tests.support.sample_files import NOISE, SAMPLES


def carved(data):
    return [(found.extension, data[found.start : found.end]) for found in carve(data, 0, len(data), 1 << 20)]


def test_each_format_is_cut_at_its_true_end():
    assert carved(NOISE + NOISE[:50].join(SAMPLES.values()) + NOISE) == list(SAMPLES.items())


@pytest.mark.parametrize("extension", SAMPLES)
def test_a_signature_without_its_file_is_nothing(extension):
    sample = SAMPLES[extension]
    assert carved(sample[:12] + NOISE[:3]) == []
    assert extension not in dict(carved(sample[:-8]))


@given(st.sampled_from(list(SAMPLES.values())), st.integers(0, 2000), st.binary(min_size=1, max_size=8))
def test_damage_never_leads_outside_the_data(sample, at, damage):
    at %= len(sample)
    data = sample[:at] + damage + sample[at + len(damage) :]
    assert all(0 <= found.start < found.end <= len(data) for found in carve(data, 0, len(data), 1 << 20))
