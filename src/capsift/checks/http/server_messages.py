"""Finds the error message in a response, so that a finding can quote the server's own words."""

import re
from itertools import islice

from capsift.checks.grouping import distinct
from capsift.content import rpc
from capsift.content.field import Content, Field
from capsift.content.walk import body_field, descend
from capsift.model import Exchange

_MESSAGE_NAME = re.compile(
    r"(?i)(?:error_?)?(?:description|message|msg|details?|reason|code)|errors?|title|faultstring"
)
_ERROR_ELEMENT = re.compile(
    # A tag whose class, id or role speaks of an error,
    r"""(?i)<\w+[^<>]{0,200}\b(?:class|id|role)=["']?[^"'<>]{0,100}(?:error|alert|invalid|danger)[^<>]{0,200}>"""
    # up to three more opening tags,
    r"(?:\s*<[^/<>][^<>]{0,200}>){0,3}"
    # and the text inside them.
    r"\s*([^<>\s][^<>]{2,200})<"
)
_HEADING = re.compile(r"(?i)<h[1-3][^<>]{0,200}>\s*([^<>\s][^<>]{2,100})<")
_LONGEST_MESSAGE = 300
_MAX_MESSAGES = 2
_MAX_FIELDS = 2000


def server_message(exchange: Exchange) -> str:
    """Return the error that the capture records for the exchange, or else the first error messages in the response.

    Returns an empty string if there are none.
    """
    if exchange.error:
        return exchange.error
    messages = [text for text in _candidate_messages(exchange) if _is_worth_quoting(text)]
    return "; ".join(distinct(messages)[:_MAX_MESSAGES])


def page_message(exchange: Exchange) -> str:
    """Return the error text or first heading of an HTML page, or else `server_message`."""
    if "html" in exchange.response.mime:
        page = Content.of(exchange.response).text
        match = _ERROR_ELEMENT.search(page) or _HEADING.search(page)
        if match:
            return " ".join(match[1].split())
    return server_message(exchange)


def _candidate_messages(exchange: Exchange) -> list[str]:
    if rpc.operation(exchange):
        rpc_errors = rpc.errors(exchange)
        if rpc_errors:
            return rpc_errors
    return _messages_in_body(Content.of(exchange.response)) or [exchange.response.header("www-authenticate")]


def _is_worth_quoting(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_MESSAGE and not text.isdecimal()


def _messages_in_body(content: Content) -> list[str]:
    """Return the values of the body's message-like fields or, if the body is plain text, all of it."""
    if not content.is_text:
        return []
    nodes = islice(descend([body_field(content)]), _MAX_FIELDS)
    messages = [node.field.value for node in nodes if node.is_leaf and _is_message(node.field)]
    is_plain_text = "<" not in content.text and "{" not in content.text
    if not messages and is_plain_text:
        return [content.text.strip()]
    return messages


def _is_message(field: Field) -> bool:
    if field.kind in ("json", "xml"):
        return bool(_MESSAGE_NAME.fullmatch(field.name)) or field.where.startswith("json:errors.")
    return field.where == "html:title"
