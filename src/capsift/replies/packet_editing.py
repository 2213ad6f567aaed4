"""The reply of edit_capture."""

from capsift.library.packet_editing import EditResult
from capsift.redaction.reply_types import Record

from .reply_context import ReplyContext

_MAX_LISTED = 100


def edit_capture(context: ReplyContext, result: EditResult) -> Record:
    paths = [file.path for file in result.files]
    if result.operation == "split":
        return Record(packets=result.packets, file_count=len(paths), files=paths[:_MAX_LISTED])
    return Record(packets=result.packets, path=paths[0])
