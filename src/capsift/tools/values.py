"""Decoding a value by itself."""

import capsift.library.values
from capsift.redaction.marks import Record
from capsift.replies import values

from .framework.call import Call
from .framework.definition import tool


@tool("http")
def decode_value(
    call: Call, value: str, encoding: str = "auto", key: str = "", format: str = "", offset: int = 0
) -> Record:
    """Decode a value or masked id, finding its layers unaided or as named.

    encoding: Comma list of base64, hex, url, html, jwt, gzip, protobuf, rot13, xor, struct…
    key: For xor, in hex; left out, one-byte keys are tried
    format: For struct, e.g. >IH
    """
    decoded = capsift.library.values.decode_value(call.workspace, value, encoding, key, format)
    return values.decode_value(call, decoded, offset=offset)
