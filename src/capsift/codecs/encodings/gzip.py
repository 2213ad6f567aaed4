"""gzip, with any number of members."""

import gzip
import zlib
from collections.abc import Iterator

from capsift.codecs.codec import codec
from capsift.codecs.compression import GZIP_MAGIC, CompressionCodec, inflate

_WITH_GZIP_HEADER = zlib.MAX_WBITS | 16


@codec(order=120)
class Gzip(CompressionCodec):
    name = "gzip"
    magic = GZIP_MAGIC

    def chunks(self, compressed: bytes) -> Iterator[bytes]:
        return inflate(compressed, _WITH_GZIP_HEADER)

    def encode(self, data: bytes) -> bytes:
        return gzip.compress(data, mtime=0)
