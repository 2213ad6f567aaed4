"""Fixed binary layouts, in the notation of Python's `struct` module."""

import struct
from typing import Any

from capsift.codecs.codec import Arguments, Codec, codec
from capsift.codecs.printable import printable


@codec(order=170)
class StructLayout(Codec):
    """Unpacks binary fields. It gives a list of values, not bytes, so it can only be the last step of decode_value."""

    name = "struct"
    is_binary = True

    def decode_with(self, encoded: bytes, arguments: Arguments) -> list[Any]:
        try:
            size = struct.calcsize(arguments.layout)
            if size > len(encoded):
                raise ValueError(f"the layout needs {size} bytes and there are {len(encoded)}")
            values = struct.unpack_from(arguments.layout, encoded)
        except struct.error as error:
            raise ValueError(str(error)) from None
        return [_readable(value) for value in values]


def _readable(value: Any) -> Any:
    if isinstance(value, bytes):
        return printable(value) or value.hex()
    return value
