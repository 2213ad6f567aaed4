"""What a header may hold, if the proxy is to send it without breaking or splitting a message."""

import re

FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection", "keep-alive", "proxy-connection", "upgrade")
"""They describe one connection and how a body travels on it, so only the proxy may set them."""

# What HTTP calls a token.
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# Every control character but the tab, and the lone surrogates that UTF-8 cannot encode.
_ILLEGAL_IN_VALUE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def is_header_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_header_value(text: str) -> bool:
    return _ILLEGAL_IN_VALUE.search(text) is None


def as_header_value(text: str) -> str:
    """Return the text with a space in place of each character that a header cannot hold."""
    return _ILLEGAL_IN_VALUE.sub(" ", text).strip(" \t")
