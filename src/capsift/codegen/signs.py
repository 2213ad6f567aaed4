"""The signs of success in a recorded reply, by which a script knows that a live one is like it."""

import re
from typing import Any

from capsift.content.forms import form_pairs, unquote
from capsift.model import REDIRECTS, Exchange, Url
from capsift.provenance.dependencies import Link
from capsift.provenance.documents import json_in
from capsift.provenance.history import History, has_succeeded, is_write, resolved

from .plan import Expected
from .variables import Variables

_ROUTE_WORD = re.compile(r"[a-z_.-]*")
_PASSWORD_FIELD = re.compile(r"""(?i)type=["']?password""")
_WAY_OUT = re.compile(r"(?i)log[ _-]?out|sign[ _-]?out")
_SUCCESS_CLASS = re.compile(r"""class=["'][^"'<>]*?((?:[a-z]+-)?success)\b""")
_GOOD_MEMBER = re.compile(
    r'"(?:success|ok|result|status|authenticated|loggedIn|valid)" ?: ?(?:true|"(?i:ok|success|succeeded|pass)")'
    r'|"(?:code|errcode|errno|ret|status|error)" ?: ?(?:0|200|false|null)(?=\s*[,}])'
)
_SHORT_ANSWER = re.compile(r"[A-Za-z][A-Za-z .!]{0,30}")
_SHORTEST_SLUG = 3


def expected_of(link: Link, history: History, variables: Variables, ends_login: bool, is_target: bool) -> Expected:
    """`ends_login` says that the reply is the last of those that answer a login."""
    exchange = link.exchange
    # A conditional request may fairly get either answer, and a failure is what the user wants to change.
    if not has_succeeded(exchange) or exchange.status == 101 or (exchange.status == 304 and is_target):
        return Expected()
    if exchange.status in REDIRECTS:
        return Expected(exchange.status, location=_location_pattern(exchange, variables))
    status = 200 if exchange.status in (None, 304) else exchange.status or 0
    if not is_write(exchange) and not ends_login:
        return Expected(status)

    text = history.response_text(exchange.index)
    document = json_in(exchange.response)
    if document is not None:
        shows, lacks = _json_signs(text, document) if is_write(exchange) else ("", "")
    elif _SHORT_ANSWER.fullmatch(text.strip()):
        shows, lacks = text.strip(), ""
    elif "html" in exchange.response.mime:
        shows, lacks = _page_signs(text, link, history, ends_login)
    else:
        shows, lacks = "", ""
    is_variable = any(_resembles(shows, recorded) for recorded in variables.recorded.values())
    if (is_variable and document is None) or variables.key(shows) != shows:
        shows = ""
    return Expected(status, shows=shows, lacks=lacks if variables.key(lacks) == lacks else "")


def _json_signs(text: str, document: Any) -> tuple[str, str]:
    lacks = "" if '"error' in text else '"error'
    if not isinstance(document, dict) or not document:
        return "", lacks
    for member in _GOOD_MEMBER.finditer(text):
        if member[0].split('"')[1] in document:
            return member[0], lacks
    key = "result" if "result" in document else next(iter(document))
    return (f'"{key}"' if re.fullmatch("[A-Za-z_]+", key) else ""), lacks


def _page_signs(text: str, link: Link, history: History, ends_login: bool) -> tuple[str, str]:
    """A rejected form comes back, mostly with status 200."""
    start = history.first_hop(link.exchange)
    pages_before = [history.response_text(each.index) for each in history.recent(start) if "html" in each.response.mime]
    if ends_login:
        spellings = [found[0] for page in pages_before for found in _PASSWORD_FIELD.finditer(page)]
        if not _PASSWORD_FIELD.search(text):
            return "", spellings[-1] if spellings else 'type="password'
        way_out = _WAY_OUT.search(text)
        return (way_out[0] if way_out and not any(way_out[0] in page for page in pages_before[-1:]) else ""), ""

    submission = link.context.submission
    form_page = submission.html if submission else ""
    success = _SUCCESS_CLASS.search(text)
    if success and success[1] not in form_page and not success[1].startswith("btn"):
        return success[1], ""
    typed = [name for name, control in submission.form.controls.items() if control.role == "text"] if submission else []
    for name in typed:
        control = f'name="{name}"'
        if text and control in form_page and control not in text:
            return "", control
    return "", ""


def _location_pattern(exchange: Exchange, variables: Variables) -> str:
    """Return the redirect's target with a `*` for whatever may differ in another run."""
    location = exchange.response.header("location")
    if not location:
        return ""
    url = Url.parse(resolved(exchange.url, location))

    def is_fixed(text: str) -> bool:
        is_variable = any(_resembles(text, recorded) for recorded in variables.recorded.values())
        return bool(_ROUTE_WORD.fullmatch(text)) and not is_variable and not variables.redactor.would_hide(text)

    pattern = "/".join(segment if is_fixed(segment) else "*" for segment in url.path.split("/"))
    if pattern == "/" and variables.key(url.address) == url.address and "[" not in url.address:
        pattern = f"{url.address}/"  # a slash alone would match the end of any folder
    if not url.query:
        return pattern
    pairs = form_pairs(url.query)
    fixed = [f"{name}={value}" for name, value in pairs if value and is_fixed(name) and is_fixed(value)]
    written = [pair for pair in fixed if pair in url.query]
    return f"{pattern}?*{written[0]}*" if written else f"{pattern}?*"


def _resembles(text: str, recorded: object) -> bool:
    """Return whether the text is a variable's recorded value, or a slug that may be made from it."""
    if not isinstance(recorded, str):
        return False
    letters, recorded_letters = ("".join(filter(str.isalnum, unquote(each).casefold())) for each in (text, recorded))
    if min(len(letters), len(recorded_letters)) < _SHORTEST_SLUG:
        return False
    return letters.startswith(recorded_letters) or recorded_letters.startswith(letters)
