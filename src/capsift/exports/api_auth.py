"""Tells the credentials that authenticate an API call from the CSRF tokens and other cookies that travel with them."""

import re

from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.decoder_input import Content
from capsift.model import Exchange
from capsift.redaction.redactor import Redactor
from capsift.redaction.secret_names import is_csrf, is_session_cookie
from capsift.store.resource_classes import SAFE_METHODS

_ANTI_FORGERY_NAME = re.compile(r"anti-?forgery|verification-?token|authenticity", re.IGNORECASE)
# `<input type="hidden" value="abc`, with a group for the value.
_HIDDEN_INPUT = re.compile(r"""<input\b(?=[^<>]{0,500}type=["']?hidden)[^<>]{0,500}\svalue=["']?([^"'\s>]+)""")


class AuthEvidence:
    """What the responses so far show about cookies and tokens."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._http_only_cookies: set[str] = set()
        self._cookies_set_by_writes: set[str] = set()
        self._hidden_form_values: set[str] = set()

    def learn_from_response(self, exchange: Exchange) -> None:
        for cookie in response_cookies(exchange.response):
            if "httponly" in cookie.attributes:
                self._http_only_cookies.add(cookie.name)
            if exchange.method not in SAFE_METHODS:
                self._cookies_set_by_writes.add(cookie.name)
        if "html" in exchange.response.mime:
            self._hidden_form_values.update(_HIDDEN_INPUT.findall(Content.of(exchange.response).text))

    def is_csrf_token(self, name: str, value: str) -> bool:
        """Return whether a header or query parameter is named as a CSRF token, or repeats a form's hidden field.

        `authorization` is a credential even if a form held its value.
        """
        return _has_csrf_name(name) or (name != "authorization" and value in self._hidden_form_values)

    def session_cookies(self, exchange: Exchange) -> list[str]:
        """Return the names of the request's cookies that hold its session.

        These are the cookies with a session's name, and the HttpOnly cookies that a write such as the login has set.
        If there are none, any HttpOnly cookies will do, and failing those, any cookies that a write has set.
        """
        cookies = [cookie for cookie in request_cookies(exchange.request) if self._may_hold_session(*cookie, exchange)]
        certain = [name for name, value in cookies if self._is_surely_session(name, value)]
        http_only = [name for name, _ in cookies if name in self._http_only_cookies]
        set_by_writes = [name for name, _ in cookies if name in self._cookies_set_by_writes]
        return certain or http_only or set_by_writes

    def _is_surely_session(self, name: str, value: str) -> bool:
        is_http_only_from_write = name in self._http_only_cookies and name in self._cookies_set_by_writes
        return is_http_only_from_write or is_session_cookie(name, value)

    def _may_hold_session(self, name: str, value: str, exchange: Exchange) -> bool:
        """Return whether the cookie holds a secret that is no CSRF token, under a name that is safe to show."""
        # In the double-submit defence against CSRF, a script copies the cookie to a header.
        is_copied_to_header = any(value == header_value for _, header_value in exchange.request.headers)
        if _has_csrf_name(name) or is_copied_to_header:
            return False
        return self._redactor.would_hide(value, name=name) and not self._redactor.would_hide(name)


def _has_csrf_name(name: str) -> bool:
    return is_csrf(name) or bool(_ANTI_FORGERY_NAME.search(name))
