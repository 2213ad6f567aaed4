"""Zstandard, with any number of frames."""

from collections.abc import Iterator

from capsift.codecs.codec import codec
from capsift.codecs.compression import CHUNK_BYTES, CompressionCodec, zstd


@codec(order=130)
class Zstandard(CompressionCodec):
    name = "zstd"
    magic = b"\x28\xb5\x2f\xfd"

    def chunks(self, compressed: bytes) -> Iterator[bytes]:
        decompressor = zstd.ZstdDecompressor()
        while not decompressor.eof:
            yield decompressor.decompress(compressed, CHUNK_BYTES)
            compressed = b""  # the decompressor keeps the input that it has not used yet
            if not decompressor.eof and decompressor.needs_input:
                raise EOFError
            if decompressor.eof and decompressor.unused_data:  # a further frame
                compressed = decompressor.unused_data
                decompressor = zstd.ZstdDecompressor()

    def encode(self, data: bytes) -> bytes:
        return zstd.compress(data)
