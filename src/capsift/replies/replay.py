"""The reply of replay_request."""

from capsift.content.decoder_input import Content
from capsift.content.field import name_in
from capsift.library.replay import Replay, ReplayComparison
from capsift.model import Headers, Message
from capsift.redaction.reply_types import Named, Record, Shortened

from .bodies import body_view
from .reply_context import ReplyContext

_MAX_DIFFERENCES = 12
_MAX_ERRORS = 5
_MAX_HEADERS = 60
_LONGEST_DIFFERENCE = 120
_LONGEST_ERROR = 300
_LONGEST_HEADER = 300


def replay_request(context: ReplyContext, result: Replay, *, max_body_bytes: int | None = None) -> Record:
    body_room = context.room // 2
    if max_body_bytes:
        body_room = min(max_body_bytes, body_room)

    final = result.final
    reply = Record(url=final.url, status=final.status)
    errors = result.rpc_errors
    if errors:
        reply["rpc_errors"] = Shortened(errors[:_MAX_ERRORS], _LONGEST_ERROR)
    reply["http_version"] = final.http_version
    reply["duration_ms"] = round(result.duration_ms, 1)
    redirects = result.hops[:-1]
    if redirects:
        reply["redirects"] = [Record(status=hop.status, location=hop.response.header("location")) for hop in redirects]
    reply["response"] = _response(context, final.response, body_room)
    reply["compared"] = _comparison(result.comparison)
    return reply


def _response(context: ReplyContext, response: Message, body_room: int) -> Record:
    body = body_view(context, response, Content.of(response), body_room)
    shown = Record(headers=_headers(response.headers), body=body)
    if response.trailers:
        shown["trailers"] = _headers(response.trailers)
    return shown


def _headers(headers: Headers) -> Shortened:
    return Shortened(headers[:_MAX_HEADERS], _LONGEST_HEADER)


def _comparison(comparison: ReplayComparison) -> Record:
    differences = []
    for difference in comparison.differences[:_MAX_DIFFERENCES]:
        name = name_in(difference.where)
        before = Named(difference.before, name)
        after = Named(difference.after, name)
        differences.append(Record(where=difference.where, captured=before, now=after))
    shown = Record(
        captured_status=comparison.captured_status,
        same_status=comparison.same_status,
        same_body=comparison.same_body,
        differences=Shortened(differences, _LONGEST_DIFFERENCE),
    )
    left_out = len(comparison.differences) - len(differences)
    if left_out:
        shown["more_differences"] = left_out
    return shown
