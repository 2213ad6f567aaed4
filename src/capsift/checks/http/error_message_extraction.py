"""Finds the error message in a response, so that a finding can quote the server's own words."""

import re
from itertools import islice

import msgspec

from capsift.checks.grouping import distinct
from capsift.content import rpc_calls
from capsift.content.decoder_input import Content
from capsift.content.decoders import read_if_not_literal
from capsift.content.field import DOCUMENT_KINDS, Field
from capsift.content.walk import body_field, descend
from capsift.model import Exchange
from capsift.store.reader import ExchangeStore
from capsift.store.request_rows import request_row

from .cancelled_requests import says_cancelled
from .page_text import LONGEST_MESSAGE, MAX_MESSAGES, Page

# The whole name of a field that holds an error's text, such as `message`, `error_description` or SOAP's `faultstring`.
_MESSAGE_NAME = re.compile(
    r"(?i)(?:error_?)?(?:description|message|msg|details?|reason|code)|errors?|title|faultstring"
)
_MAX_FIELDS = 2000


def failure_message(store: ExchangeStore, index: int) -> str:
    """Return the error that the recorder noted for the request, or else the server's message. It may be empty."""
    head = store.head(index)
    # A browser aborts a script or style that gets an error status. That is an effect of the failure, not its cause.
    was_dropped_for_status = (head.status or 0) >= 400 and says_cancelled(head.error)
    if head.error and not was_dropped_for_status:
        return head.error
    return server_message(store, index)


def server_message(store: ExchangeStore, index: int) -> str:
    """Return the first error messages in the response, or an empty string if there are none."""
    exchange = store.get(index)
    messages = [text for text in _candidate_messages(store, exchange) if _is_worth_quoting(text)]
    return "; ".join(distinct(messages)[:MAX_MESSAGES])


def _candidate_messages(store: ExchangeStore, exchange: Exchange) -> list[str]:
    """Return the texts from the most specific source that has any. Some may be empty or too long to quote."""
    if rpc_calls.operation(exchange):
        rpc_errors = rpc_calls.errors(exchange)
        if rpc_errors:
            return rpc_errors
    stored_error = request_row(store, exchange.index).error  # a failure that the status does not show
    if stored_error and stored_error != exchange.error:
        return [stored_error]
    in_body = Page(exchange).errors or _messages_in_body(Content.of(exchange.response))
    if any(map(_is_worth_quoting, in_body)):
        return in_body
    return [exchange.response.header("www-authenticate")]


def _is_worth_quoting(text: str) -> bool:
    return 0 < len(text) <= LONGEST_MESSAGE and not text.isdecimal()


def _messages_in_body(content: Content) -> list[str]:
    """Return the values of the body's message-like fields or, if the body is plain text, all of it."""
    is_readable = content.is_text or read_if_not_literal(content)  # text, or a binary format that has a decoder
    if not is_readable:
        return []
    nodes = islice(descend([body_field(content)]), _MAX_FIELDS)
    messages = [node.field.value for node in nodes if node.is_leaf and _is_message(node.field)]
    is_plain_text = content.is_text and "<" not in content.text and "{" not in content.text
    if not messages and is_plain_text:
        return [_without_json_quotes(content.text.strip())]
    return messages


def _without_json_quotes(text: str) -> str:
    """Return the value of a text that is one JSON string. Any other text is returned as it is."""
    try:
        return msgspec.json.decode(text, type=str)
    except msgspec.DecodeError:
        return text


def _is_message(field: Field) -> bool:
    if field.kind in (*DOCUMENT_KINDS, "xml"):
        return bool(_MESSAGE_NAME.fullmatch(field.name)) or field.where.startswith("json:errors.")
    return field.where == "html:title"
