import msgspec

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode


def failed_completion(error):
    packed = msgspec.msgpack.encode([3, {}, "1", 1, error])
    return bytes([len(packed)]) + packed


def test_an_edit_of_a_completions_error_is_written_back():
    decoded = decode(Content(failed_completion("no such token abc")))
    (message,) = decoded.messages
    edited = decoded.with_documents(iter([{**message, "error": "no such token"}]))
    assert edited == failed_completion("no such token")
