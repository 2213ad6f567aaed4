"""HTTP/2: sorts the frames of a connection into transactions."""

from capsift.framing.half_stream import HalfStream, HalfStreams, Range, within
from capsift.framing.http_transaction import EncodedText, RawMessage, Transaction
from capsift.model import Headers

from .hpack_reader import BlockReader
from .http2_frames import (
    END_HEADERS,
    END_STREAM,
    PREFACE,
    STREAM_ID_MASK,
    Frame,
    FrameType,
    frames_from,
    next_frame_start,
)

_VERSION = "HTTP/2"
_UPGRADE_STREAM_ID = 1
_PROMISED_ID_SIZE = 4
_ERROR_NAMES = (
    "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED FRAME_SIZE_ERROR "
    "REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM INADEQUATE_SECURITY HTTP_1_1_REQUIRED"
).split()


def transactions(
    streams: HalfStreams,
    client: int,
    client_start: int = 0,
    server_start: int = 0,
    upgrade_request: RawMessage | None = None,
) -> list[Transaction]:
    """Return the HTTP/2 transactions of a connection.

    `streams` are the bytes that each end sent, and `client` says which of the two is the client's: 0 or 1. After an
    upgrade from HTTP/1, the frames start at `client_start` and `server_start`, and stream 1 answers `upgrade_request`.
    """
    by_id = {}
    if upgrade_request:
        by_id[_UPGRADE_STREAM_ID] = Transaction(_VERSION, client, upgrade_request, stream_id=_UPGRADE_STREAM_ID)
    server_stream = streams[1 - client]
    client_side = _SideReader(streams[client], by_id, client, is_client=True)
    server_side = _SideReader(server_stream, by_id, client, is_client=False)
    client_side.read(client_start)
    server_side.read(server_start)
    for transaction in by_id.values():
        transaction.response_lost = not transaction.response and bool(server_stream.gaps)
    found = [transaction for transaction in by_id.values() if transaction.messages()]
    if found:
        # Skipped bytes belong to no known message, so the first one reports them for the whole connection.
        _, first_message = found[0].messages()[0]
        first_message.encoded += client_side.skipped + server_side.skipped
    return found


class _SideReader:
    """Adds what one side sent to the transactions, which it shares with the other side's reader."""

    def __init__(self, stream: HalfStream, by_id: dict[int, Transaction], client: int, is_client: bool) -> None:
        self._stream = stream
        self._by_id = by_id
        self._client = client
        self._is_client = is_client
        self._hpack = BlockReader()
        self._block_frames: list[Frame] = []
        """The frames of the header block that is being collected."""
        self._unfinished: dict[int, RawMessage] = {}
        """The messages that have had no END_STREAM yet, by stream id."""
        self.skipped: list[EncodedText] = []
        """The bytes passed over in the search for a frame. They may hold Huffman-coded headers, and must be hidden."""

    def read(self, start: int) -> None:
        """Read all frames from this position on, finding the next frame again after each gap."""
        position = self._first_frame_start(start)
        while position is not None:
            frames_end = self._read_until_gap(position)
            has_gap_ahead = self._stream.lost_within(position, len(self._stream))
            if not has_gap_ahead:  # so the frames stopped where the stream does
                return
            search_from = max(frames_end, position + 1)  # if there was no frame, the search must still move on
            position = next_frame_start(self._stream, search_from)
            self._note_skipped(frames_end, position)
            if position is not None:
                self._mark_unfinished_as_damaged()

    def _note_skipped(self, start: int, next_frame: int | None) -> None:
        end = len(self._stream) if next_frame is None else next_frame
        if start < end:
            self.skipped.append(EncodedText(self._stream, [(start, end)], None))

    def _mark_unfinished_as_damaged(self) -> None:
        """Mark each message that was under way at a gap, since it may have had frames there."""
        for message in self._unfinished.values():
            message.parse_error = "packets were lost while it was sent"

    def _first_frame_start(self, start: int) -> int | None:
        """Return the position of the first frame from `start` on, or None if none can be found."""
        if self._stream.starts_with(PREFACE, start):
            return start + len(PREFACE)
        if not self._stream.has_start or self._stream.lost_at(start):
            position = next_frame_start(self._stream, start)
            self._note_skipped(start, position)
            return position
        return start

    def _read_until_gap(self, position: int) -> int:
        """Read frames until the header of one is missing. Returns where they end."""
        frames_end = position
        for frame in frames_from(self._stream, position):
            self._add_frame(frame)
            frames_end = frame.end
        self._finish_header_block()
        self._hpack.forget()  # lost header blocks may have changed HPACK's dynamic table
        return frames_end

    def _transaction(self, stream_id: int) -> Transaction:
        if stream_id not in self._by_id:
            self._by_id[stream_id] = Transaction(_VERSION, self._client, stream_id=stream_id)
        return self._by_id[stream_id]

    def _message_of(self, frame: Frame) -> RawMessage:
        """Return the message that a DATA or HEADERS frame belongs to. It is marked as finished if the frame ends it."""
        transaction = self._transaction(frame.stream_id)
        if self._is_client:
            message = transaction.request or RawMessage(self._stream)
            transaction.request = message
        else:
            message = transaction.response or RawMessage(self._stream)
            transaction.response = message
        if frame.flags & END_STREAM:
            message.finished = True
            self._unfinished.pop(frame.stream_id, None)
        else:
            self._unfinished[frame.stream_id] = message
        return message

    def _add_frame(self, frame: Frame) -> None:
        """Add a frame to its transaction. A header block is collected until a frame other than CONTINUATION comes."""
        if frame.type == FrameType.CONTINUATION:
            if frame.stream_id and self._block_frames:
                self._block_frames.append(frame)
            return
        self._finish_header_block()
        if frame.stream_id == 0:  # it is about the whole connection
            return
        if frame.type in (FrameType.HEADERS, FrameType.PUSH_PROMISE):
            self._block_frames.append(frame)
        elif frame.type == FrameType.DATA:
            self._add_data(frame)
        elif frame.type == FrameType.RST_STREAM:
            self._add_reset(frame)

    def _add_data(self, frame: Frame) -> None:
        message = self._message_of(frame)
        message.extents.append((frame.start, frame.end))
        message.content.append(frame.payload(self._stream))
        message.missing += frame.missing

    def _add_reset(self, frame: Frame) -> None:
        code = int.from_bytes(self._stream.read([frame.payload(self._stream)]))
        if code == 0:  # NO_ERROR
            return
        name = _ERROR_NAMES[code] if code < len(_ERROR_NAMES) else f"error {code}"
        sender = "client" if self._is_client else "server"
        self._transaction(frame.stream_id).error = f"the {sender} reset the stream ({name})"

    def _finish_header_block(self) -> None:
        """Decode the header block whose frames have been collected, if any, and add it to its message."""
        frames = self._block_frames
        if not frames:
            return
        self._block_frames = []
        opening_frame, *continuations = frames
        payload_start, payload_end = opening_frame.payload(self._stream)
        if opening_frame.type == FrameType.PUSH_PROMISE:
            # Its payload begins with the id of the promised stream, which is no part of the header block.
            message = self._promised_request(payload_start)
            block_start = min(payload_start + _PROMISED_ID_SIZE, payload_end)
        else:
            message = self._message_of(opening_frame)
            block_start = payload_start
        fragments = [(block_start, payload_end)] + [frame.payload(self._stream) for frame in continuations]
        message.extents += [(frame.start, frame.end) for frame in frames]
        self._decode_block(message, frames, fragments)

    def _promised_request(self, position: int) -> RawMessage:
        """Create the pushed transaction whose stream id lies at this position, and return its empty request."""
        promised_id = int.from_bytes(self._stream.data[position : position + _PROMISED_ID_SIZE]) & STREAM_ID_MASK
        transaction = self._transaction(promised_id)
        transaction.request = RawMessage(self._stream, finished=True)
        transaction.pushed = True
        return transaction.request

    def _decode_block(self, message: RawMessage, frames: list[Frame], fragments: list[Range]) -> None:
        """Decode a header block as far as it was captured, and add it to the message as its headers or its trailers.

        `fragments` are the ranges of the block's bytes, one in each of the frames.
        """
        stream = self._stream
        intact_until = stream.unbroken_until(frames[0].start)
        block = self._hpack.read(stream.read(_cut_at(fragments, intact_until)))
        _add_headers_or_trailers(message, block.headers)
        for start, end, text in block.encoded:
            message.encoded.append(EncodedText(stream, within(fragments, start, end), text))

        last_frame = frames[-1]
        has_gap = last_frame.missing or intact_until < last_frame.end
        if has_gap:
            message.encoded.append(EncodedText(stream, fragments, None))  # marks the whole block as unreadable
            self._hpack.forget()
        if not block.is_complete or not _completes_block(last_frame):
            message.parse_error = "some of its headers rest on packets that were not captured"


def _cut_at(ranges: list[Range], position: int) -> list[Range]:
    return [(start, min(end, position)) for start, end in ranges]


def _add_headers_or_trailers(message: RawMessage, headers: Headers) -> None:
    """Add trailers if the message already has a head or a body. A 1xx head does not count, and is replaced."""
    if message.has_final_head or message.content:
        message.trailers += headers
    else:
        message.headers = headers


def _completes_block(frame: Frame) -> bool:
    """Return whether the frame is the last of its header block, and was captured whole."""
    return bool(frame.flags & END_HEADERS) and not frame.missing
