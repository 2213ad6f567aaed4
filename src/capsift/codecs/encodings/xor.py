"""XOR with a repeating key."""

from capsift.codecs.codec import Arguments, Codec, codec
from capsift.codecs.printable import printable

_SAMPLE_BYTES = 4096
_SHOWN_KEYS = 5
_COMMON_IN_ENGLISH = frozenset(b" etaoinshrdlu")


@codec(order=160)
class Xor(Codec):
    name = "xor"
    is_binary = True

    def __init__(self, key: bytes = b"") -> None:
        self._key = key

    def decode(self, encoded: bytes) -> bytes:
        if not self._key:
            raise ValueError("the key has no hex digits")
        repeats = len(encoded) // len(self._key) + 1
        key_stream = (self._key * repeats)[: len(encoded)]
        # As two large integers, which is much faster than byte by byte.
        return (int.from_bytes(encoded) ^ int.from_bytes(key_stream)).to_bytes(len(encoded))

    def encode(self, data: bytes) -> bytes:
        return self.decode(data)

    def decode_with(self, encoded: bytes, arguments: Arguments) -> bytes | list[dict[str, str | None]]:
        """Without a key, return the likeliest one-byte keys, each with the text that it gives."""
        if arguments.key:
            key = bytes.fromhex(arguments.key.removeprefix("0x").zfill(2))  # `0x7` is the byte 07
            return Xor(key).decode(encoded)
        guesses = []
        for key in _likely_keys(encoded[:_SAMPLE_BYTES])[:_SHOWN_KEYS]:
            text = printable(Xor(key).decode(encoded))
            guesses.append({"key": key.hex(), "text": text})
        return guesses


def _likely_keys(sample: bytes) -> list[bytes]:
    """Return the one-byte keys under which the sample is text, the most like English first."""
    scores = {}
    for number in range(1, 256):
        key = bytes([number])
        data = Xor(key).decode(sample)
        if printable(data):
            scores[key] = len([byte for byte in data if byte in _COMMON_IN_ENGLISH])
    return sorted(scores, key=scores.__getitem__, reverse=True)
