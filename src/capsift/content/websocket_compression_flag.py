"""Reads the bit with which a WebSocket frame says that its message is compressed. Importing it imports wsproto."""

from wsproto.extensions import Extension
from wsproto.frame_protocol import RsvBits

_TEXT_AND_BINARY_OPCODES = (1, 2)


class CompressionFlag(Extension):
    """Only notes which messages are compressed. wsproto's own extension would inflate them without a limit."""

    name = "permessage-deflate"
    is_set = False
    """Whether the latest message to begin is compressed."""

    def enabled(self) -> bool:
        return True

    def offer(self) -> bool:
        return False

    def frame_inbound_header(self, proto: object, opcode: int, rsv: RsvBits, payload_length: int) -> RsvBits:
        if opcode in _TEXT_AND_BINARY_OPCODES:
            self.is_set = rsv.rsv1
        return RsvBits(True, False, False)  # the reserved bits that this extension allows
