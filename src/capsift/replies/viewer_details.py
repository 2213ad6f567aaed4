"""Presents requests, messages and traces to the viewer: what the tools show, but whole, and with data as trees."""

from typing import Any

from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.content.decoders.compressed import without_compression
from capsift.errors import PermissionDenied
from capsift.library.request_results import NumberedMessage, RequestDetails, WebSocketMessages
from capsift.library.trace_results import TracedValue
from capsift.model import SIDES, Side
from capsift.redaction.reply_types import OwnText, Record, Redacted, non_empty
from capsift.redaction.streamed_secrets import MaskedSocket
from capsift.redaction.structured_data import redact_data

from .bodies import content_view, masked_content
from .paging import page
from .provenance import trace_value
from .reply_context import ReplyContext
from .request_details import get_request
from .text_formatting import own_time
from .viewer_trees import Row, TreeBuilder

_LARGEST_TREE_CHARS = 2_000_000
_TEXT_WINDOW_CHARS = 250_000
_MESSAGES_A_PAGE = 200
_PREVIEW_ROOM = 2000
_MARKUP_TYPES = {"html": "text/html", "xml": "application/xml"}
_CUT_NOTE = OwnText("This body is large, so not all of its values can be opened.")


def request_head(context: ReplyContext, details: RequestDetails) -> Record:
    """Present the request's facts, and for each side a tree of its headers, its trailers and its cookies."""
    reply = get_request(context, details, part="headers")
    cookies = get_request(context, details, part="cookies")
    for side in SIDES:
        head = reply[side]
        reply[side] = non_empty(
            headers=_header_rows(context, head.get("headers", [])),
            trailers=_header_rows(context, head.get("trailers", [])),
            cookies=_cookie_rows(context, cookies[side].get("cookies", [])),
        )
    url_tree = TreeBuilder(context.redactor)
    url_tree.add_url(reply["url"])
    reply["url_parts"] = url_tree.rows
    return reply


def _header_rows(context: ReplyContext, masked: list[Any]) -> list[Row]:
    tree = TreeBuilder(context.redactor)
    tree.add_headers(masked)
    return tree.rows


def _cookie_rows(context: ReplyContext, masked: Any) -> list[Row]:
    """Return a row for each cookie. A request's come as a mapping, and a response's as a list."""
    tree = TreeBuilder(context.redactor)
    if isinstance(masked, dict):
        tree.add_data(masked)
    else:
        tree.add_headers((cookie["name"], cookie["value"]) for cookie in masked)
    return tree.rows


def body(context: ReplyContext, details: RequestDetails, side: Side, offset: int) -> Record:
    captured = details.exchange.side(side).body
    reply = non_empty(state=OwnText(captured.state.value), bytes=len(captured.data), note=captured.note)
    if captured.data:
        reply.update(_whole_content(context, details.content(side), offset))
    return reply


def _whole_content(context: ReplyContext, content: Content, offset: int) -> Record:
    """Present a body or a message: structured data as `tree`, and anything else as a window of its `text`.

    HTML and XML get both.
    """
    shown = without_compression(decode(content)).shown()
    fits_a_tree = not isinstance(shown, str) and len(as_text(shown)) <= _LARGEST_TREE_CHARS
    view = content_view(context, content, _LARGEST_TREE_CHARS if fits_a_tree else _TEXT_WINDOW_CHARS, offset)
    tree = TreeBuilder(context.redactor)
    _add_tree(view, tree, is_first_window=not offset)
    covers_only_first_window = tree.rows and view.get("next_offset")
    if tree.is_cut or covers_only_first_window:
        view["tree_note"] = _CUT_NOTE
    return view


def _add_tree(view: Record, tree: TreeBuilder, *, is_first_window: bool) -> None:
    """Give the view a `tree`: in place of its data or a language model's answer, or beside its markup."""
    for key in ("content", "answer"):
        if key in view:
            tree.add_data(view.pop(key))
            view["tree"] = tree.rows
            return
    if view["kind"] in _MARKUP_TYPES and is_first_window:
        tree.add_markup(view["text"], _MARKUP_TYPES[view["kind"]])
        view["tree"] = tree.rows


def message_list(context: ReplyContext, websocket: WebSocketMessages, offset: int) -> Record:
    """Present a page of messages, each with the start of its content as one line."""
    socket = MaskedSocket(websocket.captured, context.redactor)

    def show(message: NumberedMessage) -> Record:
        view = content_view(context, masked_content(message, socket), _PREVIEW_ROOM)
        return Record(
            number=message.number,
            direction=OwnText(message.direction),
            type=OwnText(message.kind),
            time=own_time(message.time),
            bytes=len(message.content.data),
            preview=Redacted(as_text(_shown_in(view))),
        )

    return Record(messages=page(websocket.messages, _MESSAGES_A_PAGE, offset, show))


def _shown_in(view: Record) -> Any:
    """Return the data, the text or the streamed answer that `content_view` has put in the view."""
    for key in ("content", "text", "answer"):
        if key in view:
            return view[key]
    return None


def message(context: ReplyContext, websocket: WebSocketMessages, number: int, offset: int) -> Record:
    socket = MaskedSocket(websocket.captured, context.redactor)
    return _whole_content(context, masked_content(websocket.messages[number], socket), offset)


def traced_value(context: ReplyContext, traced: TracedValue) -> Record:
    """Present all of a trace. A JWT's claims are pairs of texts, since a browser would round their long numbers."""
    reply = trace_value(context, traced)
    if "jwt" in reply:
        claims = redact_data(reply["jwt"].get("claims", {}), context.redactor)
        reply["jwt"]["claims"] = [[Redacted(name), Redacted(as_text(value))] for name, value in claims.items()]
    return reply


def revealed_secret(context: ReplyContext, handle: str) -> Record:
    """Present the one secret whose placeholder has the id `handle`. The rest of the reply is masked as always.

    Raises PermissionDenied under `no_reveal`, and NotFound if the id is not of this capture.
    """
    if context.settings.no_reveal:
        raise PermissionDenied("capsift was started with --no-reveal, so secrets stay masked.")
    return Record(secret=OwnText(context.workspace.own_secret(handle)))
