"""HTTP/3 (RFC 9114): turns the decrypted streams of a QUIC connection into transactions."""

from capsift.framing.half_stream import HalfStream
from capsift.framing.http_transaction import EncodedText, RawMessage, Transaction
from capsift.model import Headers
from capsift.packets.reassembly.connections import Connection

from .http3_frames import AFTER_STREAM_TYPE, DATA_FRAME, HEADERS_FRAME, frames_from, opens_with_settings, table_capacity
from .qpack_reader import HeaderBlock, QpackDecoder

# The two lowest bits of a QUIC stream's id say who opened it, and whether it is unidirectional.
_STREAM_ID_KINDS = 4
_CLIENT_BIDIRECTIONAL = 0b00
_UNIDIRECTIONAL = 0b10
# A unidirectional stream starts with a byte that gives its type.
_CONTROL_STREAM = 0
_ENCODER_STREAM = 2


def transactions(connection: Connection) -> list[Transaction]:
    """Return the connection's HTTP/3 transactions, or an empty list if it carries another protocol."""
    client_control = _unidirectional_stream(connection, connection.client, _CONTROL_STREAM)
    server_control = _unidirectional_stream(connection, connection.server, _CONTROL_STREAM)
    if not (opens_with_settings(client_control) or opens_with_settings(server_control)):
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

    # The header blocks of all streams share one table, so they are decoded together.
    encoder = _unidirectional_stream(connection, sender, _ENCODER_STREAM)
    decoder = QpackDecoder(encoder, table_capacity(peer_control))
    for block, headers in zip(blocks, decoder.decode_all(blocks), strict=True):
        _note_encoded_text(block, headers, encoder)
        _add_headers(block, headers)
    return messages


def _read_frames(message: RawMessage) -> list[HeaderBlock]:
    """Read the frames of the message's stream. Returns its header blocks, which are still to be decoded.

    It also sets the message's `content` and `missing`. A HEADERS frame with a gap cannot be decoded, and is added to
    `encoded` with None as its text.
    """
    stream = message.stream
    blocks = []
    frames_end = 0
    for frame in frames_from(stream):
        _, frames_end = frame.payload
        if frame.type == DATA_FRAME:
            message.content.append(frame.payload)
            message.missing += frame.missing
        elif frame.type == HEADERS_FRAME:
            if frame.missing:
                message.encoded.append(EncodedText(stream, [frame.payload], None))
            else:
                last_packet = stream.piece_at(frames_end - 1).frame
                blocks.append(HeaderBlock(last_packet, message, frame.payload))
    _note_ending(message, frames_end)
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


def _add_headers(block: HeaderBlock, headers: Headers | None) -> None:
    """Add a block to its message as headers or as trailers. `headers` is None if it could not be decoded."""
    message = block.message
    if headers is None:
        message.parse_error = "its headers could not be decoded: packets of the connection are missing"
        return
    follows_body = bool(message.content) and block.payload > message.content[0]  # ranges compare by start
    if follows_body or message.has_final_head:
        message.trailers += headers
    else:
        message.headers = headers


def _note_encoded_text(block: HeaderBlock, headers: Headers | None, encoder: HalfStream | None) -> None:
    """Record which bytes hold these headers in compressed form, so that a secret among them can be hidden."""
    message = block.message
    text = None
    if headers is not None:
        text = "\n".join(f"{name}: {value}" for name, value in headers).encode()
    message.encoded.append(EncodedText(message.stream, [block.payload], text))
    if encoder:
        # Which of the table's entries a block uses is not known, so the whole table counts as holding its text.
        message.encoded.append(EncodedText(encoder, [(AFTER_STREAM_TYPE, len(encoder))], text))
