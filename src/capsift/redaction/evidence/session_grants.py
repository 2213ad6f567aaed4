"""Tells whether a response grants a session, by a new session cookie or by a token in its body."""

from enum import IntEnum

from capsift.content.cookies import request_cookies, response_cookies
from capsift.model import Exchange, Message
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_session_cookie

_SEARCHED_BYTES = 1 << 14
# A JSON member or an XML element that is named like a token or a session, and has a value; or any JWT.
_GRANTED_TOKEN = regex(
    rb'(?i)(?:token|jwt|session(?:_?(?:id|key))?|"sid|ticket)(?:"\s{0,4}:\s{0,4}"|>)[\w.~+/|=-]{8}|"eyJ[\w-]{8}'
)


class Grant(IntEnum):
    NOTHING = 0
    RENEWED = 1
    """The client had a session and got another. Logins do that, but some servers do it with each response."""
    FIRST = 2


def grant_of(exchange: Exchange) -> Grant:
    """Return whether the response gives the client its first session, a new one, or none."""
    if not exchange.status or exchange.status >= 400:
        return Grant.NOTHING
    if not _has_token(exchange.response) and not _sets_new_session_cookie(exchange):
        return Grant.NOTHING
    if _has_session(exchange.request):
        return Grant.RENEWED
    return Grant.FIRST


def _has_token(response: Message) -> bool:
    return "html" not in response.mime and bool(_GRANTED_TOKEN.search(response.body.data[:_SEARCHED_BYTES]))


def _sets_new_session_cookie(exchange: Exchange) -> bool:
    if not exchange.response.header("set-cookie"):
        return False
    sent = dict(request_cookies(exchange.request))
    for cookie in response_cookies(exchange.response):
        if is_session_cookie(cookie.name, cookie.value) and sent.get(cookie.name) != cookie.value:
            return True
    return False


def _has_session(request: Message) -> bool:
    if request.header("authorization"):
        return True
    cookies = dict(request_cookies(request))
    return any(is_session_cookie(name, value) for name, value in cookies.items())
