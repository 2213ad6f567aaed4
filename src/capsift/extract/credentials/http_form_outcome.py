"""Judges a form login by its own response alone. `checks.http.login_judge` also weighs the requests that follow."""

import re

from capsift.content import reported_failures, rpc_calls
from capsift.model import Exchange

from .login import Outcome

# With these a server refuses what was submitted. Laravel answers 419 to a bad CSRF token, and Rails 422.
REFUSAL_STATUSES = (400, 401, 403, 419, 422)
_SEARCHED_RESPONSE_BYTES = 1 << 18

# A word of failure in a redirect's target, but not that of `/failover`, `?error=0` or an empty `?error_text=`.
_ERROR_LOCATION = re.compile(r"(?i)(?:error|fail(?!over)|invalid|denied|incorrect)(?!\w*=(?:0|false)?(?:&|#|$))")
# As in `/userlogin.php` and `/users/sign_in`, but not in `/designing` or `/catalog-index`.
LOGIN_PAGE = re.compile(r"(?i)(?:log|sign)in(?!g)|(?<![a-z])(?:log|sign)[-_]in(?![a-z])")
_SCHEME_AND_HOST = re.compile(r"^(?:\w+:)?//[^/?#]*")
# As in `"success": false`, `invalid_grant` and `Login failed`, but not `"incorrect_attempts": 0`.
_REFUSAL = re.compile(
    rb'(?i)"(?:success|ok|authenticated)"\s*:\s*false|invalid[ _](?:user|password|credential|login|grant)'
    rb'|incorrect(?!\w*"\s*:\s*(?:0|false|null))|wrong (?:user|password)|(?:login|authentication) failed'
)
_SUCCESS_FLAG = re.compile(rb'(?i)"(?:success|ok|authenticated)"\s*:\s*true')
# A JSON member such as `"access_token": "abc"`, unless its value is empty.
_TOKEN_MEMBER = re.compile(rb'(?i)"(?P<name>[^"]{0,64}token)"\s*:\s*"[^"]')
# These tokens guard a form, and so come with a refusal too.
_FORM_TOKEN_NAME = re.compile(rb"(?i)[cx]srf|authenticity|verification|captcha|^_token$")
_PASSWORD_INPUT = re.compile(rb"""(?i)type=["']?password""")


def form_outcome(exchange: Exchange) -> Outcome:
    """Return the outcome of a form login.

    Most sites answer a wrong password with 200 or a redirect, so the body or the redirect's target is checked too.
    """
    status = exchange.status or 0
    next_page = _SCHEME_AND_HOST.sub("", exchange.response.header("location"))
    if status in REFUSAL_STATUSES or _ERROR_LOCATION.search(next_page):
        return "failed"
    if 200 <= status < 300:
        return _body_outcome(exchange)
    if 300 <= status < 400 and not _redirects_to_login(exchange):
        return "succeeded"
    return "unknown"


def _body_outcome(exchange: Exchange) -> Outcome:
    """Return the outcome of a form login that got a 2xx response.

    The first of these signs decides: words of refusal, a token or a flag of success, an API's error, and a cookie.
    """
    response = exchange.response
    body = response.body.data[:_SEARCHED_RESPONSE_BYTES]
    if exchange.status == 200 and _REFUSAL.search(body):
        # A page may use such words for other reasons, so in a page they count only beside a password input.
        is_page = "html" in response.mime
        if not is_page or _PASSWORD_INPUT.search(body):
            return "failed"
    if _SUCCESS_FLAG.search(body) or _has_session_token(body):
        return "succeeded"
    if rpc_calls.errors(exchange) or reported_failures.read(response).error:
        return "failed"
    if response.header("set-cookie") and not _PASSWORD_INPUT.search(body):
        return "succeeded"
    return "unknown"


def _has_session_token(body: bytes) -> bool:
    return any(not _FORM_TOKEN_NAME.search(name) for name in _TOKEN_MEMBER.findall(body))


def _redirects_to_login(exchange: Exchange) -> bool:
    """Return whether the redirect leads back to the request's own path, or to one that is named like a login page."""
    location = _SCHEME_AND_HOST.sub("", exchange.response.header("location")).partition("?")[0]
    path = exchange.target.path
    if path != "/" and location.endswith(path):
        return True
    return bool(LOGIN_PAGE.search(location))
