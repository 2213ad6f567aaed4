"""The smallest whole file of each format that can be carved."""

import base64
import gzip
import io
import random
import struct
import wave
import zipfile
import zlib

NOISE = random.Random(2).randbytes(4000)


def png():
    def chunk(kind, data):
        return struct.pack("!I", len(data)) + kind + data + struct.pack("!I", zlib.crc32(kind + data))

    header = struct.pack("!IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def archive(buffer):
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("inner.png"), png())


def sound(buffer):
    with wave.open(buffer, "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(NOISE[:100])


def program():
    headers = (
        b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xHHH", 0x40, b"PE", 0x14C, 1, 224, 0x102, 0x10B) + bytes(222)
    )
    return (headers + struct.pack("<8s8xII", b".text", 512, 512)).ljust(512, b"\0") + NOISE[:512]


SAMPLES = {
    "png": png(),
    "zip": written(archive),
    "wav": written(sound),
    "gz": gzip.compress(NOISE[:300], mtime=0),
    "exe": program(),
    "elf": b"\x7fELF\2\1\1".ljust(32, b"\0")
    + struct.pack("<QQ4x6H8xQ16xQ16x", 64, 0, 64, 56, 1, 0, 0, 0, 0, 130)
    + NOISE[:10],
    "gif": base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"),
    "jpg": b"\xff\xd8\xff\xe0\0\6\xff\xd9ab\xff\xda\0\3\0scan\xff\0more\xff\xd9",
    "pdf": b"%PDF-1.4\nxref\n0 1\ntrailer\n<<>>\nstartxref\n9\n%%EOF\n",
}
