"""HTTP/3 (RFC 9114) from decrypted QUIC streams. pylsqpack decodes the headers, which tshark before 4.2 cannot."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.framing.half_stream import HalfStream, Range
from capsift.framing.http_transaction import EncodedText, RawMessage, Transaction
from capsift.model import Headers
from capsift.packets.reassembly.connections import Connection

_DATA_FRAME = 0
_HEADERS_FRAME = 1
_SETTINGS_FRAME = 4
_MAX_TABLE_CAPACITY_SETTING = 1

# The two lowest bits of a QUIC stream's id say who opened it, and whether it is unidirectional.
_STREAM_ID_KINDS = 4
_CLIENT_BIDIRECTIONAL = 0b00
_UNIDIRECTIONAL = 0b10
# A unidirectional stream starts with a byte that gives its type.
_CONTROL_STREAM = 0
_ENCODER_STREAM = 2
_AFTER_STREAM_TYPE = 1

_LARGEST_TABLE = 1 << 24
_MAX_BLOCKED_STREAMS = 1 << 12


class _Frame(NamedTuple):
    type: int
    payload: Range
    missing: int
    """How many bytes of the payload were not captured."""


class _HeaderBlock(NamedTuple):
    last_packet: int
    """The number of the captured frame that completed it."""
    message: RawMessage
    payload: Range


def transactions(connection: Connection) -> list[Transaction]:
    """Return the connection's HTTP/3 transactions, or an empty list if it carries another protocol."""
    client_control = _unidirectional_stream(connection, connection.client, _CONTROL_STREAM)
    server_control = _unidirectional_stream(connection, connection.server, _CONTROL_STREAM)
    if not (_opens_with_settings(client_control) or _opens_with_settings(server_control)):
        return []
    request_ids = _request_stream_ids(connection)
    requests = _read_side(connection, connection.client, request_ids, peer_control=server_control)
    responses = _read_side(connection, connection.server, request_ids, peer_control=client_control)
    paired = []
    for stream_id in request_ids:
        request = requests.get(stream_id)
        response = responses.get(stream_id)
        if request or response:
            paired.append(Transaction("HTTP/3", connection.client, request, response, stream_id))
    return paired


def _stream_ids(connection: Connection) -> list[int]:
    """Return the ids of the connection's QUIC streams. They are its layers, except WIRE and TLS, which are negative."""
    return [layer for layer in connection.layers if layer >= 0]


def _request_stream_ids(connection: Connection) -> list[int]:
    return [stream_id for stream_id in _stream_ids(connection) if stream_id % _STREAM_ID_KINDS == _CLIENT_BIDIRECTIONAL]


def _unidirectional_stream(connection: Connection, sender: int, stream_type: int) -> HalfStream | None:
    for stream_id in _stream_ids(connection):
        if stream_id & _UNIDIRECTIONAL:
            stream = connection.half_stream(stream_id, sender)
            if stream.has_first_bytes and stream.starts_with(bytes([stream_type])):
                return stream
    return None


def _opens_with_settings(control: HalfStream | None) -> bool:
    return control is not None and control.starts_with(bytes([_SETTINGS_FRAME]), _AFTER_STREAM_TYPE)


def _read_varint(stream: HalfStream, position: int) -> tuple[int, int]:
    """Return the value and the end of a QUIC variable-length integer. Raises IndexError if it is cut off."""
    size = 1 << (stream.data[position] >> 6)  # the top two bits choose 1, 2, 4 or 8 bytes
    end = position + size
    if end > stream.unbroken_until(position):
        raise IndexError
    value_mask = (1 << (8 * size - 2)) - 1  # all bits but those two
    return int.from_bytes(stream.data[position:end]) & value_mask, end


def _frames(stream: HalfStream, position: int = 0) -> Iterator[_Frame]:
    """Yield frames from this position on, until the header of the next one was not captured."""
    # A position counts captured bytes, and an offset counts lost ones too. If the next frame's offset is not the
    # expected one, its start lay in a gap.
    expected_offset = position
    with suppress(IndexError):  # a header is cut off, or the stream has ended
        while stream.offset_of(position) == expected_offset:
            frame_type, length_start = _read_varint(stream, position)
            length, payload_start = _read_varint(stream, length_start)
            end, missing = stream.advance(payload_start, length)
            yield _Frame(frame_type, (payload_start, end), missing)
            header_size = payload_start - position
            expected_offset += header_size + length
            position = end


def _table_capacity(control: HalfStream | None) -> int:
    """Return the QPACK table capacity that a control stream's SETTINGS allow the peer's encoder, or else 0.

    The decoder of the peer's header blocks must be given this capacity.
    """
    if not control:
        return 0
    settings = next(_frames(control, _AFTER_STREAM_TYPE), None)
    if not settings or settings.type != _SETTINGS_FRAME:
        return 0
    position, end = settings.payload
    with suppress(IndexError):
        while position < end:
            setting, position = _read_varint(control, position)
            value, position = _read_varint(control, position)
            if setting == _MAX_TABLE_CAPACITY_SETTING:
                return min(value, _LARGEST_TABLE)
    return 0


def _read_side(
    connection: Connection, sender: int, stream_ids: list[int], peer_control: HalfStream | None
) -> dict[int, RawMessage]:
    """Return the messages that one side sent, by stream id."""
    messages = {}
    blocks = []
    for stream_id in stream_ids:
        stream = connection.half_stream(stream_id, sender)
        if stream:
            messages[stream_id] = RawMessage(stream, extents=[(0, len(stream))])
            blocks += _read_frames(messages[stream_id])

    encoder = _unidirectional_stream(connection, sender, _ENCODER_STREAM)
    decoder = _QpackDecoder(encoder, _table_capacity(peer_control))
    for block, headers in zip(blocks, decoder.decode_all(blocks), strict=True):
        _add_headers(block, headers, encoder)
    return messages


def _read_frames(message: RawMessage) -> list[_HeaderBlock]:
    """Read the frames of the message's stream. Returns its header blocks, which are still to be decoded.

    It also sets the message's `content` and `missing`. A HEADERS frame with a gap cannot be decoded, and is added to
    `encoded` with None as its text.
    """
    stream = message.stream
    blocks = []
    end = 0
    for frame in _frames(stream):
        _, end = frame.payload
        if frame.type == _DATA_FRAME:
            message.content.append(frame.payload)
            message.missing += frame.missing
        elif frame.type == _HEADERS_FRAME and frame.missing:
            message.encoded.append(EncodedText(stream, [frame.payload], None))
        elif frame.type == _HEADERS_FRAME:
            last_packet = stream.piece_at(end - 1).frame
            blocks.append(_HeaderBlock(last_packet, message, frame.payload))
    _note_ending(message, end)
    return blocks


def _note_ending(message: RawMessage, last_frame_end: int) -> None:
    """Record whether the message is finished.

    Bytes after the last frame that could be read may hold headers, so they are added to `encoded` without a text.
    """
    stream = message.stream
    if last_frame_end < len(stream):
        message.encoded.append(EncodedText(stream, [(last_frame_end, len(stream))], None))
        return
    # `missing` counts only what DATA frames lost. If it is 0, a gap must have taken other frames or parts of them.
    has_unexplained_gap = bool(stream.gaps) and not message.missing
    message.finished = stream.closed and not has_unexplained_gap


def _add_headers(block: _HeaderBlock, headers: Headers | None, encoder: HalfStream | None) -> None:
    """Add a block to its message as headers or as trailers. `headers` is None if it could not be decoded."""
    _note_encoded_text(block, headers, encoder)
    message = block.message
    follows_body = bool(message.content) and block.payload > message.content[0]  # ranges compare by start
    if headers is None:
        message.parse_error = "its headers could not be decoded: packets of the connection are missing"
    elif follows_body or message.has_final_head:
        message.trailers += headers
    else:
        message.headers = headers


def _note_encoded_text(block: _HeaderBlock, headers: Headers | None, encoder: HalfStream | None) -> None:
    """Record which bytes hold these headers in compressed form, so that a secret among them can be hidden."""
    message = block.message
    text = None
    if headers is not None:
        text = "\n".join(f"{name}: {value}" for name, value in headers).encode()
    message.encoded.append(EncodedText(message.stream, [block.payload], text))
    if encoder:
        # Which of the table's entries a block uses is not known, so the whole table counts as holding its text.
        message.encoded.append(EncodedText(encoder, [(_AFTER_STREAM_TYPE, len(encoder))], text))


class _TableUpdate(NamedTuple):
    packet: int
    data: bytes


class _QpackDecoder:
    """Decodes the header blocks of one direction.

    Updates to the dynamic table are applied only as far as each block needs, so no entry is evicted before its use.
    """

    def __init__(self, encoder: HalfStream | None, capacity: int) -> None:
        import pylsqpack

        self._qpack = pylsqpack.Decoder(capacity, _MAX_BLOCKED_STREAMS)
        self._next_key = 0
        self._updates: deque[_TableUpdate] = deque()
        if encoder:
            for part in encoder.parts([(_AFTER_STREAM_TYPE, encoder.unbroken_until(0))]):
                self._updates.append(_TableUpdate(part.frame, encoder.data[part.start : part.end]))

    def decode_all(self, blocks: list[_HeaderBlock]) -> list[Headers | None]:
        """Return each block's headers, in the order given. None stands for a block that cannot be decoded."""
        decoded: list[Headers | None] = [None] * len(blocks)
        # The table changes with time, so the blocks must be decoded in the order in which they arrived.
        for number in sorted(range(len(blocks)), key=lambda number: blocks[number].last_packet):
            decoded[number] = self._decode(blocks[number])
        return decoded

    def _decode(self, block: _HeaderBlock) -> Headers | None:
        """Return the block's headers, or None if it cannot be decoded."""
        # To pylsqpack a stream id is only the key of a block, so each block gets its own.
        key = self._next_key
        self._next_key += _STREAM_ID_KINDS
        try:
            while self._updates and self._updates[0].packet < block.last_packet:
                self._qpack.feed_encoder(self._updates.popleft().data)
            pairs = self._feed_block(key, block.message.stream.read([block.payload]))
        except ValueError:  # the base class of pylsqpack's errors
            return None
        return [(to_text(name), to_text(value)) for name, value in pairs]

    def _feed_block(self, key: int, data: bytes) -> list[tuple[bytes, bytes]]:
        """Decode a block. If it needs table entries that arrived after it, apply further updates until it has them."""
        import pylsqpack

        try:
            _, headers = self._qpack.feed_header(key, data)
            return headers
        except pylsqpack.StreamBlocked:
            while self._updates:
                unblocked = self._qpack.feed_encoder(self._updates.popleft().data)
                if key in unblocked:
                    _, headers = self._qpack.resume_header(key)
                    return headers
            raise
