import gzip
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.codecs.compression import zstd
from capsift.content.content_encoding import unpack
from capsift.model import BodyState

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}


@given(st.binary(min_size=1), st.lists(st.sampled_from(sorted(COMPRESSORS)), min_size=1, max_size=3))
def test_any_stack_of_codings_round_trips(data, codings):
    packed = data
    for coding in codings:
        packed = COMPRESSORS[coding](packed)
    assert unpack(packed, ", ".join(codings), 1 << 20, maybe_decoded=False).data == data


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_a_bomb_is_cut_at_the_limit(coding):
    packed = brotli.compress(bytes(8 << 20), quality=1) if coding == "br" else COMPRESSORS[coding](bytes(8 << 20))
    body = unpack(packed, coding, 1 << 20)
    assert (body.state, len(body.data)) == (BodyState.CUT, 1 << 16)
    assert "max_body_mb" in body.note


def test_a_stream_that_breaks_off_keeps_its_start():
    text = " ".join(map(str, range(9000))).encode()
    body = unpack(gzip.compress(text)[:4000], "gzip", 1 << 20)
    assert body.state is BodyState.CUT
    assert len(body.data) > 4000
    assert text.startswith(body.data)
