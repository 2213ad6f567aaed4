"""Logins in HTTP exchanges, from any source."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Content, Field
from capsift.content.jwt import Jwt
from capsift.content.text import to_text
from capsift.content.walk import body_field, descend, url_fields
from capsift.model import Exchange
from capsift.redaction.names import MAY_HOLD_SECRET, Suspicion, suspicion_of
from capsift.redaction.places import is_secret

from . import ntlm
from .login import Login, Outcome, judged

_USER_FIELD = re.compile(
    r"(?i)(?:^|[\W_]|(?<=[a-z])(?-i:(?=[A-Z])))"
    r"(?:user(?:_?(?:name|id|login))?|usr|uname|uid|log(?:in)?(?:_?(?:name|id))?|e?-?mail(?:_?address)?|account(?:_?name)?"
    r"|identifier|identity|principal|phone|mobile|client_?id)\]?$"
)
_NOT_A_LOGIN = re.compile(r"(?i)cv[vc]|confirm|repeat|again")
_DIGEST_USER = re.compile(r'username="([^"]*)"')
_BACK_TO_LOGIN = re.compile(r"(?i)error|fail|invalid|denied|incorrect")
_REFUSAL = re.compile(
    rb'(?i)"(?:success|ok|authenticated)"\s*:\s*false|invalid[ _](?:user|password|credential|login|grant)'
    rb"|incorrect|wrong (?:user|password)|(?:login|authentication) failed"
)
_ADMISSION = re.compile(rb'(?i)"(?:success|ok|authenticated)"\s*:\s*true|token"\s*:\s*"')
_PASSWORD_INPUT = re.compile(rb"""(?i)type=["']?password""")


def logins(exchange: Exchange) -> Iterator[Login]:
    """The request's body must be there; the response's tells how a form login went."""
    for header, refusal in (("authorization", 401), ("proxy-authorization", 407)):
        for value in exchange.request.all_headers(header):
            if found := _in_header(value):
                yield _login(exchange, *found, _by_status(exchange, refusal))
    if found := _in_fields(exchange):
        yield _login(exchange, *found, _of_form(exchange))


def asks_for_password(exchange: Exchange) -> bool:
    response = exchange.response
    return exchange.status == 200 and "html" in response.mime and bool(_PASSWORD_INPUT.search(response.body.data))


def _in_header(value: str) -> tuple[str, str, str] | None:
    scheme, _, credentials = value.strip().partition(" ")
    scheme, credentials = scheme.lower(), credentials.strip()
    if scheme == "basic":
        user, _, password = to_text(from_base64(credentials) or b"").partition(":")
        return ("basic", user, password) if user or password else None
    if scheme in ("ntlm", "negotiate"):
        account = ntlm.account(from_base64(credentials) or b"")
        return ("ntlm", account.name, "") if account else None
    if scheme == "digest":
        return "digest", named[1] if (named := _DIGEST_USER.search(credentials)) else "", ""
    if not credentials:
        return ("token", "", value.strip()) if len(scheme) >= 8 else None
    claims = jwt.claims if (jwt := Jwt.parse(credentials)) else {}
    subject = claims.get("sub", "") if isinstance(claims, dict) else ""
    return "bearer" if scheme == "bearer" else "token", str(subject), credentials


def _in_fields(exchange: Exchange) -> tuple[str, str, str] | None:
    body = exchange.request.body.data
    roots: list[Field] = list(url_fields(exchange.url)) if "=" in exchange.url or "@" in exchange.url else []
    if body and (MAY_HOLD_SECRET.search(body) or "grpc" in exchange.request.mime):
        roots.append(body_field(Content.of(exchange.request)))
    leaves = [node.field for node in descend(roots) if node.is_leaf and node.field.value]
    for field in leaves:
        if (
            suspicion_of(field.name) is Suspicion.PASSWORD
            and is_secret(field, True)
            and not _NOT_A_LOGIN.search(field.name)
        ):
            user = next((other.value for other in leaves if _USER_FIELD.search(other.name)), "")
            return "basic" if field.kind == "url" else "form", user, field.value
    return None


def _by_status(exchange: Exchange, refusal: int) -> Outcome:
    status = exchange.status or 0
    return judged(False if status == refusal else True if 200 <= status < 400 else None)


def _of_form(exchange: Exchange) -> Outcome:
    """Most sites answer a wrong password with 200 or a redirect, so the status alone proves no success."""
    status, response = exchange.status or 0, exchange.response
    location, start = response.header("location"), response.body.data[: 1 << 18]
    is_page = "html" in response.mime
    if status in (400, 401, 403, 419, 422) or _BACK_TO_LOGIN.search(location):
        return judged(False)
    if status == 200 and _REFUSAL.search(start) and (not is_page or _PASSWORD_INPUT.search(start)):
        return judged(False)
    if 300 <= status < 400:
        returns = location.partition("?")[0].endswith(exchange.target.path) and exchange.target.path != "/"
        return judged(None if returns or re.search(r"(?i)log-?in|sign-?in", location.partition("?")[0]) else True)
    admits = _ADMISSION.search(start) or (response.header("set-cookie") and not _PASSWORD_INPUT.search(start))
    return judged(True if 200 <= status < 300 and admits else None)


def _login(exchange: Exchange, kind: str, user: str, secret: str, outcome: Outcome) -> Login:
    url, address = exchange.target, exchange.client_address
    client = address.rpartition(":")[0].strip("[]") if re.search(r"(?:^[^:]*|\]):\d+$", address) else address
    login = Login(
        "http", kind, user, secret, outcome, client, exchange.server_address or url.host, url.port, url.secure
    )
    login.encrypted &= exchange.method != "CONNECT"  # its headers are for the proxy, before any TLS
    login.time, login.frames, login.url = exchange.started, exchange.request_frames, exchange.url
    login.index = exchange.index if exchange.index >= 0 else None
    return login
