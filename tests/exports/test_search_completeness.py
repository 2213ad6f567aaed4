import gzip

import pytest

from capsift.content.decoder_input import Content
from capsift.content.decoders.grpc import Grpc
from capsift.exports.search_completeness import is_understood

COMPRESSED = 0x01
TRAILERS = 0x80


def grpc_json(flags, payload):
    frame = bytes([flags]) + len(payload).to_bytes(4) + payload
    return Grpc(Content(frame, "application/grpc+json", "utf-8"))


@pytest.mark.parametrize("flags", [COMPRESSED, COMPRESSED | TRAILERS])
def test_a_grpc_frame_is_understood_only_if_it_could_be_decompressed(flags):
    whole = gzip.compress(b'{"password": "correct horse battery"}')
    cut_short = whole[:-12]

    assert is_understood(grpc_json(flags, whole))
    assert not is_understood(grpc_json(flags, cut_short))
