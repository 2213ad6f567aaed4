"""What a script expects of a reply: the recorded one's status, its redirect, and *signs* of success in its body.

A sign is a text that the body must have, such as `"ok": true`, or must not have, such as a password field.
"""

import json
import re
from typing import Any, NamedTuple

from capsift.model import REDIRECTS, Exchange
from capsift.provenance.exchange_history import History
from capsift.provenance.form_submissions import Submission
from capsift.provenance.request_chain import Link
from capsift.provenance.request_kinds import has_succeeded, is_write
from capsift.provenance.written_back_json import json_in

from .plan import Expected
from .redirect_patterns import location_pattern
from .variables import Variables

_PASSWORD_FIELD = re.compile(r"""(?i)type=["']?password""")
_LOGOUT = re.compile(r"(?i)log[ _-]?out|sign[ _-]?out")
# `alert-success` in `class="alert alert-success"`.
_SUCCESS_CLASS = re.compile(r"""class=["'][^"'<>]*?((?:[a-z]+-)?success)\b""")
# Such as `"ok": true`, `"status":"success"` or `"errno": 0`.
_GOOD_MEMBER = re.compile(
    r'"(?:success|ok|result|status|authenticated|loggedIn|valid)" ?: ?(?:true|"(?i:ok|success|succeeded|pass)")'
    r'|"(?:code|errcode|errno|ret|status|error)" ?: ?(?:0|200|false|null)(?=\s*[,}])'
)
_SHORT_ANSWER = re.compile(r"[A-Za-z][A-Za-z .!]{0,30}")  # such as `Saved.`


class _Signs(NamedTuple):
    """Text that a successful reply has, and text that it does not have. Either may be empty."""

    shows: str = ""
    lacks: str = ""


def expected_of(link: Link, history: History, variables: Variables, answers_login: bool, is_target: bool) -> Expected:
    """Return what the live reply must be like. `answers_login` says that it is a login's, or follows from one."""
    exchange = link.exchange
    if not _is_expected_again(exchange, is_target):
        return Expected()
    if exchange.status in REDIRECTS:
        return Expected(exchange.status, location=location_pattern(exchange, variables))
    status = exchange.status
    if status is None or status == 304:  # a script has no cache
        status = 200
    if not is_write(exchange) and not answers_login:
        return Expected(status)

    shows, lacks = _signs_in_body(link, history, variables, answers_login)
    if not variables.is_safe(shows):
        shows = ""
    if not variables.is_safe(lacks):
        lacks = ""
    return Expected(status, shows=shows, lacks=lacks)


def _is_expected_again(exchange: Exchange, is_target: bool) -> bool:
    """Return whether a live reply should be like the recorded one.

    It need not be after a failure, which is what the user wants to change. A conditional target may fairly get 200
    or 304, and a script opens no WebSocket.
    """
    is_conditional_target = exchange.status == 304 and is_target
    opens_websocket = exchange.status == 101
    return has_succeeded(exchange) and not is_conditional_target and not opens_websocket


def _signs_in_body(link: Link, history: History, variables: Variables, answers_login: bool) -> _Signs:
    exchange = link.exchange
    text = history.response_text(exchange.index)
    document = json_in(exchange.response)
    if document is not None:
        return _json_signs(text, document) if is_write(exchange) else _Signs()
    signs = _text_signs(text, link, history, answers_login)
    if variables.resembles_a_value(signs.shows):
        return _Signs(lacks=signs.lacks)
    return signs


def _text_signs(text: str, link: Link, history: History, answers_login: bool) -> _Signs:
    """Return the signs in a short answer or in a page. Other text has none."""
    if _SHORT_ANSWER.fullmatch(text.strip()):
        return _Signs(shows=text.strip())
    if "html" not in link.exchange.response.mime:
        return _Signs()
    if answers_login:
        return _login_signs(text, link.exchange, history)
    return _form_signs(text, link.context.submission)


def _json_signs(text: str, document: Any) -> _Signs:
    """Return as signs a member that says success, or else a key of the document, and the absence of an error."""
    lacks = "" if '"error' in text else '"error'
    if not isinstance(document, dict) or not document:
        return _Signs(lacks=lacks)
    for member in _GOOD_MEMBER.findall(text):
        if _is_at_top_level(member, document):
            return _Signs(member, lacks)
    key = "result" if "result" in document else next(iter(document))
    if re.fullmatch("[A-Za-z_]+", key):
        return _Signs(f'"{key}"', lacks)
    return _Signs(lacks=lacks)


def _is_at_top_level(member: str, document: dict[str, Any]) -> bool:
    """Return whether the document itself has this member, which is text such as `"status": "ok"`."""
    ((key, value),) = json.loads("{" + member + "}").items()
    return key in document and document[key] == value


def _login_signs(page: str, exchange: Exchange, history: History) -> _Signs:
    """Return as a sign that the password field is gone or, if the page has one, that it newly offers a logout."""
    recent = history.recent(history.redirects.first_hop(exchange))
    pages_before = [history.response_text(earlier.index) for earlier in recent if "html" in earlier.response.mime]
    if not _PASSWORD_FIELD.search(page):
        return _Signs(lacks=_password_field_as_written(pages_before))
    logout = _LOGOUT.search(page)
    last_page = pages_before[-1] if pages_before else ""
    if logout and logout[0] not in last_page:
        return _Signs(shows=logout[0])
    return _Signs()


def _password_field_as_written(pages: list[str]) -> str:
    """Return `type="password` with the quotes and the case that the last such field of these pages has."""
    for page in reversed(pages):
        spellings: list[str] = _PASSWORD_FIELD.findall(page)
        if spellings:
            return spellings[-1]
    return 'type="password'


def _form_signs(page: str, submission: Submission | None) -> _Signs:
    """Return as a sign a new message of success, or that a text field of the form is gone.

    The status does not tell, since a rejected form mostly comes back with 200.
    """
    success_class = _new_success_class(page, form_page=submission.html if submission else "")
    if success_class:
        return _Signs(shows=success_class)
    if submission is None or not page:
        return _Signs()
    return _Signs(lacks=_vanished_text_field(page, submission))


def _new_success_class(page: str, form_page: str) -> str:
    """Return the page's first class of success, such as `alert-success`, that the form's page did not have."""
    for class_name in _SUCCESS_CLASS.findall(page):
        is_green_button = class_name.startswith(("btn-", "outline-"))  # the latter ends `btn-outline-success`
        if not is_green_button and class_name not in form_page:
            return str(class_name)
    return ""


def _vanished_text_field(page: str, submission: Submission) -> str:
    """Return the attribute, such as `name="title"`, of a text field of the form that the page no longer has."""
    for name, control in submission.form.controls.items():
        attribute = f'name="{name}"'
        if control.role == "text" and attribute in submission.html and attribute not in page:
            return attribute
    return ""
