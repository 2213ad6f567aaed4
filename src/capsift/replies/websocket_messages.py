"""The reply of get_websocket_messages."""

from capsift.library.request_results import NumberedMessage, WebSocketMessages
from capsift.redaction.reply_types import OwnText, Record, non_empty
from capsift.redaction.streamed_secrets import MaskedSocket

from .bodies import content_view, masked_content
from .paging import LONGEST_CELL, page
from .reply_context import ReplyContext
from .request_details import shown_encryption
from .streamed_answers import socket_answers
from .text_formatting import own_time

_MAX_SHARE_OF_SOCKET_ANSWERS = 0.6
_MAX_SHARE_OF_ONE_MESSAGE = 0.75


def get_websocket_messages(
    context: ReplyContext,
    websocket: WebSocketMessages,
    *,
    body_offset: int = 0,
    max_body_bytes: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    body_offset = max(body_offset, 0)
    room = min(max_body_bytes or LONGEST_CELL, int(context.room * _MAX_SHARE_OF_ONE_MESSAGE))
    socket = MaskedSocket(websocket.captured, context.redactor)

    def show(message: NumberedMessage) -> Record:
        shown = non_empty(
            number=message.number,
            direction=OwnText(message.direction),
            type=OwnText(message.kind),
            time=own_time(message.time),
            bytes=len(message.content.data),
        )
        shown.update(shown_encryption(message.encrypted))
        shown.update(content_view(context, masked_content(message, socket), room, body_offset))
        return shown

    answers_room = int(context.room * _MAX_SHARE_OF_SOCKET_ANSWERS)
    answers = socket_answers(socket, websocket.numbers, offset, context.redactor, answers_room, body_offset)
    return Record(url=websocket.url, **answers, messages=page(websocket.messages, limit, offset, show))
