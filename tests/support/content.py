"""Bodies for the tests of decoding, and the values that are found in them."""

from capsift.content.decoder_input import Content
from capsift.content.walk import body_field, descend


def grpc_frame(payload, flags=0):
    return bytes([flags]) + len(payload).to_bytes(4) + payload


def fields(data, content_type=""):
    """Return the value of each leaf of this body, by its place."""
    content = Content(data.encode() if isinstance(data, str) else data, content_type)
    return {field.where: field.value for field, _, is_leaf in descend([body_field(content)]) if is_leaf}
