"""Brotli."""

from collections.abc import Iterator

import brotli

from capsift.codecs.codec import codec
from capsift.codecs.compression import CHUNK_BYTES, CompressionCodec


@codec(order=150)
class Brotli(CompressionCodec):
    name = "br"

    def chunks(self, compressed: bytes) -> Iterator[bytes]:
        decompressor = brotli.Decompressor()
        while not decompressor.is_finished():
            chunk = decompressor.process(compressed, output_buffer_limit=CHUNK_BYTES)
            compressed = b""  # the decompressor keeps the input that it has not used yet
            if not chunk and not decompressor.is_finished():
                raise EOFError
            yield chunk

    def encode(self, data: bytes) -> bytes:
        return bytes(brotli.compress(data))
