"""Presents the hits of search_traffic, each with a masked snippet."""

from collections.abc import Sequence
from typing import Any

from capsift.content.searchable_text import readable_form
from capsift.content.text import to_bytes
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import OwnText, Record
from capsift.redaction.streamed_secrets import MaskedSocket, has_split_secret, with_secrets_rejoined
from capsift.store.search import Mode, SearchHit

from .paging import table
from .reply_context import ReplyContext

_SNIPPET_CONTEXT_CHARS = 60
_LONGEST_MATCH = 200
_LONGEST_HEADER = 2000
_HIDDEN_MESSAGE = OwnText("(hidden, since it has a part of a secret; get_websocket_messages shows the rest)")
_HIDDEN_EVENTS = OwnText("(in the raw events of a stream that holds a secret; get_request shows them masked)")


def search_traffic(
    context: ReplyContext, hits: Sequence[SearchHit], *, mode: Mode = "text", limit: int | None = None, offset: int = 0
) -> Record:
    def row(hit: SearchHit) -> list[Any]:
        snippet = _snippet(hit, mode, context.redactor)
        request = hit.request
        return [request.index, request.method, request.url, request.status, OwnText(",".join(hit.scopes)), snippet]

    return table(("index", "method", "url", "status", "where", "snippet"), hits, limit, offset, row)


def _snippet(hit: SearchHit, mode: Mode, redactor: Redactor) -> str:
    """Return the masked text around the match, or a note if that text may hold a piece of a streamed secret."""
    if _is_in_events_that_split_a_secret(hit, redactor):
        return _HIDDEN_EVENTS
    if hit.messages and _is_in_messages_that_split_a_secret(hit, redactor):
        return _HIDDEN_MESSAGE
    if mode == "header":
        start = hit.start
        end = min(hit.end, hit.start + _LONGEST_HEADER)
    else:
        start = max(hit.start - _SNIPPET_CONTEXT_CHARS, 0)
        end = min(hit.end, hit.start + _LONGEST_MATCH) + _SNIPPET_CONTEXT_CHARS
    return redactor.excerpt(hit.text, start, end)


def _is_in_events_that_split_a_secret(hit: SearchHit, redactor: Redactor) -> bool:
    """Return whether a match is in a stream of events, and the text that matches has a secret in several pieces."""
    if hit.content is None or not has_split_secret(hit.content, redactor):
        return False
    if hit.is_in_raw_bytes:
        return True
    # The match is in the body's readable form. If rejoining the secret's pieces changes that form, then the form shows
    # the secret in pieces. The readable form of a streamed answer does not change, since its pieces are joined already.
    rejoined = with_secrets_rejoined(hit.content, redactor)
    return rejoined is not None and readable_form(rejoined) != to_bytes(hit.text)


def _is_in_messages_that_split_a_secret(hit: SearchHit, redactor: Redactor) -> bool:
    """Return whether the WebSocket text that matches holds a piece of a secret that is divided among messages."""
    # `socket.changed` has the numbers of the messages that held such a piece, and `socket.streams` lacks the pieces.
    socket = MaskedSocket(hit.messages, redactor)
    if hit.message_number is not None:
        return hit.message_number in socket.changed
    if not socket.changed:
        return False
    # The match is in a text that was joined from several messages, with the pieces still in them. That text is safe to
    # show if, after ordinary masking, each of its lines is also a line of the streams that lack the pieces.
    safe_lines = set()
    for stream in socket.streams:
        safe_lines.update(redactor.text(stream.text).split("\n"))
    return not safe_lines.issuperset(redactor.text(hit.text).split("\n"))
