"""The reply of decode_value."""

from capsift.content.decoders import as_text
from capsift.content.jwt import Jwt
from capsift.library.decoded_values import DecodedValue
from capsift.redaction.reply_types import Document, OwnText, Record, non_empty, own_texts
from capsift.wording import iso_time

from .reply_context import ReplyContext
from .text_formatting import text_window

_ROOM_FOR_OTHER_FIELDS = 500


def decode_value(context: ReplyContext, decoded: DecodedValue, *, offset: int = 0) -> Record:
    reply = Record(steps=own_texts(decoded.steps), kind=OwnText(decoded.kind))
    reply.update(_result_fields(context, decoded, offset))
    return reply


def _result_fields(context: ReplyContext, decoded: DecodedValue, offset: int) -> Record:
    result = decoded.result
    if isinstance(result, Jwt):
        return non_empty(header=Document(result.header), **jwt_claims(result))
    text = as_text(result)
    if decoded.is_secret and not context.redactor.reveal:
        return Record(result=context.redactor.placeholder(text))
    is_paged = offset or len(text) >= context.room // 2
    if is_paged:
        return text_window(text, offset, context.room - _ROOM_FOR_OTHER_FIELDS, context.redactor)
    if decoded.kind == "hex":
        # The caller gave this value, and either it held no known secret or secrets are revealed. `OwnText` keeps the
        # result from being masked, as the hex of any bytes would be for looking random.
        return Record(result=OwnText(text))
    return Record(result=Document(result))


def jwt_claims(jwt: Jwt) -> Record:
    return non_empty(claims=Document(jwt.claims), expires=iso_time(jwt.expires))
