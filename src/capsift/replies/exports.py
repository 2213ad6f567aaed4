"""The reply of export_session."""

from capsift.library.exports import Export
from capsift.redaction.reply_types import OwnText, Record

from .reply_context import ReplyContext

_MAX_LISTED_DROPS = 100
_NOT_RECOGNISED = (
    "capsift cannot recognise a secret that has no label, known format or random look, nor people's names, "
    "postal addresses or what pictures show, so read the file before you share it."
)


def export_session(context: ReplyContext, result: Export) -> Record:
    reply = Record(path=result.path, format=OwnText(result.format))
    # Each of these is None where it does not apply: `requests`, for example, if Charles wrote the file.
    if result.requests is not None:
        reply["requests"] = result.requests
        reply["bytes"] = result.size
    if result.api_paths is not None:
        reply["paths"] = result.api_paths
    if result.holds_secrets is not None:
        reply["holds_secrets"] = result.holds_secrets
    if result.sanitized:
        listed = result.dropped[:_MAX_LISTED_DROPS]
        reply["dropped"] = [Record(index=dropped.index, part=OwnText(dropped.part)) for dropped in listed]
        if len(result.dropped) > len(listed):
            reply["more_dropped"] = len(result.dropped) - len(listed)
        reply["replaced"] = Record(**result.replaced)
        reply["not_recognised"] = OwnText(_NOT_RECOGNISED)
    return reply
